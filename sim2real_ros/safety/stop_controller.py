"""The guard's stop, from the end of a motion until the robot is left to its driver."""

import math
from dataclasses import replace

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.load import LoadMonitor
from sim2real_ros.safety.monitor import InputMonitor
from sim2real_ros.safety.stops import (
    NO_BRAKING_REASONS,
    RunningStop,
    StopContext,
    StopTrajectory,
    plan_stop,
    stop_damping,
)


class StopController(HasLimits):
    """It is `moving` until it has sent the stop's last command."""

    def __init__(
        self, limits: SafetyLimits, model: RobotModel, monitor: InputMonitor, load: LoadMonitor
    ) -> None:
        self.limits, self._model, self._monitor, self._load = limits, model, monitor, load
        self._due = -math.inf
        self._piloted = False
        self._causes: set[Reason | None] = set()
        self.cancel()

    def cancel(self) -> None:
        self.running: RunningStop | None = None
        self._deferred: JointTargets | None = None
        self.moving = False

    @property
    def awaits_watchdog(self) -> bool:
        return self._deferred is not None

    def begin(
        self, last: JointTargets, velocity: Vector, piloted: bool, why: Reason | None, now: float
    ) -> None:
        """`velocity` is that of the `last` command's targets."""
        self._piloted, self._causes = piloted, set()
        self._answer(last, velocity, why, now)

    def _answer(self, last: JointTargets, velocity: Vector, why: Reason | None, now: float) -> None:
        self.cancel()
        self._causes.add(why)
        if why is Reason.silent_guard:
            # The watchdog may have the robot already, and two stops would fight. It is asked to
            # take it, and the guard stops the robot itself only if no answer comes.
            self._deferred, self._due = last, now + self.limits.silence
        else:
            self._plan(last, velocity, why, now)

    def on_fault(self, why: Reason, first: bool, now: float) -> None:
        """A fault during the stop: the `first` one, or one that makes this stop the wrong one."""
        new = self._causes.isdisjoint((why, Reason.tilt))
        cuts_short = self.moving and (first or why in (*NO_BRAKING_REASONS, Reason.silent_guard))
        if self.running and new and (why is Reason.tilt or cuts_short):
            self._answer(*self.running.sample(now), why, now)

    def take_back(self, position: Vector, now: float) -> None:
        """Take back the robot that the watchdog is holding there."""
        damping = stop_damping(self.limits, self.limits.stops.fault)
        rest = JointTargets(None, position, damping=damping)
        self.cancel()
        self.running = RunningStop(self.limits, StopTrajectory(rest, rest), now)

    def command(self, now: float) -> JointTargets | None:
        limits, interlocks = self.limits, self._monitor.interlocks
        if interlocks.watchdog_stopping:
            self.cancel()
        if now < self._due:
            return None
        if last := self._deferred:
            self._deferred = None
            self._plan(last, 0 * last.position, Reason.silent_guard, now)
        # It is repeated in case a message is lost, but must not keep other programs from the robot.
        wanted = limits.stops.keep_sending and not interlocks.second_writer(now)
        if self.running is None or (self.running.settled(now) and not (wanted or self.moving)):
            self.running = None
            return None
        self._due, self.moving = now + limits.period, not self.running.arrived(now)
        joints = self._monitor.joints.last
        return self.running.command(joints.position if joints and self._fresh(now) else None, now)

    def _fresh(self, now: float) -> bool:
        fault = self._monitor.joints.fault
        usable = fault is None or fault.reason is Reason.overspeed
        return usable and self._monitor.is_fresh("joint_state", now)

    def _plan(self, last: JointTargets, velocity: Vector, why: Reason | None, now: float) -> None:
        limits, load, joints = self.limits, self._load, self._monitor.joints.last
        # The plainest stop is in place first, in case working out a better one fails.
        plain = JointTargets(None, last.position)
        self.running, self._due, self.moving = (
            RunningStop(limits, StopTrajectory(plain, plain), now),
            now,
            True,
        )
        known = StopContext(
            last, joints.position if joints else None, self._fresh(now), self._piloted
        )
        moment = replace(
            known,
            reason=why,
            velocity=velocity,
            sag=load.sag,
            contact_direction=load.contact_direction(now),
        )
        self.running = RunningStop(limits, plan_stop(limits, self._model, moment), now)
