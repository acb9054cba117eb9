"""The tool's moves between two insertions."""

from typing import NamedTuple

import numpy as np
import pinocchio as pin

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.poses import displacement
from sim2real_ros.tasks.moves import StraightMove

# The tool is clear of the part once it is this near the end of its way out.
_CLEAR_TOLERANCE_M = 0.008
# A loaded arm sags and never gets that near. After this wait, this height above the part will do.
_SETTLE_SECONDS = 1.0
_MIN_HEIGHT_M = 0.005
# A low-discrepancy sequence's steps: starts spread evenly over x, y and yaw, with no random state.
_SCATTER_STEPS = np.array([0.8191725133961645, 0.6710436067037893, 0.5497004779019703])


class ChangeoverSettings(NamedTuple):
    """The keys of the insertion task that shape a changeover, in m, rad and m/s."""

    standoff: float
    scatter: float
    scatter_yaw: float
    travel_speed: float
    has_reset: bool


@snapshot_state("changeover")
class Changeover:
    """Backs the tool out of one part, waits for the next part's pose, and travels to its start.

    Poses are in the root frame.

    Attributes:
        phase: In order: backing_out, resetting (if the task has a reset), waiting, travelling and
            ready.
        hole_pose: The estimated pose of the next part's hole, once it has arrived.
    """

    phase: str = "backing_out"
    hole_pose: pin.SE3 | None = None
    _move: StraightMove
    _waited_seconds: float = 0.0

    def __init__(self, settings: ChangeoverSettings, target: pin.SE3, clear: pin.SE3) -> None:
        """Back the tool along its own z axis from `target`, until it is level with `clear`."""
        retreat = min(target.actInv(clear.translation)[2], 0.0)
        end = target * displacement(np.array([0, 0, retreat]))
        self._move = StraightMove(target, end, settings.travel_speed)

    def on_hole_pose(self, hole_pose: pin.SE3) -> None:
        """Take the next part's pose. One that precedes the request may be of the last part."""
        if self.phase == "waiting":
            self.hole_pose = hole_pose

    def resume(self, settings: ChangeoverSettings, target: pin.SE3) -> None:
        """Go on after the reset, which has left the tool's target at `target`."""
        self._move = StraightMove(target, target, settings.travel_speed)
        self.phase = "waiting"

    def advance(
        self, settings: ChangeoverSettings, attempt: int, tool: pin.SE3, period: float
    ) -> pin.SE3:
        """Return the tool's next target on the way to the start of the numbered `attempt`."""
        if self._move.done:
            self._waited_seconds += period
            self._next_phase(settings, attempt, tool)
        return self._move.advance(period)

    def _next_phase(self, settings: ChangeoverSettings, attempt: int, tool: pin.SE3) -> None:
        target = self._move.end
        tolerance = _CLEAR_TOLERANCE_M
        if self._waited_seconds > _SETTLE_SECONDS:
            tolerance = max(tolerance, settings.standoff - _MIN_HEIGHT_M)
        if self.phase == "backing_out" and target.actInv(tool.translation)[2] < tolerance:
            self.phase = "resetting" if settings.has_reset else "waiting"
        elif self.phase == "waiting" and self.hole_pose is not None:
            # Varied starts show the camera the hole from many sides.
            x, y, yaw = 2 * ((0.5 + attempt * _SCATTER_STEPS) % 1) - 1
            shift = np.array([settings.scatter * x, settings.scatter * y, -settings.standoff])
            turn = np.array([0, 0, settings.scatter_yaw * yaw])
            start = self.hole_pose * displacement(shift, turn)
            self._move = StraightMove(target, start, settings.travel_speed)
            self.phase = "travelling"
        elif self.phase == "travelling":
            self.phase = "ready"
