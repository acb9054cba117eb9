"""What a policy sees and what its output means, the same in training and on the robot."""

import numpy as np
import pinocchio as pin

from sim2real_ros.policy.bundle import Layout
from sim2real_ros.policy.terms import Situation, observe
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector


class Observer:
    def __init__(self, layout: Layout, model: RobotModel) -> None:
        self._layout = layout
        self._model = model
        self.reset()

    def reset(self) -> None:
        self.last_action: Vector = np.zeros(self._layout.action_size)

    def observe(self, position: Vector, velocity: Vector, goal: pin.SE3) -> Vector:
        twist = self._model.tool_jacobian(position) @ velocity
        situation = Situation(self._model.tool_pose(position), twist, goal, self.last_action)
        return observe(self._layout.observations, situation)

    def act(self, output: Vector) -> Vector:
        """Remember the network's output, and give the tool increment (6,) that it stands for."""
        self.last_action = self._layout.action.clipped(output)
        return self._layout.action.increment(self.last_action)
