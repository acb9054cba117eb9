"""One attempt to put the peg in, judged as a real cell can: from the encoders and the wrist."""

from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from sim2real_ros.control.search import Spiral
from sim2real_ros.control.tasks import InsertionTask
from sim2real_ros.control.tool_controller import TOUCH_SHARE
from sim2real_ros.robot.model import displacement
from sim2real_ros.robot.signals import Vector

# The share of the task's depth that counts as seated; the rest allows for a height error.
SEATED_SHARE = 0.8
# Force further above the part than this (m) is not the part's surface.
_NEAR_SURFACE = 0.005
_TICK_JITTER = 0.01


@dataclass(frozen=True)
class Outcome:
    """`search` and `residual_version` say what helped; version 0 is no residual."""

    attempt: int
    success: bool
    seconds: float
    peak_force_n: float
    search: bool
    residual_version: int


class Attempt:
    def __init__(
        self,
        number: int,
        mouth: pin.SE3,
        task: InsertionTask,
        force_ceiling: float,
        spiral: Spiral | None,
        now: float,
    ) -> None:
        """`mouth` is the estimated pose of the tool as it enters the hole."""
        self.number = number
        self.mouth = mouth
        self.started = now
        self.residual_version = 0
        self._task = task
        self._touch = TOUCH_SHARE * force_ceiling
        self._spiral = spiral
        self._peak_force = 0.0

    def feel(self, force: Vector) -> None:
        self._peak_force = max(self._peak_force, float(np.linalg.norm(force)))

    def goal(self, tool: pin.SE3, force: Vector, correction: Vector) -> pin.SE3:
        """The goal that the base policy is shown; `correction` (2,) is in the part's frame."""
        aim = correction
        if self._spiral:
            where = self.mouth.actInv(tool.translation)
            blocked = -force[2] > self._touch and where[2] > -_NEAR_SURFACE
            aim = self._spiral.aim(correction, where, blocked)
        return self.mouth * displacement(np.r_[aim, self._task.depth])

    def judge(self, tool: pin.SE3, now: float) -> Outcome | None:
        """None while it goes on. Depth beside the part, and not in it, is no success."""
        x, y, depth = self.mouth.actInv(tool.translation)
        seconds = now - self.started
        seated = depth >= SEATED_SHARE * self._task.depth
        if not seated and seconds < self._task.seconds - _TICK_JITTER:
            return None
        over_part = max(abs(x), abs(y)) < 2 * self._task.peg_width
        return Outcome(
            self.number,
            bool(seated and over_part),
            seconds,
            self._peak_force,
            self._spiral is not None,
            self.residual_version,
        )
