"""The way from one attempt to the next: back out, ask for a part, go to its start."""

import itertools
import math

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.model import displacement
from sim2real_ros.tasks.moves import StraightMove
from sim2real_ros.tasks.sections import InsertionSection

# The share of the task's depth that counts as seated; the rest allows for a height error.
SEATED_SHARE = 0.8
# The tool is clear of the part once it has come this close (m) to the end of the way out.
_CLEAR = 0.008
# A loaded arm sags and never does. After this long (s), this height (m) above the part will do.
_SETTLED, _ABOVE = 1.0, 0.005
# Steps that spread successive starts evenly over x, y and yaw, with no random state.
_SPREAD = np.array([0.8191725133961645, 0.6710436067037893, 0.5497004779019703])


def check_hole_pose(loaded: LoadedDeployment, task: InsertionSection, mouth: pin.SE3) -> None:
    """Refuse a part's pose unless the arm can do the whole attempt there."""
    model, home = loaded.model, loaded.bundle.servo.home
    tilt = math.acos(np.clip(mouth.rotation[:, 2] @ model.tool_pose(home).rotation[:, 2], -1, 1))
    if tilt > task.max_tilt:
        raise InputError(
            f"its z axis is {tilt:.2f} rad from the tool's at the default pose, and task.max_tilt "
            f"is {task.max_tilt:g}. Its z must point into the hole."
        )
    corners = itertools.product((-task.scatter, task.scatter), repeat=2)
    points = [(0, 0, SEATED_SHARE * task.depth), *((x, y, -task.standoff) for x, y in corners)]
    for point in (mouth.act(np.array(each, dtype=float)) for each in points):
        if loaded.limits.beyond_workspace(point) > 0:
            raise InputError(f"its attempt would pass {point.round(3)}, outside limits.workspace.")
    if not model.can_reach(mouth, home):
        raise InputError(f"the arm cannot reach {mouth.translation.round(3)} turned that way.")


class Changeover:
    """Its `phase` goes from backing_out through resetting, waiting and travelling to ready."""

    _waited = 0.0

    def __init__(
        self, task: InsertionSection, number: int, target: pin.SE3, clear: pin.SE3
    ) -> None:
        """The tool backs along its own axis from `target` until it is level with `clear`."""
        self._task = task
        self.number = number
        self.phase = "backing_out"
        self.hole_pose: pin.SE3 | None = None
        back = min(target.actInv(clear.translation)[2], 0.0)
        self._move = self._line(target, target * displacement(np.array([0, 0, back])))

    def on_hole_pose(self, mouth: pin.SE3) -> None:
        """Only a pose that comes after the request can be of the new part."""
        if self.phase == "waiting":
            self.hole_pose = mouth

    def resume(self, target: pin.SE3) -> None:
        """The reset has left the tool's `target` there."""
        self._move, self.phase = self._line(target, target), "waiting"

    def advance(self, tool: pin.SE3, period: float) -> pin.SE3:
        """The tool's next target."""
        if self._move.done:
            self._waited += period
            self._next_phase(tool)
        return self._move.advance(period)

    def _next_phase(self, tool: pin.SE3) -> None:
        here = self._move.end
        short = max(_CLEAR, (self._task.standoff - _ABOVE) * (self._waited > _SETTLED))
        if self.phase == "backing_out" and here.actInv(tool.translation)[2] < short:
            self.phase = "resetting" if self._task.reset else "waiting"
        elif self.phase == "waiting" and self.hole_pose is not None:
            # Varied starts show the camera the hole from many sides.
            task, (x, y, yaw) = self._task, 2 * ((0.5 + self.number * _SPREAD) % 1) - 1
            shift = np.array([task.scatter * x, task.scatter * y, -task.standoff])
            start = self.hole_pose * displacement(shift, np.array([0, 0, task.scatter_yaw * yaw]))
            self._move, self.phase = self._line(here, start), "travelling"
        elif self.phase == "travelling":
            self.phase = "ready"

    def _line(self, start: pin.SE3, end: pin.SE3) -> StraightMove:
        return StraightMove(start, end, self._task.travel_speed)
