"""The only gate between the policy's setpoints and the actuators."""

import math

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Feedback, JointTargets, Vector
from sim2real_ros.safety.checks import WarmupResult, find_faults, self_test
from sim2real_ros.safety.clamps import ClampCounts
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.feedback_monitors import moved_away_fault
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.load import LoadMonitor
from sim2real_ros.safety.monitor import InputMonitor
from sim2real_ros.safety.motion import Motion
from sim2real_ros.safety.running_stop import away_seconds
from sim2real_ros.safety.start import DelayProbe
from sim2real_ros.safety.states import GuardState, Trigger, next_state
from sim2real_ros.safety.step_limits import furthest_allowed_target
from sim2real_ros.safety.stop_controller import StopController
from sim2real_ros.safety.stops import in_target_range


@snapshot_state("guard")
class Guard(HasLimits):
    """Starts the robot, limits the policy's setpoints, and stops the robot on any fault.

    Pass it messages with `on_feedback` and `on_setpoint`, and call `poll` often. Send the robot
    every command that these return. It reads no clock: `now` is a monotonic time in s.

    Args:
        limits: The limits to start with.
        model: The robot's kinematics and dynamics.
        fault: A fault that is still latched from an earlier run.
    """

    state: GuardState
    fault: Fault | None  # latched until `reset`
    warmup: WarmupResult | None = None
    release_mismatch: str = ""  # the parts that differ from the release manifest
    monitor: InputMonitor
    stopper: StopController
    clamps: ClampCounts
    _model: RobotModel
    load: LoadMonitor
    _motion: Motion | None = None  # set exactly while the state is enabled
    _stand_ends_at: float = math.inf

    def __init__(self, limits: SafetyLimits, model: RobotModel, fault: Fault | None = None) -> None:
        self.limits = limits
        self.state = GuardState.FAULT if fault else GuardState.STOPPED
        self.fault = fault
        self._model = model
        self.monitor = InputMonitor(limits, model)
        self.load = LoadMonitor(limits, model, self.monitor)
        self.stopper = StopController(limits, model, self.monitor, self.load)
        self.clamps = ClampCounts()

    @property
    def moving(self) -> bool:
        """Whether the robot is enabled, or its stop has not yet brought it to rest."""
        return self.state.enabled or self.stopper.moving

    def on_feedback(self, signal: Feedback, now: float) -> JointTargets | None:
        """Check a message from the robot, and return a stop command if one is due."""
        joints = self.monitor.joints
        previous, joints.commanded = joints.last, self._motion is not None
        self.monitor.on_feedback(signal, now)
        if signal is joints.last and joints.last and joints.fault is None:
            target = self._motion.command.position if self._motion else None
            if previous and target is not None and joints.pause > away_seconds(self.limits):
                moved = moved_away_fault(self.limits, target, previous, joints.last, joints.pause)
                self.trip(moved, now)
            self.monitor.encoders.update(joints.last, target, now)
            self.load.update(joints.last, now, target)
            if self._motion:
                self._motion.check_tracking(
                    joints.last, joints.repeating, now, self.monitor.known_delay
                )
        return self.poll(now)

    def on_setpoint(self, setpoint: JointTargets, now: float) -> JointTargets | None:
        """Return the command for a setpoint, within the limits, or else any stop that is due."""
        usable = self.monitor.on_setpoint(setpoint, now)
        stop = self.poll(now)
        motion, joints = self._motion, self.monitor.joints.last
        if not (usable and motion and joints):
            return stop
        motion.follow(
            setpoint,
            joints,
            self.monitor.known_delay,
            now,
            self.monitor.delay_awaited,
            self.monitor.joints.lateness.seconds,
        )
        return self.poll(now) if motion.fault else motion.command

    def interpolate(self, now: float) -> JointTargets | None:
        """Return the command that is due between two setpoints, under a higher `control.rate`."""
        # Before the first setpoint there is no command to repeat.
        if self._motion and self._motion.command.stamp is not None:
            return self._motion.interpolator.next_command(now)
        return None

    def poll(self, now: float) -> JointTargets | None:
        """Run the checks, advance the state, and return a stop command if one is due."""
        if self._motion or self.stopper.running:
            for fault in (*self._present_faults(now), self._motion.fault if self._motion else None):
                self.trip(fault, now)
        if self._motion and self.state is GuardState.STARTING:
            self._poll_start(self._motion, now)
        if self.state is GuardState.STANDING and now >= self._stand_ends_at:
            if self.limits.stops.balance:
                self.state = next_state(self.state, Trigger.BALANCE)
            else:
                self.halt(now)
        return self.stopper.command(now)

    def self_test(self, now: float) -> Fault | None:
        """Return the first reason why the robot may not start, if there is one."""
        if self.release_mismatch:
            return Fault(Reason.unreleased, where=self.release_mismatch)
        return self_test(self.monitor, self.warmup, now) or self.load.start_fault()

    def enable(self, now: float) -> str | None:
        """Start from the measured pose, or return the reason for refusing."""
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
            self._begin_motion(joints.position, now)
        self.state = next_state(self.state, Trigger.ENABLE)
        return None

    def stop(self, now: float) -> None:
        """Make an ordinary stop, in which a walker's policy first brings it to a stand."""
        if not (self.state.policy_in_control and self.limits.stops.stand_seconds):
            self.halt(now)
        elif self.state is GuardState.ACTIVE:
            self.state = next_state(self.state, Trigger.STAND)
            self._stand_ends_at = now + self.limits.stops.stand_seconds

    def halt(self, now: float) -> None:
        """Take the robot from the policy at once, and make the ordinary stop."""
        self._end_motion(Trigger.HALT, None, now)

    def take_back(self, position: Vector, now: float, drive: Vector | None = None) -> None:
        """Go on holding the robot at the watchdog's targets (rad), if they are within range.

        Of `drive`, only a gripper's efforts (N m) are kept.
        """
        if in_target_range(self.limits, position) and not self.state.enabled:
            self.stopper.take_back(JointTargets(None, position, drive), now)

    def trip(self, fault: Fault | None, now: float) -> None:
        """Stop the robot for a fault. Only the first fault of a moving robot is latched."""
        if fault is None:
            return
        first = self.fault is None and self.moving
        if first:
            self.fault = fault
        if self._motion:
            self._end_motion(Trigger.FAULT, fault.reason, now)
            return
        self.state = next_state(self.state, Trigger.FAULT) if first else self.state
        self.stopper.on_fault(fault.reason, first, now)

    def reset(self, now: float) -> str | None:
        """Clear the latched fault, or return the reason for refusing."""
        # A reset need not wait for the watchdog to finish its stop.
        if self.fault and self.fault.reason is not Reason.silent_guard:
            for present in self._present_faults(now):
                if present.reason is self.fault.reason:
                    return f"Its cause is still there. {present}"
        self.fault = None
        self.state = next_state(self.state, Trigger.RESET)
        return None

    def _present_faults(self, now: float) -> list[Fault]:
        return [*find_faults(self.monitor, now), *filter(None, [self.load.fault])]

    def _begin_motion(self, measured: Vector, now: float) -> None:
        self.monitor.fit_odometry_timeout()
        # An arm that is pressed against something is not probed.
        needs_probe = self.monitor.delay is None and self.load.contact_direction(now) is None
        probe = DelayProbe(self.limits, needs_probe or self.monitor.delay_awaited)
        self.load.tare(measured)
        wanted = self.stopper.start_command(measured + self.load.sag, measured)
        self.stopper.cancel()
        start = furthest_allowed_target(self.limits, self._model, measured, wanted.position)
        self.monitor.encoders.restart(measured, start, now)
        self._motion = Motion(
            self.limits, self._model, self.clamps, start, probe, now, wanted.drive
        )

    def _poll_start(self, motion: Motion, now: float) -> None:
        """Give the robot to the policy once the ramp and the delay probe have ended."""
        self.trip(motion.ramp.fault(now), now)
        if motion.probe.done and self.monitor.delay_awaited:
            self.trip(Fault(Reason.unknown_delay), now)
        elif motion.probe.done and motion.ramp.done(now) and (joints := self.monitor.joints.last):
            self.state = next_state(self.state, Trigger.STARTED)
            lag = motion.command.position - joints.position
            self.load.measure_sag(lag, motion.ramp.at_rest(now), now)
            motion.hand_over(joints.position, now)

    def _end_motion(self, trigger: Trigger, reason: Reason | None, now: float) -> None:
        if motion := self._motion:
            policy_in_control = self.state.policy_in_control
            self._motion = None
            self.state = next_state(self.state, trigger)
            self.stopper.weight_share = motion.weight_share
            self.stopper.begin(motion.command, motion.velocity(now), policy_in_control, reason, now)
