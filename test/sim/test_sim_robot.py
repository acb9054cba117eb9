import numpy as np
import pytest
from helpers import site

from sim2real_ros.robot.model import displacement
from sim2real_ros.robot.signals import Image, JointSample, JointTargets
from sim2real_ros.sim.scenes.peg_in_hole import PegInHole
from sim2real_ros.sim.sim_robot import SeedPurpose, SimRobot


def cell_on(loaded, camera=False, **keys):
    return SimRobot(loaded, site(**keys), SeedPurpose.EVALUATION.seed(0), camera)


def arrivals(cell, kind, seconds):
    """Each signal of that kind, with the time at which it arrived."""
    end, found = cell.time + seconds, []
    while cell.time < end:
        found += [(cell.time, signal) for signal in cell.step() if isinstance(signal, kind)]
    return found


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


def test_goal_errors_have_the_site_s_bias_and_spread(loaded):
    cell = cell_on(loaded, goal_bias=[0.002, -0.001, 0.0005], goal_noise=0.001)
    places, errors = [], []
    for number in range(400):
        estimate = cell.present_part(number).position
        places.append(cell.peg_in_hole.hole_pose.translation)
        errors.append(estimate - places[-1])
    np.testing.assert_allclose(np.mean(errors, axis=0), [0.002, -0.001, 0.0005], atol=1.5e-4)
    np.testing.assert_allclose(np.std(errors, axis=0), [0.001, 0.001, 0], atol=1.5e-4)
    assert np.ptp(places, axis=0)[:2].min() > 0.05
    np.testing.assert_array_equal(cell.present_part(399).position, estimate)


def test_signals_arrive_late_in_order_and_some_are_lost(loaded):
    cell = cell_on(
        loaded, True, delay={"state": 0.03, "camera": 0.05, "jitter": 0.01}, drop_rate=0.2
    )
    for kind, delay, rate in ((JointSample, 0.03, 100), (Image, 0.05, 20)):
        found = arrivals(cell, kind, 4)
        lateness = [time - signal.stamp / 1e9 for time, signal in found]
        assert np.mean(lateness) == pytest.approx(delay, abs=0.003)
        assert 0.015 < np.ptp(lateness) < 0.023
        assert (np.diff([signal.stamp for _, signal in found]) > 0).all()
        assert len(found) == pytest.approx(0.8 * 4 * rate, rel=0.12)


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
def test_each_fault_slows_the_answer_to_a_step(loaded, keys):
    def travelled(cell):
        servo = loaded.bundle.servo
        cell.command(servo.command(JointTargets(None, servo.home + 0.02 * np.eye(6)[0])))
        return arrivals(cell, JointSample, 0.06)[-1][1].position[0]

    assert 0 < travelled(cell_on(loaded, **keys)) < 0.9 * travelled(cell_on(loaded))


def test_sensor_noise_has_its_stated_level(loaded):
    samples = arrivals(cell_on(loaded, sensor_noise=2), JointSample, 1)
    spread = np.std([sample.position for _, sample in samples], axis=0).mean()
    assert spread == pytest.approx(2e-4, rel=0.15)


def test_a_change_applies_from_its_second_and_keeps_the_rest(loaded):
    changes = [{"at": 0.5, "light": [0, 0], "delay": {"command": 0.01}}]
    cell = cell_on(loaded, True, delay={"camera": 0.05}, changes=changes)
    seen = []
    for part in (1, 2, 3):
        cell.present_part(part)
        time, frame = arrivals(cell, Image, 0.3)[-1]
        seen.append(frame.pixels.mean() > 20)
        assert time - frame.stamp / 1e9 == pytest.approx(0.05)
    assert seen == [True, True, False]


def test_a_shifted_camera_sees_another_picture(loaded):
    first, second = (
        arrivals(cell_on(loaded, True, camera_offset=offset), Image, 0.01)[0][1].pixels.astype(int)
        for offset in ([0, 0, 0], [0.002, 0, 0])
    )
    assert (np.abs(first - second).max(axis=2) > 40).mean() > 0.01
