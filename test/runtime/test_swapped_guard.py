"""The guard's limits and control profiles, as they change while the robot runs."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from swap_helpers import moving_arm

from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime.events import Setpoint
from sim2real_ros.runtime.guard_events import LimitsChanged, Stop
from sim2real_ros.runtime.profiles import ProfileRegistry


def test_limits_tighten_at_any_time_and_loosen_only_at_rest(tmp_path):
    run = moving_arm(tmp_path, limits={"velocity": 1})
    assert run.largest_step(since=-40) > 0.2 * 0.02
    assert run.send_to_guard(LimitsChanged({"velocity": 0.2})) is None
    before = len(run.commands)
    run.go(1)
    assert run.largest_step(since=before) == pytest.approx(0.2 * 0.02)
    for looser in ({"velocity": 0.3}, {"effort": 1e5}, {"tool_speed": 0.1, "tilt": 2}):
        assert "cannot be loosened" in run.send_to_guard(LimitsChanged(looser))
    assert run.guard.monitor.limits.tool_speed is None
    assert "not valid" in run.send_to_guard(LimitsChanged({"velocity": -1}))
    assert run.fault is None
    run.send_to_guard(Stop())
    run.go(0.3)
    assert run.send_to_guard(LimitsChanged({"velocity": 2})) is None
    assert run.guard.monitor.limits.velocity.max() == 2


@pytest.mark.parametrize("name", ["0123abcd", "|0123abcd|0.5", "||nan", "||2", "|", "||x"])
def test_a_setpoint_for_gains_that_were_not_admitted_is_a_fault(tmp_path, name):
    run = moving_arm(tmp_path)
    last = run.ticks[-1].setpoint
    run.send_to_guard(Setpoint(JointTargets(last.stamp, last.position, profile=name)))
    assert run.fault == "invalid_setpoint"


INVALID = st.sampled_from(
    [None, "x", -1.0, np.nan, 0.0, [], [1.0] * 5, [-1.0] * 6, [np.inf] * 6, {}]
)


@given(key=st.sampled_from(["period", "stiffness", "damping", "home", "switched"]), value=INVALID)
def test_profiles_are_admitted_only_if_valid_and_under_their_own_key(loaded, key, value):
    profile = replace(loaded.profile, period=0.025)
    registry = ProfileRegistry(loaded)
    registry.admit({profile.key: profile.to_json() | {key: value}, "other": profile.to_json()})
    assert registry.to_json() == {}
    registry.admit({profile.key: profile.to_json()})
    assert registry.limits(profile.key).period == 0.025


def test_profiles_that_are_offered_again_outlast_the_others(loaded):
    registry = ProfileRegistry(loaded)
    kept, *others = (replace(loaded.profile, period=1 / rate) for rate in range(21, 40))
    for other in others:
        registry.admit({profile.key: profile.to_json() for profile in (kept, other)})
    assert registry.limits(kept.key)
    assert registry.limits(others[0].key) is None
