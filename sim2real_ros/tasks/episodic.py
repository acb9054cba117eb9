"""The base classes of tasks that repeat a cycle of reset, attempt and verdict."""

from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import pinocchio as pin
from typing_extensions import override

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.safety.states import GuardState
from sim2real_ros.tasks.reset import ResetSection, ResetSequence, reset_poses
from sim2real_ros.tasks.section import TaskSection
from sim2real_ros.tasks.success import SuccessDetector, SuccessSource
from sim2real_ros.tasks.task import (
    Hold,
    MoveTool,
    Outcome,
    RunPolicy,
    Task,
    TaskContext,
    TaskInput,
    TaskOutput,
)

if TYPE_CHECKING:
    from sim2real_ros.residual.task_residual import TaskResidual

# The time is up this much early, so that jitter does not decide which tick is an attempt's last.
_TICK_JITTER_SECONDS = 0.01


class EpisodicSection(TaskSection):
    """The settings of a task that runs as a series of attempts.

    `success` is what judges an attempt: `encoders` (the task's own `check_success`), `operator`,
    or a std_msgs/Bool topic. `reset` is what happens between two attempts.
    """

    success: SuccessSource = "encoders"
    reset: ResetSection | None = None

    def runs_attempts(self, has_task_residual: bool) -> bool:
        """Return whether these settings call for attempts, and not for one continuous run."""
        return True

    @override
    def create_task(self, context: TaskContext) -> Task:
        return EpisodicTask(self, context)


@snapshot_state("episodic_task")
class EpisodicTask(Task):
    """Repeats a cycle: reset, run the policy until there is a verdict, and report the outcome.

    A subclass usually overrides `check_success`, and `policy_goal` if its policy observes a goal.
    The other hooks are `begin_reset`, `step_reset`, `begin_attempt` and `end_attempt`. Their `tool`
    is the measured tool pose in the root frame; it is the identity if the robot has no one tool.

    Attributes:
        number: The attempt that is under way or being prepared, counted from 1.
        residual: The learned correction, whose episodes are this task's attempts.
    """

    episodic = True
    # The phase that `status` shows during an attempt.
    attempt_phase: ClassVar[str] = "attempting"
    # Whether a reset that states no `through` moves an arm to the policy's default pose.
    resets_to_default_pose: ClassVar[bool] = True

    number: int = 0
    residual: "TaskResidual | None"
    _success_detector: SuccessDetector
    _reset: ResetSequence | None = None
    _began_at: float | None = None
    _peak_force: float = 0.0

    def __init__(self, section: EpisodicSection, context: TaskContext) -> None:
        super().__init__(context)
        self.residual = context.residual
        self._seconds = context.seconds
        self._reset_section = section.reset or ResetSection()
        self._reset_poses = reset_poses(self._reset_section, context, self.resets_to_default_pose)
        self._success_detector = SuccessDetector(section.success)

    def begin_reset(self, inputs: TaskInput) -> None:
        """Called once before each reset: when the robot starts, and after every attempt."""

    def step_reset(self, inputs: TaskInput, output: TaskOutput) -> bool:
        """Fill in `output` for one tick of the reset, and return whether the attempt may begin."""
        opens = self.resets_to_default_pose and not (self._reset_poses or self.limits.floating)
        released = self.servo.home if opens else None
        if self._reset is None or self._reset.move_gripper(self.limits, released, inputs, output):
            return False
        # A finger may be blocked by the very object that the reset is to take away.
        held = self.servo.mode_masks["position"] & ~self.limits.gripping
        if not self._reset.step(self._reset_section, held, inputs, output):
            return False
        output.phase = "ready"
        return True

    def begin_attempt(self, inputs: TaskInput) -> pin.SE3 | None:
        """Start an attempt, and return its goal pose (root frame), in which the residual works."""
        return None

    def policy_goal(self, inputs: TaskInput, tool: pin.SE3, shift: Vector) -> Goal | None:
        """Return the goal that the policy observes on this tick, in the root frame.

        `shift` is the residual's correction: x and y in m and yaw in rad, in the goal's frame.
        """
        return None

    def check_success(self, inputs: TaskInput, tool: pin.SE3, timed_out: bool) -> bool | None:
        """Return whether the attempt has succeeded or failed, or None if it has done neither yet.

        None counts as a failure once the attempt has `timed_out`.
        """
        return None

    def end_attempt(self, inputs: TaskInput, outcome: Outcome, tool: pin.SE3) -> None:
        """End the residual's episode, with `tool` as the pose at which the attempt ended."""
        if self.residual:
            self.residual.end_episode(outcome.success, outcome.seconds / self._seconds, tool)

    def abort(self) -> None:
        """Drop the attempt or reset that is under way. The next tick begins a new reset."""
        self._began_at = self._reset = None
        if self.residual:
            self.residual.drop_episode()

    @property
    def searching(self) -> bool:
        """Whether a scripted search is on in the current attempt."""
        return False

    def elapsed_seconds(self, inputs: TaskInput) -> float:
        """Return how long the current attempt has taken, or 0 between two attempts."""
        return 0.0 if self._began_at is None else inputs.now - self._began_at

    def is_timed_out(self, inputs: TaskInput) -> bool:
        """Return whether the current attempt has used up its time."""
        return self.elapsed_seconds(inputs) >= self._seconds - _TICK_JITTER_SECONDS

    def measured_tool_pose(self, inputs: TaskInput) -> pin.SE3:
        """Return the tool's pose at the measured joint positions, in the root frame."""
        if len(self.model.tool_candidates) != 1:
            return pin.SE3.Identity()
        return self.model.tool_pose(inputs.measured)

    @override
    def step(self, inputs: TaskInput) -> TaskOutput:
        output = TaskOutput()
        tool = self.measured_tool_pose(inputs)
        if self._began_at is not None:
            output.outcome = self._judge(inputs, tool)
        first_tick = self._began_at is None
        if first_tick and not self._try_to_begin(inputs, output):
            self._stand_by(inputs, output)
        elif self._success_detector.awaiting_operator:
            output.phase = "judging"
            self._stand_by(inputs, output)
        else:
            self._run_policy(inputs, output, tool, first_tick)
        return output

    @property
    @override
    def busy(self) -> bool:
        return self._began_at is not None

    @property
    @override
    def reset_ended_at(self) -> float | None:
        return self._reset.ended_at if self._reset else None

    @override
    def on_force(self, force: Vector) -> None:
        self._peak_force = max(self._peak_force, float(np.linalg.norm(force)))

    @override
    def on_verdict(self, success: bool, now: float) -> None:
        self._success_detector.on_verdict(success, now)

    @override
    def on_reset_answer(self, number: int, success: bool, message: str) -> None:
        if self._reset and number == self._reset.number:
            self._reset.response = success, message

    @override
    def on_guard_state(self, previous: GuardState, state: GuardState, now: float) -> None:
        if previous is GuardState.ACTIVE and state is not GuardState.ACTIVE:
            self.abort()

    def _judge(self, inputs: TaskInput, tool: pin.SE3) -> Outcome | None:
        """End the attempt if there is a verdict, and return its outcome."""
        elapsed, timed_out = self.elapsed_seconds(inputs), self.is_timed_out(inputs)
        measured = self.check_success(inputs, tool, timed_out)
        verdict = self._success_detector.judge(measured, elapsed, timed_out)
        if verdict is None:
            return None
        self._began_at = None
        version = self.residual.version_used if self.residual else 0
        outcome = Outcome(self.number, *verdict, self._peak_force, self.searching, version)
        self.end_attempt(inputs, outcome, tool)
        return outcome

    def _try_to_begin(self, inputs: TaskInput, output: TaskOutput) -> bool:
        """Run one tick of the reset, and begin the attempt if the reset is done."""
        if self._reset is None:
            self.number += 1
            self._reset = ResetSequence(self._reset_section, self._reset_poses, self.number)
            if inputs.scene_resets:
                self._reset.response = None
            self.begin_reset(inputs)
        reset, ready = self._reset, self.step_reset(inputs, output)
        if reset.ended_at is None and (ready or output.part_request is not None):
            reset.ended_at = inputs.now
        if not ready or reset.ended_at is None:
            return False
        if inputs.poses_seen_after < reset.ended_at:
            output.phase = "waiting"
            return False
        output.problem = output.problem or self._success_detector.start_problem(inputs.now)
        if output.problem:
            return False
        self._began_at = inputs.now
        self._peak_force = 0.0
        self._reset = None
        self._success_detector.begin()
        goal = self.begin_attempt(inputs)
        if self.residual:
            self.residual.begin_episode(goal, inputs.action_bounds, inputs.now)
        return True

    def _run_policy(
        self, inputs: TaskInput, output: TaskOutput, tool: pin.SE3, first_tick: bool
    ) -> None:
        residual, observation = self.residual, inputs.observation
        if residual:
            residual.update_goal_shift(tool, inputs.period, inputs.now)
        output.phase = self.attempt_phase
        output.goal_shift = residual.goal_shift if residual else np.zeros(3)
        if goal := self.policy_goal(inputs, tool, output.goal_shift):
            observation = observation.with_goal(goal)
        output.request = RunPolicy(
            observation,
            # The reset's last move falls on the attempt's first tick.
            tool_target=output.request.pose if isinstance(output.request, MoveTool) else None,
            # A walker's policy has been balancing it, and needs its history to go on.
            restart=first_tick and not self.limits.floating,
            correct_action=partial(residual.correct_action, observation) if residual else None,
        )

    def _stand_by(self, inputs: TaskInput, output: TaskOutput) -> None:
        """Keep the robot still, unless the reset moves it. A walker needs its policy for that."""
        if self.limits.floating:
            standing = inputs.observation.with_velocity_command(np.zeros(3))
            output.request = RunPolicy(standing, no_goal=True)
        elif output.request is None:
            output.request = Hold()
