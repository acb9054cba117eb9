"""The one gate between setpoints and the actuators. It reads no clock: each call is told `now`."""

import math

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Feedback, JointSample, JointTargets, Vector
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.hold import SETTLE_SECONDS, Hold
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.machine import Event, State, after
from sim2real_ros.safety.monitor import Monitor
from sim2real_ros.safety.ramp import Ramp
from sim2real_ros.safety.shaper import Shaper
from sim2real_ros.safety.stop import Moment, stop_position

# A joint at rest that is further than this (rad) from its command is not merely under load.
_MAX_SAG = 0.1


class Guard:
    """Feed it with `sense` and `follow`, and call `poll` often. Send whatever they return."""

    def __init__(self, limits: SafetyLimits, model: RobotModel, fault: Fault | None = None) -> None:
        """`fault` is one left over from an earlier run."""
        self._limits = limits
        self._model = model
        self.monitor = Monitor(limits, model)
        self.shaper = Shaper(limits, model)
        self.fault = fault
        self.state = State.FAULT if fault else State.STOPPED
        self._position: Vector = np.full(len(limits.lower), np.nan)
        self._sag: Vector = np.zeros(len(limits.lower))
        self._sent_at = -math.inf
        self._ramp: Ramp | None = None
        self._hold: Hold | None = None

    def sense(self, signal: Feedback, now: float) -> JointTargets | None:
        self.monitor.hear(signal, now)
        return self.poll(now)

    def follow(self, setpoint: JointTargets, now: float) -> JointTargets | None:
        usable = self.monitor.hear_setpoint(setpoint, now)
        was_active = self.state is State.ACTIVE
        stop, joints = self.poll(now), self.monitor.joints
        if not (usable and self.state.enabled and joints):
            return stop
        # Time saved up by a late setpoint must not buy a jump.
        seconds, self._sent_at = min(now - self._sent_at, self._limits.period), now
        if self._ramp and not was_active:
            wanted = self._ramp.advance(self._position, joints.position, seconds, now)
            self._position = self._shaped(wanted, joints, seconds)
            return JointTargets(setpoint.stamp, self._position)
        self._position = self._shaped(setpoint.position, joints, seconds)
        drive = None if setpoint.drive is None else self.shaper.shape_drive(setpoint.drive, joints)
        return JointTargets(setpoint.stamp, self._position, drive)

    def poll(self, now: float) -> JointTargets | None:
        """Look for faults, and give the stop whenever it is due."""
        if self.state.enabled and (fault := next(self.monitor.faults(now), None)):
            self.trip(fault, now)
        if self.state is State.STARTING and self._ramp:
            self._watch_start(self._ramp, now)
        # The stop is repeated in case a message is lost; then the robot is left to its driver.
        if self._hold and self._hold.settled(now):
            self._hold = None
        if self._hold is None or now - self._sent_at < self._limits.period:
            return None
        self._sent_at = now
        return self._hold.command(None, now)

    def enable(self, now: float) -> str | None:
        """Start from the measured pose, or give the reason for refusing."""
        if self.fault:
            return f"A fault is latched; reset it first. {self.fault}"
        if self.state.enabled:
            return None
        problem, joints = self.monitor.self_test(now), self.monitor.joints
        if problem or joints is None:
            return f"The self-test failed. {problem}"
        self.state = after(self.state, Event.ENABLE)
        self._position = self.shaper.shape(joints.position, joints.position + self._sag, math.inf)
        self._ramp, self._sent_at = Ramp(self._limits, self._position, now), now
        self._hold = None
        return None

    def stop(self, now: float) -> None:
        self._halt(Event.STOP, now)

    def trip(self, fault: Fault, now: float) -> None:
        if not self.state.enabled:
            return
        self.fault = fault
        self._halt(Event.FAULT, now)
        # After a freeze the watchdog has the robot, and all that this guard knows of it is old.
        # A velocity or a stride must still be ended, in case the watchdog saw nothing.
        striding = self._limits.floating and (fault.value or 0) < SETTLE_SECONDS
        if fault.reason is Reason.silent_guard and not (self._limits.servo.has_drive or striding):
            self._hold = None

    def reset(self, now: float) -> str | None:
        """Clear the latched fault, or give the reason for refusing."""
        for present in self.monitor.faults(now):
            if self.fault and present.reason is self.fault.reason:
                return f"Its cause is still there. {present}"
        self.fault = None
        self.state = after(self.state, Event.RESET)
        return None

    def _watch_start(self, ramp: Ramp, now: float) -> None:
        if fault := ramp.fault(now):
            self.trip(fault, now)
        elif ramp.done(now) and (joints := self.monitor.joints):
            self.state = after(self.state, Event.STARTED)
            error = (self._position - joints.position) * self._limits.followed
            loaded = ramp.at_rest(now) and self.monitor.push(now) is None
            self._sag = error * (
                loaded and not self._limits.floating and np.abs(error).max() < _MAX_SAG
            )

    def _halt(self, event: Event, now: float) -> None:
        if not self.state.enabled:
            return
        fallen = self.fault is not None and self.fault.reason is Reason.tilt
        upright = self.state is State.ACTIVE and not fallen
        # The plainest stop is in place first, in case working out a better one fails.
        self.state = after(self.state, event)
        self._hold, self._sent_at = Hold(self._position, now), -math.inf
        monitor = self.monitor
        measured, fresh = monitor.last_position, monitor.usable_joints(now) is not None
        command = measured if fallen and measured is not None else self._position
        moment = Moment(command, measured, fresh, upright, self._sag, monitor.push(now))
        self._hold = Hold(stop_position(self._limits, self._model, moment), now)

    def _shaped(self, wanted: Vector, joints: JointSample, seconds: float) -> Vector:
        """A joint that takes no position is given its measured one, which means nothing to it."""
        by_position = self._limits.servo.by["position"]
        previous = np.where(by_position, self._position, joints.position)
        return self.shaper.shape(previous, np.where(by_position, wanted, previous), seconds)
