"""Messages that rclpy serialised are decoded from a bag."""

import itertools

import pytest
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState

from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.message_codec import decode_message, standard_channel

CHANNEL = standard_channel("/joint_states", "sensor_msgs/msg/JointState")


def test_a_joint_state_with_empty_fields_is_decoded():
    for name, *fields in itertools.product(["a", "elbow", "shoulder"], *[[[], [0.5]]] * 3):
        values = dict(zip(["position", "velocity", "effort"], fields, strict=True))
        message = decode_message(CHANNEL, serialize_message(JointState(name=[name], **values)))
        assert message.name == [name]
        assert {field: list(getattr(message, field)) for field in values} == values


def test_a_truncated_joint_state_is_refused():
    content = serialize_message(JointState(name=["elbow"], position=[0.5], effort=[2.0]))
    with pytest.raises(InputError, match="not a valid"):
        decode_message(CHANNEL, content[:-12])
