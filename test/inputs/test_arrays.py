"""The array sensor on messages from rclpy and from bags, and the size of its term."""

import numpy as np
import pytest
from geometry_msgs.msg import Point, Pose, PoseArray, Vector3, Wrench, WrenchStamped
from policies import arm_spec, linear, open_policy, write_bundle
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState, LaserScan, Range
from std_msgs.msg import Float64, Int16MultiArray

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.array_sensor import ArraySensor
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.ros.message_types import message_definition, type_name
from sim2real_ros.sim.messages import through_message

WRENCH = WrenchStamped(wrench=Wrench(force=Vector3(x=1.0, z=3.0), torque=Vector3(y=5.0)))
JOINTS = JointState(name=["a", "b"], position=[1.0, 2.0], velocity=[0.0], effort=[0.0])
POSES = PoseArray(poses=[Pose(position=Point(x=1.0)), Pose(position=Point(y=2.0))])


def live_and_recorded(message):
    kind = type(message)
    channel = Channel("/topic", type_name(kind), message_definition(kind))
    return message, decode_message(channel, serialize_message(message))


@pytest.mark.parametrize(
    ("message", "field", "expected"),
    [
        (Int16MultiArray(data=[-3, 4]), "data", [-3, 4]),
        (Float64(data=0.1), "data", [0.1]),
        (LaserScan(ranges=[0.5, 1.5]), "ranges", [0.5, 1.5]),
        (Range(range=0.25), "range", [0.25]),
        (JOINTS, "position[1]", [2]),
        (WRENCH, "wrench.force", [1, 0, 3]),
        (WRENCH, "wrench", [1, 0, 3, 0, 5, 0]),
        (POSES, "poses.position", [1, 0, 0, 0, 2, 0]),
        (POSES, "poses[1].position.y", [2]),
        (PoseArray(), "poses.position", []),
    ],
)
def test_a_field_s_numbers(message, field, expected):
    for decoded in live_and_recorded(message):
        assert ArraySensor(field=field).decode(decoded).tolist() == expected


@pytest.mark.parametrize(
    ("message", "field", "words"),
    [
        (LaserScan(), "data", "it has no field 'data'.* Known: header, .*, ranges, intensities.$"),
        (Range(), "rang", "Did you mean 'range'.* Known: header, radiation_type, field_of_view"),
        (WRENCH, "wrench.forse", "its 'wrench' has no field 'forse'.* Known: force, torque.$"),
        (WRENCH, "header", "its 'header.frame_id' holds no numbers"),
        (JOINTS, "name", "its 'name' holds no numbers"),
        (POSES, "poses[2]", "its 'poses' has no item 2"),
    ],
)
def test_a_field_that_does_not_fit_is_named(message, field, words):
    for decoded in live_and_recorded(message):
        with pytest.raises(InputError, match=words):
            ArraySensor(field=field).decode(decoded)


def test_values_that_are_not_finite_are_refused_unless_a_replacement_is_stated():
    reading = np.array([1, np.nan, np.inf])
    assert ArraySensor(invalid=4).accept(reading, None).tolist() == [1, 4, 4]
    with pytest.raises(InputError, match="2 values of its 'data' are NaN or infinite"):
        ArraySensor().accept(reading, None)


def sizes(folder, inputs, *terms):
    observations = ["joint_position", *({"term": "array"} | term for term in terms)]
    write_bundle(folder, arm_spec(observations=observations), linear(np.zeros((6, inputs))))
    return open_policy(folder).array_sizes


def test_an_array_s_size_is_what_the_other_terms_leave(tmp_path):
    feet, scan = {"source": "feet"}, {"source": "scan", "history": 3}
    assert sizes(tmp_path, 36, scan) == {"scan": 10}
    assert sizes(tmp_path, 40, scan, feet | {"size": 4}) == {"scan": 10, "feet": 4}
    assert sizes(tmp_path, 38, scan, feet | {"scale": [1, 2]}) == {"scan": 10, "feet": 2}
    for inputs, terms in ((40, [scan, feet]), (37, [scan]), (6, [scan])):
        with pytest.raises(InputError, match="how many values the array 'scan' has"):
            sizes(tmp_path, inputs, *terms)


def test_a_wrong_field_in_the_simulator_names_its_topic_and_lists_the_fields():
    sensor = ArraySensor(kind="array", topic="/scan", field="dta", type="std_msgs/Int32MultiArray")
    with pytest.raises(InputError, match=r"on /scan .* no field 'dta'.* Known: layout, data"):
        through_message(sensor, np.zeros(3), 0, None)
