"""The fast CDR readers and writers, compared with rclpy's own."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from hypothesis import given
from hypothesis import strategies as st
from nav_msgs.msg import Odometry
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Bool, Float64, Header, String

from sim2real_ros.inputs.built_in import BUILT_IN_SENSORS
from sim2real_ros.inputs.sensor_kind import header_fields
from sim2real_ros.recording.message_codec import TYPE_STORE
from sim2real_ros.ros import cdr, convert

texts = st.text(st.characters(min_codepoint=1, exclude_categories=["Cs"]), max_size=9)
values = st.lists(st.floats(), max_size=4)
stamps = st.integers(0, 2**31 * 10**9 - 1)
states = st.tuples(stamps, texts, st.lists(texts, max_size=4), values, values, values)


def header(stamp, frame):
    return convert.to_message(Header, header_fields(stamp, frame))


def assert_same(one, other):
    np.testing.assert_equal(*({k: np.asarray(v) for k, v in vars(x).items()} for x in (one, other)))


@given(st.lists(states, min_size=1, max_size=3))
def test_joint_states_are_read_and_written_as_rclpy_does(sent):
    reader = cdr.JointReader()
    for stamp, frame, names, *fields in sent * 2:
        message = JointState(header=header(stamp, frame), name=names)
        message.position, message.velocity, message.effort = fields
        written = cdr.JointWriter(names).write(stamp, *map(np.array, fields), frame)
        expected = BUILT_IN_SENSORS["joints"].decode(message)
        assert_same(
            BUILT_IN_SENSORS["joints"].decode(deserialize_message(written, JointState)), expected
        )
        for content in (serialize_message(message), written):
            assert_same(reader.read(content), expected)
            assert reader.frame == frame


@given(stamps, texts, texts, st.lists(st.floats(), min_size=7, max_size=7), st.booleans())
def test_imus_and_odometry_are_read_as_rclpy_does(stamp, frame, child, numbers, oriented):
    imu = Imu(header=header(stamp, frame))
    odometry = Odometry(header=imu.header, child_frame_id=child)
    quaternion, gyro, speed = imu.orientation, imu.angular_velocity, odometry.twist.twist.linear
    quaternion.x, quaternion.y, quaternion.z, quaternion.w = numbers[:4]
    gyro.x, gyro.y, gyro.z = numbers[4:]
    speed.x, speed.y, speed.z = numbers[:3]
    imu.orientation_covariance[0] = 0.0 if oriented else -1.0
    imu.angular_velocity_covariance[0] = -1.0 if stamp % 2 else 0.0
    with np.errstate(invalid="ignore"):
        for sensor, message in (("imu", imu), ("odometry", odometry)):
            read, read_stamp = cdr.fast_decoder(BUILT_IN_SENSORS[sensor])(
                serialize_message(message)
            )
            assert_same(read, BUILT_IN_SENSORS[sensor].decode(message))
            assert read_stamp == stamp


def test_a_big_endian_sender_is_understood():
    kind, content = "sensor_msgs/msg/JointState", cdr.JointWriter(["a"]).write(7, np.array([0.5]))
    big_endian = TYPE_STORE.serialize_cdr(
        TYPE_STORE.deserialize_cdr(content, kind), kind, little_endian=False
    )
    state = cdr.JointReader().read(bytes(big_endian))
    assert (state.stamp, state.names, list(state.position)) == (7, ["a"], [0.5])


@given(st.booleans(), st.floats(allow_nan=False), texts)
def test_flags_numbers_and_texts_are_read_and_written_as_rclpy_does(flag, number, text):
    assert deserialize_message(cdr.write_bool(flag), Bool).data is flag
    assert cdr.read_bool(serialize_message(Bool(data=flag))) is flag
    assert deserialize_message(cdr.write_float64(number), Float64).data == number
    assert cdr.read_float64(serialize_message(Float64(data=number))) == number
    assert deserialize_message(cdr.write_string(text), String).data == text


@given(stamps, texts, texts, st.dictionaries(texts, texts | st.integers(), max_size=3))
def test_a_status_is_written_as_rclpy_does(stamp, name, summary, pairs):
    content = cdr.write_diagnostics(stamp, DiagnosticStatus.WARN, name, summary, pairs)
    values = [KeyValue(key=key, value=str(value)) for key, value in pairs.items()]
    status = DiagnosticStatus(
        level=DiagnosticStatus.WARN, name=name, message=summary, values=values
    )
    expected = DiagnosticArray(header=header(stamp, ""), status=[status])
    assert deserialize_message(content, DiagnosticArray) == expected
