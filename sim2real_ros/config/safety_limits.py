"""Derives the guard's limits and stops from the deployment, the robot's model and the policy."""

import math
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from sim2real_ros.config.command_channels import CommandChannel
from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.fingers import find_fingers
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.robot.joint_roles import JointRoles
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask, Servo
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import CHECKED_SENSORS, SafetyLimits, StopKind, StopSettings
from sim2real_ros.safety.tracking import VELOCITY_MEMORY_SECONDS

_SILENCE_PERIODS = 3  # by default an input may be silent for this many policy periods,
_MIN_SILENCE_SECONDS = 0.06  # and for at least this long
_LEG_LAG_RAD = 1.0  # how far a command may lead a leg that bears the body
_ARM_LAG_RAD = 0.15  # how far it may lead an arm, beyond twice the arm's sag at rest
_STIFF_LAG_RAD = 0.5  # how far at most it may lead a stiff arm, however weak the servo
_GRAVITY = 9.81  # m/s^2
_BEARING_LEGS = 2  # the fewest that bear a standing walker
_TRACKING_SECONDS = 0.5  # how long the default tracking error may be exceeded
_BRAKING_EFFORT_SHARE = 0.5  # braking relies on this share of the effort limit,
_BRAKING_SECONDS = 0.1  # and on taking at least this long from full speed
_LEG_JUMP_RAD = 0.25  # a change of position that no speed need explain
_ARM_JUMP_RAD = 0.1
_SPEED_NOISE = 0.1  # rad/s by which a speed reading may be wrong
_LEG_PROBE_RAD = 0.03
_ARM_PROBE_RAD = 0.008
_PROBE_EFFORT_SHARE = 0.15  # the most of a motor's effort that the probe asks for
_PROBE_TRAVEL_SECONDS = 0.015  # an arm's probe is no larger than `start_speed` covers in this time
_PROBE_SECONDS = 1.5
_BIPED_PROBE_SECONDS = 0.3  # a biped may be standing unsupported
_MAX_DELAY_SECONDS = 0.2  # the default of `latency.max_delay`,
_STATED_DELAY_FACTOR = 1.5  # unless this multiple of a stated delay is more
_DAMPING_SECONDS = 0.1  # the default damping ends a free joint's motion in about this time
_MIN_DAMPING = 0.1  # N m s/rad
_TINY = 1e-9  # keeps a division, or the inverse of the mass matrix, finite
_TOOL_LIMITS = ("workspace", "tool_speed", "force")


def derive_safety_limits(
    path: Path,
    deployment: Deployment,
    profile: ControlProfile,
    model: RobotModel,
    channels: list[CommandChannel],
    floating: bool,
    biped: bool,
    sources: Collection[str],
) -> SafetyLimits:
    """Combine the stated limits with the model's, and fill in the defaults of docs/safety.md.

    Args:
        path: The deployment's file, for error messages.
        deployment: Its content.
        profile: The gains and rate of the policy that the limits are for.
        model: The robot.
        channels: The interfaces by which the robot is commanded.
        floating: Whether the base is free, as a walker's is.
        biped: Whether the robot falls over without its policy.
        sources: The names of the sensors in use.

    Raises:
        InputError: A limit cannot be kept, or would stop a healthy robot.
    """
    stated, servo, period = deployment.limits, profile.servo, profile.period
    modes = servo.mode_masks

    def per_joint(key: str, default: Vector | float = math.inf) -> Vector:
        where = f"{path}: limits.{key}"
        return expand_per_joint(getattr(stated, key), model.joints, where, default)

    stated_lower, stated_upper = per_joint("lower", -math.inf), per_joint("upper")
    lower, upper = np.maximum(stated_lower, model.lower), np.minimum(stated_upper, model.upper)
    velocity = np.minimum(per_joint("velocity"), model.velocity_limit)
    effort = np.minimum(per_joint("effort"), model.effort_limit)
    roles = JointRoles(model)
    actions = [channel for channel in channels if channel.settings.is_gripper_action]
    by_action = np.isin(range(len(lower)), [index for x in actions for index in x.moved])
    grips, fingers = find_fingers(path, deployment, profile, model, roles, floating, by_action)
    # An action's controller limits speed and force itself. A ramp would be a series of goals.
    command_period = min(1 / deployment.control.rate, period) if deployment.control.rate else period
    velocity = np.where(by_action, 2 * (upper - lower) / command_period, velocity)
    # A soft servo is asked for torque by a target beyond the range; a stiff arm's driver faults.
    soft = floating or all(entry.interface == "impedance" for entry in deployment.robot.command)
    # How far a target must lead its joint to ask for the whole effort limit.
    full_lead = servo.offset_at_effort_limit(effort) * modes["position"]
    mass = model.mass_matrix(servo.home) + _TINY * np.eye(len(lower))
    inertia = 1 / np.diag(np.linalg.inv(mass))
    max_acceleration = effort / np.diag(mass)
    default_acceleration = np.where(modes["velocity"], max_acceleration, math.inf)
    acceleration = np.where(by_action, math.inf, per_joint("acceleration", default_acceleration))
    braking = np.minimum(_BRAKING_EFFORT_SHARE * max_acceleration, velocity / _BRAKING_SECONDS)
    # A walker's legs were trained against their end stops, and a gripper closes against its own.
    uses_end_stops = grips | (floating & np.isinf(stated_lower) & np.isinf(stated_upper))
    braking = np.where(uses_end_stops | np.isinf(velocity), math.inf, braking)
    braking = np.minimum(per_joint("acceleration", braking), acceleration)
    weight = np.abs(model.bias_torque(servo.home, np.zeros_like(lower)))
    lag = _leg_lag(servo, roles, effort) if floating else _arm_lag(servo, model, effort, weight)
    # A wheel's angle may wrap round, and a simple gripper reports only open and closed.
    unwatched = grips | (roles.rotors() & ~modes["position"]) | modes["passive"]
    jump = _LEG_JUMP_RAD if floating else _ARM_JUMP_RAD
    tracking = _default_tracking_error(servo, full_lead, lag, weight, soft, floating)
    tracking = np.where(fingers, math.inf, tracking)
    bears_weight = not (floating or servo.gravity_compensation)
    compensated = any(entry.compensates_gravity for entry in deployment.robot.command)
    stated_tracking = np.isfinite(per_joint("tracking_error"))
    # A motor too weak for the arm's own weight lags by any amount, in training too.
    weak = (model.max_gravity_torque > model.effort_limit) & bears_weight & ~stated_tracking
    tracked = ~unwatched & ~modes["effort"]
    overspeed = velocity * _overspeed_factor(servo, period, floating) + _SPEED_NOISE
    overspeed = np.where(grips | modes["passive"], math.inf, overspeed)
    workspace, latency, control = stated.workspace, deployment.latency, deployment.control
    default_max_delay = max(_MAX_DELAY_SECONDS, _STATED_DELAY_FACTOR * (latency.stated_delay or 0))
    efforts = deployment.robot.efforts
    limits = SafetyLimits(
        joints=model.joints,
        servo=servo,
        floating=floating,
        grips=grips,
        lower=lower,
        upper=upper,
        target_lower=np.maximum(stated_lower, model.lower - soft * full_lead),
        target_upper=np.minimum(stated_upper, model.upper + soft * full_lead),
        velocity=velocity,
        acceleration=acceleration,
        braking=np.where(by_action, math.inf, braking),
        inertia=inertia,
        effort=effort,
        torque_capped=np.isfinite(per_joint("effort")) & ~by_action,
        workspace=(np.array(workspace.lower), np.array(workspace.upper)) if workspace else None,
        tool_speed=stated.tool_speed,
        clamp_seconds=stated.clamp_seconds,
        ramped=modes["position"] & ~profile.starting_anywhere,
        start_speed=stated.start_speed,
        start_lag=lag,
        overspeed=np.where(by_action, math.inf, per_joint("overspeed", overspeed)),
        jump=per_joint("jump", np.where(unwatched, math.inf, jump)),
        tracking_error=np.where(tracked, per_joint("tracking_error", tracking), math.inf),
        tracking_seconds=np.where(stated_tracking, 0.0, _TRACKING_SECONDS),
        tilt=stated.tilt,
        force=stated.force,
        sensors=CHECKED_SENSORS.intersection(sources),
        period=period,
        command_period=command_period,
        interpolate=control.between == "interpolate",
        max_delay=latency.max_delay or default_max_delay,
        probe=_probe_size(deployment, servo, effort, floating) * ~grips,
        probe_seconds=_BIPED_PROBE_SECONDS if biped else _PROBE_SECONDS,
        silence=stated.silence or max(_SILENCE_PERIODS * period, _MIN_SILENCE_SECONDS),
        deadman=deployment.inputs.deadman_timeout if deployment.inputs.deadman else None,
        stops=_choose_stops(
            path, deployment, profile, model.joints, channels, floating, biped, grips, inertia
        ),
        fingers=fingers,
        wheels=roles.wheels() & ~(modes["position"] | modes["passive"]),
        weak=weak,
        weight_share=float(bears_weight and not compensated),
        efforts_include_gravity=None if efforts is None else efforts == "with_gravity",
        wrench_sign_stated=deployment.robot.wrench_sign is not None,
    )
    _check_limits(path, deployment, model, limits)
    if limits.held.any() and deployment.stop.keep_sending is None:
        return replace(limits, stops=replace(limits.stops, keep_sending=True))
    return limits


def _arm_lag(servo: Servo, model: RobotModel, effort: Vector, weight: Vector) -> Vector:
    """Return how far (rad) a healthy arm may lag. `weight` (N m) is that at the default pose."""
    # The arm may be stretched out, where a soft servo sags much more than at the default pose.
    heaviest = np.minimum(model.max_gravity_torque, effort) * (not servo.gravity_compensation)
    return _ARM_LAG_RAD + np.maximum(2 * weight, heaviest) / np.maximum(servo.stiffness, 1.0)


def _leg_lag(servo: Servo, roles: JointRoles, effort: Vector) -> Vector:
    """Return how far (rad) a walker's joints may lag. A soft leg folds under the body."""
    load = np.minimum(roles.mass * _GRAVITY / _BEARING_LEGS * roles.lengths, effort)
    return np.maximum(_ARM_LAG_RAD + load / np.maximum(servo.stiffness, 1.0), _LEG_LAG_RAD)


def _probe_size(deployment: Deployment, servo: Servo, effort: Vector, floating: bool) -> Vector:
    """Return how far (rad) the delay probe moves each joint. With a stated delay it is zero."""
    latency = deployment.latency
    gentle = _PROBE_TRAVEL_SECONDS * deployment.limits.start_speed
    largest = _LEG_PROBE_RAD if floating else min(_ARM_PROBE_RAD, gentle)
    default = np.minimum(largest, _PROBE_EFFORT_SHARE * servo.offset_for_torque(effort))
    size = default if latency.probe is None else latency.probe
    # A joint that takes an effort is never probed, since nothing would bring it back.
    probed = servo.mode_masks["position"] | servo.mode_masks["velocity"]
    return size * probed * (latency.stated_delay is None)


def _default_tracking_error(
    servo: Servo, full_lead: Vector, lag: Vector, weight: Vector, soft: bool, floating: bool
) -> Vector:
    """Return the error (rad) past which a joint is stalled, as its servo has no more torque.

    `full_lead` (rad) is the position error at which a servo gives its whole effort limit, `lag`
    (rad) the error allowed during the start, and `weight` (N m) the torque of gravity.
    """
    modes = servo.mode_masks
    if floating:
        with_no_lead = np.where(modes["position"], lag, np.inf)
        return np.where(full_lead > 0, full_lead + _ARM_LAG_RAD, with_no_lead)
    # A velocity servo bears its load by a steady error.
    creep = weight * (not servo.gravity_compensation) / np.maximum(servo.damping, 1.0)
    leading = np.maximum(lag, full_lead if soft else np.minimum(full_lead, _STIFF_LAG_RAD))
    return np.where(modes["velocity"], _ARM_LAG_RAD + 2 * creep * VELOCITY_MEMORY_SECONDS, leading)


def _overspeed_factor(servo: Servo, period: float, floating: bool) -> Vector | float:
    """Return how many times faster than its targets a healthy joint may briefly move.

    An arm's targets may run at the speed limit. An undamped joint then overshoots to twice their
    speed, and a quick servo makes each step in a fraction of its tick.
    """
    if floating:
        return 1.5
    quickness = period * servo.stiffness / np.maximum(servo.damping, _TINY)
    quickness = np.clip(quickness * servo.mode_masks["position"], 1e-3, 4.0)
    return np.maximum(2.0, 1.25 * quickness / -np.expm1(-quickness))


def _choose_stops(
    path: Path,
    deployment: Deployment,
    profile: ControlProfile,
    joints: tuple[str, ...],
    channels: list[CommandChannel],
    floating: bool,
    biped: bool,
    grips: Mask,
    inertia: Vector,
) -> StopSettings:
    """Return the stop for each occasion. Raise InputError for one that the robot cannot make.

    `path` is the deployment's file. `grips` marks the gripper's joints, and `inertia` is each
    joint's, in kg m^2.
    """
    stated, servo = deployment.stop, profile.servo
    has_gains = all(channel.field == "all" or grips[channel.indices].all() for channel in channels)
    takes_velocity = floating and profile.takes_velocity
    by_velocity = (servo.mode_masks["velocity"] | servo.mode_masks["passive"] | grips).all()
    # For each kind of stop, what it needs and this robot lacks.
    lacking = {
        "damping": not has_gains and "a command interface that carries gains, such as impedance",
        "zero_velocity": not by_velocity and "a policy that commands every joint's velocity",
        "stand": not floating and "a floating base",
        "balance": not (takes_velocity and stated.stand_seconds)
        and "a walker that takes a velocity command, and stop.stand_seconds above zero",
    }
    for key, kind in (("ordinary", stated.ordinary), ("fault", stated.fault)):
        if need := lacking.get(kind or ""):
            raise InputError(f"{path}: stop.{key} is {kind}, which needs {need}. Choose another.")
    arm_default: StopKind = "brake" if deployment.limits.acceleration else "hold"
    default: StopKind = "stand" if floating else arm_default
    # No fixed pose keeps a biped up.
    topples = not lacking["balance"] and biped
    damping = np.maximum(servo.damping, np.maximum(inertia / _DAMPING_SECONDS, _MIN_DAMPING))
    damping = expand_per_joint(stated.damping, joints, f"{path}: stop.damping", damping)
    return StopSettings(
        ordinary=default if stated.ordinary == "balance" else stated.ordinary or default,
        fault=stated.fault or default,
        fallen="damping" if has_gains and stated.fault != "hold" else "hold",
        damping=damping * has_gains,
        stand_seconds=stated.stand_seconds if takes_velocity else 0.0,
        balance=stated.ordinary == "balance" or (stated.ordinary is None and topples),
        keep_sending=floating or has_gains if stated.keep_sending is None else stated.keep_sending,
    )


def _check_limits(
    path: Path, deployment: Deployment, model: RobotModel, limits: SafetyLimits
) -> None:
    """Raise InputError for limits that cannot be kept, or that would stop a healthy robot."""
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
    need_tool = {f"limits.{key}": getattr(stated, key) for key in _TOOL_LIMITS}
    for key, value in (need_tool | {"robot.wrench": deployment.robot.wrench}).items():
        if value and len(model.tool_candidates) != 1:
            raise InputError(f"{path}: has {key}, which needs a tool. Name one as robot.tool.")
