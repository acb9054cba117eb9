"""A bundle that a script loads and steps, through the code that runs it on the robot."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import Bundle, load_bundle
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector
from sim2real_ros.tools.scripting.policy_inputs import PolicyInputs


@dataclass(frozen=True)
class PolicyOutput:
    """The result of one step. The arrays are the caller's to change.

    Attributes:
        targets: For each joint a position (rad), velocity (rad/s) or effort (N m), by its mode.
        action: The model's action, after the bundle's clip.
        observation: The model's main input, flat.
    """

    targets: Vector
    action: Vector
    observation: Vector


class Policy:
    """A policy with its history and recurrent state. No guard limits its targets.

    Attributes:
        joints: The joints' names, in the order of every joint vector.
        modes: What each joint's target is: "position", "velocity", "effort" or "passive".
        default_position: The rest pose of training, in rad.
        rate: The steps per second that it was trained at.
        inputs: The names of the inputs that each step needs.
    """

    def __init__(self, bundle: Bundle, model: RobotModel) -> None:
        self._policy = LoadedPolicy(bundle, model)
        self._inputs = PolicyInputs(bundle, model)
        self._started = False
        self.joints = tuple(bundle.layout.joints)
        self.modes = bundle.servo.modes
        self.default_position = bundle.servo.home.copy()
        self.rate = bundle.layout.rate
        self.inputs = self._inputs.required

    def step(self, **inputs: Any) -> PolicyOutput:
        """Take one step. A bad input raises InputError, and leaves the policy as it was."""
        policy, observation = self._policy, self._inputs.observe(inputs)
        for source, reading in observation.sensors.items():
            policy.require_reading(source, reading)
        if not self._started:
            policy.reset(observation.joints.position)
            self._started = True
        step = policy.act(observation)
        targets = policy.bundle.servo.commanded_values(policy.position, policy.drive)
        observed = np.array(step.observation, float)
        return PolicyOutput(np.array(targets), np.array(step.action), observed)

    def reset(self) -> None:
        """Begin a new episode: clear the history, the clocks and the recurrent state."""
        self._started = False


def load_policy(bundle: str | Path, robot: str | Path | None = None) -> Policy:
    """Load a bundle's folder. `robot` is a URDF or MJCF file to use in place of the bundle's own.

    Raises:
        InputError: The bundle is damaged, or does not fit its model or its robot.
    """
    loaded = load_bundle(Path(bundle))
    robot_file = Path(robot) if robot else loaded.robot
    if robot_file is None:
        raise InputError(f"{bundle}: holds no copy of its robot. Give one as robot=.")
    return Policy(loaded, loaded.layout.model(read_robot(robot_file)))
