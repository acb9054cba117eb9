"""The one gate between setpoints and the actuators. It reads no clock: each call is told `now`."""

import math

import numpy as np

from sim2real_ros.robot.model import RobotModel, displacement
from sim2real_ros.robot.signals import Feedback, JointSample, JointTargets, Vector
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.hold import Hold
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.machine import Event, State, after
from sim2real_ros.safety.monitor import Monitor
from sim2real_ros.safety.ramp import Ramp
from sim2real_ros.safety.shaper import Shaper

# A stop under more force than this (N) gives way along it by this distance (m).
_CONTACT_N = 3.0
_BACK_OFF = 0.003
# The most (rad) that a load is taken to hold a joint away from its command.
_MAX_SAG = 0.05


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
            self._position = self._shaped(self._ramp.position(now), joints, seconds)
            self._ramp.note_command(self._position, now)
            return JointTargets(setpoint.stamp, self._position)
        self._position = self._shaped(setpoint.position, joints, seconds)
        drive = None if setpoint.drive is None else self.shaper.shape_drive(setpoint.drive, joints)
        return JointTargets(setpoint.stamp, self._position, drive)

    def poll(self, now: float) -> JointTargets | None:
        """Look for faults, and give the stop whenever it is due."""
        if self.state.enabled and (fault := next(self.monitor.faults(now), None)):
            self.trip(fault, now)
        if self.state is State.STARTING and self._ramp and self._ramp.done(now):
            self.state = after(self.state, Event.STARTED)
            if (joints := self.monitor.joints) and self._contact(now) is None:
                self._sag = np.clip(self._position - joints.position, -_MAX_SAG, _MAX_SAG)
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
        if fault.reason is Reason.silent_guard and not self._limits.servo.has_drive:
            # The watchdog has the robot, and all that this guard knows of its pose is old.
            self._hold = None

    def reset(self, now: float) -> str | None:
        """Clear the latched fault, or give the reason for refusing."""
        for present in self.monitor.faults(now):
            if self.fault and present.reason is self.fault.reason:
                return f"Its cause is still there. {present}"
        self.fault = None
        self.state = after(self.state, Event.RESET)
        return None

    def _halt(self, event: Event, now: float) -> None:
        if not self.state.enabled:
            return
        was_active = self.state is State.ACTIVE
        # The plainest stop is in place first, in case working out a better one fails.
        self.state = after(self.state, event)
        self._hold, self._sent_at = Hold(self._position, now), -math.inf
        # An old or broken measurement could be anywhere; the last command is known to be legal.
        if joints := self.monitor.usable_joints(now):
            reach = self._limits.silence + self._limits.period
            self._hold = Hold(self._shaped(self._rest(joints, was_active, now), joints, reach), now)

    def _rest(self, joints: JointSample, was_active: bool, now: float) -> Vector:
        if not self._limits.floating:
            return self._backed_off(joints.position, now) + self._sag
        if self.fault and self.fault.reason is Reason.tilt:
            return joints.position
        # A walker that froze in mid-stride would topple, and one that is rising would leap.
        return self._limits.servo.home if was_active else self._position

    def _shaped(self, wanted: Vector, joints: JointSample, seconds: float) -> Vector:
        """A joint that takes no position is given its measured one, which means nothing to it."""
        by_position = self._limits.servo.by["position"]
        previous = np.where(by_position, self._position, joints.position)
        return self.shaper.shape(previous, np.where(by_position, wanted, previous), seconds)

    def _contact(self, now: float) -> Vector | None:
        """The direction in which the tool is being pushed, if it is."""
        wrench = self.monitor.wrench
        if wrench is None or self.monitor.ages(now).get("wrench", math.inf) > self._limits.silence:
            return None
        magnitude = math.hypot(*wrench.force)
        return wrench.force / magnitude if _CONTACT_N < magnitude < math.inf else None

    def _backed_off(self, position: Vector, now: float) -> Vector:
        if (push := self._contact(now)) is None:
            return position
        away = self._model.tool_pose(position) * displacement(push * _BACK_OFF)
        return self._model.reach(away, position)
