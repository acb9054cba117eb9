"""Making the cell ready for the next attempt: a motion of the joints, then the user's service."""

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime.swapping.manager import SwapManager
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.tasks.moves import PEAK_TO_MEAN_SPEED, CosineProgress
from sim2real_ros.tasks.sections import ResetSection

# The service may take the robot to be out of its way once each joint is this near, in rad.
_THERE = 0.1


def reset_poses(loaded: LoadedDeployment, keys: ResetSection, homeward: bool) -> list[Vector]:
    """`homeward`: with none stated, it goes to the default pose."""
    home, limits, where = (
        loaded.bundle.servo.home,
        loaded.limits,
        f"{loaded.path}: task.reset.through",
    )
    driven = loaded.bundle.servo.has_drive
    if keys.through is None:
        return [home] * (homeward and not (limits.floating or driven))
    if keys.through and driven:
        raise InputError(f"{where}: not every joint takes a position. Use task.reset.service.")
    if keys.through and limits.floating:
        raise InputError(f"{where}: a walker needs its policy to stay up. Use task.reset.service.")
    poses = [expand_per_joint(each, loaded.model.joints, where, home) for each in keys.through]
    for number, pose in enumerate(poses, 1):
        for joint in np.flatnonzero((pose < limits.lower) | (pose > limits.upper)):
            raise InputError(
                f"{where}: pose {number} has '{loaded.model.joints[joint]}' at {pose[joint]:g}. "
                f"Keep it from {limits.lower[joint]:.3g} to {limits.upper[joint]:.3g}."
            )
        bounded = loaded.deployment.limits.workspace
        if bounded and limits.beyond_workspace(loaded.model.tool_pose(pose).translation) > 0:
            raise InputError(f"{where}: pose {number} is outside limits.workspace. Move it in.")
    return poses


class ResetSequence:
    def __init__(self, keys: ResetSection, poses: list[Vector], number: int) -> None:
        """It comes before the attempt of that `number`."""
        self._keys, self._poses, self._number = keys, list(poses), number
        self._leg: tuple[Vector, Vector, CosineProgress] | None = None
        self._last = poses[-1] if poses else None
        self._answer: tuple[bool, str] | None = None if keys.service else (True, "")

    def on_answer(self, number: int, success: bool, message: str) -> None:
        if number == self._number:
            self._answer = success, message

    def run(self, tick: TickResult, crew: SwapManager, measured: Vector, followed: bool) -> bool:
        """Whether it is done. The motion waits until the guard has `followed` it."""
        tick.phase = "resetting"
        if self._leg is None and self._poses:
            start, end = crew.position, self._poses.pop(0)
            seconds = PEAK_TO_MEAN_SPEED * np.abs(end - start).max() / self._keys.speed
            self._leg = start, end, CosineProgress(float(seconds))
        if self._leg:
            start, end, pace = self._leg
            if followed:
                crew.move_joints(start + pace.advance(crew.period) * (end - start))
            self._leg = None if pace.done else self._leg
            return False
        if self._answer is None:
            held = crew.live.profile.servo.mode_masks["position"]
            if self._last is None or np.abs(measured - self._last)[held].max(initial=0) < _THERE:
                tick.reset_request, self._last = self._number, None
            else:
                tick.problem = "the robot is not at the last pose of task.reset.through"
        elif not self._answer[0]:
            tick.problem = (
                f"{self._keys.service} failed ({self._answer[1] or 'with no reason'}). "
                "Mend the cause, then stop and enable"
            )
        return bool(self._answer and self._answer[0])
