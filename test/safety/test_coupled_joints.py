"""Efforts on an arm whose joints share their inertia, and whose weight depends on its pose."""

from types import SimpleNamespace

import numpy as np
import pytest
from gantry import PERIOD, ZERO, X, limits, per_joint, sample
from numpy.testing import assert_allclose

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.clamps import ClampCounts
from sim2real_ros.safety.drive_limiter import DriveLimiter
from sim2real_ros.safety.effort_hold import EffortHold
from sim2real_ros.safety.running_stop import modelled_sag
from sim2real_ros.safety.stops import StopContext, plan_stop

INERTIA = np.array([[2.0, 1, 0], [1, 2, 1], [0, 1, 2]])
GRAVITY = per_joint([8, 12, 2])  # N m, at the positions of zero
ARM = SimpleNamespace(
    mass_matrix=lambda _: INERTIA,
    bias_torque=lambda position, speed: GRAVITY + position + 99 * speed,
)
LIMITS = {"modes": "effort", "effort": 999, "weight_share": 1.0}


def test_a_stated_acceleration_allows_for_the_efforts_of_the_other_joints():
    limiter = DriveLimiter(limits(**LIMITS, acceleration=2), ARM, ClampCounts())
    effort = limiter.limit(GRAVITY + INERTIA @ [4, -2, 1], sample(), PERIOD)
    assert_allclose(effort, GRAVITY + INERTIA @ [2, -1, 0.5])


def test_a_hold_bears_the_weight_of_the_pose_in_which_its_effort_will_act():
    def effort(weight_share):
        servo = EffortHold(limits(**LIMITS), ARM, weight_share, delay=0.125)
        servo.effort(ZERO, 8)
        return servo.effort(2 * PERIOD * X, 8 + PERIOD)

    assert_allclose(effort(1.0) - effort(0.0), GRAVITY + 2 * (PERIOD + 0.125 + PERIOD) * X)


@pytest.mark.parametrize(("share_of_a_fall", "corrected"), [(0.34, False), (0.38, True)])
def test_a_hold_compares_the_first_motion_with_a_fall_of_the_whole_arm(share_of_a_fall, corrected):
    servo = EffortHold(limits(**LIMITS | {"weight_share": 0.0}), ARM)
    acceleration = -share_of_a_fall * np.linalg.solve(INERTIA, GRAVITY)
    for now in np.arange(-2, 8) * PERIOD:
        servo.effort(acceleration * max(now, 0) ** 2 / 2, now)
    assert servo.weight_share == corrected


def test_a_stop_allows_for_the_sag_at_rest_in_either_direction():
    sag = modelled_sag(limits(stops={"keep_sending": True}), ARM, -10 * X)
    assert_allclose(sag, [0.02, 0.12, 0.02])


def test_a_stop_tells_a_push_from_the_weight_at_rest():
    context = StopContext(JointTargets(7, X / 2), ZERO, True, True, effort=GRAVITY + 11 * X)
    assert plan_stop(limits(), ARM, context).seconds == 0
