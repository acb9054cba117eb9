"""Which inputs a policy requires, and the values of those inputs at one tick."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Goal, JointSample, Pixels, Vector


@snapshot_state("required_inputs", immutable=True)
@dataclass(frozen=True)
class RequiredInputs:
    """The sensors and joint state fields that one policy needs in a deployment.

    Attributes:
        sources: The topic of each sensor to subscribe to, by name, apart from the joint states.
        fields: For "velocity" and "effort", which of the model's joints must report that field.
        image: Whether the policy observes the camera. False if only its residual does.
        base_velocity: Whether the policy observes the base's linear velocity.
    """

    sources: Mapping[str, str]
    fields: Mapping[str, Mask]
    image: bool
    base_velocity: bool

    def to_json(self) -> dict[str, Any]:
        """Return all but `fields`, for a shadow policy: one that runs but commands nothing."""
        sources = dict(self.sources)
        return {"sources": sources, "image": self.image, "base_velocity": self.base_velocity}

    @staticmethod
    def from_json(stored: Mapping[str, Any]) -> "RequiredInputs":
        """Rebuild what `to_json` described."""
        return RequiredInputs(fields={}, **stored)


@snapshot_state("robot_observation")
@dataclass(frozen=True)
class RobotObservation:
    """The robot's state and its commands at one tick. An input that is absent is at rest or zero.

    Attributes:
        joints: The joint state, measured or predicted.
        base: The orientation and velocity of the root link.
        velocity_command: (3,): forward and leftward velocity in m/s, and yaw rate in rad/s.
        goal: The pose for the tool, in the root frame.
        image: The camera's newest image, (rows, columns, 3) RGB.
        force: The contact force on the tool: (3,), N, in the tool's axes.
        sensors: The newest value of each plug-in sensor that has sent one, by name.
    """

    joints: JointSample
    base: BaseMotion = field(default_factory=BaseMotion)
    velocity_command: Vector = field(default_factory=lambda: np.zeros(3))
    goal: Goal = field(default_factory=lambda: Goal(np.zeros(3), np.array([0.0, 0, 0, 1])))
    image: Pixels = field(default_factory=lambda: np.zeros((1, 1, 3), np.uint8))
    force: Vector = field(default_factory=lambda: np.zeros(3))
    sensors: Mapping[str, Any] = field(default_factory=dict)

    # These run in every tick, where `dataclasses.replace` would take several times as long.
    def with_velocity_command(self, velocity: Vector) -> "RobotObservation":
        """Return a copy with another velocity command."""
        return RobotObservation(
            self.joints, self.base, velocity, self.goal, self.image, self.force, self.sensors
        )

    def with_robot_state(self, joints: JointSample, base: BaseMotion) -> "RobotObservation":
        """Return a copy with another joint state and base motion."""
        return RobotObservation(
            joints, base, self.velocity_command, self.goal, self.image, self.force, self.sensors
        )

    def with_goal(self, goal: Goal) -> "RobotObservation":
        """Return a copy with another goal."""
        command = self.velocity_command
        return RobotObservation(
            self.joints, self.base, command, goal, self.image, self.force, self.sensors
        )
