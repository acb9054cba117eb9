"""How far one step may go, so that what follows can still stop inside the limits."""

import math

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

_BISECTIONS = 10


def stoppable_step(room: Vector, braking: Vector, seconds: float) -> Vector:
    """The longest step, taken in `seconds`, from whose speed `braking` stops within `room`."""
    return 2 * room / (1 + np.sqrt(1 + 2 * room / (braking * seconds**2)))


def limit_tool_step(
    limits: SafetyLimits, model: RobotModel, start: Vector, step: Vector, seconds: float
) -> tuple[Vector, str | None]:
    """As much of a step of the joints as the tool's limits allow, and the limit that cut it."""
    if limits.workspace is None and limits.tool_speed is None:
        return step, None
    origin = model.tool_pose(start).translation
    already_outside = limits.beyond_workspace(origin)
    # The braking distance, in steps of this length.
    overrun = np.max(np.abs(step) / limits.braking) / (2 * seconds**2)

    def broken(share: float) -> str | None:
        point = model.tool_pose(start + share * step).translation
        rest = model.tool_pose(start + share * (1 + share * overrun) * step).translation
        if max(map(limits.beyond_workspace, (point, rest))) > already_outside:
            return "workspace"
        if math.dist(point, origin) / seconds > (limits.tool_speed or math.inf):
            return "tool_speed"
        return None

    limit = broken(1.0)
    if limit is None:
        return step, None
    good, bad = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (good + bad) / 2
        good, bad = (good, middle) if broken(middle) else (middle, bad)
    return good * step, limit


def furthest_allowed_target(
    limits: SafetyLimits, model: RobotModel, start: Vector, wanted: Vector
) -> Vector:
    """The furthest target on the way to `wanted` that is inside the range and the workspace."""
    step = np.clip(wanted, limits.target_lower, limits.target_upper) - start
    reached = start + limit_tool_step(limits, model, start, step, math.inf)[0]
    return np.clip(reached, limits.target_lower, limits.target_upper)
