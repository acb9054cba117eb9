"""The force on the tool of an arm with no wrist sensor, from the efforts that it reports."""

import math

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.monitor import InputMonitor

# The time constant (s) that smooths the differentiated velocity.
_SMOOTHING = 0.05
# A lever shorter than about this (m) says little of the force, and would magnify friction.
_SHORT_LEVER = 0.05


class ContactEstimator:
    """The torque that the model does not explain, as the force at the tool that fits it best."""

    def __init__(self, model: RobotModel) -> None:
        self._model = model
        self._last: tuple[Vector, Vector, float] | None = None
        self._unexplained: Vector = np.zeros(len(model.joints))
        self._weight: Vector = self._unexplained
        self._reports_weight = True
        self._offset: Vector = np.zeros(3)

    def update(self, joints: JointSample, effort: Vector, now: float) -> None:
        model, position = self._model, joints.position
        surplus = model.bias_torque(position, joints.velocity) - effort
        if self._last is None:
            self._unexplained = surplus
        else:
            was_velocity, was_surplus, then = self._last
            seconds = now - then
            # As an impulse, so that messages that arrive together are not a vast acceleration.
            impulse = model.mass_matrix(position) @ (joints.velocity - was_velocity)
            impulse += seconds * (surplus + was_surplus) / 2
            self._unexplained = (_SMOOTHING * self._unexplained + impulse) / (_SMOOTHING + seconds)
        self._last, self._position = (joints.velocity, surplus, now), position
        self._weight = model.bias_torque(position, np.zeros_like(position))

    def tare(self) -> None:
        """What is felt now is a payload. A driver's efforts may leave out the arm's own weight."""
        without = self._unexplained - self._weight
        self._reports_weight = math.hypot(*self._unexplained) <= math.hypot(*without)
        self._offset = self._felt()

    def force(self) -> Vector:
        """(3,) in N, in the tool's axes."""
        return (self._felt() - self._offset) @ self._model.tool_pose(self._position).rotation

    def _felt(self) -> Vector:
        """In the root frame, in which a payload's weight is constant."""
        model = self._model
        torque = self._unexplained if self._reports_weight else self._unexplained - self._weight
        levers = model.tool_pose(self._position).rotation @ model.tool_jacobian(self._position)[:3]
        return np.linalg.solve(levers @ levers.T + _SHORT_LEVER**2 * np.eye(3), levers @ torque)


# What bears on an arm: the sag of its own load, and the push of what it touches.


# A contact: of a sensed force (N), and of an estimated one, as a share of its ceiling.
_CONTACT_N, _CONTACT_SHARE = 3.0, 0.5
# A joint at rest that is further than this (rad) from its command is not merely under load.
_MAX_SAG = 0.1
# No joint moves this far (rad) with no effort at all.
_EFFORTLESS = 0.02


class LoadMonitor(HasLimits):
    def __init__(self, limits: SafetyLimits, model: RobotModel, monitor: InputMonitor) -> None:
        self.limits, self._monitor = limits, monitor
        estimated = limits.force and "wrench" not in limits.sensors
        self._estimator = ContactEstimator(model) if estimated else None
        self._tared_at: Vector | None = None
        self._felt = False
        self.sag: Vector = np.zeros_like(limits.lower)
        self.fault: Fault | None = None

    @property
    def _ceiling(self) -> float:
        return self.limits.force or math.inf

    def update(self, joints: JointSample, now: float) -> None:
        """`fault` is then that of the estimated force, which means something only after a tare."""
        if self._estimator is None:
            return
        effort = np.zeros_like(self.sag) if joints.effort is None else joints.effort
        self._estimator.update(joints, effort, now)
        self._felt |= bool(effort.any())
        if self._tared_at is not None:
            unfelt = 0.0 if self._felt else np.abs(joints.position - self._tared_at).max()
            force = math.hypot(*self._estimator.force())
            blind = fault_above(Reason.missing_effort, unfelt, _EFFORTLESS)
            self.fault = blind or fault_above(Reason.contact_force, force, self._ceiling)

    def tare(self, position: Vector) -> None:
        if self._estimator:
            self._estimator.tare()
            self._tared_at, self.fault = position, None

    def measure_sag(self, lag: Vector, at_rest: bool, now: float) -> None:
        """`lag` is each joint's command less its position, as a start ends."""
        lag = lag * self.limits.followed
        free = at_rest and self.contact_direction(now) is None and not self.limits.floating
        self.sag = lag * (free and np.abs(lag).max() < _MAX_SAG)

    def contact_direction(self, now: float) -> Vector | None:
        """The direction in which the tool is being pushed, in its own axes, if it is."""
        force, least = self._monitor.force(now), _CONTACT_N
        if self._estimator:
            force, least = self._estimator.force(), _CONTACT_SHARE * self._ceiling
        if force is None or not least < math.hypot(*force) < math.inf:
            return None
        return force / math.hypot(*force)
