"""Building rclpy messages from the plain fields that a sensor kind encodes."""

import numpy as np
import pytest
from geometry_msgs.msg import PoseArray, Twist
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Imu

from sim2real_ros.inputs.built_in import BUILT_IN_SENSORS
from sim2real_ros.inputs.sensor_kind import header_fields, stamp_of
from sim2real_ros.ros.convert import to_message
from sim2real_ros.ros.message_types import message_class
from sim2real_ros.tools.bench.mock_robot import reading_at_rest


def transmitted(message_type, fields):
    return deserialize_message(serialize_message(to_message(message_type, fields)), message_type)


@pytest.mark.parametrize("name", BUILT_IN_SENSORS)
def test_each_built_in_reading_survives_its_message(loaded, name):
    kind = BUILT_IN_SENSORS[name]
    reading = reading_at_rest(loaded, name, np.array([0.1, -0.2, 0.3]))
    fields = kind.message_fields(reading, 0, loaded.model)
    received = kind.decode(transmitted(message_class(kind.message_types[0]), fields))
    assert kind.checksum(received) == kind.checksum(reading)


def test_integers_and_numpy_scalars_become_floats():
    fields = {"angular_velocity": {"x": 1, "y": np.float32(0.5)}, "orientation_covariance": [1] * 9}
    imu = transmitted(Imu, fields)
    assert (imu.angular_velocity.x, imu.angular_velocity.y) == (1.0, 0.5)
    assert list(imu.orientation_covariance) == [1.0] * 9


def test_a_list_of_nested_messages_is_built():
    fields = {"header": header_fields(3_000_000_007), "poses": [{"position": {"z": 2}}, {}]}
    message = transmitted(PoseArray, fields)
    assert ([pose.position.z for pose in message.poses], stamp_of(message)) == (
        [2, 0],
        3_000_000_007,
    )


def test_a_header_is_left_out_of_a_type_that_has_none():
    assert transmitted(Twist, {"header": header_fields(1), "linear": {"x": 2}}).linear.x == 2
