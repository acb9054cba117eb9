"""What bears on an arm: the sag of its own load, and the push of what it touches."""

import math

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.safety.contact import ContactEstimator
from sim2real_ros.safety.faults import Fault, Reason, past
from sim2real_ros.safety.limits import Limited, SafetyLimits
from sim2real_ros.safety.monitor import Monitor

# A contact: of a sensed force (N), and of an estimated one, as a share of its ceiling.
_CONTACT_N, _CONTACT_SHARE = 3.0, 0.5
# A joint at rest that is further than this (rad) from its command is not merely under load.
_MAX_SAG = 0.1
# No joint moves this far (rad) with no effort at all.
_EFFORTLESS = 0.02


class Load(Limited):
    def __init__(self, limits: SafetyLimits, model: RobotModel, monitor: Monitor) -> None:
        self._limits, self._monitor = limits, monitor
        estimated = limits.force and "wrench" not in limits.sensors
        self._estimator = ContactEstimator(model) if estimated else None
        self._tared_at: Vector | None = None
        self._felt = False
        self.sag: Vector = np.zeros_like(limits.lower)
        self.fault: Fault | None = None

    @property
    def _ceiling(self) -> float:
        return self._limits.force or math.inf

    def hear(self, joints: JointSample, now: float) -> None:
        """`fault` is then that of the estimated force, which means something only after a tare."""
        if self._estimator is None:
            return
        effort = np.zeros_like(self.sag) if joints.effort is None else joints.effort
        self._estimator.hear(joints, effort, now)
        self._felt |= bool(effort.any())
        if self._tared_at is not None:
            unfelt = 0.0 if self._felt else np.abs(joints.position - self._tared_at).max()
            force = math.hypot(*self._estimator.force())
            blind = past(Reason.missing_effort, unfelt, _EFFORTLESS)
            self.fault = blind or past(Reason.contact_force, force, self._ceiling)

    def tare(self, position: Vector) -> None:
        if self._estimator:
            self._estimator.tare()
            self._tared_at, self.fault = position, None

    def weigh(self, lag: Vector, at_rest: bool, now: float) -> None:
        """`lag` is each joint's command less its position, as a start ends."""
        lag = lag * self._limits.followed
        free = at_rest and self.push(now) is None and not self._limits.floating
        self.sag = lag * (free and np.abs(lag).max() < _MAX_SAG)

    def push(self, now: float) -> Vector | None:
        """The direction in which the tool is being pushed, in its own axes, if it is."""
        force, least = self._monitor.force(now), _CONTACT_N
        if self._estimator:
            force, least = self._estimator.force(), _CONTACT_SHARE * self._ceiling
        if force is None or not least < math.hypot(*force) < math.inf:
            return None
        return force / math.hypot(*force)
