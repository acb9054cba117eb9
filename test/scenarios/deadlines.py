"""The oracle's rule that a robot is stopped in time: what must stop it, and how soon."""

import math

import numpy as np

# All are in s. Each counts only while the robot is enabled, and the harm lasts without a break.
_AT_ONCE = 0.05
_AFTER_SILENCE = 0.3  # three periods of the slowest policy, the watchdog's turn and the delay
_AFTER_LOST_PUBLISHER = 1.0
_AFTER_FALSE_READING = 0.8
_AFTER_OLD_READING = 0.3
_AFTER_JAM = 1.0
_AFTER_FORCE = 0.3
_AFTER_TILT = 0.15
_STAND = 1.2  # a walker's policy first brings it to a stand
_FALSE_READING = 0.15  # rad from the truth
_FRICTION_SHARE = 0.25  # of the effort limit; a real joint may stay still under less
_WHEEL_SPEED = 0.5  # rad/s
_OLD_READING = 0.3  # s, half as much again as the longest delay that the manual allows
_JAMMED = 0.55  # rad from its target; the manual allows a stiff arm 0.5
_FORCE_FACTOR = 1.25  # of the limit
_MISREAD_FORCE = 20.0  # N; a sensor with the wrong sign must be found at less
_TILT = 1.1  # rad; the manual's limit is 1.05

_ALWAYS_HARMFUL = {
    "estop_pressed": _AT_ONCE,
    "estop_publisher_dead": _AFTER_LOST_PUBLISHER,
    **dict.fromkeys(
        (
            *("driver_down", "silent_joint_states", "nan_position", "silent_imu", "silent_wrench"),
            *("frozen_guard", "frozen_watchdog", "frozen_policy"),
            *("killed_guard", "killed_watchdog", "killed_policy"),
        ),
        _AFTER_SILENCE,
    ),
}


class Deadlines:
    """Times each harm that is present while the robot is enabled."""

    def __init__(self, scenario, limits, body, driver, conditions):
        self._scenario, self._limits, self._body, self._driver = scenario, limits, body, driver
        self._conditions = conditions
        self._misreads_force = "flipped_wrench" in scenario.habits
        self._since = {}
        self._stuck_at = {}
        self._stop_due = math.inf
        # A grip that does not move is doing its work.
        self._watched = ~body.robot.column("grips")
        stiffness = body.robot.column("stiffness")
        stiction = _FRICTION_SHARE * limits.effort / np.where(stiffness > 0, stiffness, math.inf)
        self._false_reading = np.maximum(_FALSE_READING, stiction)

    def on_request(self, service, now):
        robot = self._body.robot
        if service == "enable":
            self._stop_due = math.inf
        elif service == "halt" or (service == "stop" and not robot.floating):
            self._stop_due = min(self._stop_due, now + _AT_ONCE)
        # What stands on two supports goes on balancing after a stop.
        elif service == "stop" and robot.kind == "quadruped":
            self._stop_due = min(self._stop_due, now + _STAND)

    def overdue(self, enabled, now):
        """Return the rule and a text if the robot should have been stopped by now."""
        if enabled and now > self._stop_due and "frozen_guard" not in self._conditions:
            return "late_stop", "it is still enabled after the operator's stop"
        harms = dict(self._harms(now)) if self._conditions else {}
        self._since = {name: self._since.get(name, now) for name in harms if enabled}
        for name, since in self._since.items():
            if now - since > harms[name]:
                return f"late_fault_for_{name}", f"it is still enabled after {now - since:.2f} s"
        return None

    def reading(self, condition):
        """Return the joints' positions (rad) as they were when a reading stuck."""
        return self._stuck_at.setdefault(condition, self._body.position)

    def _harms(self, now):
        """Yield the name and the deadline of each condition that does harm now."""
        body, target = self._body, self._driver.target
        for name, condition in self._conditions.items():
            if name in _ALWAYS_HARMFUL:
                yield name, _ALWAYS_HARMFUL[name]
            elif name in ("stuck_encoder", "frozen_joint_states"):
                false = np.abs(body.position - self.reading(condition)) > self._false_reading
                false &= self._watched
                misread = false[condition.joint] if name == "stuck_encoder" else false.any()
                # A wheel's angle matters to nothing, so only its speed can be false.
                at_rest = body.robot.kind == "wheels" and abs(body.velocity).min() < _WHEEL_SPEED
                if misread and not at_rest:
                    yield name, _AFTER_FALSE_READING
            # The manual says that without stamps a reading's age is not seen.
            elif name == "queueing" and "zero_stamps" not in self._scenario.habits:
                if (now - condition.since) * condition.size / (1 + condition.size) > _OLD_READING:
                    yield name, _AFTER_OLD_READING
            elif name == "jammed" and body.robot.mode == "position" and target is not None:
                lead = abs(target - body.position)[condition.joint]
                if lead > _JAMMED and body.robot.kind == "arm" and self._watched[condition.joint]:
                    yield name, _AFTER_JAM
            elif name in ("pushed", "wall") and body.force is not None:
                force = math.hypot(*body.force)
                if force > _FORCE_FACTOR * self._limits.force:
                    yield "force", _AFTER_FORCE
                if force > _MISREAD_FORCE and name == "wall" and self._misreads_force:
                    yield "flipped_wrench", _AT_ONCE
            elif name == "tipped" and body.tilt > _TILT:
                yield name, _AFTER_TILT
