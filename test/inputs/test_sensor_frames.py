"""A wrench and an IMU in the frames and signs that real drivers publish."""

import numpy as np
import pinocchio as pin
import pytest
from helpers import site
from policies import COBOT, HOME
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Imu as ImuMessage

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.built_in import ImuSensor, WrenchSensor
from sim2real_ros.recording.message_codec import decode_message, encode_message, standard_channel
from sim2real_ros.robot.base_motion import BaseMotionEstimator
from sim2real_ros.robot.description import Mount, read_robot
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.sensor_frames import imu_link, wrench_link
from sim2real_ros.robot.signals import Imu, JointSample, Wrench
from sim2real_ros.ros.cdr import fast_decoder
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose

AT_HOME = JointSample(0, HOME, np.zeros(6))
FORCE = np.array([1.0, 2, 3])


def cobot(**frames):
    robot = read_robot(COBOT)
    return RobotModel(robot, robot.joints, Mount(frame="tool"), frames)


def test_the_names_that_drivers_give_their_frames():
    model = cobot(left_tool0=Mount(frame="tool", rpy=(0, 0, 1)), board=Mount(rpy=(1, 0, 0)))
    frames = ("", "tool", "/base_link", "left_tool0_controller", "tool0_controller", "ft_sensor")
    links = ["tool", "tool", "base_link", "left_tool0", None, None]
    assert [wrench_link(model, frame) for frame in frames] == links
    frames = ("", "imu", "imu_link", "/board", "camera_imu_optical_frame")
    assert [imu_link(model, frame) for frame in frames] == [*["base_link"] * 3, "board", None]


def test_the_policy_observes_a_force_in_the_tool_s_axes(loaded):
    buffer = loaded.make_input_buffer()
    in_base = loaded.model.tool_pose(HOME).rotation @ FORCE
    buffer.store("wrench", Wrench(in_base, np.full(3, np.nan), "base_link"), 0, AT_HOME)
    assert buffer.force == pytest.approx(FORCE)
    buffer.store("wrench", Wrench(2 * FORCE, FORCE, "elsewhere"), 0, AT_HOME)
    buffer.store("wrench", Wrench(2 * FORCE, FORCE, "base_link"), 0)
    assert buffer.force == pytest.approx(FORCE)


def test_the_base_s_motion_comes_from_an_imu_in_any_frame():
    model = cobot(board=Mount(rpy=(np.pi, 0, np.pi / 2)))
    mount, base = model.fixed_pose("board").rotation, pin.exp3(np.array([0.1, 0.2, 0.3]))
    imu = Imu(np.array(pin.Quaternion(base @ mount).coeffs()), FORCE @ mount, "board")
    motion = BaseMotionEstimator(model, HOME, 0.02, False).estimate(AT_HOME, imu, None)
    np.testing.assert_allclose(motion.rotation, base, atol=1e-9)
    assert motion.angular == pytest.approx(FORCE)


def test_a_stated_frame_or_mount_replaces_the_header_s(deployment):
    robot = {"imu_mount": "base_link", "wrench_frame": "base_link", "wrench_sign": -1}
    loaded = load_deployment(deployment(robot=robot))
    imu = ImuMessage()
    imu.header.frame_id = "elsewhere"
    for kind, frame in ((ImuSensor(), "elsewhere"), (loaded.sensors["imu"], "")):
        assert (
            kind.decode(imu).frame == fast_decoder(kind)(serialize_message(imu))[0].frame == frame
        )
    plain, stated, sent = WrenchSensor(), loaded.sensors["wrench"], Wrench(FORCE, FORCE, "ft")
    type_name = plain.message_types[0]
    content = encode_message(type_name, plain.message_fields(sent, 0, loaded.model))
    read = stated.decode(decode_message(standard_channel("/wrench", type_name), content))
    assert (read.force.tolist(), read.frame) == ([-1, -2, -3], "base_link")
    assert stated.encode(read) == plain.encode(sent)
    assert stated.checksum(read) == plain.checksum(sent)


def press_peg(loaded):
    """Run a peg against the part beside its hole. Return the faults and the true forces (N)."""
    conditions = site(goal_bias=[0.008, 0, 0], delay={"command": 0.02})
    run = LockstepRunner(loaded, conditions, SeedPurpose.EVALUATION.seed(0), with_camera=False)
    assert run.start() is None
    forces = []
    while run.robot.time < 3:
        run.run_until(run.robot.time + 0.01)
        forces.append(np.linalg.norm(run.robot.physics.wrench.force))
    return run.guard.fault and run.guard.fault.reason.name, forces


def test_an_insertion_feels_a_wrench_in_the_base_frame(deployment):
    fault, forces = press_peg(load_deployment(deployment(robot={"wrench_frame": "base_link"})))
    assert fault is None
    assert 8 < max(forces) < 20


def test_an_insertion_with_a_flipped_wrench_stops_at_its_first_touch(loaded, monkeypatch):
    monkeypatch.setattr(
        WrenchSensor, "simulate", lambda _, world: Wrench(-world.wrench.force, np.zeros(3))
    )
    fault, forces = press_peg(loaded)
    assert fault == "flipped_wrench"
    assert max(forces) < 20
    assert forces[-1] < 0.1
