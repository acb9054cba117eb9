"""The readings of named sensors, from the plain arrays that a script or a trace gives."""

from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.array_sensor import ArraySensor
from sim2real_ros.inputs.image_sensor import CameraFrame, DepthSensor, ImageSensor
from sim2real_ros.inputs.pose_sensor import PoseSensor
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Goal

_EXPECTED: dict[type[SensorKind], str] = {
    PoseSensor: "7 numbers: x, y, z, qw, qx, qy, qz, in base_link",
    ImageSensor: "a uint8 array of (rows, columns, 3), in RGB",
    DepthSensor: "a float array of (rows, columns), in m",
    ArraySensor: "an array of finite numbers",
}


def given_reading(name: str, kind: type[SensorKind], given: Any, model: RobotModel) -> Any:
    """Return the value that terms read for the input `name`, or raise InputError.

    The value of a plug-in's sensor is taken as it is.
    """
    if kind not in _EXPECTED:
        return given
    try:
        values = np.array(given, dtype=float if kind in (PoseSensor, ArraySensor) else None)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if kind is DepthSensor and values.shape[2:] == (1,):
        values = values[..., 0]
    if not (values.size and _fits(kind, values)):
        raise InputError(f"{name} should be {_EXPECTED[kind]}.")
    if kind is ArraySensor:
        return values.ravel()
    if kind is not PoseSensor:
        return CameraFrame(0, values.astype(np.float32) if kind is DepthSensor else values)
    pose = values.ravel()
    try:
        return model.to_root_frame(Goal(pose[:3], np.roll(pose[3:], -1)))
    except InputError as error:
        raise InputError(f"{name} is refused, as {error}") from None


def _fits(kind: type[SensorKind], values: Any) -> bool:
    if kind is ImageSensor:
        return values.dtype == np.uint8 and values.shape[2:] == (3,)
    if kind is DepthSensor:
        return values.dtype.kind == "f" and values.ndim == 2
    return bool(np.isfinite(values).all()) and (kind is ArraySensor or values.size == 7)
