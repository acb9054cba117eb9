"""The nominal motion of a robot with a fixed base, through Pinocchio."""

from dataclasses import replace

import numpy as np

from sim2real_ros.latency.predictor import MotionState
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Vector

# Below this speed (rad/s) dry friction is taken to be viscous.
_CREEP = 0.01
_SATURATION_PASSES = 3
_LIGHTEST = 1e-9


class ArmDynamics:
    longest_step, shortest_delay, negligible_error = 0.004, 0.003, 0.002
    starts_at_rest = True

    _known: RobotModel | None = None
    _strength: Vector | float = 1.0

    def __init__(self, model: RobotModel, servo: Servo, known: RobotModel | None = None) -> None:
        """`known` is the model whose weight the driver cancels, if that is another."""
        self._model, self.servo, self._known = model, servo, known
        self._strength = np.array(model.file.strengths(model.joints))
        damping, self._friction, self._armature = (
            np.array(model.file.dynamics(model.joints, key))
            for key in ("damping", "friction", "armature")
        )
        # Some models keep the servo's damping in the joint.
        self._damping = np.where(np.isclose(damping, servo.damping), 0.0, damping)

    def reset(self) -> None:
        """It keeps nothing between calls."""

    def rollout(self, body: MotionState, times: Vector, pulls: Vector) -> MotionState | None:
        position, velocity = body.joints.position, body.joints.velocity
        push = np.zeros_like(position)
        if body.force is not None and body.force.any():
            # A contact is taken to last. Without it, the tool would pass through what it touches.
            push = body.force @ self._model.tool_jacobian(position)[:3]
        for pull in pulls:
            position, velocity = self.step(position, velocity, pull, push, times[1] - times[0])
        return MotionState(replace(body.joints, position=position, velocity=velocity), body.base)

    def needed_torque(
        self, position: Vector, velocity: Vector, acceleration: Vector, sliding: Vector
    ) -> Vector:
        """What the servos must give for that motion. `sliding` is its direction, from -1 to 1."""
        torque = self._model.inverse_dynamics(position, velocity, acceleration)
        if self.servo.gravity_compensation:
            torque -= self._model.bias_torque(position, np.zeros_like(velocity))
        joints = self._armature * acceleration + self._damping * velocity
        return torque + joints + self._friction * sliding

    def step(
        self, position: Vector, velocity: Vector, pull: Vector, push: Vector, seconds: float
    ) -> tuple[Vector, Vector]:
        """Implicit in the servo's terms, which are far too stiff for a light wrist otherwise."""
        model, servo = self._model, self.servo
        drag = self._damping + self._friction / np.maximum(np.abs(velocity), _CREEP)
        rest = push - model.bias_torque(position, velocity) - drag * velocity
        if servo.gravity_compensation:
            rest += (self._known or model).bias_torque(position, np.zeros_like(velocity))
        inertia = model.mass_matrix(position) + np.diag(self._armature + seconds * drag + _LIGHTEST)
        asked = (
            pull
            - servo.active_stiffness * (position + seconds * velocity / 2)
            - servo.damping * velocity
        )
        yielding = self._strength * (servo.damping + seconds * servo.active_stiffness / 2)
        asked, most = self._strength * asked, self._strength * model.effort_limit
        torque, free = asked, np.ones(len(pull), bool)
        for _ in range(_SATURATION_PASSES):
            change = np.linalg.solve(
                inertia + np.diag(seconds * yielding * free), seconds * (torque + rest)
            )
            given = asked - yielding * change
            was_free, free = free, free & (np.abs(given) <= most)
            if (free == was_free).all():
                break
            limited = np.clip(given, -most, most)
            torque = np.where(was_free & ~free, limited, torque)
        moved = position + seconds * (velocity + change / 2)
        stopped = np.clip(
            moved, np.minimum(model.lower, position), np.maximum(model.upper, position)
        )
        return stopped, (velocity + change) * (stopped == moved)
