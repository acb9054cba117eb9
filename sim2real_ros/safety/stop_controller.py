"""Runs the guard's stop, from the end of a motion until the robot is left to its driver."""

import math
from dataclasses import replace

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety import stops
from sim2real_ros.safety.effort_hold import EffortHold
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.limits import HasLimits, SafetyLimits, StopKind
from sim2real_ros.safety.load import LoadMonitor
from sim2real_ros.safety.monitor import JOINT_STATE, InputMonitor
from sim2real_ros.safety.running_stop import RunningStop, away_seconds, begin_stop, modelled_sag

# These faults replace a stop that is still moving, even if they are not the first.
_INTERRUPTING_REASONS = (*stops.NO_BRAKING_REASONS, Reason.silent_guard)
# While one of these is present, the joint states show the past.
_OUTDATED_REASONS = (Reason.frozen_joint_state, Reason.late_joint_state)
# A jump after a pause of this many periods is a robot that came back, and no encoder's glitch.
_PAUSE_PERIODS = 2
_TURNING_SPEED = 0.125  # rad/s; less may be noise
_OPENED_RAD = 0.05  # a gripper that is this much further from its target has lost its grip


@snapshot_state("stop_controller")
class StopController(HasLimits):
    """Plans the guard's stop, sends it each period, and plans it again if a later fault needs that.

    It sends nothing while the watchdog, a separate process, is stopping the robot.
    """

    running: RunningStop | None = None
    moving: bool = False  # until the stop's final command has been sent
    weight_share: float | None = None  # of the arm's weight that efforts bore in the last start
    _effort_hold: EffortHold | None = None
    _grip: JointTargets | None = None  # the last command, unless the robot has been released since
    _gripped_at: Vector | float = 0.0  # rad, where the joints were then
    _monitor: InputMonitor
    _load: LoadMonitor
    _deferred: JointTargets | None = None  # the last command, while it waits for the watchdog
    _due_at: float = -math.inf
    _policy_in_control: bool = False  # when the stop began
    _reasons: set[Reason | None]  # those for which this stop has been planned

    def __init__(
        self, limits: SafetyLimits, model: RobotModel, monitor: InputMonitor, load: LoadMonitor
    ) -> None:
        self.limits = limits
        self._model = model
        self._monitor = monitor
        self._load = load
        self._reasons = set()

    @property
    def awaits_watchdog(self) -> bool:
        """Whether the guard has stalled, and has asked the watchdog to stop the robot."""
        return self._deferred is not None

    @property
    def holds_up(self) -> bool:
        """Whether it is bearing the robot's weight with efforts, which must not be left acting."""
        return self._effort_hold is not None

    def cancel(self) -> None:
        """Send no more of the current stop."""
        self.running = self._deferred = self._effort_hold = None
        self.moving = False

    def begin(
        self,
        last: JointTargets,
        velocity: Vector,
        policy_in_control: bool,
        reason: Reason | None,
        now: float,
    ) -> None:
        """Begin a stop from the `last` command, whose targets move at `velocity` (rad/s).

        `reason` is None for an ordinary stop.
        """
        self._policy_in_control = policy_in_control
        self._reasons = set()
        self._remember_grip(last)
        self._replace_stop(last, velocity, reason, now)

    def start_command(self, wanted: Vector, measured: Vector) -> JointTargets:
        """Return the `wanted` targets (rad) of a start, with any grip that the stop has kept."""
        limits, grip = self.limits, self._grip
        if grip is None:
            return JointTargets(None, wanted)
        target = np.where(limits.servo.mode_masks["position"], grip.position, self._gripped_at)
        opened = np.abs(target - measured) - np.abs(target - self._gripped_at)
        kept = limits.gripping & (opened <= _OPENED_RAD)
        effort = stops.grip_effort(limits, replace(grip, drive=grip.drive_or_zero * kept))
        return JointTargets(None, np.where(kept, target, wanted), effort)

    def on_fault(self, reason: Reason, first: bool, now: float) -> None:
        """Plan again for a fault during the stop, if it is the `first` or needs another stop."""
        new = self._reasons.isdisjoint((reason, Reason.tilt))
        interrupts = self.moving and (first or reason in _INTERRUPTING_REASONS)
        if self.running and new and (reason is Reason.tilt or interrupts):
            self._replace_stop(*self.running.sample(now), reason, now)

    def take_back(self, held: JointTargets, now: float) -> None:
        """Hold the robot at the targets at which the watchdog was holding it, if it is there."""
        limits, measured = self.limits, self._seen_position(now)
        self.cancel()
        if measured is not None:
            damping = stops.stop_damping(limits, limits.stops.fault)
            held = JointTargets(None, held.position, stops.grip_effort(limits, held), damping)
            lead = (held.position - measured) * (limits.gripping | limits.floating)
            sag = modelled_sag(limits, self._model, held.position)
            self.running = RunningStop(limits, stops.StopTrajectory(held, held), now, lead, sag)
            self._begin_hold(self.running, limits.stops.fault, now)

    def command(self, now: float, exiting: bool = False) -> JointTargets | None:
        """Return the stop's next command, if one is due. `exiting` means that the process ends."""
        interlocks = self._monitor.interlocks
        if interlocks.watchdog_stopping:
            self.cancel()
        if self._grip and interlocks.second_writer(now):
            self._grip = None
        if now < self._due_at:
            return None
        if last := self._deferred:
            self._deferred = None
            self._plan(last, 0 * last.position, Reason.silent_guard, now).mark_away()
        # It is repeated in case a message is lost, but must not keep other programs from the robot.
        repeat = self.limits.stops.keep_sending and not interlocks.second_writer(now)
        if self.running is None:
            return None
        over = self.running.settled(now) and not (repeat or self.moving)
        if over and not self.holds_up:
            self.running = None
            return None
        if over or exiting:
            self._effort_hold = None
        if interlocks.inactive_controllers:
            self.running.mark_away()
        self._due_at = now + self.limits.period
        measured = self._seen_position(now)
        effort = self._holding_effort(measured, now)
        lets_go = effort is None and bool(self.limits.held.any())
        command = self.running.command(measured, now, exiting, lets_go)
        self.moving = not self.running.arrived(now)
        if self.running.released:
            self._grip = None
        elif command:
            self._remember_grip(command)
        if command is None and measured is not None and self.running.targets is None:
            return self._end_velocities(self.running, measured, now)
        if command and effort is not None:
            return replace(command, drive=command.drive_or_zero + effort)
        return command

    def _holding_effort(self, measured: Vector | None, now: float) -> Vector | None:
        """Return the efforts (N m) that hold the arm up, or None if nothing does."""
        hold = self._effort_hold
        if hold is None:
            return None
        if measured is None or self._monitor.interlocks.inactive_controllers:
            hold.mark_away()
        effort = hold.effort(measured if self._fresh(now) else None, now)
        return effort if hold.bears(now) else None

    def _remember_grip(self, command: JointTargets) -> None:
        if self.limits.gripping.any() and (joints := self._monitor.joints.last):
            self._grip, self._gripped_at = command, joints.position

    def _begin_hold(self, stop: RunningStop, kind: StopKind, now: float) -> None:
        """Bear the arm's weight with efforts, if this stop does that."""
        limits, joints = self.limits, self._monitor.joints
        if not (stop.limp and stops.holds_by_effort(limits, kind)):
            return
        delay = self._monitor.known_delay
        self._effort_hold = EffortHold(limits, self._model, self.weight_share, delay)
        sound = joints.fault is None or joints.fault.reason not in stops.FALSE_POSE_REASONS
        if joints.last and sound and not self._fresh(now):
            self._effort_hold.effort(joints.last.position, joints.last_at)

    def _end_velocities(
        self, stop: RunningStop, measured: Vector, now: float
    ) -> JointTargets | None:
        """Return a hold at the `measured` pose (rad), if a released robot's wheels still turn.

        The command that was to end their velocity may have been lost with the joint states.
        """
        limits, joints = self.limits, self._monitor.joints.last
        speed = np.abs(joints.velocity) * limits.servo.mode_masks["velocity"] if joints else 0.0
        if stop.settled(now) or not self._fresh(now) or np.max(speed) <= _TURNING_SPEED:
            return None
        rest = stop.sample(now)[0]
        position = np.where(limits.followed, measured, rest.position)
        return replace(rest, position=position) if stops.in_target_range(limits, position) else None

    def _replace_stop(
        self, last: JointTargets, velocity: Vector, reason: Reason | None, now: float
    ) -> None:
        self.cancel()
        self._reasons.add(reason)
        if reason is Reason.silent_guard:
            # The watchdog may have the robot already, and two stops would fight. The guard asks it
            # to take over, and stops the robot itself only if no reply comes.
            self._deferred = last
            self._due_at = now + self.limits.silence
        else:
            self._plan(last, velocity, reason, now)

    def _fresh(self, now: float) -> bool:
        """Return whether the newest joint state shows where the robot is."""
        fault = self._monitor.joints.fault
        usable = fault is None or fault.reason is Reason.overspeed
        return usable and self._monitor.is_fresh(JOINT_STATE, now)

    def _seen_position(self, now: float) -> Vector | None:
        """Return the newest positions (rad), even if they jumped, unless they are outdated."""
        joints = self._monitor.joints
        outdated = joints.fault and joints.fault.reason in _OUTDATED_REASONS
        if joints.last is None or outdated or now - joints.last_at > away_seconds(self.limits):
            return None
        return joints.last.position

    def _plan(
        self, last: JointTargets, velocity: Vector, reason: Reason | None, now: float
    ) -> RunningStop:
        limits, joints = self.limits, self._monitor.joints
        # The simplest stop is put in place first, in case planning a better one raises an error.
        hold = JointTargets(None, last.position)
        self.running = RunningStop(limits, stops.StopTrajectory(hold, hold), now, math.inf)
        self._due_at = now
        self.moving = True
        delay = self._monitor.known_delay
        context = stops.StopContext(
            command=last,
            measured=joints.last.position if joints.last else None,
            fresh=self._fresh(now),
            policy_in_control=self._policy_in_control,
            reason=reason,
            velocity=velocity,
            sag=self._load.sag,
            contact_direction=self._load.contact_direction(now),
        )
        if sample := joints.last:
            context = replace(
                context,
                unseen=joints.lateness.unseen_motion(sample.velocity, delay),
                moving=self._monitor.encoders.moving(sample, last.position)
                & (reason is not Reason.tracking_error),
                maybe_late=self._monitor.encoders.maybe_late(sample),
                effort=sample.effort,
                slipped=self._monitor.encoders.slipped,
                quiet=self._monitor.encoders.quiet,
                repeating=joints.repeated_for(now) > limits.silence,
            )
        self.running = begin_stop(limits, self._model, context, now)
        if reason is Reason.jumping_joint_state and joints.pause > _PAUSE_PERIODS * limits.period:
            self.running.mark_away()
        # Efforts are only computed from sound positions.
        if reason is Reason.inactive_controller or reason not in stops.FALSE_POSE_REASONS:
            self._begin_hold(self.running, stops.choose_kind(limits, context), now)
        return self.running
