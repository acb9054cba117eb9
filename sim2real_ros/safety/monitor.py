"""Detection: what the guard has heard, when, and what is wrong with it."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import (
    Feedback,
    Imu,
    JointSample,
    JointTargets,
    Odometry,
    Vector,
    Wrench,
)
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.limits import SafetyLimits

# A robot resting on a limit reads a little beyond it, and a folded leg more: in rad, rad and m.
_RANGE_MARGIN, _LEG_MARGIN, _WORKSPACE_MARGIN = 0.02, 0.2, 0.01
_CONTACT_N = 3.0
_REMEMBERED_STAMPS = 2048
_STALE = {"wrench": Reason.stale_wrench, "imu": Reason.stale_imu, "odometry": Reason.stale_odometry}


class Monitor:
    """Ages count from arrival, on the caller's clock. Stamps only identify a joint state."""

    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self._limits = limits
        self._model = model
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED_STAMPS)
        self._heard = dict.fromkeys(("joint_state", *_STALE, "setpoint", "watchdog"), -math.inf)
        self._sensors = [name for name in _STALE if name in limits.sensors]
        self._wrong: dict[str, Fault | None] = {}
        self._setpoint_valid = True
        self._joints_valid = True
        self.joints: JointSample | None = None
        self.last_position: Vector | None = None
        self._wrench: Wrench | None = None

    def hear(self, signal: Feedback, now: float) -> None:
        if isinstance(signal, JointSample):
            self.joints, self._joints_valid, source = signal, signal.finite, "joint_state"
            self._arrivals.appendleft((signal.stamp, now))
            self.last_position = signal.position if self._joints_valid else self.last_position
            now -= signal.age
        elif isinstance(signal, Wrench):
            self._wrench, source = signal, "wrench"
            self._wrong[source] = self._wrench_fault(signal)
        elif isinstance(signal, Odometry):
            source, finite = "odometry", np.isfinite(signal.linear).all()
            self._wrong[source] = None if finite else Fault(Reason.non_finite_odometry)
        else:
            source = "imu"
            self._wrong[source] = self._imu_fault(signal)
        self._heard[source] = now

    def hear_watchdog(self, now: float) -> None:
        self._heard["watchdog"] = now

    def hear_setpoint(self, setpoint: JointTargets, now: float) -> bool:
        """Whether it may be used. A setpoint is as old as the joint state behind it."""
        self._setpoint_valid = all(
            values.shape == self._limits.lower.shape and np.isfinite(values).all()
            for values in (setpoint.position, setpoint.drive)
            if values is not None
        )
        born = self._arrival_of(setpoint.stamp)
        self._heard["setpoint"] = max(self._heard["setpoint"], born)
        return self._setpoint_valid and now - born <= self._limits.silence

    def _arrival_of(self, stamp: int | None) -> float:
        """With queues of depth 1 the policy may have seen a state that the guard missed."""
        if stamp is None:
            return -math.inf
        return next((arrival for known, arrival in self._arrivals if known <= stamp), -math.inf)

    def ages(self, now: float) -> dict[str, float]:
        unused = _STALE.keys() - self._limits.sensors
        return {name: now - heard for name, heard in self._heard.items() if name not in unused}

    def usable_joints(self, now: float) -> JointSample | None:
        fresh = now - self._heard["joint_state"] <= self._limits.silence
        return self.joints if fresh and self._joints_valid else None

    def push(self, now: float) -> Vector | None:
        """The direction in which the tool is being pushed, if it is."""
        if self._wrench is None or now - self._heard["wrench"] > self._limits.silence:
            return None
        magnitude = math.hypot(*self._wrench.force)
        return self._wrench.force / magnitude if _CONTACT_N < magnitude < math.inf else None

    def faults(self, now: float) -> Iterator[Fault]:
        """Everything that forbids motion now, causes before their effects."""
        limits, ages = self._limits, self.ages(now)
        if not self._joints_valid:
            yield Fault(Reason.non_finite_joint_state)
        if ages["joint_state"] > limits.silence:
            yield Fault(Reason.stale_joint_state, ages["joint_state"], limits.silence)
        for sensor in self._sensors:
            if ages[sensor] > limits.silence_of(sensor):
                yield Fault(_STALE[sensor], ages[sensor], limits.silence_of(sensor))
            elif wrong := self._wrong[sensor]:
                yield wrong
        # No target holds these joints inside their limits, so they are watched.
        if limits.servo.has_drive and (astray := self._astray()):
            yield astray
        if not self._setpoint_valid:
            yield Fault(Reason.invalid_setpoint)
        # A silent driver silences the policy too: wait a period, so that the driver is blamed.
        if ages["setpoint"] > limits.silence and ages["joint_state"] <= limits.period:
            yield Fault(Reason.stale_setpoint, ages["setpoint"], limits.silence)
        elif ages["setpoint"] > limits.silence + limits.period:
            yield Fault(Reason.stale_setpoint, ages["setpoint"], limits.silence + limits.period)
        if ages["watchdog"] > limits.silence_of("watchdog"):
            yield Fault(Reason.silent_watchdog, ages["watchdog"], limits.silence_of("watchdog"))

    def self_test(self, now: float) -> Fault | None:
        """Why the robot may not start, if there is a reason."""
        return next(self.faults(now), None) or self._astray()

    def _wrench_fault(self, wrench: Wrench) -> Fault | None:
        if not np.isfinite([wrench.force, wrench.torque]).all():
            return Fault(Reason.non_finite_wrench)
        force, ceiling = math.hypot(*wrench.force), self._limits.force or math.inf
        return Fault(Reason.contact_force, force, ceiling) if force > ceiling else None

    def _imu_fault(self, imu: Imu) -> Fault | None:
        if not imu.usable:
            return Fault(Reason.invalid_imu)
        if not (self._limits.floating and self.joints and self._joints_valid):
            return None
        mounted, _ = self._model.motion(self._model.imu, self.joints)
        measured = pin.Quaternion(imu.quaternion_xyzw).normalized().matrix()
        tilt = math.acos(np.clip(measured[2] @ mounted.rotation[2], -1, 1))
        return Fault(Reason.tilt, tilt, self._limits.tilt) if tilt > self._limits.tilt else None

    def _astray(self) -> Fault | None:
        if self.joints is None or not self._joints_valid:
            return None
        limits, position = self._limits, self.joints.position
        margin = _LEG_MARGIN if limits.floating else _RANGE_MARGIN
        excess = float(np.max(limits.beyond_range(position) * ~limits.servo.by["passive"]))
        if excess > margin:
            return Fault(Reason.joint_out_of_range, excess, margin)
        if limits.workspace:
            excess = limits.beyond_workspace(self._model.tool_pose(position).translation)
            if excess > _WORKSPACE_MARGIN:
                return Fault(Reason.outside_workspace, excess, _WORKSPACE_MARGIN)
        return None
