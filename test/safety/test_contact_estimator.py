"""The force that is estimated from joint efforts, and the judgement of those efforts."""

import functools
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from gantry import JOINTS, MASS, STEP, WEIGHT, ZERO, X, Y, Z, model, per_joint, sample
from numpy.testing import assert_allclose

from sim2real_ros.robot.description import Mount, read_robot
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample
from sim2real_ros.safety.contact_estimator import ContactEstimator

DOWN, ASIDE = np.array([0, 0, -1.0]), np.array([0, 1.0, 0])


@functools.cache
def arm(links=2, mass=8):
    """Return a pan joint and links of 0.5 m that pitch, each with a point mass at its middle."""
    inertia = '<inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/>'
    names, text = [f"joint{n}" for n in range(links + 1)], '<robot name="arm"><link name="base"/>'
    for number, (parent, name) in enumerate(zip(["base", *names], names, strict=False)):
        text += f"""<link name="{name}"><inertial><origin xyz="0.25 0 0"/>
          <mass value="{mass * bool(number)}"/>{inertia}</inertial></link>
          <joint name="{name}" type="revolute"><parent link="{parent}"/><child link="{name}"/>
          <origin xyz="{0.5 * (number > 1)} 0 0"/><axis xyz="{"0 1 0" if number else "0 0 1"}"/>
          <limit lower="-2" upper="2" velocity="2" effort="200"/></joint>"""
    text += f"""<link name="tip"/><joint name="tip" type="fixed"><parent link="{names[-1]}"/>
      <child link="tip"/><origin xyz="0.5 0 0"/></joint></robot>"""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "arm.urdf")
        path.write_text(text)
        return RobotModel(read_robot(path), names)


class Rig:
    """Holds an arm still in one pose after another, for an estimator."""

    def __init__(self, robot, includes_gravity=None):
        self.model, self.estimator, self.now = robot, ContactEstimator(robot, includes_gravity), 0

    def hold(self, load=1.0, gravity=1.0, force=0 * DOWN, extra=0.0, speed=0.0, bend=0.0):
        """Report `gravity` times the gravity torque, in a pose with this share of its largest."""
        robot = self.model
        position = np.array([0, -np.arccos(load), bend, 0])[: len(robot.joints)]
        velocity = speed * np.eye(len(position))[0]
        levers = robot.tool_pose(position).rotation @ robot.tool_jacobian(position)[:3]
        effort = gravity * robot.bias_torque(position, velocity) - force @ levers + extra
        for _ in range(3):
            self.now += 100
            self.estimator.update(JointSample(0, position, velocity), effort, self.now)
        return self

    def tare(self, first=True):
        self.estimator.tare(first)
        return self

    @property
    def force(self):
        return np.linalg.norm(self.estimator.force())

    @property
    def unfit(self):
        return self.estimator.unfit_ratio is not None


@pytest.mark.parametrize(
    ("load", "fit", "unfit"),
    [
        (1.0, (0, 0.029, -0.029, 0.61, 1, 20), (0.031, -0.031, 1 / 12, 0.59, -1, 21)),
        (0.5, (0.46,), (0.44,)),
        (0.1, (0.21,), (0.19,)),
        (0.051, (), (0.1,)),
        (0.049, (0.1,), ()),
    ],
)
def test_efforts_must_be_the_gravity_torque_less_friction_or_none_of_it(load, fit, unfit):
    for ratio in (*fit, *unfit):
        found = Rig(arm(1)).hold(load, ratio).tare().estimator.unfit_ratio
        assert found == (pytest.approx(ratio, abs=1e-6) if ratio in unfit else None), ratio


def test_currents_are_found_beside_a_payload_friction_or_a_push():
    for changes in (
        {"extra": np.array([0, 0, -0.5])},
        {"force": 20 * DOWN / 12},
        {"force": 90 * ASIDE / 12},
        {"extra": np.array([20, 20, -15]) / 12},
    ):
        assert Rig(arm()).hold(gravity=1 / 12, **changes).tare().unfit, changes


def test_currents_are_no_payload_although_the_joints_torque_constants_differ():
    # With these constants the currents are exactly the torques of a payload.
    assert Rig(arm()).hold(gravity=np.array([0, 1 / 16, 1 / 8])).tare().unfit


def test_currents_are_no_payload_although_the_outer_joint_s_is_a_little_high():
    assert Rig(arm()).hold(gravity=np.array([0, 1 / 4, 1.073 / 2])).tare().unfit


@pytest.mark.parametrize("side", [1, -1])
def test_the_friction_of_a_joint_that_carries_next_to_nothing_hides_no_currents(side):
    def unfit(share):
        """The outer link is so near the vertical that it has this share of the inner's torque."""
        bend = np.arccos(side * 3 * share / (1 - side * share))
        return Rig(arm()).hold(gravity=1 / 12, extra=np.array([0, 0, 8]), bend=bend).tare().unfit

    assert (unfit(0.019), unfit(0.021)) == (True, False)


def test_a_joint_that_does_not_move_the_tool_is_not_judged():
    robot = RobotModel(arm().file, arm().joints, tool=Mount(frame="joint1"))
    for ratio, unfit in ((0.61, False), (0.59, True)):
        assert Rig(robot).hold(gravity=ratio, extra=np.array([0, 0, 500])).tare().unfit is unfit


def test_efforts_that_did_not_fit_are_judged_again():
    assert not Rig(arm(1)).hold(gravity=1 / 12).tare().hold().unfit


def test_efforts_that_leave_out_gravity_may_hold_a_payload_or_friction():
    laden = Rig(arm(3)).hold(gravity=0, force=20 * DOWN).tare()
    assert not laden.unfit
    assert laden.hold(0.5, 0, 20 * DOWN + 30 * ASIDE).force == pytest.approx(30, abs=0.5)
    for pan, unfit in ((1.0, False), (1.2, True)):
        rig = Rig(arm(3)).hold(gravity=0, force=20 * DOWN, extra=np.array([pan, 0, 0, 0]))
        assert rig.tare().unfit is unfit
    assert not Rig(arm()).hold(gravity=0, extra=np.array([0, -5, 3])).tare().unfit
    assert Rig(arm()).hold(gravity=0, extra=np.array([0, -5, 2])).tare().unfit


@pytest.mark.parametrize("stated", [True, False])
def test_stated_efforts_are_trusted(stated):
    rig = Rig(arm(1), stated).hold(gravity=0.1 if stated else 0.9).tare()
    assert not rig.unfit
    assert rig.force == pytest.approx(35 * stated, abs=0.1)


def test_an_arm_with_no_weight_cannot_be_judged():
    rig = Rig(arm(1, mass=0)).hold(extra=1.0).tare()
    assert not rig.unfit


@pytest.mark.parametrize(("speed", "load"), [(0.049, 0.15), (0.05, 0.3), (-0.05, 0.3)])
def test_currents_are_found_once_an_upright_arm_leans_over(speed, load):
    rig = Rig(arm(1)).hold(0, 1 / 12).tare()
    assert not rig.hold(load - 0.005, 1 / 12, speed=speed).unfit
    assert rig.hold(load + 0.005, 1 / 12, speed=speed).unfit
    assert rig.hold(1, 1 / 12).unfit


def test_an_upright_start_does_not_hide_that_efforts_leave_out_gravity():
    rig = Rig(arm(1)).hold(0, 0, extra=-1e-3).tare()
    assert rig.hold(0.049, 0).force > 1.5
    for load in (0.051, 0.2, 1):
        assert rig.hold(load, 0).force < 0.01


def test_a_contact_does_not_change_a_judgement():
    settled = Rig(arm(1)).hold(0.16).tare().hold(1, 0.1)
    assert not settled.unfit
    assert settled.tare(first=False).force == pytest.approx(35, abs=0.1)
    # Until then, only twice the load is better evidence.
    open_question = Rig(arm(1)).hold(0.06).tare()
    assert open_question.hold(0.119, 0).force > 4
    assert open_question.hold(0.121, 0).force < 0.01


def test_a_payload_weighs_nothing_in_any_pose():
    rig = Rig(arm(1)).hold(0.6, force=80 * DOWN).tare()
    assert [rig.hold(load, force=80 * DOWN).force for load in (0, 1)] == pytest.approx(
        [0, 0], abs=0.01
    )


def test_a_pose_that_shows_little_of_a_weight_infers_little():
    # A quarter of the lever: 100 N show as 25 N, of which a quarter is taken for the payload.
    assert Rig(arm(1)).hold(0.25, force=100 * DOWN).tare().force == pytest.approx(18.7, abs=0.1)


def test_an_upward_force_is_no_payload():
    assert Rig(arm(1)).hold(force=-10 * DOWN).tare().force == pytest.approx(9.9, abs=0.01)


def test_only_a_small_offset_is_tared_and_offsets_do_not_add_up():
    rig = Rig(arm(1)).hold(force=3 * DOWN).tare()
    assert rig.force == 0
    assert rig.hold(force=6 * DOWN).tare(first=False).force == pytest.approx(2.97, abs=0.01)
    assert rig.hold(force=3.02 * ASIDE).tare(first=False).force == 0
    assert rig.hold(force=3.04 * ASIDE).tare(first=False).force > 0.01
    assert Rig(arm(1)).hold(force=3.1 * DOWN).tare().hold(0).force < 0.01


def test_a_small_sideways_offset_is_tared_together_with_a_payload():
    assert Rig(arm(1)).hold(force=80 * DOWN + 2 * ASIDE).tare().force == 0


def test_there_is_no_force_before_the_first_joint_state():
    assert not ContactEstimator(model()).force().any()


def tared(gravity, effort):
    """Return the estimator of a gantry whose gravity torque equals its position, up to 100 N m."""
    robot = SimpleNamespace(
        joints=JOINTS,
        tool=None,
        joints_moving=lambda _: np.ones(3, bool),
        max_gravity_torque=100 * Z,
        effort_limit=per_joint(100),
        bias_torque=lambda position, _: position,
        mass_matrix=model().mass_matrix,
        tool_pose=model().tool_pose,
        tool_jacobian=model().tool_jacobian,
    )
    estimator = ContactEstimator(robot)
    estimator.update(sample(gravity), per_joint(effort), 0)
    estimator.tare(first=True)
    return estimator


def held(estimator, gravity, effort):
    for now in (100, 200, 300):
        estimator.update(sample(gravity), effort, now)
    return estimator


@pytest.mark.parametrize(
    ("gravity", "effort", "unfit"),
    [
        pytest.param(5 * Z, Z / 2, True, id="the least load"),
        pytest.param(100 * Z, 60 * Z, False, id="the least ratio"),
        pytest.param(100 * Z, 3 * Z, False, id="the largest ratio without gravity"),
        pytest.param(100 * Z, 200 * Z, False, id="the largest effort"),
        pytest.param([2, 0, 100], [50, 0, 10], True, id="the heaviest joint that is left out"),
        pytest.param([48, 64, 0], [24, 7, 0], True, id="the largest scatter"),
    ],
)
def test_efforts_that_lie_exactly_on_a_threshold(gravity, effort, unfit):
    assert (tared(gravity, effort).unfit_ratio is not None) is unfit


def test_the_least_load_at_which_efforts_are_judged_for_good():
    leaning = held(tared(ZERO, ZERO), 14.5 * Z, 1.45 * Z)
    assert leaning.unfit_ratio is None
    assert held(leaning, 15 * Z, 1.5 * Z).unfit_ratio == pytest.approx(0.1, abs=0.05)
    assert held(tared(15 * Z, 15 * Z), 100 * Z, 10 * Z).unfit_ratio is None


def test_efforts_are_taken_to_include_gravity_until_a_pose_can_show_otherwise():
    assert_allclose(held(tared(ZERO, ZERO), 5 * Z, ZERO).force(), 5 * Z, atol=0.02)


def test_the_largest_offset_is_not_weighed_as_a_payload():
    newton = (1 + 0.05**2) * Z  # the effort that shows as 1 N
    estimator = tared(ZERO, 3 * newton)
    assert not estimator.force().any()
    held(estimator, ZERO, 5 * newton).tare(first=False)
    assert_allclose(estimator.force(), -2 * Z, atol=1e-6)


def estimated(estimator, effort, velocity=lambda t: ZERO, start=8.0, steps=128):
    for time in start + np.arange(steps) * STEP:
        estimator.update(sample(0, velocity(time)), effort, time)
    return estimator.force()


@pytest.mark.parametrize("reported", [WEIGHT, ZERO], ids=["with its weight", "without"])
def test_a_push_is_estimated_from_the_efforts_that_resist_it(reported):
    estimator, payload = ContactEstimator(model()), 4 * Z
    estimated(estimator, reported + payload, steps=1)
    estimator.tare(first=True)
    assert_allclose(estimated(estimator, reported + payload), 0, atol=1e-9)
    push = estimated(estimator, reported + payload - [3, 0, 10], start=9)
    assert_allclose(push, np.array([3, 0, 10]) / 1.0025, atol=1e-6)


def test_the_effort_that_accelerates_the_arm_is_no_contact():
    estimator = ContactEstimator(model())
    force = estimated(estimator, WEIGHT + MASS * 5 * X, lambda t: 5 * t * X)
    assert_allclose(force, 0, atol=1e-6)


def test_the_estimate_is_smooth_even_when_messages_arrive_together():
    estimator = ContactEstimator(model())
    estimator.update(sample(), WEIGHT, 8)
    estimator.update(sample(velocity=0.1 * X), WEIGHT, 8)
    assert estimator.force()[0] == pytest.approx(MASS * 0.1 / 0.05 / 1.0025)
    estimator.update(sample(velocity=0.1 * X), WEIGHT - 8 * Y, 8.05)
    assert estimator.force()[1] == pytest.approx(2 / 1.0025)


@pytest.mark.parametrize("weighs", [1, 0], ids=["with its weight", "without"])
def test_on_an_arm_a_payload_is_tared_for_every_pose_and_a_push_is_in_the_tool_s_axes(
    loaded, weighs
):
    arm, estimator = loaded.model, ContactEstimator(loaded.model)

    def estimate(position, push, start):
        turn, still = arm.tool_pose(position).rotation, 0 * position
        load = arm.tool_jacobian(position)[:3].T @ (turn.T @ (-10 * Z) + push)
        effort = weighs * arm.bias_torque(position, still) - load
        for time in start + np.arange(128) * STEP:
            estimator.update(JointSample(0, position, still), effort, time)
        return estimator.force()

    estimate(loaded.bundle.servo.home, ZERO, 8)
    estimator.tare(first=True)
    turned = loaded.bundle.servo.home + np.array([0.5, 0.4, -0.5, 0.6, 0.4, 1])
    assert_allclose(estimate(turned, ZERO, 9), 0, atol=0.5)
    assert_allclose(estimate(turned, 20 * X, 10), 20 * X, atol=1)
