"""The guard's checks in their order, and the self-test that must pass before a start."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import IMU
from sim2real_ros.safety.faults import Fault, Reason, fault_above, worst_joint_fault
from sim2real_ros.safety.monitor import JOINT_STATE, SETPOINT, STALE_REASONS, InputMonitor

# The longest usual interval between two joint states, or two IMU readings, in policy periods.
MAX_SOURCE_PERIODS = 1.25
# A robot that rests on a limit reads a little beyond it, and a folded leg more so.
_ARM_RANGE_MARGIN_RAD = 0.02
_LEG_RANGE_MARGIN_RAD = 0.2
_WORKSPACE_MARGIN_M = 0.01

Findings = Iterator[Fault | None]


class Check(Protocol):
    """One condition that must hold for the robot to move. To add one, list it in `CHECKS`."""

    def __call__(self, monitor: InputMonitor, now: float) -> Findings:
        """Yield the faults that are present at `now`. A None is skipped.

        It must change no state, since the guard also asks about times that are still to come.
        """


def check_estops(monitor: InputMonitor, now: float) -> Findings:
    """Require every emergency stop to be released, and each of `inputs.estop` to be heard."""
    interlocks = monitor.interlocks
    for topic in sorted(interlocks.pressed_estops):
        yield Fault(Reason.estop, where=topic)
    for topic, repeats in interlocks.estop_repeats.items():
        if topic in interlocks.unheard_estops:
            yield Fault(Reason.silent_estop, where=topic)
        else:
            yield fault_above(Reason.silent_estop, *repeats.silence(now), topic)


def check_deadman(monitor: InputMonitor, now: float) -> Findings:
    """Require the dead-man switch, if there is one, to be held and to keep publishing."""
    interlocks, timeout = monitor.interlocks, monitor.limits.deadman
    if timeout is not None:
        silent = fault_above(Reason.deadman, now - interlocks.deadman_at, timeout)
        yield Fault(Reason.deadman) if interlocks.deadman_released else silent


def check_watchdog(monitor: InputMonitor, now: float) -> Findings:
    """Require the watchdog to be alive, and not to have taken the robot over."""
    interlocks = monitor.interlocks
    yield fault_above(Reason.silent_watchdog, now - interlocks.watchdog_at, monitor.limits.silence)
    if interlocks.watchdog_stopping:
        yield Fault(Reason.silent_guard)


def check_second_writer(monitor: InputMonitor, now: float) -> Findings:
    """Require that no other program commands the robot."""
    yield monitor.interlocks.second_writer(now)


def check_controllers(monitor: InputMonitor, now: float) -> Findings:
    """Require each controller that reports its state to be active."""
    for topic in sorted(monitor.interlocks.inactive_controllers):
        yield Fault(Reason.inactive_controller, where=topic)


def check_driver(monitor: InputMonitor, now: float) -> Findings:
    """Require the driver to count turns, and to hold its other joints, as the model assumes."""
    yield monitor.driver_fault


def check_sensors(monitor: InputMonitor, now: float) -> Findings:
    """Require the newest message of each sensor to be fresh and sound."""
    for name in monitor.sensors:
        age = monitor.arrivals.age(name, now)
        stale = fault_above(STALE_REASONS[name], age, monitor.timeout(name))
        yield stale or monitor.message_faults.get(name)
    yield monitor.encoders.fault


def check_pose(monitor: InputMonitor, now: float) -> Findings:
    """Require a legal pose if joints take velocities or efforts, as no target holds those."""
    if monitor.limits.servo.has_drive:
        yield pose_fault(monitor)


def check_delay(monitor: InputMonitor, now: float) -> Findings:
    """Require the round-trip delay, once it is known, to be within its limit."""
    yield fault_above(Reason.long_delay, monitor.delay or 0.0, monitor.limits.max_delay)


def check_setpoint(monitor: InputMonitor, now: float) -> Findings:
    """Require the newest setpoint to be valid and fresh."""
    limits, arrivals = monitor.limits, monitor.arrivals
    yield monitor.message_faults.get(SETPOINT)
    # A silent driver silences the policy too. Wait one more period, so that the driver is blamed.
    timeout = limits.horizon if arrivals.age(JOINT_STATE, now) > limits.period else limits.silence
    age = arrivals.age(SETPOINT, now)
    yield fault_above(Reason.stale_setpoint, age, timeout, monitor.missing_inputs or None)


# The first fault is the one that is latched, so causes come before their effects.
CHECKS: tuple[Check, ...] = (
    check_estops,
    check_deadman,
    check_watchdog,
    check_second_writer,
    check_controllers,
    check_driver,
    check_sensors,
    check_pose,
    check_delay,
    check_setpoint,
)


def find_faults(monitor: InputMonitor, now: float) -> list[Fault]:
    """Run every check, and return the faults that are present, in the order of `CHECKS`."""
    now = monitor.check_time(now)
    return [fault for check in CHECKS for fault in check(monitor, now) if fault]


def pose_fault(monitor: InputMonitor) -> Fault | None:
    """Return the fault of a joint outside its range, or else of the tool outside the workspace."""
    if monitor.joints.last is None:
        return None
    limits, position = monitor.limits, monitor.joints.last.position
    margin = _LEG_RANGE_MARGIN_RAD if limits.floating else _ARM_RANGE_MARGIN_RAD
    margins = np.where(limits.servo.mode_masks["passive"], math.inf, margin)
    beyond = limits.beyond_range(position)
    fault = worst_joint_fault(Reason.joint_out_of_range, beyond, margins, limits.joints)
    if fault or limits.workspace is None:
        return fault
    excess = limits.beyond_workspace(monitor.model.tool_pose(position).translation)
    return fault_above(Reason.outside_workspace, excess, _WORKSPACE_MARGIN_M)


@snapshot_state("warmup_result")
@dataclass(frozen=True)
class WarmupResult:
    """What the policy node reports after it has warmed up and timed its model."""

    same_bundle: bool  # whether it loaded the same bundle as the guard
    seconds: float  # for one inference


def self_test(monitor: InputMonitor, warmup: WarmupResult | None, now: float) -> Fault | None:
    """Return the first reason why the robot may not start, if there is one."""
    period, interval = monitor.limits.period, monitor.arrivals.median_interval
    findings = [
        fault_above(Reason.slow_sensor, interval(name), MAX_SOURCE_PERIODS * period, name)
        for name in (JOINT_STATE, IMU)
    ]
    if warmup:
        findings.append(None if warmup.same_bundle else Fault(Reason.wrong_bundle))
        findings.append(fault_above(Reason.slow_model, warmup.seconds, period))
    findings += [*find_faults(monitor, now), pose_fault(monitor)]
    findings.append(None if warmup else Fault(Reason.unproven_model))
    return next(filter(None, findings), None)
