"""The nominal dynamics of a robot with a fixed base, computed with Pinocchio."""

from dataclasses import replace

import numpy as np
from typing_extensions import override

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.predictor import Dynamics, MotionState
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Vector

_CREEP_SPEED = 0.01  # rad/s; below it, dry friction is modelled as viscous
_SATURATION_PASSES = 3
_MIN_INERTIA = 1e-9  # kg m^2; keeps the mass matrix invertible


@snapshot_state("arm_dynamics")
class ArmDynamics(Dynamics):
    """Simulates an arm under PD control, with joint friction, effort limits and end stops.

    Vectors are (joints,), in rad, rad/s and N m. `driver_model` is the model whose weight the
    driver's gravity compensation cancels, if that differs from `model`.
    """

    shortest_delay = 0.003
    negligible_error = 0.002
    starts_at_rest = True

    def __init__(
        self, model: RobotModel, servo: Servo, driver_model: RobotModel | None = None
    ) -> None:
        self.servo = servo
        self._model = model
        self._driver_model = driver_model or model
        self._strength = np.array(model.file.strengths(model.joints))
        damping, self._friction, self._armature = (
            np.array(model.file.dynamics(model.joints, key))
            for key in ("damping", "friction", "armature")
        )
        # Some models keep the servo's damping in the joint; it must not count twice.
        self._damping = np.where(np.isclose(damping, servo.damping), 0.0, damping)

    @override
    def rollout(self, state: MotionState, times: Vector, commands: Vector) -> MotionState | None:
        position, velocity = state.joints.position, state.joints.velocity
        contact = np.zeros_like(position)
        if state.force is not None and state.force.any():
            # Assume that a contact lasts, or the tool would pass through the surface.
            contact = state.force @ self._model.tool_jacobian(position)[:3]
        seconds = times[1] - times[0]
        for command in commands:
            position, velocity = self.step(position, velocity, command, contact, seconds)
        return MotionState(replace(state.joints, position=position, velocity=velocity), state.base)

    def needed_torque(
        self, position: Vector, velocity: Vector, acceleration: Vector, sliding: Vector
    ) -> Vector:
        """Return the servo torque that a motion needs. `sliding` is its direction, from -1 to 1."""
        torque = self._model.inverse_dynamics(position, velocity, acceleration)
        if self.servo.gravity_compensation:
            torque -= self._model.bias_torque(position, np.zeros_like(velocity))
        joint_losses = self._armature * acceleration + self._damping * velocity
        return torque + joint_losses + self._friction * sliding

    def unsupported_weight(self, position: Vector) -> Vector:
        """Return the gravity torque (N m) that the driver leaves to the servo."""
        still = np.zeros_like(position)
        if self.servo.gravity_compensation:
            return still
        return self._model.bias_torque(position, still)

    def step(
        self, position: Vector, velocity: Vector, command: Vector, contact: Vector, seconds: float
    ) -> tuple[Vector, Vector]:
        """Integrate one time step, and return the new position and velocity.

        `command` is a torque at zero (see `CommandLog`), and `contact` is an external joint torque.
        The step is implicit in the servo's terms, which are too stiff for a light wrist otherwise.
        """
        model, servo = self._model, self.servo
        drag = self._damping + self._friction / np.maximum(np.abs(velocity), _CREEP_SPEED)
        passive = contact - model.bias_torque(position, velocity) - drag * velocity
        if servo.gravity_compensation:
            passive += self._driver_model.bias_torque(position, np.zeros_like(velocity))
        diagonal = self._armature + seconds * drag + _MIN_INERTIA
        inertia = model.mass_matrix(position) + np.diag(diagonal)
        spring = servo.active_stiffness * (position + seconds * velocity / 2)
        requested = self._strength * (command - spring - servo.damping * velocity)
        # How much the servo's torque falls for each rad/s that the joint gains during the step.
        feedback = self._strength * (servo.damping + seconds * servo.active_stiffness / 2)
        limit = self._strength * model.effort_limit
        torque = requested
        unsaturated = np.ones(len(command), bool)
        for _ in range(_SATURATION_PASSES):
            change = np.linalg.solve(
                inertia + np.diag(seconds * feedback * unsaturated), seconds * (torque + passive)
            )
            applied = requested - feedback * change
            saturates = unsaturated & ~(np.abs(applied) <= limit)
            if not saturates.any():
                break
            unsaturated = unsaturated & ~saturates
            torque = np.where(saturates, np.clip(applied, -limit, limit), torque)
        moved = position + seconds * (velocity + change / 2)
        lower, upper = np.minimum(model.lower, position), np.maximum(model.upper, position)
        stopped = np.clip(moved, lower, upper)
        return stopped, (velocity + change) * (stopped == moved)
