"""A policy node with a trivial policy: it follows a scripted motion, and runs no model."""

import math

import numpy as np

from sim2real_ros.latency.compensator import DelaySettings, LatencyCompensator
from sim2real_ros.latency.predictor import MotionState
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime import events
from sim2real_ros.runtime.tick_scheduler import TickScheduler
from sim2real_ros.safety.states import GuardState

# Each gives the share of every joint's travel that is asked for, after so many seconds.
MOTIONS = {
    "still": lambda seconds: 0.0,
    "creep": lambda seconds: 0.1 * seconds,
    "sway": lambda seconds: 0.7 * math.sin(3 * seconds) * min(4 * seconds, 1),
    "reach": lambda seconds: (1 - math.cos(math.pi * min(seconds / 0.7, 1))) / 2,
    "shuttle": lambda seconds: 0.6 * (seconds % 1.0 < 0.5),
    "dash": lambda seconds: 2.2 * (seconds % 2.0 < 1.0),
}
_VELOCITY_GAIN = 4.0  # 1/s
_EFFORT_FREQUENCY = 5.0  # rad/s, of the critically damped servo that an effort policy is
_BALANCE_SWAY = 0.01  # rad by which a standing walker's policy keeps moving its legs
_MEASURING_SECONDS = 0.2  # after this much of a start, the true delay is reported


class PolicyNode:
    """Ticks on joint states as the real node does, with its assembler and its scheduler.

    Attributes:
        request: What it last asked of each joint, a position (rad) or for wheels a velocity
            (rad/s). None while it is not in control.
    """

    def __init__(self, scenario, loaded, body, true_delay, conditions, publish):
        self._robot = robot = body.robot
        self._body, self._conditions, self._publish = body, conditions, publish
        self._motion = MOTIONS[scenario.motion]
        self._assembler = loaded.make_assembler()
        self._scheduler = TickScheduler(1 / robot.rate)
        self._home, self._grips = robot.column("home"), robot.column("grips")
        self._lead = -robot.column("load") / np.maximum(robot.column("stiffness"), 1)
        self._state = GuardState.STOPPED
        self._true_delay, self._reported_delay = true_delay, None
        self._enabled_at = math.inf
        self._began_at = self._command = self.request = self._latency = None
        if "measured_delay" in scenario.habits:
            settings = DelaySettings(None, loaded.limits.max_delay, 0.0, None)
            parts = loaded.model, loaded.bundle.servo, robot.floating
            self._latency = LatencyCompensator(*parts, None, settings)

    def handle(self, event, now):
        match event:
            case events.SensorReading(source="joints"):
                joints = self._assembler.add(event.value, now)
                if joints and joints.finite:
                    if self._latency:
                        self._latency.on_joint_state(joints, now)
                    if self._scheduler.is_due(now):
                        self._tick(joints, now)
            case events.CommandSent():
                self._command = event.targets.position
                self._assembler.on_command(event.targets, now)
                if self._latency and self._state.enabled:
                    self._latency.on_command(event.targets, now, event.targets)
            case events.GuardStateChanged():
                self._on_guard_state(event.state, now)

    def report(self):
        """Send what a guard that has just started gets from the latched topics."""
        self._publish(events.WarmupReported((True, 0.0)))
        self._publish(events.DelayReported(self._reported_delay))

    def _on_guard_state(self, state, now):
        previous, self._state = self._state, state
        if state.enabled and not previous.enabled:
            self._enabled_at = now
        elif previous.enabled and not state.enabled and self._latency:
            self._latency.reset()
        if not state.policy_in_control:
            self._began_at = self.request = None

    def _tick(self, joints, now):
        position = joints.position if self._command is None else self._command
        drive = None
        if self._state.policy_in_control:
            if self._began_at is None:
                self._began_at = now
            position, drive = self._act(joints, now - self._began_at)
            if self._latency:
                self._latency.predict(MotionState(joints, None, None), now)
        self._publish(events.Setpoint(JointTargets(joints.stamp, position, drive)))
        delay = self._true_delay if now - self._enabled_at > _MEASURING_SECONDS else None
        delay = self._latency.worst_delay if self._latency else delay or self._reported_delay
        if delay != self._reported_delay:
            self._reported_delay = delay
            self._publish(events.DelayReported(delay))

    def _act(self, joints, seconds):
        """Return the setpoint's positions, and its velocities or efforts."""
        robot = self._robot
        offset = robot.travel * self._motion(seconds) * (self._state is GuardState.ACTIVE)
        offset = np.where(self._grips, min(2 * seconds, 1.0), offset)
        if robot.legged:
            offset = offset + _BALANCE_SWAY * math.sin(10 * seconds)
        if wild := self._conditions.get("wild_setpoint"):
            offset[wild.joint] = wild.size
        if broken := self._conditions.get("nan_setpoint"):
            offset[broken.joint] = math.nan
        if robot.kind == "wheels":
            self.request = offset
            return joints.position, offset
        if robot.mode == "position":
            self.request = self._home + offset
            return self.request + self._lead, None
        self.request = self._home + offset
        error = self.request - joints.position
        if robot.mode == "velocity":
            return joints.position, _VELOCITY_GAIN * error
        wanted = _EFFORT_FREQUENCY * (_EFFORT_FREQUENCY * error - 2 * joints.velocity)
        weight = 0.0 if robot.weightless else self._body.weight(joints.position)
        return joints.position, self._body.inertia(joints.position) @ wanted + weight
