"""Looking up a pose's frame in TF, and decoding the messages that carry poses."""

import numpy as np
import pinocchio as pin
import pytest
from helpers import assert_refused
from policies import ARM, COBOT, HOME, arm_spec, linear, write, write_bundle, write_deployment
from recordings import run_replay
from rosbags.rosbag2 import Writer

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.inputs.pose_inputs import PoseInputs
from sim2real_ros.inputs.pose_sensor import FramePlacement, GoalSensor, PoseSensor, StampedPose
from sim2real_ros.inputs.sensor_kind import header_fields
from sim2real_ros.inputs.transforms import TfResolver, Transform
from sim2real_ros.recording.message_codec import (
    TYPE_STORE,
    decode_message,
    encode_message,
    standard_channel,
)
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.model import RobotModel

MODEL = RobotModel(read_robot(COBOT), ARM)
UPRIGHT = np.array([0.0, 0, 0, 1])
HEAD = """<link name="head"/><joint name="neck" type="revolute"><parent link="base_link"/>
<child link="head"/><limit lower="-1" upper="1" velocity="1" effort="1"/></joint></robot>"""


def stamp_at(seconds):
    return 10**18 + round(seconds * 1e9)


def seen_in(frame, stamp=0):
    return StampedPose(np.zeros(3), UPRIGHT, frame, stamp)


def send(resolver, parent, child, pose, at=None):
    """Publish a transform on /tf at a time (s), or else on /tf_static."""
    stamp = 0 if at is None else stamp_at(at)
    transform = Transform(stamp, parent, child, pin.SE3ToXYZQUAT(pose))
    resolver.on_transforms([transform], at is None, at or 0.0)


def panned(seconds):
    return pin.SE3(pin.rpy.rpyToMatrix(0, 0, seconds), np.array([seconds, 0, 1]))


def assert_placed(pose, parent, expected):
    assert pose.placement.parent == parent
    placed = pin.XYZQUATToSE3(np.array(pose.placement.xyz_xyzw))
    np.testing.assert_allclose(placed.homogeneous, expected.homogeneous, atol=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_any_two_frames_of_a_tree_are_joined(seed):
    rng, resolver = np.random.default_rng(seed), TfResolver(MODEL)
    names = [str(name) for name in rng.permutation(["camera", "gripper", *"abcdef"])]
    in_root = [pin.exp6(rng.normal(size=6)) for _ in names]
    for child in rng.permutation(range(1, len(names))):
        parent = rng.integers(child)
        send(resolver, f"/{names[parent]}", names[child], in_root[parent].actInv(in_root[child]))
    camera, gripper = (in_root[names.index(name)] for name in ("camera", "gripper"))
    assert_placed(resolver.offer("cube", seen_in("camera"), 0), "gripper", gripper.actInv(camera))


def test_a_pose_waits_for_the_transform_of_its_moment():
    resolver = TfResolver(MODEL)
    send(resolver, "base_link", "camera", panned(0), at=0)
    send(resolver, "base_link", "camera", panned(0.1), at=0.1)
    assert_placed(
        resolver.offer("a", seen_in("camera", stamp_at(0.03)), 0.2), "base_link", panned(0.03)
    )
    for seconds in (0.12, 0.15, 0.25):
        assert resolver.offer("a", seen_in("camera", stamp_at(seconds)), 0.25) is None
    assert resolver.take("a", 0.25) is None
    send(resolver, "base_link", "camera", panned(0.2), at=0.2)
    assert_placed(resolver.take("a", 0.3), "base_link", panned(0.15))
    with pytest.raises(InputError, match=r"'camera' in 'base_link' on /tf ends 0\.05 s before"):
        resolver.take("a", 5)
    assert resolver.waiting_sensors == []


@pytest.mark.parametrize(("stamp", "cause"), [(0, "stamp is zero"), (stamp_at(-60), "begins 60")])
def test_with_no_usable_stamp_a_transform_serves_only_while_it_is_still_and_alive(stamp, cause):
    resolver, pose = TfResolver(MODEL), seen_in("camera", stamp)
    for seconds in (0, 0.1):
        send(resolver, "base_link", "camera", panned(0), at=seconds)
    assert_placed(resolver.offer("a", pose, 0.1), "base_link", panned(0))
    assert resolver.offer("a", pose, 3) is None
    send(resolver, "base_link", "camera", panned(0.1), at=5)
    with pytest.raises(InputError, match=cause):
        resolver.take("a", 5)


def test_an_unknown_frame_is_refused_with_those_that_exist_and_holds_up_no_other_pose():
    resolver = TfResolver(MODEL)
    send(resolver, "base_link", "camera_optical", panned(0))
    send(resolver, "table", "tag", panned(0))
    resolver.on_transforms([Transform(0, "base_link", "table", np.zeros(7))], True, 0)
    for frame, words in [
        ("camera_opt", "Did you mean 'camera_optical'.*gripper.*table"),
        ("tag", "only to table.*cobot.urdf: base_link"),
    ]:
        assert resolver.offer("a", seen_in(frame), 0) is None
        with pytest.raises(InputError, match=words):
            resolver.take("a", 5)
    assert resolver.offer("a", seen_in("tag"), 6) is None
    assert resolver.offer("a", seen_in("gripper"), 6).placement is None
    assert resolver.waiting_sensors == []


def test_a_frame_that_another_controller_moves_is_placed_by_tf(tmp_path):
    file = read_robot(write(tmp_path / "head.urdf", COBOT.read_text().replace("</robot>", HEAD)))
    assert not TfResolver(RobotModel(file.with_fixed_positions({"neck": 1}), ARM)).needs_tf("head")
    resolver = TfResolver(RobotModel(file, ARM))
    assert resolver.offer("a", seen_in("head"), 0) is None
    with pytest.raises(InputError, match="moved by neck"):
        resolver.take("a", 5)
    send(resolver, "base_link", "head", panned(0.4), at=6)
    assert_placed(resolver.offer("a", seen_in("head", stamp_at(6)), 6), "base_link", panned(0.4))


def test_a_mobile_robot_takes_a_goal_in_the_world_only_if_it_is_tracked():
    placement = FramePlacement("base_link", [1, 0, 0, *UPRIGHT], static=False)
    goal = StampedPose(np.zeros(3), UPRIGHT, "odom", 0, placement)
    with pytest.raises(InputError, match=r"base moves in its frame 'odom'.*track_pose"):
        PoseInputs({GOAL: GoalSensor()}, MODEL, mobile=True).place(GOAL, goal, 0, 0, MODEL)
    placed = PoseInputs({GOAL: PoseSensor()}, MODEL, mobile=True).place(GOAL, goal, 0, 0, MODEL)
    assert placed.position.tolist() == [1, 0, 0]


@pytest.mark.parametrize("type_name", PoseSensor.message_types)
def test_each_message_of_a_pose_is_decoded(type_name):
    position, rotation = {"x": 1, "y": 2, "z": 3}, {"x": 0.6, "w": 0.8}
    pose = {"position": position, "orientation": rotation}
    fields = {
        "header": header_fields(7, "camera"),
        "pose": pose | {"pose": pose},
        "transform": {"translation": position, "rotation": rotation},
    }
    message = decode_message(standard_channel("/a", type_name), encode_message(type_name, fields))
    decoded = PoseSensor().decode(message)
    assert [*decoded.position, *decoded.quaternion_xyzw] == [1, 2, 3, 0.6, 0, 0, 0.8]
    assert (decoded.frame, decoded.stamp) == ("camera", 7)


def test_a_users_bag_is_run_with_its_own_transforms(cli, tmp_path):
    spec = arm_spec(observations=[{"term": "object_position", "source": "cube"}])
    write_bundle(tmp_path / "bundle", spec, linear(0.1 * np.eye(6, 3)))
    sensors = {"cube": {"kind": "pose", "topic": "/cube"}}
    path = write_deployment(tmp_path, sensors=sensors, latency={"delay": 0})

    def write_bag(name, mounted):
        mount = {"translation": {"x": 0.5}, "rotation": {"w": 1}}
        fields = {"header": header_fields(0, "base_link"), "child_frame_id": mounted}
        single = "geometry_msgs/msg/TransformStamped"
        entry = TYPE_STORE.deserialize_cdr(
            encode_message(single, fields | {"transform": mount}), single
        )
        pose = {"header": header_fields(0, "camera"), "pose": {"orientation": {"w": 1}}}
        joints = {"name": ARM, "position": HOME}
        topics = {
            "/cube": ("geometry_msgs/msg/PoseStamped", pose),
            "/tf_static": ("tf2_msgs/msg/TFMessage", {"transforms": [entry]}),
            "/joint_states": ("sensor_msgs/msg/JointState", joints),
            "/joint_command": ("sensor_msgs/msg/JointState", joints),
        }
        with Writer(tmp_path / name, version=9) as writer:
            for index, (topic, (type_name, fields)) in enumerate(topics.items()):
                connection = writer.add_connection(topic, type_name, typestore=TYPE_STORE)
                for seconds in (0, 5):
                    time = stamp_at(seconds) + index
                    writer.write(connection, time, encode_message(type_name, fields))
        return tmp_path / name

    result = run_replay(cli, write_bag("good", "camera"), "--deployment", path)
    assert (result["ticks"], result["refused"]) == (2, {})
    assert result["differences"]["joints"]["shoulder_pan"]["max"] == pytest.approx(0.1 * 0.5)
    bad = cli("replay", write_bag("bad", "camera_link"), "--deployment", path)
    assert_refused(bad, "/cube was refused", "Did you mean 'camera_link'")
