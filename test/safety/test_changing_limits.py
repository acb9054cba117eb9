import pytest
from gantry import PERIOD, SILENCE, WRIST, ZERO, GuardHarness, X, fault_fields, limits

from sim2real_ros.robot.signals import Wrench
from sim2real_ros.safety.limits import HasLimits


def parts(owner):
    for part in vars(owner).values():
        if isinstance(part, HasLimits):
            yield from (part, *parts(part))


def test_every_part_of_a_moving_guard_takes_new_limits():
    bench, slower = GuardHarness().activate(), limits(velocity=0.5)
    bench.guard.set_limits(slower)
    assert len({part for part in parts(bench.guard) if part.limits is slower}) == 13
    bench.setpoint = X
    first, second = bench.run(2 * PERIOD)
    assert (second.position - first.position)[0] == pytest.approx(0.5 * PERIOD)


def test_a_slower_policy_is_given_longer():
    bench = GuardHarness().activate()
    bench.guard.set_limits(limits(period=4 * PERIOD, silence=4 * SILENCE))
    bench.setpoint = None
    assert 3 * SILENCE < bench.until(lambda: bench.reason) <= 4 * SILENCE + PERIOD
    assert bench.reason == "stale_setpoint"


def test_a_lowered_force_ceiling_acts_at_once():
    bench = GuardHarness(**WRIST).activate()
    bench.guard.set_limits(limits(**WRIST | {"force": 10}))
    bench.wrench = Wrench(20 * X, ZERO)
    bench.run(PERIOD)
    assert fault_fields(bench.guard.fault) == ("contact_force", 20, 10, None)
