"""A loaded policy fitted to the running robot, and the slot that holds the live one.

All vectors here are in the robot's joint order, which is that of the deployment's own bundle.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pinocchio as pin

from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.inputs.observation import RequiredInputs, RobotObservation
from sim2real_ros.policy.loaded_policy import ActionCorrection, LoadedPolicy
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector, all_finite
from sim2real_ros.tasks.bounds import CommandBounds
from sim2real_ros.tasks.task import Hold, MoveJoints, MoveTool, Request, RunPolicy, TaskInput


@snapshot_state("proposal")
class Proposal(NamedTuple):
    """One policy's joint targets with the gains that they are meant for, so two can be compared."""

    position: Vector  # rad or m
    drive: Vector | None  # the velocity or effort of the joints that are commanded so
    servo: Servo
    seconds: float  # the time that the targets cover

    @property
    def finite(self) -> bool:
        """Whether no target is NaN or infinite."""
        return all_finite(self.position) and (self.drive is None or all_finite(self.drive))

    def for_gains(self, servo: Servo, joints: JointSample) -> "Proposal":
        """Return the position targets that give the same torque with another servo's gains."""
        old, stiffness = self.servo, servo.active_stiffness
        if (stiffness == old.active_stiffness).all() and (servo.damping == old.damping).all():
            return self
        error = self.position - joints.position
        torque = old.active_stiffness * error
        torque += (servo.damping - old.damping) * joints.velocity
        lead = np.divide(torque, stiffness, out=error, where=stiffness > 0)
        return self._replace(position=joints.position + lead, servo=servo)

    def blended_with(self, other: "Proposal", share: float) -> "Proposal":
        """Blend targets and gains, so that `share` (0 to 1) of the torque is that of `other`."""
        servo = self.servo.blend_gains(other.servo, share)
        blended = servo.active_stiffness
        weight = np.divide(
            other.servo.active_stiffness, blended, out=np.ones_like(blended), where=blended > 0
        )
        drive = other.drive
        if drive is not None and self.drive is not None:
            drive = self.drive + share * (drive - self.drive)
        position = self.position + share * weight * (other.position - self.position)
        return Proposal(position, drive, servo, other.seconds)


class PolicyOutput(NamedTuple):
    """The joint targets of one policy step, with the model's input and output for the record."""

    targets: Proposal
    observation: Vector | None = None
    action: Vector | None = None


@snapshot_state("standby")
@dataclass
class Standby:
    """The progress of a policy that runs beside the live policy without commanding the robot."""

    targets: Proposal  # what it would send
    start: int | None = None  # the `PolicySlot.starts` that its history belongs to
    input_number: int = -1  # of the last live tick that it stepped for
    owed_seconds: float = 0.0  # how far its own steps lag behind the live policy's
    stepped: bool = False  # whether a step was due on that tick
    observation: Vector | None = None
    action: Vector | None = None

    @property
    def running(self) -> bool:
        """Whether it follows the live policy's ticks. It does not while it waits for a goal."""
        return self.start is not None


@snapshot_state("deployed_policy", loaded_from="origin")
class DeployedPolicy:
    """One loaded policy with its gains and inputs, seen in the robot's joint order.

    Attributes:
        policy: Builds the observation, runs the model and maps the action, in its own joint order.
        standby: Its progress while it runs beside the live policy, during a swap.
        origin: The bundle's fingerprint. Empty for the deployment's own policy.
        name: The bundle's path, as the user gave it.
        number: Counts the policies that were swapped in. 0 for the deployment's own.
        proven: Whether it is the deployment's own or has passed the probation that follows a swap.
        forced: Whether it was swapped in as differing on purpose from the last proven policy.
        model: The robot model, in the policy's own joint order.
        profile: Its control rate and gains.
        profile_key: Names its `profile` to the guard. Empty if that is the deployment's profile.
        action_bounds: The most that a residual may add to each of the model's outputs.
        command_bounds: Refuses the goals and velocity commands that it cannot follow.
        integrating: Marks the joints whose targets are increments of the last target.
    """

    policy: LoadedPolicy
    standby: Standby
    name: str
    origin: str = ""
    number: int = 0
    proven: bool = False
    forced: bool = False

    def __init__(
        self,
        policy: LoadedPolicy,
        model: RobotModel,
        robot_joints: tuple[str, ...],
        profile: ControlProfile,
        required_inputs: RequiredInputs,
        action_bounds: Vector,
        command_bounds: CommandBounds,
    ) -> None:
        self.policy = policy
        self.bundle = policy.bundle
        self.name = str(self.bundle.folder)
        self.model = model
        self.profile = profile
        self.profile_key = ""
        self.required_inputs = required_inputs
        self.action_bounds = action_bounds
        self.command_bounds = command_bounds
        self._reordered = model.joints != robot_joints
        self._to_policy = np.array([robot_joints.index(name) for name in model.joints])
        self._to_robot = np.argsort(self._to_policy)
        self.integrating = self.bundle.layout.integrating_joints[self._to_robot]
        self.enter_standby()

    @property
    def targets(self) -> Proposal:
        """Its current joint targets."""
        position, drive = self.policy.position, self.policy.drive
        if self._reordered:
            position, drive = position[self._to_robot], _reorder(drive, self._to_robot)
        return Proposal(position, drive, self.profile.servo, self.profile.period)

    def reset(self, position: Vector) -> None:
        """Clear its history, and start its targets at `position`."""
        self.policy.reset(position[self._to_policy])

    def enter_standby(self, start: int | None = None) -> None:
        """Prepare to run beside the live policy. It keeps its history only if `start` is given."""
        self.standby = Standby(self.targets, start)

    def move_tool(self, pose: pin.SE3) -> Proposal:
        """Set and return the targets for this tool pose (root frame), without running the model."""
        self.policy.move_to(pose)
        return self.targets

    def move_joints(self, position: Vector) -> Proposal:
        """Set and return the targets for this position, without running the model."""
        self.policy.move_joints(position[self._to_policy])
        return self.targets

    def follow(self, sent: Proposal, output: Vector | None) -> None:
        """Continue as if its last step had given the `sent` targets, from that model `output`."""
        order = self._to_policy
        self.policy.follow(sent.position[order], _reorder(sent.drive, order), output)

    def step(
        self, observation: RobotObservation, correct: ActionCorrection | None = None
    ) -> PolicyOutput:
        """Build the observation, run the model, `correct` its action and map that to targets."""
        if self._reordered:
            joints, order = observation.joints, self._to_policy
            joints = replace(
                joints,
                position=joints.position[order],
                velocity=joints.velocity[order],
                effort=_reorder(joints.effort, order),
            )
            observation = observation.with_robot_state(joints, observation.base)
        step = self.policy.act(observation, correct)
        return PolicyOutput(self.targets, step.observation, step.action)


@snapshot_state("policy_slot")
class PolicySlot:
    """Holds the live policy and the robot's current joint targets, which outlast a swap."""

    policy: DeployedPolicy
    targets: Proposal  # from the policy, from a blend of two policies, or from a task's move
    starts: int = 0  # how often the live policy's history has been cleared
    setpoint: JointTargets | None = None  # the last that went to the guard
    command: JointTargets | None = None  # the last that the guard sent
    # The policy number and the run of each inference that missed its deadline in this event.
    timeouts: list[tuple[int, int]]

    def __init__(self, policy: DeployedPolicy) -> None:
        self.policy = policy
        self.targets = policy.targets
        self.timeouts = []

    def reset(self, position: Vector) -> None:
        """Clear the policy's history, and start the targets at `position`."""
        self.policy.reset(position)
        self.targets = self.policy.targets
        self.starts += 1

    def tool_target(self) -> pin.SE3:
        """Return the tool pose that the targets ask for, in the root frame."""
        return self.policy.policy.tool_target

    def task_input(
        self,
        observation: RobotObservation,
        measured: Vector,
        commanded: Vector,
        now: float,
        scene_resets: bool,
        poses_seen_after: float,
    ) -> TaskInput:
        """Return what the task needs for a tick, given the measured and commanded positions."""
        return TaskInput(
            now=now,
            period=self.policy.profile.period,
            observation=observation,
            measured=measured,
            commanded=commanded,
            joint_targets=self.targets.position,
            tool_target=self.tool_target,
            needs_goal=GOAL in self.policy.required_inputs.sources,
            action_bounds=self.policy.action_bounds,
            scene_resets=scene_resets,
            poses_seen_after=poses_seen_after,
        )

    def apply_moves(self, request: Request | None) -> None:
        """Carry out all of a task's request except the policy step."""
        match request:
            case RunPolicy():
                if request.tool_target is not None:
                    self.targets = self.policy.move_tool(request.tool_target)
                if request.restart:
                    self.policy.policy.clear_history()
                    self.starts += 1
            case MoveTool():
                self.targets = self.policy.move_tool(request.pose)
            case MoveJoints():
                self.targets = self.policy.move_joints(request.position)
            case Hold() if self.targets.drive is not None:
                self.targets = self.policy.move_joints(self.targets.position)

    def step(self, observation: RobotObservation, correct: ActionCorrection | None) -> PolicyOutput:
        """Step the live policy and take its targets. Raise InferenceTimeoutError if it is late."""
        try:
            output = self.policy.step(observation, correct)
        except InferenceTimeoutError:
            self.note_timeout(self.policy)
            raise
        self.targets = output.targets
        return output

    def note_timeout(self, policy: DeployedPolicy) -> None:
        """Record that the policy's latest inference missed its deadline, for the journal."""
        self.timeouts.append((policy.number, policy.policy.network.runs))


def _reorder(values: Vector | None, order: np.ndarray) -> Vector | None:
    return None if values is None else values[order]
