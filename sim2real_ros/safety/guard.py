"""The one gate between setpoints and the actuators. It reads no clock: each call is told `now`."""

import math

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Feedback, JointTargets, Vector
from sim2real_ros.safety.clamps import ClampCounts
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.load import LoadMonitor
from sim2real_ros.safety.monitor import InputMonitor
from sim2real_ros.safety.motion import Motion
from sim2real_ros.safety.self_test import WarmupResult, self_test
from sim2real_ros.safety.start import DelayProbe
from sim2real_ros.safety.states import GuardState, Trigger, next_state
from sim2real_ros.safety.step_limits import furthest_allowed_target
from sim2real_ros.safety.stop_controller import StopController


class Guard(HasLimits):
    """Feed it with `sense` and `follow`, and call `poll` often. Send whatever they return."""

    # What differs from the deployment's release manifest.
    release_mismatch = ""

    def __init__(self, limits: SafetyLimits, model: RobotModel, fault: Fault | None = None) -> None:
        """`fault` is one left over from an earlier run."""
        self.limits, self._model = limits, model
        self.monitor = InputMonitor(limits, model)
        self._load = LoadMonitor(limits, model, self.monitor)
        self.stopper = StopController(limits, model, self.monitor, self._load)
        self.clamps = ClampCounts()
        self.warmup: WarmupResult | None = None
        self.fault = fault
        self.state = GuardState.FAULT if fault else GuardState.STOPPED
        # There is one exactly while the state is enabled.
        self._motion: Motion | None = None
        self._stood_at = math.inf

    def on_feedback(self, signal: Feedback, now: float) -> JointTargets | None:
        self.monitor.on_feedback(signal, now)
        watch = self.monitor.joints
        if signal is watch.last and watch.last and watch.fault is None:
            self._load.update(watch.last, now)
            if self._motion:
                self._motion.check_tracking(watch.last.position, watch.repeating, now)
        return self.poll(now)

    def on_setpoint(self, setpoint: JointTargets, now: float) -> JointTargets | None:
        usable = self.monitor.on_setpoint(setpoint, now)
        stop, motion, joints = self.poll(now), self._motion, self.monitor.joints.last
        if not (usable and motion and joints):
            return stop
        motion.follow(setpoint, joints, self.monitor.delay is not None, now)
        return self.poll(now) if motion.fault else motion.command

    def interpolate(self, now: float) -> JointTargets | None:
        """The command that is due between two setpoints, at a configured higher rate."""
        motion = self._motion
        # Before the first setpoint there is no command to repeat.
        return (
            motion.interpolator.next_command(now)
            if motion and motion.command.stamp is not None
            else None
        )

    def poll(self, now: float) -> JointTargets | None:
        """Look for faults, and give the stop whenever it is due."""
        if self._motion or self.stopper.running:
            for fault in (*self._present(now), self._motion.fault if self._motion else None):
                self.trip(fault, now)
        if self._motion and self.state is GuardState.STARTING:
            self._watch_start(self._motion, now)
        if self.state is GuardState.STANDING and now >= self._stood_at:
            if self.limits.stops.balance:
                self.state = next_state(self.state, Trigger.BALANCE)
            else:
                self.halt(now)
        return self.stopper.command(now)

    def self_test(self, now: float) -> Fault | None:
        if self.release_mismatch:
            return Fault(Reason.unreleased, where=self.release_mismatch)
        return self_test(self.limits, self.monitor, self.warmup, now)

    def enable(self, now: float) -> str | None:
        """Start from the measured pose, or give the reason for refusing."""
        if self.fault:
            return f"A fault is latched; reset it first. {self.fault}"
        if self.stopper.running and not self.stopper.running.arrived(now + self.limits.horizon):
            return "It is still braking. Enable it once it is at rest."
        if self.release_mismatch:
            return f"The self-test failed. {self.self_test(now)}"
        if self.state is GuardState.STOPPED:
            problem, joints = self.self_test(now), self.monitor.joints.last
            if problem or joints is None:
                return f"The self-test failed. {problem}"
            self.monitor.fit_odometry_timeout()
            # An arm that is pressed against something is not shaken.
            probe = DelayProbe(
                self.limits,
                self.monitor.delay is None and self._load.contact_direction(now) is None,
            )
            self._load.tare(joints.position)
            self.stopper.cancel()
            limits, model, measured = self.limits, self._model, joints.position
            start = furthest_allowed_target(limits, model, measured, measured + self._load.sag)
            self._motion = Motion(limits, model, self.clamps, start, probe, now)
        self.state = next_state(self.state, Trigger.ENABLE)
        return None

    def stop(self, now: float) -> None:
        """An ordinary stop, in which a walker first comes to a stand."""
        if not (self.state.policy_in_control and self.limits.stops.stand_seconds):
            self.halt(now)
        elif self.state is GuardState.ACTIVE:
            self.state = next_state(self.state, Trigger.STAND)
            self._stood_at = now + self.limits.stops.stand_seconds

    def halt(self, now: float) -> None:
        """Take the robot from the policy at once."""
        self._end(Trigger.HALT, None, now)

    def take_back(self, position: Vector, now: float) -> None:
        """Go on holding the robot where the watchdog did."""
        limits = self.limits
        inside = (limits.target_lower <= position) & (position <= limits.target_upper)
        if inside.all() and not self.state.enabled:
            self.stopper.take_back(position, now)

    def trip(self, fault: Fault | None, now: float) -> None:
        """The first fault stays. A robot that is at rest has nothing to be stopped from."""
        if fault is None:
            return
        first = self.fault is None and (self.state.enabled or self.stopper.moving)
        if first:
            self.fault = fault
        if self._motion:
            self._end(Trigger.FAULT, fault.reason, now)
            return
        self.state = next_state(self.state, Trigger.FAULT) if first else self.state
        self.stopper.on_fault(fault.reason, first, now)

    def reset(self, now: float) -> str | None:
        """Clear the latched fault, or give the reason for refusing."""
        # The end of a watchdog's stop is no cause to wait for.
        if self.fault and self.fault.reason is not Reason.silent_guard:
            for present in self._present(now):
                if present.reason is self.fault.reason:
                    return f"Its cause is still there. {present}"
        self.fault = None
        self.state = next_state(self.state, Trigger.RESET)
        return None

    def _present(self, now: float) -> list[Fault]:
        return [*self.monitor.faults(now), *filter(None, [self._load.fault])]

    def _watch_start(self, motion: Motion, now: float) -> None:
        self.trip(motion.ramp.fault(now), now)
        if motion.probe.done and motion.ramp.done(now) and (joints := self.monitor.joints.last):
            self.state = next_state(self.state, Trigger.STARTED)
            lag = motion.command.position - joints.position
            self._load.measure_sag(lag, motion.ramp.at_rest(now), now)
            motion.hand_over(joints.position, now)

    def _end(self, event: Trigger, why: Reason | None, now: float) -> None:
        if motion := self._motion:
            piloted, self._motion, self.state = (
                self.state.policy_in_control,
                None,
                next_state(self.state, event),
            )
            self.stopper.begin(motion.command, motion.velocity(now), piloted, why, now)
