"""Detection: what the guard has heard, when, and what is wrong with it."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, JointTargets, Wrench
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.limits import SafetyLimits

WATCHDOG_SILENCE = 0.5
# A robot resting on a limit reads a little beyond it: in rad, and in m.
_RANGE_MARGIN = 0.02
_WORKSPACE_MARGIN = 0.01
_REMEMBERED_STAMPS = 2048


class Monitor:
    """Ages count from arrival, on the caller's clock. Stamps only identify a joint state."""

    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self._limits = limits
        self._model = model
        self._arrivals: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED_STAMPS)
        self._heard = dict.fromkeys(("joint_state", "wrench", "setpoint", "watchdog"), -math.inf)
        self._setpoint_valid = True
        self.joints: JointSample | None = None
        self.wrench: Wrench | None = None

    def hear_joints(self, sample: JointSample, now: float) -> None:
        self.joints = sample
        self._heard["joint_state"] = now
        self._arrivals.appendleft((sample.stamp, now))

    def hear_wrench(self, wrench: Wrench, now: float) -> None:
        self.wrench = wrench
        self._heard["wrench"] = now

    def hear_watchdog(self, now: float) -> None:
        self._heard["watchdog"] = now

    def hear_setpoint(self, setpoint: JointTargets, now: float) -> bool:
        """Whether it may be used. A setpoint is as old as the joint state behind it."""
        position = setpoint.position
        right_size = position.shape == self._limits.lower.shape
        self._setpoint_valid = right_size and bool(np.isfinite(position).all())
        born = self._arrival_of(setpoint.stamp)
        self._heard["setpoint"] = max(self._heard["setpoint"], born)
        return self._setpoint_valid and now - born <= self._limits.silence

    def _arrival_of(self, stamp: int | None) -> float:
        """With queues of depth 1 the policy may have seen a state that the guard missed."""
        if stamp is None:
            return -math.inf
        return next((arrival for known, arrival in self._arrivals if known <= stamp), -math.inf)

    def ages(self, now: float) -> dict[str, float]:
        return {name: now - heard for name, heard in self._heard.items()}

    def usable_joints(self, now: float) -> JointSample | None:
        fresh = self.ages(now)["joint_state"] <= self._limits.silence
        return self.joints if fresh and self.joints and self.joints.finite else None

    def faults(self, now: float) -> Iterator[Fault]:
        """Everything that forbids motion now, causes before their effects."""
        limits, ages = self._limits, self.ages(now)
        if self.joints and not self.joints.finite:
            yield Fault(Reason.non_finite_joint_state)
        if ages["joint_state"] > limits.silence:
            yield Fault(Reason.stale_joint_state, ages["joint_state"], limits.silence)
        if limits.needs_wrench:
            yield from self._wrench_faults(ages["wrench"])
        if not self._setpoint_valid:
            yield Fault(Reason.invalid_setpoint)
        # A silent driver silences the policy too: wait a period, so that the driver is blamed.
        if ages["setpoint"] > limits.silence and ages["joint_state"] <= limits.period:
            yield Fault(Reason.stale_setpoint, ages["setpoint"], limits.silence)
        elif ages["setpoint"] > limits.silence + limits.period:
            yield Fault(Reason.stale_setpoint, ages["setpoint"], limits.silence + limits.period)
        if ages["watchdog"] > max(WATCHDOG_SILENCE, limits.silence):
            yield Fault(
                Reason.silent_watchdog, ages["watchdog"], max(WATCHDOG_SILENCE, limits.silence)
            )

    def _wrench_faults(self, age: float) -> Iterator[Fault]:
        limits = self._limits
        if self.wrench is None or age > limits.silence:
            yield Fault(Reason.stale_wrench, age, limits.silence)
        elif not np.isfinite([self.wrench.force, self.wrench.torque]).all():
            yield Fault(Reason.non_finite_wrench)
        elif limits.force is not None and math.hypot(*self.wrench.force) > limits.force:
            yield Fault(Reason.contact_force, math.hypot(*self.wrench.force), limits.force)

    def self_test(self, now: float) -> Fault | None:
        """Why the robot may not start, if there is a reason."""
        fault = next(self.faults(now), None)
        if fault or self.joints is None:
            return fault
        position = self.joints.position
        if (excess := self._limits.beyond_range(position)) > _RANGE_MARGIN:
            return Fault(Reason.joint_out_of_range, excess, _RANGE_MARGIN)
        excess = self._limits.beyond_workspace(self._model.tool_pose(position).translation)
        if excess > _WORKSPACE_MARGIN:
            return Fault(Reason.outside_workspace, excess, _WORKSPACE_MARGIN)
        return None
