"""The simulated robot: its contact, and the effect of each key of a site."""

import numpy as np
import pytest
from helpers import site

from sim2real_ros.robot.poses import displacement
from sim2real_ros.robot.signals import Image, JointSample, JointTargets
from sim2real_ros.sim.mujoco_backend.peg_in_hole import PegInHole
from sim2real_ros.sim.scenes.registry import make_scene
from sim2real_ros.sim.sim_robot import SeedPurpose


def scene_on(loaded, camera=False, **keys):
    return make_scene(loaded, site(**keys), SeedPurpose.EVALUATION.seed(0), camera)


def robot_on(loaded, camera=False, **keys):
    return scene_on(loaded, camera, **keys).robot


def arrivals(robot, kind, seconds):
    """Step for that long, and return the arrival time and value of each reading of that type."""
    end, received = robot.time + seconds, []
    while robot.time < end:
        received += [
            (robot.time, reading) for _, reading in robot.step() if isinstance(reading, kind)
        ]
    return received


@pytest.mark.parametrize(
    ("x", "y", "enters"), [(0.4, 0.4, True), (0.1, 0.65, False), (0.65, -0.2, False)]
)
def test_the_hole_has_half_a_millimetre_of_play_and_no_chamfer(loaded, x, y, enters):
    model, home = loaded.model, loaded.bundle.servo.home
    physics = PegInHole(model, loaded.bundle.servo, loaded.deployment.task)

    def at(depth):
        return model.inverse_kinematics(
            physics.hole_pose * displacement(np.array([x, y, depth]) / 1000), home
        )

    physics.place(at(-1))
    for depth in np.linspace(-1, 4, 50):
        physics.hold(at(depth))
        physics.step(5)
    physics.step(100)
    assert (physics.peg_depth() > 0.003) == enters
    assert (physics.wrench.force[2] < -5) != enters


def test_goal_errors_have_the_sites_bias_and_spread(loaded):
    scene = scene_on(loaded, goal_bias=[0.002, -0.001, 0.0005], goal_noise=0.001)
    positions, errors = [], []
    for number in range(400):
        estimate = scene.goal(number).position
        positions.append(scene.physics.hole_pose.translation)
        errors.append(estimate - positions[-1])
    np.testing.assert_allclose(np.mean(errors, axis=0), [0.002, -0.001, 0.0005], atol=1.5e-4)
    np.testing.assert_allclose(np.std(errors, axis=0), [0.001, 0.001, 0], atol=1.5e-4)
    assert np.ptp(positions, axis=0)[:2].min() > 0.05
    np.testing.assert_array_equal(scene.goal(399).position, estimate)


def test_readings_arrive_late_in_order_and_some_are_lost(loaded):
    robot = robot_on(
        loaded, True, delay={"state": 0.03, "camera": 0.05, "jitter": 0.01}, drop_rate=0.2
    )
    for kind, delay, rate in ((JointSample, 0.03, 100), (Image, 0.05, 20)):
        received = arrivals(robot, kind, 4)
        delays = [time - reading.stamp / 1e9 for time, reading in received]
        assert np.mean(delays) == pytest.approx(delay, abs=0.003)
        assert 0.015 < np.ptp(delays) < 0.023
        assert (np.diff([reading.stamp for _, reading in received]) > 0).all()
        assert len(received) == pytest.approx(0.8 * 4 * rate, rel=0.12)


@pytest.mark.parametrize(
    "keys",
    [
        {"delay": {"command": 0.02}},
        {"payload": 3},
        {"joint_friction": {"shoulder_pan": 5}},
        {"joint_damping": 30},
        {"armature": 2},
        {"motor_strength": 0.5},
        {"actuator_lag": 0.02},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_each_condition_slows_the_step_response(loaded, keys):
    def travelled(robot):
        servo = loaded.bundle.servo
        robot.command(servo.command(JointTargets(None, servo.home + 0.02 * np.eye(6)[0])))
        return arrivals(robot, JointSample, 0.06)[-1][1].position[0]

    assert 0 < travelled(robot_on(loaded, **keys)) < 0.9 * travelled(robot_on(loaded))


def test_sensor_noise_has_its_stated_level(loaded):
    samples = arrivals(robot_on(loaded, sensor_noise=2), JointSample, 1)
    spread = np.std([sample.position for _, sample in samples], axis=0).mean()
    assert spread == pytest.approx(2e-4, rel=0.15)


def test_a_change_applies_from_its_second_and_keeps_the_rest(loaded):
    changes = [{"at": 0.5, "light": [0, 0], "delay": {"command": 0.01}}]
    scene = scene_on(loaded, True, delay={"camera": 0.05}, changes=changes)
    lit = []
    for part in (1, 2, 3):
        scene.goal(part)
        time, frame = arrivals(scene.robot, Image, 0.3)[-1]
        lit.append(frame.pixels.mean() > 20)
        assert time - frame.stamp / 1e9 == pytest.approx(0.05)
    assert lit == [True, True, False]


def test_a_shifted_camera_sees_another_picture(loaded):
    first, second = (
        arrivals(robot_on(loaded, True, camera_offset=offset), Image, 0.01)[0][1].pixels.astype(int)
        for offset in ([0, 0, 0], [0.002, 0, 0])
    )
    assert (np.abs(first - second).max(axis=2) > 40).mean() > 0.01
