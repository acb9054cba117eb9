"""The force on the tool of an arm with no wrist sensor, from the efforts that it reports."""

import math

import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector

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

    def hear(self, joints: JointSample, effort: Vector, now: float) -> None:
        model, position = self._model, joints.position
        surplus = model.bias_torque(position, joints.velocity) - effort
        if self._last is None:
            self._unexplained = surplus
        else:
            was_velocity, was_surplus, then = self._last
            seconds = now - then
            # As an impulse, so that messages that arrive together are not a vast acceleration.
            impulse = model.inertia(position) @ (joints.velocity - was_velocity)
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
