"""The lock-step runner's wiring of the policy, the guard and the watchdog."""

import pytest
from helpers import site
from policies import HOME, Run, altered, arm_spec, still_arm

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.runtime import events, guard_events
from sim2real_ros.runtime.guard_supervisor import POLL_SECONDS
from sim2real_ros.runtime.routing import ROUTES
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose


@pytest.fixture
def arm(tmp_path):
    return still_arm(tmp_path, latency={"delay": 0})


def test_events_follow_the_routing_table(arm, monkeypatch):
    monkeypatch.setitem(ROUTES, events.Setpoint, ROUTES[events.Setpoint]._replace(receivers=()))
    assert Run(arm).start() == "stale_setpoint"


def test_the_guard_does_not_start_without_the_watchdog(arm):
    run = Run(arm)
    run.watchdog_frozen = True
    assert run.start() == "silent_watchdog"


@pytest.mark.parametrize(
    ("autostart", "state"), [(True, GuardState.ACTIVE), (False, GuardState.STOPPED)]
)
def test_autostart_enables_the_robot_with_no_request(arm, autostart, state):
    seed = SeedPurpose.EVALUATION.seed(0)
    run = LockstepRunner(load_deployment(arm), site(), seed, False, autostart=autostart)
    run.run_until(0.9)
    assert run.guard.state is GuardState.STOPPED
    run.run_until(3)
    assert run.guard.state is state


def test_the_watchdogs_stop_reaches_the_robot_and_the_policy(arm):
    run = Run(arm)
    assert run.start() is None
    run.guard_frozen = True
    last_command = run.robot.physics.held
    run.go(run.loaded.limits.silence + 0.05)
    assert (run.fault, run.policy.guard_state) == ("silent_guard", GuardState.FAULT)
    assert run.robot.physics.held is not last_command


def test_recovery_clears_a_fault_and_returns_to_the_default_pose(arm):
    run = Run(arm)
    assert run.start() is None
    run.robot.physics.place(HOME + 0.5)
    run.send_to_guard(guard_events.EstopSignal("/estop", True))
    assert run.fault == "estop"
    run.recover()
    assert run.robot.physics.position == pytest.approx(HOME, abs=1e-3)
    assert run.start() is None


def test_the_wait_between_polls_does_not_delay_a_fault_under_a_short_silence(tmp_path):
    silence = 0.025
    arm = still_arm(tmp_path, arm_spec(rate=100), latency={"delay": 0}, limits={"silence": silence})
    run = Run(arm)
    assert run.start() is None
    while not run.step():
        pass
    altered(run, lambda joints: None).go(silence + POLL_SECONDS)
    assert run.fault == "stale_joint_state"
