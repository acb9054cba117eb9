"""Replacing the limits of a running guard."""

import pytest
from gantry import PERIOD, SILENCE, WRIST, ZERO, GuardHarness, X, fault_fields, limits

from sim2real_ros.robot.signals import Wrench
from sim2real_ros.safety.limits import HasLimits


def parts(owner):
    for part in vars(owner).values():
        if isinstance(part, HasLimits):
            yield from (part, *parts(part))


def test_every_part_of_a_moving_guard_takes_new_limits():
    harness, slower = GuardHarness().activate(), limits(velocity=0.5)
    harness.guard.set_limits(slower)
    assert len(set(parts(harness.guard))) >= 13
    assert all(part.limits is slower for part in parts(harness.guard))
    harness.setpoint = X
    first, second = harness.run(2 * PERIOD)
    assert (second.position - first.position)[0] == pytest.approx(0.5 * PERIOD)


def test_a_slower_policy_gets_a_longer_timeout():
    harness = GuardHarness().activate()
    harness.guard.set_limits(limits(period=4 * PERIOD, silence=4 * SILENCE))
    harness.setpoint = None
    assert 3 * SILENCE < harness.until(lambda: harness.reason) <= 4 * SILENCE + PERIOD
    assert harness.reason == "stale_setpoint"


def test_a_lowered_force_limit_acts_at_once():
    harness = GuardHarness(**WRIST).activate()
    harness.guard.set_limits(limits(**WRIST | {"force": 10}))
    harness.wrench = Wrench(20 * X, ZERO)
    harness.run(PERIOD)
    assert fault_fields(harness.guard.fault) == ("contact_force", 20, 10, None)
