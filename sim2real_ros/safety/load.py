"""The load on an arm: its sag under gravity, and the force of a contact on its tool."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import WRENCH
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.limits import HasLimits, SafetyLimits
from sim2real_ros.safety.monitor import InputMonitor

_SMOOTHING_SECONDS = 0.05  # the time constant that smooths the differentiated velocity
_SHORT_LEVER_M = 0.05  # a shorter lever shows little of the force, and would magnify friction
_CONTACT_N = 3.0  # a larger measured force is a contact
_CONTACT_SHARE = 0.5  # of `limits.force`; a larger estimated force is a contact
_MAX_SAG_RAD = 0.1  # a joint at rest further than this from its command is not merely sagging
_MAX_EFFORTLESS_RAD = 0.02  # no joint moves this far with no effort at all


@snapshot_state("contact_estimator")
class ContactEstimator:
    """Estimates the force on the tool of an arm with no wrist sensor, from its joint efforts.

    The estimate is the force that best fits the torque which the model does not explain.
    """

    _last: tuple[Vector, Vector, float] | None = None  # velocity, surplus torque, time
    _position: Vector
    _unexplained: Vector  # N m, smoothed
    _gravity: Vector  # N m that hold the arm's own weight
    _reports_gravity: bool = True  # whether the driver's efforts include that
    _payload: Vector  # (3,) N in the root frame, at the last tare

    def __init__(self, model: RobotModel) -> None:
        self._model = model
        self._position = self._unexplained = self._gravity = np.zeros(len(model.joints))
        self._payload = np.zeros(3)

    def update(self, joints: JointSample, effort: Vector, now: float) -> None:
        """Add a joint state and its efforts (N m)."""
        model, position = self._model, joints.position
        surplus = model.bias_torque(position, joints.velocity) - effort
        if self._last is None:
            self._unexplained = surplus
        else:
            last_velocity, last_surplus, last_at = self._last
            seconds = now - last_at
            # As an impulse, so that messages that arrive together imply no vast acceleration.
            impulse = model.mass_matrix(position) @ (joints.velocity - last_velocity)
            impulse += seconds * (surplus + last_surplus) / 2
            total = _SMOOTHING_SECONDS * self._unexplained + impulse
            self._unexplained = total / (_SMOOTHING_SECONDS + seconds)
        self._last = (joints.velocity, surplus, now)
        self._position = position
        self._gravity = model.bias_torque(position, np.zeros_like(position))

    def tare(self) -> None:
        """Take the present force for a payload, and find out whether efforts include gravity."""
        without_gravity = self._unexplained - self._gravity
        self._reports_gravity = math.hypot(*self._unexplained) <= math.hypot(*without_gravity)
        self._payload = self._root_force()

    def force(self) -> Vector:
        """Return the contact force, (3,) in N in the tool's axes."""
        return (self._root_force() - self._payload) @ self._model.tool_pose(self._position).rotation

    def _root_force(self) -> Vector:
        """Return the whole force in the root frame, in which a payload's weight is constant."""
        model = self._model
        torque = self._unexplained if self._reports_gravity else self._unexplained - self._gravity
        levers = model.tool_pose(self._position).rotation @ model.tool_jacobian(self._position)[:3]
        return np.linalg.solve(levers @ levers.T + _SHORT_LEVER_M**2 * np.eye(3), levers @ torque)


@snapshot_state("load_monitor")
class LoadMonitor(HasLimits):
    """Tracks the sag and the contact that a stop must allow for.

    With `limits.force` and no wrist sensor, it also estimates the force and checks that limit.
    """

    sag: Vector  # rad, each joint's command less its position at rest
    fault: Fault | None = None  # of the estimated force; always None before the first tare
    _monitor: InputMonitor
    _estimator: ContactEstimator | None
    _tare_position: Vector | None = None
    _has_efforts: bool = False  # whether the driver has ever reported one that is not zero

    def __init__(self, limits: SafetyLimits, model: RobotModel, monitor: InputMonitor) -> None:
        self.limits = limits
        self.sag = np.zeros_like(limits.lower)
        self._monitor = monitor
        estimated = limits.force and WRENCH not in limits.sensors
        self._estimator = ContactEstimator(model) if estimated else None

    @property
    def _max_force(self) -> float:
        return self.limits.force or math.inf

    def update(self, joints: JointSample, now: float) -> None:
        """Add a sound joint state to the estimate of the force, and set `fault`."""
        if self._estimator is None:
            return
        effort = np.zeros_like(self.sag) if joints.effort is None else joints.effort
        self._estimator.update(joints, effort, now)
        self._has_efforts |= bool(effort.any())
        if self._tare_position is not None:
            moved = 0.0 if self._has_efforts else abs(joints.position - self._tare_position).max()
            force = math.hypot(*self._estimator.force())
            missing = fault_above(Reason.missing_effort, moved, _MAX_EFFORTLESS_RAD)
            self.fault = missing or fault_above(Reason.contact_force, force, self._max_force)

    def tare(self, position: Vector) -> None:
        """Zero the estimated force, with the robot at these positions (rad)."""
        if self._estimator:
            self._estimator.tare()
            self._tare_position, self.fault = position, None

    def measure_sag(self, lag: Vector, at_rest: bool, now: float) -> None:
        """Set `sag` from each joint's command less its position, at the end of a start."""
        lag = lag * self.limits.followed
        free = at_rest and self.contact_direction(now) is None and not self.limits.floating
        self.sag = lag * (free and np.abs(lag).max() < _MAX_SAG_RAD)

    def contact_direction(self, now: float) -> Vector | None:
        """Return the unit vector of the force on the tool, in its axes, if it is in contact."""
        force, threshold = self._monitor.force(now), _CONTACT_N
        if self._estimator:
            force, threshold = self._estimator.force(), _CONTACT_SHARE * self._max_force
        if force is None or not threshold < math.hypot(*force) < math.inf:
            return None
        return force / math.hypot(*force)
