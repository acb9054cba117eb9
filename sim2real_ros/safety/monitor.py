"""Detection: all that the guard has heard, and what in it forbids motion."""

import math
from collections.abc import Iterator

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import (
    Feedback,
    Imu,
    JointSample,
    JointTargets,
    Vector,
    Wrench,
    all_finite,
)
from sim2real_ros.safety.arrivals import ArrivalTimes
from sim2real_ros.safety.faults import Fault, Reason, fault_above, worst_joint_fault
from sim2real_ros.safety.interlocks import Interlocks
from sim2real_ros.safety.joint_monitor import JointMonitor
from sim2real_ros.safety.limits import ODOMETRY_TIMEOUT, HasLimits, SafetyLimits
from sim2real_ros.safety.sensor_monitors import ImuMonitor, OdometryMonitor, WrenchMonitor

# A robot resting on a limit reads a little beyond it, and a folded leg more: in rad, rad and m.
_RANGE_MARGIN, _LEG_MARGIN, _WORKSPACE_MARGIN = 0.02, 0.2, 0.01
_SILENT_MESSAGES = 3
# After a pause of this share of `silence`, the guard has this long (s) to read what has queued.
_PAUSE, _CATCHING_UP = 0.3, 0.01
_STALE = {
    "joint_state": Reason.stale_joint_state,
    "wrench": Reason.stale_wrench,
    "imu": Reason.stale_imu,
    "odometry": Reason.stale_odometry,
}


class InputMonitor(HasLimits):
    def __init__(self, limits: SafetyLimits, model: RobotModel) -> None:
        self.limits, self._model = limits, model
        self._sensors = [name for name in _STALE if name in {"joint_state", *limits.sensors}]
        self._odometry_silence = ODOMETRY_TIMEOUT
        self._wrong: dict[str, Fault | None] = {}
        self._wrench, self._imu = WrenchMonitor(limits), ImuMonitor(limits, model)
        self._odometry = OdometryMonitor(limits)
        self._force: Vector | None = None
        self._paused_at = self._caught_up_at = -math.inf
        # The policy node's word, in s; None while it does not know.
        self.delay: float | None = None
        self.joints = JointMonitor(limits)
        self.arrivals = ArrivalTimes([*self._sensors, "setpoint"])
        self.interlocks = Interlocks(limits)

    def on_feedback(self, signal: Feedback, now: float) -> None:
        if isinstance(signal, JointSample):
            self.joints.update(signal, now)
            self.arrivals.record_stamp(signal.stamp, now)
            source, wrong = "joint_state", self.joints.fault
            now -= signal.age
        elif isinstance(signal, Wrench):
            source, wrong = "wrench", self._wrench.check(signal, now)
            trusted = wrong is None or wrong.reason is Reason.contact_force
            self._force = signal.force if trusted else None
        elif isinstance(signal, Imu):
            source, wrong = "imu", self._imu.check(signal, self.joints.last, now)
        else:
            source, wrong = "odometry", self._odometry.check(signal, now)
        self._wrong[source] = wrong
        self.arrivals.record(source, now)

    def on_setpoint(self, setpoint: JointTargets, now: float) -> bool:
        """Whether it may be used. A setpoint is as old as the joint state behind it."""
        valid = all(
            values.shape == self.limits.lower.shape and all_finite(values)
            for values in (setpoint.position, setpoint.drive_or_zero)
        )
        self._wrong["setpoint"] = None if valid else Fault(Reason.invalid_setpoint)
        born = self.arrivals.arrival_of_stamp(setpoint.stamp)
        self.arrivals.record("setpoint", born)
        return valid and now - born <= self.limits.silence

    def on_stall(self, since: float, now: float) -> None:
        """The guard did not run in that time, so it cannot tell yet who else was silent."""
        if now - since > _PAUSE * self.limits.silence:
            self._paused_at, self._caught_up_at = since, now + _CATCHING_UP

    def fit_odometry_timeout(self) -> None:
        """Odometry is allowed three of its own intervals, as they are now."""
        own = min(_SILENT_MESSAGES * self.arrivals.median_interval("odometry"), ODOMETRY_TIMEOUT)
        self._odometry_silence = own or ODOMETRY_TIMEOUT

    def _silence(self, source: str) -> float:
        return max(self.limits.silence, self._odometry_silence * (source == "odometry"))

    def is_fresh(self, source: str, now: float) -> bool:
        return source in self._sensors and self.arrivals.age(source, now) <= self._silence(source)

    def force(self, now: float) -> Vector | None:
        """What the wrist sensor feels, if it can be trusted."""
        return self._force if self.is_fresh("wrench", now) else None

    def faults(self, now: float) -> Iterator[Fault]:
        """Everything that forbids motion now, causes before their effects."""
        return filter(None, self._findings(self._paused_at if now < self._caught_up_at else now))

    def _findings(self, now: float) -> Iterator[Fault | None]:
        limits, age = self.limits, self.arrivals.age
        yield from self.interlocks.findings(now)
        for sensor in self._sensors:
            stale = fault_above(_STALE[sensor], age(sensor, now), self._silence(sensor))
            yield stale or self._wrong.get(sensor)
        # No target holds these joints inside their limits, so they are watched.
        yield self.pose_fault() if limits.servo.has_drive else None
        yield fault_above(Reason.long_delay, self.delay or 0.0, limits.max_delay)
        yield self._wrong.get("setpoint")
        # A silent driver silences the policy too: wait a period, so that the driver is blamed.
        patience = limits.horizon if age("joint_state", now) > limits.period else limits.silence
        yield fault_above(Reason.stale_setpoint, age("setpoint", now), patience)

    def pose_fault(self) -> Fault | None:
        """A joint outside its range, or the tool outside the workspace."""
        if self.joints.last is None:
            return None
        limits, position = self.limits, self.joints.last.position
        margin = _LEG_MARGIN if limits.floating else _RANGE_MARGIN
        margins = np.where(limits.servo.mode_masks["passive"], math.inf, margin)
        beyond = limits.beyond_range(position)
        fault = worst_joint_fault(Reason.joint_out_of_range, beyond, margins, limits.joints)
        if fault or limits.workspace is None:
            return fault
        excess = limits.beyond_workspace(self._model.tool_pose(position).translation)
        return fault_above(Reason.outside_workspace, excess, _WORKSPACE_MARGIN)
