"""Where a robot is held when it is stopped, by the guard or by the watchdog."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.robot.model import RobotModel, displacement
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.shaper import Shaper

# In contact the tool gives way by this distance (m), but no joint by more than this angle (rad).
_BACK_OFF, _BACK_OFF_TURN = 0.003, 0.02


@dataclass(frozen=True)
class Moment:
    """`measured` is the last finite measurement, and `push` the direction of a contact force.

    `sag` is how far from its command a load holds each joint. A walker is `upright` if its policy
    had it and it has not fallen.
    """

    command: Vector
    measured: Vector | None
    fresh: bool
    upright: bool = False
    sag: Vector | float = 0.0
    push: Vector | None = None


def stop_position(limits: SafetyLimits, model: RobotModel, moment: Moment) -> Vector:
    shaper, command, measured = Shaper(limits, model), moment.command, moment.measured
    reach = limits.silence + limits.period
    if limits.floating:
        # A walker that froze in mid-stride would topple, and one that is rising would leap.
        return shaper.shape(command, limits.servo.home, reach) if moment.upright else command
    if measured is None:
        return command
    if moment.fresh:
        # From the measurement, however far ahead of it the command had run.
        rest = shaper.shape(measured, measured + moment.sag + _way_back(model, moment), np.inf)
    else:
        rest = np.clip(
            command, measured - limits.velocity * reach, measured + limits.velocity * reach
        )
    # A gripper that was sent to where it is would drop what it holds.
    return np.where(
        limits.followed, np.clip(rest, limits.target_lower, limits.target_upper), command
    )


def _way_back(model: RobotModel, moment: Moment) -> Vector | float:
    if moment.push is None or moment.measured is None:
        return 0.0
    away = model.tool_pose(moment.measured) * displacement(moment.push * _BACK_OFF)
    step = model.reach(away, moment.measured) - moment.measured
    # Near a singularity a short move of the tool is a swing of the wrist.
    return step * _BACK_OFF_TURN / max(np.abs(step).max(), _BACK_OFF_TURN)
