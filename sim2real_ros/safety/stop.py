"""Choosing how a robot is stopped, by the guard or by the watchdog."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.robot.model import RobotModel, displacement
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.hold import Stop
from sim2real_ros.safety.limits import SafetyLimits, StopKind
from sim2real_ros.safety.reach import confine

# In contact the tool gives way by this distance (m), but no joint by more than this angle (rad).
_BACK_OFF, _BACK_OFF_TURN = 0.003, 0.02
# After these, braking along the commanded path would push on.
AT_ONCE = (Reason.contact_force, Reason.tracking_error, Reason.overspeed)
# After these, the measured pose is not where the robot is.
_MISLEADING = (Reason.frozen_joint_state, Reason.jumping_joint_state)


@dataclass(frozen=True)
class Moment:
    """What is known as a stop begins. `reason` is None for an ordinary stop.

    `measured` is the last finite measurement, and `velocity` that of the targets. `sag` is how far
    from its command a load holds each joint, and `push` the direction of a contact force.
    """

    command: JointTargets
    measured: Vector | None
    fresh: bool
    piloted: bool
    reason: Reason | None = None
    velocity: Vector | float = 0.0
    sag: Vector | float = 0.0
    push: Vector | None = None


def plan_stop(limits: SafetyLimits, model: RobotModel, moment: Moment) -> Stop:
    kind, command = _kind(limits, moment), moment.command
    start = JointTargets(
        None, command.position, command.drive_or_zero * limits.servo.by["velocity"]
    )
    if kind == "stand":
        rest = confine(limits, model, command.position, limits.servo.home)
        # Slowing down evenly, it starts at twice its mean speed.
        seconds = 2 * np.max(np.abs(rest - command.position) * limits.followed / limits.velocity)
    elif kind == "brake":
        seconds = np.max(np.abs(moment.velocity + start.drive_or_zero) / limits.braking)
        rest = command.position + moment.velocity * seconds / 2
        rest = confine(limits, model, command.position, rest)
    else:
        rest, seconds = _held_position(limits, model, moment), 0.0
    # A gripper that was sent to where it is would drop what it holds.
    rest = np.where(limits.followed, rest, command.position)
    end = JointTargets(None, rest, damping=stop_damping(limits, kind))
    return Stop(start, end, float(seconds), limits.braking)


def stop_damping(limits: SafetyLimits, kind: StopKind) -> Vector:
    """No target holds a joint that takes an effort, so it is damped in every stop."""
    damped = limits.servo.by["effort"] | (kind == "damping")
    return limits.stops.damping * (damped & ~limits.grips)


def _kind(limits: SafetyLimits, moment: Moment) -> StopKind:
    stops = limits.stops
    if moment.reason is Reason.tilt:
        return stops.fallen
    kind = stops.fault if moment.reason else stops.ordinary
    if kind == "stand" and not moment.piloted:
        return "hold"
    if kind == "brake" and (moment.reason in AT_ONCE or moment.push is not None):
        return "hold"
    return kind


def _held_position(limits: SafetyLimits, model: RobotModel, moment: Moment) -> Vector:
    command, measured = moment.command.position, moment.measured
    # A leg that was sent to where it is would give way under the body.
    bearing = limits.floating and moment.reason is not Reason.tilt
    if measured is None or bearing or moment.reason in _MISLEADING:
        return command
    if moment.fresh:
        # From the measurement, however far ahead of it the command had run.
        wanted = measured + moment.sag + _way_back(model, measured, moment.push)
    else:
        reach = limits.velocity * limits.horizon
        wanted = np.clip(command, measured - reach, measured + reach)
    return confine(limits, model, measured, wanted)


def _way_back(model: RobotModel, measured: Vector, push: Vector | None) -> Vector | float:
    if push is None:
        return 0.0
    away = model.tool_pose(measured) * displacement(push * _BACK_OFF)
    step = model.reach(away, measured) - measured
    # Near a singularity a short move of the tool is a swing of the wrist.
    return step * _BACK_OFF_TURN / max(np.abs(step).max(), _BACK_OFF_TURN)
