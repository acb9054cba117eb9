"""The base policy and the tool controller, which between them decide the joints' targets."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pinocchio as pin

from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.loaded_policy import ActionCorrection, LoadedPolicy
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.policy.tool_controller import ToolController
from sim2real_ros.residual.experience import Experience
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointTargets, Vector, all_zero
from sim2real_ros.tasks.success import Outcome


@dataclass
class TickResult:
    """What one tick did. `part` and `reset` are the attempt's number while it waits for those.

    `policy` is the fingerprint of a bundle that was swapped in; `news` tells of swaps, and
    `lessons` of residuals. These shift the goal by `correction`, and add the two `residual_` ones.
    """

    setpoint: JointTargets
    number: int = 0
    residual_version: int = 0
    tracking_version: int = 0
    policy_origin: str = ""
    swap_message: str | None = None
    residual_message: str | None = None
    phase: str = "holding"
    observation: Vector | None = None
    action: Vector | None = None
    correction: Vector | None = None
    residual_action: Vector | None = None
    residual_torque: Vector | None = None
    part_request: int | None = None
    reset_request: int | None = None
    problem: str | None = None
    outcome: Outcome | None = None
    experience: list[Experience] = field(default_factory=list)


class Pilot:
    """Its vectors are in its bundle's order of joints."""

    def __init__(
        self, bundle: Bundle, model: RobotModel, force: float | None, session: Any = None
    ) -> None:
        """`force` is the ceiling on contact, and `session` as for a `Policy`."""
        layout, self._servo, self._model = bundle.layout, bundle.servo, model
        self.policy = LoadedPolicy(bundle, model, session)
        self._ranges = layout.commands.velocity
        self._tool_action = tool_action = layout.tool_action
        self._by_tool = np.isin(
            layout.joints, (tool_action and tool_action.joints) or layout.joints
        )
        self._controller = ToolController(model, self._servo, force, self._by_tool)
        self.reset(self._servo.home)

    def reset(self, position: Vector) -> None:
        self.position = position
        self.drive: Vector | None = None
        self._controller.reset(position)
        self.policy.reset(position)

    def follow(self, position: Vector, drive: Vector | None, output: Vector | None) -> None:
        """Go on from targets that another policy had a part in."""
        self.policy.observer.override_last_action(
            self._servo.commanded_values(position, drive), output
        )
        self.position = position
        self._controller.reset(position)

    @property
    def tool_target(self) -> pin.SE3:
        return self._controller.target

    def move_to(self, pose: pin.SE3) -> None:
        """Move the tool without the policy."""
        self._controller.move_to(pose)
        self.position, self.drive = self._controller.joint_targets, None

    def move_joints(self, position: Vector) -> None:
        self._controller.reset(position)
        self.position, self.drive = position, None

    def act(
        self, tick: TickResult, senses: RobotObservation, adjust: ActionCorrection | None = None
    ) -> None:
        if self._ranges and not all_zero(senses.velocity_command):
            senses = senses.with_velocity_command(self._ranges.clamp(senses.velocity_command))
        decision, measured = self.policy.step(senses, adjust=adjust), senses.joints.position
        demand = decision.demand
        tick.observation, tick.action = decision.observation, demand.action
        by_position = self._servo.mode_masks["position"]
        self.position = demand.targets
        if not self._servo.all_by_position:
            self.position = np.where(by_position, demand.targets, measured)
        self.drive = np.where(by_position, 0.0, demand.targets) if self._servo.has_drive else None
        if demand.increment is None or self._tool_action is None:
            self._controller.reset(self.position)
            return
        if self._tool_action.adds_to == "measured":
            self._controller.reset(measured)
        self._controller.step(demand.increment, self._model.tool_pose(measured), senses.force)
        self.position = np.where(self._by_tool, self._controller.joint_targets, self.position)
