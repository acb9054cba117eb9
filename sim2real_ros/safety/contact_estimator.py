"""Estimates the force on the tool of an arm with no wrist sensor, from its joint efforts."""

import math

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector

_SMOOTHING_SECONDS = 0.05  # the time constant that smooths the differentiated velocity
_SHORT_LEVER_M = 0.05  # a shorter lever shows little of the force, and would magnify friction
_MAX_OFFSET_N = 3.0  # the most that a tare takes away, beyond the payload's weight
_MIN_WEIGHT_GAIN = 0.25  # squared; in a pose that shows less of a weight, less is inferred
_RESTING_SPEED = 0.05  # rad/s

# The "load" is the gravity torque in a pose, as a share of the largest in any pose.
_MIN_LOAD = 0.05  # less says nothing about the efforts
_RESTING_LOAD = 0.15  # enough to judge the efforts for good, at rest
_MOVING_LOAD = 0.3  # the same in motion, in which friction is larger
_FRICTION_LOAD = 0.15  # what friction may carry in place of the motors

# The "ratio" is the reported efforts over the gravity torque.
_LOADED_SHARE = 0.02  # of the largest gravity torque; a joint with less is left out of the ratio
_MODEL_RATIO = 0.75  # the least for a model that is too heavy, before friction
_MIN_RATIO = 0.2  # the least with any friction
_ZERO_RATIO = 0.03  # up to this, the efforts leave out gravity
_MAX_SCATTER = 0.6  # of the efforts; with more, they are not proportional to gravity at all
_MAX_PAYLOAD_SCATTER = 0.03  # of the efforts, about the torque of a payload alone
_MAX_CONSTANT_FACTOR = 2.2  # by which the torque constants of an arm's joints may differ
_MAX_EFFORT_FACTOR = 2.0  # no motor holds more than this many times its limit


@snapshot_state("contact_estimator")
class ContactEstimator:
    """Estimates the contact force as that which best fits the torque that the model lacks.

    The first `tare` weighs the payload. No later one does, or a force could be raised without
    bound by stopping and enabling. The efforts are judged against the arm's weight, at that first
    tare or as soon as the pose allows.

    Args:
        model: The robot.
        includes_gravity: Whether the efforts include gravity. If that is stated, they are trusted.
    """

    unfit_ratio: float | None = None  # what `misfit` found, once it has been asked
    _last: tuple[Vector, Vector, float] | None = None  # velocity, surplus torque, time
    _position: Vector
    _unexplained: Vector  # N m, smoothed
    _gravity: Vector  # N m that hold the arm's own weight
    _reports_gravity: bool = True  # whether the driver's efforts include that
    _weight: float = 0.0  # N, of the payload
    _payload: Vector  # (3,) N in the root frame: the offset that is left beside that weight
    _judged_load: float | None = None  # when last judged; None if no more judging is due

    def __init__(self, model: RobotModel, includes_gravity: bool | None = None) -> None:
        self._model = model
        self._includes_gravity = includes_gravity
        self._arm = model.joints_moving(model.tool)
        self._max_gravity = math.hypot(*model.max_gravity_torque * self._arm) or math.inf
        self._position = self._unexplained = self._gravity = np.zeros(len(model.joints))
        self._payload = np.zeros(3)

    def update(self, joints: JointSample, effort: Vector, now: float, lag: float = 0.0) -> None:
        """Add a joint state and its efforts (N m). Its velocities are `lag` (s) behind those."""
        model, position = self._model, joints.position
        surplus = model.bias_torque(position, joints.velocity) - effort
        if self._last is None:
            self._unexplained = surplus
        else:
            last_velocity, last_surplus, last_at = self._last
            seconds = now - last_at
            if lag:
                # Or the torque of an acceleration that does not show yet would count as a force.
                surplus = (lag * last_surplus + seconds * surplus) / (lag + seconds)
            # As an impulse, so that messages that arrive together imply no vast acceleration.
            impulse = model.mass_matrix(position) @ (joints.velocity - last_velocity)
            impulse += seconds * (surplus + last_surplus) / 2
            total = _SMOOTHING_SECONDS * self._unexplained + impulse
            self._unexplained = total / (_SMOOTHING_SECONDS + seconds)
        self._last = (joints.velocity, surplus, now)
        self._position = position
        self._gravity = model.bias_torque(position, np.zeros_like(position))
        if self._judged_load is not None:
            resting = abs(joints.velocity).max() < _RESTING_SPEED
            if self._load >= (_RESTING_LOAD if resting else _MOVING_LOAD):
                self._judge_efforts()
            elif self._load > max(2 * self._judged_load, _MIN_LOAD):
                self._find_convention()

    def tare(self, first: bool) -> None:
        """Take away a small offset. At the `first`, also judge the efforts and weigh the payload.

        Only a downward force can be a payload. Any other goes on counting as a contact.
        """
        if first:
            self._judge_efforts()
        force = self._root_force()
        if first and math.hypot(*force) > _MAX_OFFSET_N:
            unit = self._fit_force(-self._levers()[2])
            self._weight = max(float(force @ unit), 0.0) / max(float(unit @ unit), _MIN_WEIGHT_GAIN)
            force = self._root_force()
        if math.hypot(*force) <= _MAX_OFFSET_N:
            self._payload = force

    def force(self) -> Vector:
        """Return the contact force, (3,) in N in the tool's axes."""
        return (self._root_force() - self._payload) @ self._model.tool_pose(self._position).rotation

    def misfit(self) -> float | None:
        """Return the ratio of the efforts to the gravity torque, if they cannot be in N m.

        Motor currents are a small share of that torque on every joint alike. Efforts that leave
        out gravity are near zero, or scattered by friction, or those of a payload alone.
        """
        if self._includes_gravity is not None or self._load < _MIN_LOAD:
            return None
        gravity = self._gravity * self._arm
        loaded = abs(gravity) > _LOADED_SHARE * abs(gravity).max()
        effort = (self._gravity - self._unexplained) * self._arm
        ratio, scatter = _fit_multiple(effort[loaded], gravity[loaded])
        if (abs(effort) > _MAX_EFFORT_FACTOR * self._model.effort_limit).any():
            return ratio
        lowest = max(_MODEL_RATIO - _FRICTION_LOAD / self._load, _MIN_RATIO)
        if ratio >= lowest or abs(ratio) <= _ZERO_RATIO or scatter > _MAX_SCATTER:
            return None
        # A payload loads the outer joints far more, for their own weight, than the inner ones.
        heaviest = np.argmax(abs(gravity))
        even = abs(gravity * effort[heaviest] / gravity[heaviest])
        excess = (abs(effort) - _MAX_CONSTANT_FACTOR * even).max()
        _, payload_scatter = _fit_multiple(effort, self._levers()[2])
        # The scatter is the size of the noise and the friction, which the excess must pass.
        uneven = excess > payload_scatter * math.hypot(*effort)
        return None if uneven and payload_scatter < _MAX_PAYLOAD_SCATTER else ratio

    @property
    def _load(self) -> float:
        return math.hypot(*self._gravity * self._arm) / self._max_gravity

    def _judge_efforts(self) -> None:
        self._find_convention()
        self.unfit_ratio = self.misfit()
        if self.unfit_ratio is None and self._load >= _RESTING_LOAD:
            self._judged_load = None

    def _find_convention(self) -> None:
        """Find out whether the efforts include gravity, unless that is stated."""
        without_gravity = self._unexplained - self._gravity
        found = math.hypot(*self._unexplained) <= math.hypot(*without_gravity)
        self._reports_gravity = found if self._includes_gravity is None else self._includes_gravity
        self._judged_load = self._load

    def _root_force(self) -> Vector:
        """Return the force in the root frame, without the payload's weight."""
        torque = self._unexplained if self._reports_gravity else self._unexplained - self._gravity
        return self._fit_force(torque, self._weight)

    def _fit_force(self, torque: Vector, weight: float = 0.0) -> Vector:
        """Return the force (N, root frame) that best fits a torque, beside a `weight` (N)."""
        levers = self._levers()
        torque = torque + weight * levers[2]
        return np.linalg.solve(levers @ levers.T + _SHORT_LEVER_M**2 * np.eye(3), levers @ torque)

    def _levers(self) -> Vector:
        """Return the (3, joints) Jacobian of the tool's position, in the root frame."""
        model, position = self._model, self._position
        levers: Vector = model.tool_pose(position).rotation @ model.tool_jacobian(position)[:3]
        return levers


def _fit_multiple(values: Vector, pattern: Vector) -> tuple[float, float]:
    """Return the multiple of `pattern` that best fits `values`, and the share of them left over."""
    multiple = float(values @ pattern) / (float(pattern @ pattern) or math.inf)
    return multiple, math.hypot(*values - multiple * pattern) / (math.hypot(*values) or math.inf)
