"""How far one step of the joints may go, so that the robot can still stop inside its limits."""

import math

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

_BISECTIONS = 10


def stoppable_step(room: Vector, braking: Vector, seconds: float) -> Vector:
    """Return the longest step (rad) in `seconds` after which each joint can still stop in time.

    The step and the stop, at a deceleration of `braking` (rad/s^2), together fill `room` (rad).
    """
    return 2 * room / (1 + np.sqrt(1 + 2 * room / (braking * seconds**2)))


def fitting_share(values: Vector, within: Vector) -> float:
    """Return the factor that makes no value larger than in `within`, which is `values` clipped."""
    cut = (within != values) & (values != 0)
    return float(np.min(within[cut] / values[cut], initial=1.0))


def limit_tool_step(
    limits: SafetyLimits, model: RobotModel, start: Vector, step: Vector, seconds: float
) -> tuple[Vector, str | None]:
    """Shorten a step of the joints (rad) to keep the tool within its workspace and its speed.

    Returns:
        The step, and the name of the limit that shortened it, if one did.
    """
    if limits.workspace is None and limits.tool_speed is None:
        return step, None
    origin = model.tool_pose(start).translation
    already_outside = limits.beyond_workspace(origin)
    # The braking distance, in steps of this length.
    overrun = np.max(np.abs(step) / limits.braking) / (2 * seconds**2)

    def violated_limit(share: float) -> str | None:
        point = model.tool_pose(start + share * step).translation
        rest = model.tool_pose(start + share * (1 + share * overrun) * step).translation
        if max(map(limits.beyond_workspace, (point, rest))) > already_outside:
            return "workspace"
        if math.dist(point, origin) / seconds > (limits.tool_speed or math.inf):
            return "tool_speed"
        return None

    limit = violated_limit(1.0)
    if limit is None:
        return step, None
    allowed, refused = 0.0, 1.0
    for _ in range(_BISECTIONS):
        middle = (allowed + refused) / 2
        allowed, refused = (allowed, middle) if violated_limit(middle) else (middle, refused)
    return allowed * step, limit


def furthest_allowed_target(
    limits: SafetyLimits, model: RobotModel, start: Vector, wanted: Vector
) -> Vector:
    """Return the furthest target (rad) toward `wanted` that is in the range and the workspace."""
    step = np.clip(wanted, limits.target_lower, limits.target_upper) - start
    reached = start + limit_tool_step(limits, model, start, step, math.inf)[0]
    return np.clip(reached, limits.target_lower, limits.target_upper)
