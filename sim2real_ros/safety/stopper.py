"""The guard's stop, from the end of a motion until the robot is left to its driver."""

import math

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.hold import Hold, Stop
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.load import Load
from sim2real_ros.safety.monitor import Monitor
from sim2real_ros.safety.motion import Motion
from sim2real_ros.safety.stop import Moment, plan_stop


class Stopper:
    def __init__(
        self, limits: SafetyLimits, model: RobotModel, monitor: Monitor, load: Load
    ) -> None:
        self._limits, self._model, self._monitor, self._load = limits, model, monitor, load
        self._hold: Hold | None = None
        self._due = -math.inf
        self._deferred: tuple[Motion, bool] | None = None

    @property
    def awaits_watchdog(self) -> bool:
        return self._deferred is not None

    def under_way(self, now: float) -> bool:
        return self._hold is not None and not self._hold.arrived(now - self._limits.horizon)

    def cancel(self) -> None:
        self._hold = self._deferred = None

    def begin(self, motion: Motion, piloted: bool, reason: Reason | None, now: float) -> None:
        if reason is Reason.silent_guard:
            # The watchdog may have the robot already, and two stops would fight. It is asked to
            # take it, and the guard stops the robot itself only if no answer comes.
            self._deferred, self._due = (motion, piloted), now + self._limits.silence
        else:
            self._plan(motion, piloted, reason, now)

    def command(self, now: float) -> JointTargets | None:
        limits, interlocks = self._limits, self._monitor.interlocks
        if interlocks.watchdog_stopping:
            self.cancel()
        if now < self._due:
            return None
        if self._deferred:
            self._plan(*self._deferred, Reason.silent_guard, now)
        # It is repeated in case a message is lost, but must not keep other programs from the robot.
        wanted = limits.stops.keep_sending and not interlocks.second_writer(now)
        if self._hold is None or (self._hold.settled(now) and not wanted):
            self._hold = None
            return None
        self._due = now + limits.period
        joints = self._monitor.joints.last
        return self._hold.command(joints.position if joints and self._fresh(now) else None, now)

    def _fresh(self, now: float) -> bool:
        fault = self._monitor.joints.fault
        usable = fault is None or fault.reason is Reason.overspeed
        return usable and self._monitor.is_fresh("joint_state", now)

    def _plan(self, motion: Motion, piloted: bool, reason: Reason | None, now: float) -> None:
        limits, load, joints = self._limits, self._load, self._monitor.joints.last
        # The plainest stop is in place first, in case working out a better one fails.
        plain = JointTargets(None, motion.command.position)
        self._hold, self._deferred, self._due = Hold(limits, Stop(plain, plain), now), None, now
        moment = Moment(
            motion.command,
            joints.position if joints else None,
            self._fresh(now),
            piloted,
            reason,
            motion.velocity(now),
            load.sag,
            load.push(now),
        )
        self._hold = Hold(limits, plan_stop(limits, self._model, moment), now)
