"""The scene of the `reach` task."""

import math
from typing import cast

import numpy as np
from typing_extensions import override

from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.robot.signals import Goal
from sim2real_ros.sim.scenes.base import NO_ATTEMPT, RESET_TIMEOUT_S, Scene, Simulation
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.episode import ARRIVAL_DISTANCE
from sim2real_ros.tasks.reach import ReachSection

# The final error is the mean over this long, or over the last quarter of a shorter trial.
_FINAL_WINDOW_S = 1.0


class ReachScene(Scene):
    """An arm in free space, whose tool must move from the default pose to a goal and end there.

    A trial's `seconds` is the time from which the tool stays at the goal.
    """

    @override
    def check(self) -> None:
        for index in range(len(cast(ReachSection, self.loaded.task).goals or ())):
            self._usable_goal(index)
        self.goal(1)

    @property
    @override
    def goal_period(self) -> float | None:
        return None if self.loaded.deployment.episodic_task else self.loaded.attempt_seconds

    @override
    def sample_goal(self, index: int) -> Goal:
        task = cast(ReachSection, self.loaded.task)
        if not task.goals:
            return super().sample_goal(index)
        trained = self.loaded.bundle.layout.commands.pose
        pose = np.array(task.goals[index % len(task.goals)])
        frame = task.frame or (trained.frame if trained else "")
        return Goal(pose[:3], np.roll(pose[3:], -1), frame)

    @override
    def run_trial(self, run: Simulation, until: float = math.inf) -> Trial:
        robot, task, seconds = self.robot, run.policy.task, self.loaded.attempt_seconds
        goal = self.goal(1)
        fault = run.start()
        deadline = robot.time + RESET_TIMEOUT_S
        while task.episodic and not (task.busy or fault):
            run.step()
            fault = run.fault or (NO_ATTEMPT if robot.time > deadline else None)
        if not task.episodic:
            run.offer(GOAL, goal)
        began = robot.time
        error_by_time = {0.0: self.error}
        while not fault and (task.busy if task.episodic else robot.time - began < seconds):
            if run.step():
                error_by_time[robot.time - began] = self.error
            fault = run.fault
        errors = error_by_time.items()
        settled_at = max((time for time, error in errors if error > ARRIVAL_DISTANCE), default=0.0)
        if fault:
            return Trial(False, settled_at, {"error_m": self.error}, fault)
        window_start = seconds - min(_FINAL_WINDOW_S, seconds / 4)
        last_errors = [error for time, error in errors if time >= window_start]
        final = float(np.mean(last_errors)) if last_errors else self.error
        end = self.tool_offset.tolist()
        return Trial(
            final <= ARRIVAL_DISTANCE and self._success_check.met,
            settled_at,
            {"error_m": final},
            end=end,
        )
