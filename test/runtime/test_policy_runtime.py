"""The events, the routing table, and how the policy's tick carries out a task's requests."""

from dataclasses import FrozenInstanceError

import numpy as np
import pytest
from helpers import CONFIG
from policies import HOME
from recordings import swaying_arm
from swap_helpers import LateSession, moving_arm
from swaps.variants import variant

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.robot.poses import as_goal
from sim2real_ros.robot.signals import JointSample, JointTargets
from sim2real_ros.runtime import events, guard_events
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.preview import Preview
from sim2real_ros.runtime.routing import ROUTES
from sim2real_ros.runtime.tick_scheduler import StandbyThrottle
from sim2real_ros.safety.states import GuardState
from sim2real_ros.tasks.task import Hold, MoveJoints, MoveTool, RunPolicy, TaskOutput


def joint_state(loaded, stamp=0, position=HOME):
    return loaded.joint_mapping.to_driver_state(JointSample(stamp, position, np.zeros(6)))


class Bench:
    """An active policy runtime with no simulator, whose task makes scripted requests."""

    def __init__(self, folder, **keys):
        self.loaded = load_deployment(swaying_arm(folder, latency={"delay": 0}, **keys))
        self.runtime = PolicyRuntime(self.loaded)
        self.now = 0.0
        self.runtime.handle(events.GuardStateChanged(GuardState.ACTIVE), self.now)

    def tick(self, make_request):
        self.runtime.task.step = lambda inputs: TaskOutput(make_request(inputs), "scripted")
        self.now += self.loaded.limits.period
        state = joint_state(self.loaded, round(self.now * 1e9))
        return self.runtime.handle(events.SensorReading(JOINTS, state, state.stamp), self.now)


def run_policy(inputs):
    return RunPolicy(inputs.observation)


@pytest.mark.parametrize("state", [GuardState.STANDING, GuardState.BALANCING])
def test_after_a_stop_the_policy_keeps_control_whatever_the_task_would_request(tmp_path, state):
    bench = Bench(tmp_path)
    bench.runtime.handle(events.GuardStateChanged(state), bench.now)
    tick = bench.tick(lambda inputs: MoveJoints(HOME + 1))
    assert (tick.phase, tick.action is not None) == ("running", True)
    assert tick.setpoint.position == pytest.approx(HOME, abs=0.1)


def test_an_arm_holds_if_its_task_forgets_the_goal_that_the_policy_observes(tmp_path):
    bench = Bench(tmp_path, policy=str(CONFIG / "policies" / "insertion"))
    tick = bench.tick(run_policy)
    assert (tick.action, "gives it none" in tick.problem) == (None, True)
    assert tick.setpoint.position == pytest.approx(HOME)
    goal = as_goal(bench.loaded.model.tool_pose(HOME))
    tick = bench.tick(lambda inputs: RunPolicy(inputs.observation.with_goal(goal)))
    assert (tick.action is not None, tick.problem) == (True, None)


def test_events_are_frozen_and_each_has_its_own_kind():
    with pytest.raises(FrozenInstanceError):
        events.Verdict(True).success = False
    for module in (events, guard_events):
        for value in vars(module).values():
            if isinstance(value, type) and events.Event in value.__mro__[1:]:
                assert events.EVENT_TYPES[value.kind] is value


def test_only_the_guard_receives_setpoints_and_the_policy_never_sends_commands():
    assert ROUTES[events.Setpoint] == (("policy",), ("guard",))
    assert "policy" not in ROUTES[events.CommandSent].senders


def test_a_tick_result_is_immutable(tmp_path):
    tick = Bench(tmp_path).tick(run_policy)
    assert (tick.number, tick.phase, tick.action.shape) == (1, "scripted", (6,))
    with pytest.raises(AttributeError):
        tick.phase = "running"


def test_moves_set_the_targets_without_running_the_policy_and_a_hold_keeps_them(tmp_path):
    bench = Bench(tmp_path)
    tool = bench.loaded.model.tool_pose
    moved = bench.tick(lambda _: MoveJoints(HOME + 0.1))
    np.testing.assert_array_equal(moved.setpoint.position, HOME + 0.1)
    ticks = [bench.tick(lambda _, r=r: r) for r in (MoveTool(tool(HOME + 0.11)), Hold(), None)]
    for tick in ticks:
        assert tool(tick.setpoint.position).isApprox(tool(HOME + 0.11), 1e-3)
    assert [tick.action for tick in (moved, *ticks)] == [None] * 4


def test_a_restart_clears_the_policys_history_and_keeps_its_targets(tmp_path):
    bench = Bench(tmp_path)
    for _ in range(5):
        bench.tick(run_policy)
    builder = bench.runtime.live_policy.policy.observation_builder
    assert builder.past.step == 5
    bench.tick(lambda inputs: RunPolicy(inputs.observation, restart=True))
    assert builder.past.step == 1


def test_a_stopped_robot_is_held_at_the_last_command_and_not_where_it_is(tmp_path):
    bench = Bench(tmp_path)
    bench.runtime.handle(events.GuardStateChanged(GuardState.STOPPED), bench.now)
    bench.runtime.handle(events.CommandSent(JointTargets(0, HOME + 0.01)), bench.now)
    tick = bench.tick(run_policy)
    assert (tick.phase, tick.action) == ("holding", None)
    np.testing.assert_array_equal(tick.setpoint.position, HOME + 0.01)


def test_a_timeout_gives_no_tick_and_a_side_event_that_reproduces_it(tmp_path):
    late, replayed = Bench(tmp_path / "late"), Bench(tmp_path / "replayed")
    LateSession(late.runtime.live_policy, [1])
    assert late.tick(run_policy) is None
    (timeout,) = late.runtime.side_events
    replayed.runtime.handle(timeout, replayed.now)
    assert replayed.tick(run_policy) is None
    assert late.tick(run_policy).number == 1
    assert not late.runtime.side_events


def test_the_swap_manager_wraps_the_policy_step_only_during_a_swap(tmp_path):
    run = moving_arm(tmp_path, swap={"probation": 0.5})
    step_live, wrapped = run.swaps.step_live, []
    run.swaps.step_live = lambda *arguments: wrapped.append(run.now) or step_live(*arguments)
    run.go(0.5)
    assert not wrapped
    assert run.swap_to(variant(run.bundle, "copy"), 3)
    assert wrapped
    assert wrapped[-1] < run.now - 1


def test_standby_policies_skip_slow_ticks_but_at_most_three_in_a_row():
    throttle = StandbyThrottle()
    assert throttle.allows_step(0.011, 0.02)
    assert [throttle.allows_step(0.013, 0.02) for _ in range(8)] == [False, False, False, True] * 2


def test_a_preview_tabulates_each_new_joint_state_once_and_reports_a_bad_one(tmp_path):
    loaded = load_deployment(swaying_arm(tmp_path))
    preview = Preview(loaded)
    preview.on_reading(JOINTS, joint_state(loaded), 0.0)
    table, problems = preview.take_report(0.0)
    assert ([line.split()[0] for line in table[-6:]], problems) == (list(loaded.model.joints), [])
    preview.on_reading(JOINTS, joint_state(loaded, 1, HOME * np.nan), 0.01)
    table, (problem,) = preview.take_report(0.01)
    assert (table, "not finite" in problem) == ([], True)
