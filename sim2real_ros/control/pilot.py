"""The base policy and the tool controller, which between them decide the joints' targets."""

from dataclasses import dataclass, field

import numpy as np
import pinocchio as pin

from sim2real_ros.control.insertion import Outcome
from sim2real_ros.control.setup import Setup
from sim2real_ros.control.tool_controller import ToolController
from sim2real_ros.policy.runner import Policy
from sim2real_ros.policy.situation import Senses
from sim2real_ros.residual.experience import Experience
from sim2real_ros.robot.signals import JointTargets, Vector


@dataclass
class Tick:
    """What one tick did. `part` is the number of the part that the cell is asked for."""

    setpoint: JointTargets
    number: int = 0
    residual_version: int = 0
    phase: str = "holding"
    observation: Vector | None = None
    action: Vector | None = None
    correction: Vector | None = None
    part: int | None = None
    problem: str | None = None
    outcome: Outcome | None = None
    experience: list[Experience] = field(default_factory=list)


class Pilot:
    def __init__(self, setup: Setup) -> None:
        layout, self._servo, self._model = setup.bundle.layout, setup.bundle.servo, setup.model
        self.policy = Policy(setup.bundle, setup.model)
        self._tool_action = tool_action = layout.tool_action
        self._by_tool = np.isin(
            layout.joints, (tool_action and tool_action.joints) or layout.joints
        )
        self._controller = ToolController(
            setup.model, self._servo, setup.deployment.limits.force, self._by_tool
        )
        self.reset(self._servo.home)

    def reset(self, position: Vector) -> None:
        self.position = position
        self._drive: Vector | None = None
        self._controller.reset(position)
        self.policy.reset(position)

    def targets(self, stamp: int) -> JointTargets:
        return JointTargets(stamp, self.position, self._drive)

    @property
    def tool_target(self) -> pin.SE3:
        return self._controller.target

    def move_to(self, pose: pin.SE3) -> None:
        """Move the tool without the policy."""
        self._controller.move_to(pose)
        self.position, self._drive = self._controller.joint_targets, None

    def act(self, tick: Tick, senses: Senses) -> None:
        decision, measured = self.policy.step(senses), senses.joints.position
        demand = decision.demand
        tick.observation, tick.action = decision.observation, demand.action
        by_position = self._servo.by["position"]
        self.position = np.where(by_position, demand.targets, measured)
        self._drive = np.where(by_position, 0.0, demand.targets) if self._servo.has_drive else None
        if demand.increment is None or self._tool_action is None:
            self._controller.reset(self.position)
            return
        if self._tool_action.adds_to == "measured":
            self._controller.reset(measured)
        self._controller.step(demand.increment, self._model.tool_pose(measured), senses.force)
        self.position = np.where(self._by_tool, self._controller.joint_targets, self.position)
