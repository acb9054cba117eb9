"""Runs the guard's stop, from the end of a motion until the robot is left to its driver."""

import math

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety import stops
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.load import LoadMonitor
from sim2real_ros.safety.monitor import JOINT_STATE, InputMonitor

# These faults replace a stop that is still moving, even if they are not the first.
_INTERRUPTING_REASONS = (*stops.NO_BRAKING_REASONS, Reason.silent_guard)


@snapshot_state("stop_controller")
class StopController(HasLimits):
    """Plans the guard's stop, sends it each period, and plans it again if a later fault needs that.

    It sends nothing while the watchdog, a separate process, is stopping the robot.
    """

    running: stops.RunningStop | None = None
    moving: bool = False  # until the stop's final command has been sent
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

    def cancel(self) -> None:
        """Send no more of the current stop."""
        self.running = self._deferred = None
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
        self._replace_stop(last, velocity, reason, now)

    def on_fault(self, reason: Reason, first: bool, now: float) -> None:
        """Plan again for a fault during the stop, if it is the `first` or needs another stop."""
        new = self._reasons.isdisjoint((reason, Reason.tilt))
        interrupts = self.moving and (first or reason in _INTERRUPTING_REASONS)
        if self.running and new and (reason is Reason.tilt or interrupts):
            self._replace_stop(*self.running.sample(now), reason, now)

    def take_back(self, position: Vector, now: float) -> None:
        """Hold the robot at the targets (rad) at which the watchdog was holding it."""
        damping = stops.stop_damping(self.limits, self.limits.stops.fault)
        self.cancel()
        self._hold(JointTargets(None, position, damping=damping), now)

    def command(self, now: float) -> JointTargets | None:
        """Return the stop's next command, if one is due."""
        interlocks = self._monitor.interlocks
        if interlocks.watchdog_stopping:
            self.cancel()
        if now < self._due_at:
            return None
        if last := self._deferred:
            self._deferred = None
            self._plan(last, 0 * last.position, Reason.silent_guard, now)
        # It is repeated in case a message is lost, but must not keep other programs from the robot.
        repeat = self.limits.stops.keep_sending and not interlocks.second_writer(now)
        if self.running is None or (self.running.settled(now) and not (repeat or self.moving)):
            self.running = None
            return None
        self._due_at = now + self.limits.period
        self.moving = not self.running.arrived(now)
        joints = self._monitor.joints.last
        return self.running.command(joints.position if joints and self._fresh(now) else None, now)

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

    def _hold(self, targets: JointTargets, now: float) -> None:
        self.running = stops.RunningStop(self.limits, stops.StopTrajectory(targets, targets), now)

    def _plan(
        self, last: JointTargets, velocity: Vector, reason: Reason | None, now: float
    ) -> None:
        # The simplest stop is put in place first, in case planning a better one raises an error.
        self._hold(JointTargets(None, last.position), now)
        self._due_at = now
        self.moving = True
        joints = self._monitor.joints.last
        context = stops.StopContext(
            command=last,
            measured=joints.position if joints else None,
            fresh=self._fresh(now),
            policy_in_control=self._policy_in_control,
            reason=reason,
            velocity=velocity,
            sag=self._load.sag,
            contact_direction=self._load.contact_direction(now),
        )
        trajectory = stops.plan_stop(self.limits, self._model, context)
        self.running = stops.RunningStop(self.limits, trajectory, now)
