"""Checks the named inputs that a script gives a policy, and builds its observation of the robot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.inputs.image_sensor import ImageSensor
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.terms.base import Requirement
from sim2real_ros.robot.base_motion import BaseMotion, BaseMotionEstimator
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import (
    Goal,
    Imu,
    JointSample,
    Odometry,
    Vector,
    is_unit_quaternion,
)
from sim2real_ros.tools.given_readings import given_reading

# The inputs that a script must give for each requirement of a term.
_INPUTS_OF: dict[Requirement, tuple[str, ...]] = {
    "joint_velocity": ("joint_velocity",),
    "joint_effort": ("joint_effort",),
    "imu": ("imu_quat_wxyz", "gyro"),
    "base_velocity": ("imu_quat_wxyz", "gyro", "base_velocity"),
    "velocity_command": ("velocity_command",),
    "goal": ("goal",),
    "camera": ("image",),
    "wrench": ("force",),
}
_JOINT_INPUTS = ("joint_position", "joint_velocity", "joint_effort")
_VECTOR_SIZES = {
    "imu_quat_wxyz": 4,
    "gyro": 3,
    "base_velocity": 3,
    "velocity_command": 3,
    "goal": 7,
    "force": 3,
}


class PolicyInputs:
    """Turns named inputs into a `RobotObservation`. docs/api.md describes each input.

    Attributes:
        required: The names of the inputs that the policy observes.
    """

    def __init__(self, bundle: Bundle, model: RobotModel) -> None:
        self._layout = layout = bundle.layout
        self._model = model
        self._base = BaseMotionEstimator(model, bundle.servo.home, layout.period, from_legs=False)
        self._sensors = sorted(layout.sensor_sources)
        observed = [name for need in _INPUTS_OF if layout.needs(need) for name in _INPUTS_OF[need]]
        self.required = tuple(dict.fromkeys(["joint_position", *observed, *self._sensors]))

    def observe(self, inputs: Mapping[str, Any]) -> RobotObservation:
        """Raise InputError if an input is unknown, or a required one is missing or malformed."""
        self._check_names(inputs)
        joints = {
            name: self._by_joint(name, inputs[name]) for name in inputs.keys() & _JOINT_INPUTS
        }
        vectors = {
            name: _vector(name, inputs[name], size)
            for name, size in _VECTOR_SIZES.items()
            if name in inputs
        }
        position = joints["joint_position"]
        velocity = joints.get("joint_velocity", np.zeros_like(position))
        effort = joints.get("joint_effort", np.zeros_like(position))
        sample = JointSample(0, position, velocity, effort)
        fields: dict[str, Any] = {
            name: vectors[name] for name in ("velocity_command", "force") if name in vectors
        }
        if "gyro" in self.required:
            fields["base"] = self._base_motion(sample, vectors)
        if "goal" in self.required:
            fields["goal"] = self._goal(vectors["goal"])
        if "image" in self.required:
            frame = given_reading("image", ImageSensor, inputs["image"], self._model)
            fields["image"] = frame.pixels
        sensors = {
            name: given_reading(name, kind, inputs[name], self._model)
            for name, kind in self._layout.sensor_sources.items()
        }
        return RobotObservation(sample, sensors=sensors, **fields)

    def _check_names(self, inputs: Mapping[str, Any]) -> None:
        known = [*_JOINT_INPUTS, *_VECTOR_SIZES, "image", *self._sensors]
        if unknown := [name for name in inputs if name not in known]:
            raise InputError(f"there is no input '{unknown[0]}'. {suggest(unknown[0], known)}")
        if missing := [name for name in self.required if inputs.get(name) is None]:
            raise InputError(
                f"the step lacks {', '.join(missing)}. "
                f"This policy needs {', '.join(self.required)}."
            )

    def _by_joint(self, name: str, given: Any) -> Vector:
        joints = self._layout.joints
        if isinstance(given, Mapping):
            if missing := [joint for joint in joints if joint not in given]:
                raise InputError(f"{name} lacks the joint '{missing[0]}'. Give each of `joints`.")
            given = [given[joint] for joint in joints]
        return _vector(name, given, len(joints))

    def _base_motion(self, joints: JointSample, vectors: Mapping[str, Vector]) -> BaseMotion:
        xyzw = np.roll(vectors["imu_quat_wxyz"], -1)
        if not is_unit_quaternion(xyzw):
            raise InputError("imu_quat_wxyz is no unit quaternion. Give w, x, y and z.")
        odometry = Odometry(vectors.get("base_velocity", np.zeros(3)), self._model.imu)
        return self._base.estimate(joints, Imu(xyzw, vectors["gyro"]), odometry)

    def _goal(self, pose: Vector) -> Goal:
        command = self._layout.commands.pose
        goal = Goal(pose[:3], np.roll(pose[3:], -1), command.frame if command else "")
        try:
            return self._model.to_root_frame(goal)
        except InputError as error:
            raise InputError(f"the goal is refused, as {error}") from None


def _vector(name: str, given: Any, size: int) -> Vector:
    try:
        vector = np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} is not an array of numbers. Give {size} of them.") from None
    if vector.shape != (size,):
        raise InputError(f"{name} has the shape {vector.shape}. Give {size} numbers.")
    if not np.isfinite(vector).all():
        raise InputError(f"{name} is {vector.tolist()}. Give finite numbers.")
    return vector
