"""Passing a simulated reading through its ROS message, with no ROS."""

from typing import Any

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.robot.model import RobotModel


def through_message(kind: SensorKind, reading: Any, stamp: int, model: RobotModel) -> Any:
    """Serialise and decode a plug-in's reading, so that it is rounded as on a topic."""
    # The bag libraries are slow to import, and few deployments have such a sensor.
    from sim2real_ros.recording.message_codec import TYPE_STORE, encode_message

    type_name = kind.message_types[0]
    if type_name not in TYPE_STORE.fielddefs:
        return reading
    content = encode_message(type_name, kind.message_fields(reading, stamp, model))
    try:
        return kind.decode(TYPE_STORE.deserialize_cdr(content, type_name))
    except InputError as error:
        raise InputError(f"a {type_name} on {kind.topic} is refused, as {error}") from None
