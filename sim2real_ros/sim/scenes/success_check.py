"""The `scene.success` key: judges an attempt from the simulator's ground truth."""

import math
from collections.abc import Sequence

import numpy as np
import pinocchio as pin

from sim2real_ros.config.scene_section import Condition
from sim2real_ros.core.errors import InputError
from sim2real_ros.sim.physics import Physics

_ROUNDING_S = 1e-9
# A condition with so long a `hold` asks to keep things as they are, and may be true at the start.
_KEEPING_HOLD_S = 1.0


class SuccessCheck:
    """Times how long each condition has been true. Time in which its object flies does not count.

    Raises InputError if a condition names something that the world lacks.

    Attributes:
        met: Whether, at some time since `restart`, all conditions had been true for their `hold`.
    """

    def __init__(self, physics: Physics, conditions: Sequence[Condition]) -> None:
        self._physics = physics
        self._conditions = conditions
        self.restart()
        try:
            for condition in conditions:
                self._is_true(condition)
        except InputError as error:
            raise InputError(f"scene.success: {error}") from None

    def restart(self) -> None:
        """Forget the time so far."""
        # For each condition, the time (s) for which it has been true, or None while it is false.
        self._held: list[float | None] = [None] * len(self._conditions)
        self.met = not self._conditions

    def advance(self, seconds: float) -> None:
        """Test the conditions, `seconds` after the last call."""
        for index, (condition, held) in enumerate(zip(self._conditions, self._held, strict=True)):
            frame = condition.body or condition.site
            if not self._is_true(condition):
                self._held[index] = None
            elif held is None:
                self._held[index] = 0.0
            elif not (frame and self._physics.objects.is_in_flight(frame)):
                self._held[index] = held + seconds
        pairs = zip(self._conditions, self._held, strict=True)
        self.met |= all(held is not None and held + _ROUNDING_S >= x.hold for x, held in pairs)

    @property
    def needs_no_action(self) -> bool:
        """Whether the world as it is now would succeed, with nothing for the robot to do."""
        conditions = self._conditions
        trivial = (x.hold < _KEEPING_HOLD_S and self._is_true(x) for x in conditions)
        return bool(conditions) and all(trivial)

    def _is_true(self, condition: Condition) -> bool:
        physics, results = self._physics, []
        if condition.joint is not None:
            level = physics.objects.joint_position(condition.joint)
        else:
            site, body = condition.site, condition.body or ""
            pose = physics.body_pose(body) if site is None else physics.site_pose(site)
            level = pose.translation[2]
            if (near := condition.near) is not None:
                point = physics.frame_pose(near).translation if isinstance(near, str) else near
                results.append(math.dist(pose.translation, point) <= (condition.within or 0))
            if condition.aligned_with is not None:
                turn = pose.rotation.T @ physics.frame_pose(condition.aligned_with).rotation
                results.append(bool(np.linalg.norm(pin.log3(turn)) <= (condition.angle or 0)))
        results.append(condition.above is None or level > condition.above)
        results.append(condition.below is None or level < condition.below)
        return all(results)
