"""Staleness of the built-in sensors, bad readings, and the velocity command."""

import numpy as np
import pytest
from policies import COBOT, HOME

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.buffer import InputBuffer
from sim2real_ros.inputs.built_in import BUILT_IN_SENSORS
from sim2real_ros.inputs.observation import RequiredInputs
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Imu, JointSample, Odometry, VelocityCommand, Wrench

SOURCES = {name: f"/{name}" for name in ("wrench", "imu", "odometry", "camera", "velocity")}
EVERYTHING = RequiredInputs(SOURCES, {}, image=True, base_velocity=True)
AT_HOME = JointSample(0, HOME, np.zeros(6))
NAN = np.full(3, np.nan)


def make_buffer(required=EVERYTHING, silence=0.2, **keys):
    robot = read_robot(COBOT)
    model = RobotModel(robot, robot.joints)
    buffer = InputBuffer(
        BUILT_IN_SENSORS, model, HOME, floating=False, silence=silence, velocity_timeout=0.5, **keys
    )
    buffer.configure([required], 0.02, predicting=False)
    return buffer


def test_each_sensor_goes_stale_after_its_own_timeout():
    buffer = make_buffer()
    assert buffer.missing(0, EVERYTHING) == ["imu", "odometry", "camera"]
    for name in SOURCES:
        buffer.store(name, BUILT_IN_SENSORS[name].blank(), 0)
    assert buffer.missing(0.25, EVERYTHING) == []
    assert buffer.missing(0.26, EVERYTHING) == ["odometry"]
    assert buffer.missing(0.41, EVERYTHING) == ["imu", "odometry"]
    assert buffer.missing(0.51, EVERYTHING) == ["imu", "odometry", "camera"]


def test_an_image_that_only_a_residual_needs_is_neither_kept_nor_missed():
    for_residual = RequiredInputs({"camera": "/camera"}, {}, image=False, base_velocity=False)
    buffer = make_buffer(for_residual)
    assert buffer.missing(0, for_residual) == []
    buffer.store("camera", BUILT_IN_SENSORS["camera"].blank(), 0)
    assert buffer.observe(AT_HOME, 0).image.shape == (1, 1, 3)
    assert "camera" in buffer.missing(0, EVERYTHING)


def test_a_bad_reading_of_a_sensor_that_the_guard_checks_is_ignored():
    buffer = make_buffer()
    buffer.store("wrench", Wrench(np.ones(3), np.zeros(3)), 0)
    buffer.store("wrench", Wrench(NAN, np.zeros(3)), 0)
    buffer.store("imu", Imu(np.zeros(4), np.zeros(3)), 0)
    buffer.store("odometry", Odometry(NAN, ""), 0)
    assert buffer.observe(AT_HOME, 0).force.tolist() == [1, 1, 1]
    assert buffer.missing(0, EVERYTHING) == ["imu", "odometry", "camera"]


def test_odometry_of_an_unknown_frame_is_refused():
    with pytest.raises(InputError, match="no frame 'pelvis'"):
        make_buffer().store("odometry", Odometry(np.zeros(3), "pelvis"), 0)


def test_a_velocity_command_becomes_zero_when_stale_standing_or_refused():
    buffer = make_buffer()
    buffer.store("velocity", VelocityCommand(np.ones(3)), 0)
    assert buffer.observe(AT_HOME, 0.5).velocity_command.all()
    assert not buffer.observe(AT_HOME, 0.51).velocity_command.any()
    buffer.store("velocity", VelocityCommand(np.ones(3)), 1)
    buffer.standing = True
    assert not buffer.observe(AT_HOME, 1).velocity_command.any()
    buffer.standing = False
    with pytest.raises(InputError, match="not finite"):
        buffer.store("velocity", VelocityCommand(NAN), 1)
    assert not buffer.observe(AT_HOME, 1).velocity_command.any()


def test_a_task_s_velocity_applies_for_its_time_until_a_command_arrives():
    buffer = make_buffer(scripted_velocity=((0.4, 0, 0), 5))
    buffer.enabled_at = buffer.started_at = 10
    assert not buffer.observe(AT_HOME, 10).velocity_command.any()
    buffer.follows_script = True
    speeds = [buffer.observe(AT_HOME, now).velocity_command[0] for now in (9, 10, 14.9, 15)]
    assert speeds == [0, 0.4, 0.4, 0]
    buffer.store("velocity", VelocityCommand(np.array([0.1, 0, 0])), 11)
    assert [buffer.observe(AT_HOME, now).velocity_command[0] for now in (11, 12)] == [0.1, 0]
