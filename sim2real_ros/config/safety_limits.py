"""The guard's limits, from what the deployment states and what the model and the bundle imply."""

import math
from collections.abc import Collection
from pathlib import Path

import numpy as np

from sim2real_ros.config.command_channels import CommandChannel
from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.config.stops import choose_stops
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Vector
from sim2real_ros.robot.urdf import UNLIMITED_RANGE
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.tracking import VELOCITY_MEMORY

_SILENT_PERIODS = 3
_SHORTEST_SILENCE = 0.06
# How far (rad) a command may lead a leg that bears the body, or an arm beyond twice its sag at
# rest; and how far at most a stiff arm, however weak its servo.
_LEG_LAG, _ARM_LAG, _STIFF_LAG = 1.0, 0.15, 0.5
_TRACKING_SECONDS = 0.5
# Braking counts on this share of the effort, and on taking this long (s) from full speed.
_BRAKING_SHARE, _BRAKING_SECONDS = 0.5, 0.1
# Of a leg and of an arm: a change of position (rad) that no speed need explain.
_LEG_JUMP, _ARM_JUMP = 0.25, 0.1
# A speed reading may be this far (rad/s) off.
_SPEED_NOISE = 0.1
# The probe of a leg and of an arm (rad), and the most of a motor's effort that it asks for.
_LEG_PROBE, _ARM_PROBE, _PROBE_EFFORT = 0.03, 0.008, 0.15
# An arm's is no larger than the way that `start_speed` covers in this time, in s.
_PROBE_TRAVEL = 0.015
# In s: how long it may last, and how long for a biped, which may be standing unsupported.
_PROBE_SECONDS, _BIPED_PROBE_SECONDS = 1.5, 0.3
# The longest delay (s) unless one is configured, and its multiple of a stated delay.
_MAX_DELAY, _STATED_MARGIN = 0.2, 1.5
_LIGHTEST = 1e-9


def derive_safety_limits(
    path: Path,
    deployment: Deployment,
    traits: ControlProfile,
    model: RobotModel,
    outlets: list[CommandChannel],
    floating: bool,
    biped: bool,
    sources: Collection[str],
) -> SafetyLimits:
    stated, servo, period = deployment.limits, traits.servo, traits.period

    def own(key: str, unstated: Vector | float = math.inf) -> Vector:
        return expand_per_joint(
            getattr(stated, key), model.joints, f"{path}: limits.{key}", unstated
        )

    own_lower, own_upper = own("lower", -math.inf), own("upper")
    lower, upper = np.maximum(own_lower, model.lower), np.minimum(own_upper, model.upper)
    velocity = np.minimum(own("velocity"), model.velocity_limit)
    effort = np.minimum(own("effort"), model.effort_limit)
    grips = (model.fingers | traits.switched) & (not floating)
    # A soft servo is asked for torque by a target beyond the range; a stiff arm's driver faults.
    soft = floating or all(each.interface == "impedance" for each in deployment.robot.command)
    full_lead = servo.offset_at_effort_limit(effort) * servo.mode_masks["position"]
    mass = model.mass_matrix(servo.home) + _LIGHTEST * np.eye(len(lower))
    inertia = 1 / np.diag(np.linalg.inv(mass))
    strongest = effort / np.diag(mass)
    acceleration = own("acceleration", np.where(servo.mode_masks["velocity"], strongest, math.inf))
    braking = np.minimum(_BRAKING_SHARE * strongest, velocity / _BRAKING_SECONDS)
    # A walker's legs trained against their stops, and a gripper closes on its own.
    meets_stops = grips | (floating & np.isinf(own_lower) & np.isinf(own_upper))
    braking = np.where(meets_stops | np.isinf(velocity), math.inf, braking)
    weight = np.abs(model.bias_torque(servo.home, np.zeros_like(lower)))
    lag = _ARM_LAG + 2 * weight / np.maximum(servo.stiffness, 1.0)
    lag = np.full_like(lag, _LEG_LAG) if floating else lag
    # A wheel's angle may wrap round, and a simple gripper reports only open and closed.
    unwatched = (
        grips
        | ((model.upper >= UNLIMITED_RANGE) & ~servo.mode_masks["position"])
        | servo.mode_masks["passive"]
    )
    jump = _LEG_JUMP if floating else _ARM_JUMP
    tracking = _usual_tracking_error(servo, full_lead, lag, weight, soft, floating)
    if not (floating or servo.gravity_compensation):
        # A motor too weak for the arm's own weight lags by any amount, in training too.
        tracking = np.where(model.max_gravity_torque > model.effort_limit, math.inf, tracking)
    tracked = ~unwatched & ~servo.mode_masks["effort"]
    workspace, latency, control = stated.workspace, deployment.latency, deployment.control
    limits = SafetyLimits(
        joints=model.joints,
        servo=servo,
        floating=floating,
        grips=grips,
        lower=lower,
        upper=upper,
        target_lower=np.maximum(own_lower, model.lower - soft * full_lead),
        target_upper=np.minimum(own_upper, model.upper + soft * full_lead),
        velocity=velocity,
        acceleration=acceleration,
        braking=np.minimum(own("acceleration", braking), acceleration),
        inertia=inertia,
        effort=effort,
        torque_capped=np.isfinite(own("effort")),
        workspace=(np.array(workspace.lower), np.array(workspace.upper)) if workspace else None,
        tool_speed=stated.tool_speed,
        clamp_seconds=stated.clamp_seconds,
        ramped=servo.mode_masks["position"] & ~traits.starting_anywhere,
        start_speed=stated.start_speed,
        start_lag=lag,
        overspeed=own(
            "overspeed",
            np.where(
                grips | servo.mode_masks["passive"],
                math.inf,
                velocity * _speed_ripple(servo, period, floating) + _SPEED_NOISE,
            ),
        ),
        jump=own("jump", np.where(unwatched, math.inf, jump)),
        tracking_error=np.where(tracked, own("tracking_error", tracking), math.inf),
        tracking_seconds=np.where(np.isfinite(own("tracking_error")), 0.0, _TRACKING_SECONDS),
        tilt=stated.tilt,
        force=stated.force,
        sensors=frozenset(sources) & {"wrench", "imu", "odometry"},
        period=period,
        command_period=min(1 / control.rate, period) if control.rate else period,
        interpolate=control.between == "interpolate",
        max_delay=latency.max_delay
        or max(_MAX_DELAY, _STATED_MARGIN * (latency.stated_delay or 0.0)),
        probe=_probe(deployment, servo, effort, floating) * ~grips,
        probe_seconds=_BIPED_PROBE_SECONDS if biped else _PROBE_SECONDS,
        silence=stated.silence or max(_SILENT_PERIODS * period, _SHORTEST_SILENCE),
        deadman=deployment.inputs.deadman_timeout if deployment.inputs.deadman else None,
        stops=choose_stops(
            path, deployment, traits, model, outlets, floating, biped, grips, inertia
        ),
    )
    check_limits(path, deployment, model, limits)
    return limits


def _probe(deployment: Deployment, servo: Servo, effort: Vector, floating: bool) -> Vector:
    """An effort is never probed: nothing would bring its joint back."""
    latency, gentle = deployment.latency, _PROBE_TRAVEL * deployment.limits.start_speed
    largest = _LEG_PROBE if floating else min(_ARM_PROBE, gentle)
    usual = np.minimum(largest, _PROBE_EFFORT * servo.offset_for_torque(effort))
    size = usual if latency.probe is None else latency.probe
    return (
        size
        * (servo.mode_masks["position"] | servo.mode_masks["velocity"])
        * (latency.stated_delay is None)
    )


def _usual_tracking_error(
    servo: Servo, full_lead: Vector, lag: Vector, weight: Vector, soft: bool, floating: bool
) -> Vector:
    """A policy may ask its servo for any torque that it has; past that, the joint is stalled."""
    if floating:
        return np.where(
            full_lead > 0, full_lead + _ARM_LAG, np.where(servo.mode_masks["position"], lag, np.inf)
        )
    # A velocity servo bears its load by a steady error.
    creep = weight * (not servo.gravity_compensation) / np.maximum(servo.damping, 1.0)
    leading = np.maximum(lag, full_lead if soft else np.minimum(full_lead, _STIFF_LAG))
    return np.where(servo.mode_masks["velocity"], _ARM_LAG + 2 * creep * VELOCITY_MEMORY, leading)


def _speed_ripple(servo: Servo, period: float, floating: bool) -> Vector | float:
    """How much faster than its targets a healthy joint may go for a moment.

    An arm's may run at their limit, where an undamped joint overshoots to twice their speed, and a
    quick servo takes each step in a fraction of its tick.
    """
    if floating:
        return 1.5
    quickness = period * servo.stiffness / np.maximum(servo.damping, _LIGHTEST)
    quickness = np.clip(quickness * servo.mode_masks["position"], 1e-3, 4.0)
    return np.maximum(2.0, 1.25 * quickness / -np.expm1(-quickness))


# Refusing limits that cannot be kept, or that would stop a healthy robot.


def check_limits(
    path: Path, deployment: Deployment, model: RobotModel, limits: SafetyLimits
) -> None:
    stated = deployment.limits
    for index, name in enumerate(model.joints):
        lower, upper, velocity = limits.lower[index], limits.upper[index], limits.velocity[index]
        if not lower < upper:
            raise InputError(
                f"{path}: the limits leave '{name}' no room ({lower:g} to {upper:g}, "
                "within the model's range). Put limits.lower below limits.upper."
            )
        if limits.servo.modes[index] == "effort" and not math.isfinite(limits.effort[index]):
            raise InputError(
                f"{path}: the model has no effort limit for '{name}'. Add limits.effort."
            )
        if limits.overspeed[index] < velocity < math.inf:
            raise InputError(
                f"{path}: limits.overspeed for '{name}' is below its speed limit, {velocity:g}, "
                "and would stop a healthy robot. Lower limits.velocity too."
            )
    if limits.silence < 2 * limits.period:
        raise InputError(
            f"{path}: limits.silence is {limits.silence:g}, which would stop a healthy robot. "
            f"Allow at least two policy periods, {2 * limits.period:g}."
        )
    if (deployment.control.rate or math.inf) * limits.period < 1 - 1e-6:
        raise InputError(
            f"{path}: control.rate is below the policy's {1 / limits.period:g} Hz. "
            "Give the driver's rate, or leave it out."
        )
    if limits.floating and stated.force and not deployment.robot.wrench:
        raise InputError(f"{path}: on a floating base, limits.force needs robot.wrench. Add that.")
    of_tool = {
        f"limits.{key}": getattr(stated, key) for key in ("workspace", "tool_speed", "force")
    }
    for key, value in (of_tool | {"robot.wrench": deployment.robot.wrench}).items():
        if value and len(model.tool_candidates) != 1:
            raise InputError(f"{path}: has {key}, which needs a tool. Name one as robot.tool.")
