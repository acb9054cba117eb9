"""The kinds of sensor that a deployment's `sensors` can name: built-in ones, and plug-ins."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, SerializeAsAny

from sim2real_ros.core import plugins
from sim2real_ros.core.errors import suggest
from sim2real_ros.inputs.array_sensor import ArraySensor
from sim2real_ros.inputs.built_in import BUILT_IN_SENSORS
from sim2real_ros.inputs.image_sensor import DepthSensor, ImageSensor
from sim2real_ros.inputs.pose_sensor import PoseSensor
from sim2real_ros.inputs.sensor_kind import SensorKind

SENSOR_GROUP = "sim2real_ros.sensors"
NAMED_KINDS: dict[str, type[SensorKind]] = {
    "pose": PoseSensor,
    "image": ImageSensor,
    "depth": DepthSensor,
    "array": ArraySensor,
}


def _parse_entry(entry: Any) -> SensorKind:
    if isinstance(entry, SensorKind):
        return entry
    if not (isinstance(entry, dict) and entry.get("kind") and entry.get("topic")):
        raise ValueError("should give a kind and a topic, as in {kind: pose, topic: /cube_pose}")
    return _kind_class(str(entry["kind"])).model_validate(entry)


def _kind_class(kind: str) -> type[SensorKind]:
    if kind in NAMED_KINDS:
        return NAMED_KINDS[kind]
    if kind not in (installed := plugins.installed_names(SENSOR_GROUP)):
        hint = suggest(kind, [*NAMED_KINDS, *installed])
        raise ValueError(f"names an unknown sensor kind '{kind}'. {hint} A plug-in may add it")
    return plugins.load_plugin(SENSOR_GROUP, kind, SensorKind)


def _refuse_built_in_names(sensors: dict[str, SensorKind]) -> dict[str, SensorKind]:
    if taken := [name for name in sensors if name in BUILT_IN_SENSORS]:
        raise ValueError(f"has '{taken[0]}', which is a built-in sensor's name. Choose another")
    return sensors


# An entry of a deployment's `sensors`, parsed to an instance of its kind's class.
AnySensor = Annotated[SerializeAsAny[SensorKind], BeforeValidator(_parse_entry)]
# The type of a deployment's `sensors`.
NamedSensors = Annotated[dict[str, AnySensor], AfterValidator(_refuse_built_in_names)]
