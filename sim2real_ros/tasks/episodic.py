"""A task's round: make ready, attempt, verdict, and again."""

from dataclasses import replace
from functools import partial

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.residual.task_residual import TaskResidual
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.runtime.residual_layers import action_bounds
from sim2real_ros.runtime.swapping.manager import SwapManager
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.tasks.reset import ResetSequence, reset_poses
from sim2real_ros.tasks.sections import EpisodicSection, ResetSection
from sim2real_ros.tasks.success import Outcome, SuccessDetector

# A move waits while the guard's command is further than this (rad) behind its target.
_FOLLOWED = 1e-3
_TICK_JITTER = 0.01


class EpisodicTask:
    """`number` is that of the attempt that is under way, or being made ready."""

    # The phase of an attempt, and whether a reset that states no motion goes to the default pose.
    attempting, _homeward = "attempting", True

    def __init__(
        self,
        loaded: LoadedDeployment,
        task: EpisodicSection,
        seconds: float,
        crew: SwapManager,
        corrector: TaskResidual | None,
    ) -> None:
        self._loaded, self._crew, self._corrector = loaded, crew, corrector
        self._seconds, self._reset_keys = seconds, task.reset or ResetSection()
        self._poses = reset_poses(loaded, self._reset_keys, self._homeward)
        self.success_detector = SuccessDetector(task.success)
        self.reset: ResetSequence | None = None
        self.number = 0
        self.search = False
        self._began: float | None = None
        self._peak_force = 0.0

    @property
    def busy(self) -> bool:
        """Whether an attempt is under way."""
        return self._began is not None

    def abort(self) -> None:
        self._began = self.reset = None
        if self._corrector:
            self._corrector.drop_episode()

    def on_goal(self, goal: Goal) -> None:
        """Only a pose that comes after the request can be of the new part."""
        raise NotImplementedError

    def on_force(self, force: Vector) -> None:
        self._peak_force = max(self._peak_force, float(np.linalg.norm(force)))

    def run(self, tick: TickResult, senses: RobotObservation, measured: Vector, now: float) -> None:
        """`measured` are the joints before any prediction. The tick holds the last command."""
        tool = self._tool(measured)
        if self._began is not None:
            self._judge(tick, tool, now - self._began)
        if self._began is None:
            if self.reset is None:
                self.number += 1
                self.reset = ResetSequence(self._reset_keys, self._poses, self.number)
                self._leave()
            behind = np.abs(self._crew.position - tick.setpoint.position).max()
            ready = self._make_ready(tick, self.reset, senses, measured, behind < _FOLLOWED)
            tick.problem = tick.problem or (
                self.success_detector.start_problem(now) if ready else None
            )
            if tick.problem or not ready:
                self._stand_by(tick, senses, now)
                return
            self._begin(now)
        if self.success_detector.awaiting_operator:
            tick.phase = "judging"
            self._stand_by(tick, senses, now)
        else:
            self._attempt(tick, senses, tool, now)

    def _begin(self, now: float) -> None:
        self._began, self._peak_force, self.reset = now, 0.0, None
        self.success_detector.begin()
        goal = self._set_out()
        if not self._loaded.limits.floating:
            self._crew.restart()
        if self._corrector and (keys := self._loaded.deployment.residual):
            bounds = action_bounds(self._crew.live.bundle.layout, keys.max_action)
            self._corrector.begin_episode(goal, bounds, now)

    def _attempt(
        self, tick: TickResult, senses: RobotObservation, tool: pin.SE3, now: float
    ) -> None:
        corrector, shift = self._corrector, np.zeros(3)
        if corrector:
            corrector.update_goal_shift(tool, self._crew.period, now)
            shift = corrector.goal_shift
        tick.phase, tick.correction = self.attempting, shift
        if goal := self._aim(tool, senses.force, shift):
            senses = replace(senses, goal=goal)
        adjust = partial(corrector.correct_action, senses) if corrector else None
        self._crew.act(tick, senses, now, adjust=adjust)
        tick.residual_action = corrector.action if corrector else None

    def _judge(self, tick: TickResult, tool: pin.SE3, seconds: float) -> None:
        limit, corrector = self._seconds - _TICK_JITTER, self._corrector
        verdict = self.success_detector.judge(self._measure(tool, seconds >= limit), seconds, limit)
        if verdict is None:
            return
        (success, seconds), self._began = verdict, None
        version = corrector.version_used if corrector else 0
        tick.outcome = Outcome(
            self.number, success, seconds, self._peak_force, self._searched, version
        )
        if corrector:
            self._conclude(corrector, tick.outcome, tool)

    def _conclude(self, corrector: TaskResidual, outcome: Outcome, tool: pin.SE3) -> None:
        corrector.end_episode(outcome.success, outcome.seconds / self._seconds, tool)

    def _stand_by(self, tick: TickResult, senses: RobotObservation, now: float) -> None:
        """An arm holds still. A walker needs its policy for that."""
        if self._loaded.limits.floating:
            standing = replace(senses, velocity_command=np.zeros(3))
            self._crew.act(tick, standing, now, aimless=True)
        elif self._crew.sent.drive is not None:
            self._crew.move_joints(self._crew.position)

    def _tool(self, position: Vector) -> pin.SE3:
        model = self._loaded.model
        return model.tool_pose(position) if len(model.tool_candidates) == 1 else pin.SE3.Identity()

    @property
    def _searched(self) -> bool:
        return False

    def _leave(self) -> None:
        """The last attempt is over, or the robot has just been started."""
        raise NotImplementedError

    def _make_ready(
        self,
        tick: TickResult,
        reset: ResetSequence,
        senses: RobotObservation,
        measured: Vector,
        followed: bool,
    ) -> bool:
        """Whether the attempt may begin."""
        raise NotImplementedError

    def _set_out(self) -> pin.SE3 | None:
        """It begins. Gives the goal, in whose frame a residual works."""
        raise NotImplementedError

    def _aim(self, tool: pin.SE3, force: Vector, shift: Vector) -> Goal | None:
        """The goal that the policy is shown, given the residual's `shift` of it."""
        raise NotImplementedError

    def _measure(self, tool: pin.SE3, over: bool) -> bool | None:
        """Whether it has succeeded, by the encoders; None while they see no end."""
        raise NotImplementedError
