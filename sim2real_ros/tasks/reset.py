"""The reset between two attempts: a joint-space motion, and then a call of the user's service."""

from typing import Annotated

import numpy as np
from pydantic import BeforeValidator, Field

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Number, PerJoint, Section, TopicName, expand_per_joint
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.tasks.moves import PEAK_TO_MEAN_SPEED, CosineProgress, guard_keeps_up
from sim2real_ros.tasks.task import MoveJoints, TaskContext, TaskInput, TaskOutput

# The service may assume that the robot is out of its way, so each joint must first be this near.
_ARRIVAL_TOLERANCE_RAD = 0.1
_GRIPPER_TOLERANCE_SHARE = 0.05  # of its travel
_MAX_GRIPPER_WAIT_S = 2.0  # an object may keep it from arriving


def _one_or_more_poses(value: object) -> object:
    flat = isinstance(value, list) and value and not isinstance(value[0], list | dict)
    return [value] if flat or isinstance(value, dict) else value


class ResetSection(Section):
    """Between two attempts the joints go `through` these positions, then `service` is called.

    `speed` is the fastest joint's peak speed, in rad/s. `service` is a std_srvs/Trigger.
    A gripper goes to each position before the arm does, at its own speed.
    """

    through: Annotated[list[PerJoint] | None, BeforeValidator(_one_or_more_poses)] = Field(
        None, max_length=100
    )
    speed: Annotated[Number, Field(ge=0.01, le=5)] = 0.5
    service: TopicName | None = None


def reset_poses(section: ResetSection, context: TaskContext, to_default_pose: bool) -> list[Vector]:
    """Return the joint positions that a reset goes through, checked against the limits.

    If none is stated, `to_default_pose` sends a position-controlled arm to its default pose.
    """
    model, servo, limits = context.model, context.servo, context.limits
    where = "task.reset.through"
    if section.through is None:
        return [servo.home] if to_default_pose and not (limits.floating or servo.has_drive) else []
    if section.through and servo.has_drive:
        raise InputError(f"{where}: not every joint takes a position. Use task.reset.service.")
    if section.through and limits.floating:
        raise InputError(f"{where}: a walker needs its policy to stay up. Use task.reset.service.")
    poses = [expand_per_joint(pose, model.joints, where, servo.home) for pose in section.through]
    for number, pose in enumerate(poses, 1):
        for joint in np.flatnonzero((pose < limits.lower) | (pose > limits.upper)):
            raise InputError(
                f"{where}: pose {number} has '{model.joints[joint]}' at {pose[joint]:g}. "
                f"Keep it from {limits.lower[joint]:.3g} to {limits.upper[joint]:.3g}."
            )
        if limits.workspace and limits.beyond_workspace(model.tool_pose(pose).translation) > 0:
            raise InputError(f"{where}: pose {number} is outside limits.workspace. Move it in.")
    return poses


@snapshot_state("reset_sequence")
class ResetSequence:
    """The progress of one reset: moves through the poses, then waits for the service's response.

    Attributes:
        number: The attempt that follows this reset.
        response: The service's `success` and `message`, or None until it has responded.
        ended_at: When (s) the task had done all of its reset and needed only poses. It sets this.
    """

    number: int
    response: tuple[bool, str] | None
    ended_at: float | None = None
    _remaining_poses: list[Vector]
    # The move under way: its start and end positions, and its progress.
    _segment: tuple[Vector, Vector, CosineProgress] | None = None
    # Where the robot must be before the service is called. None once it has been there.
    _final_pose: Vector | None
    _gripper_deadline: float = 0.0  # until when (s) the arm waits for a gripper

    def __init__(self, section: ResetSection, poses: list[Vector], number: int) -> None:
        self.number = number
        self.response = None if section.service else (True, "")
        self._remaining_poses = list(poses)
        self._final_pose = poses[-1] if poses else None

    def step(
        self, section: ResetSection, held: Mask, inputs: TaskInput, output: TaskOutput
    ) -> bool:
        """Fill in `output` for one tick, and return whether the reset is done.

        `held` marks the position-controlled joints, which must reach the last pose.
        """
        output.phase = "resetting"
        if self._segment is None and self._remaining_poses:
            start, end = inputs.joint_targets, self._remaining_poses.pop(0)
            seconds = PEAK_TO_MEAN_SPEED * np.abs(end - start).max() / section.speed
            self._segment = start, end, CosineProgress(float(seconds))
        if self._segment:
            start, end, progress = self._segment
            if guard_keeps_up(inputs, held):
                output.request = MoveJoints(start + progress.advance(inputs.period) * (end - start))
            if progress.done:
                self._segment = None
        elif self.response is None:
            self._request_service(held, inputs.measured, output)
        elif self.response[0]:
            return True
        else:
            service, reason = section.service or "the reset", self.response[1] or "with no reason"
            output.problem = f"{service} failed ({reason}). Fix the cause, then stop and enable"
        return False

    def move_gripper(
        self, limits: SafetyLimits, last: Vector | None, inputs: TaskInput, output: TaskOutput
    ) -> bool:
        """Send a gripper ahead to the next pose, and return whether the arm must wait for it.

        `last` is where it goes when there is no pose to go through. None leaves it as it is.
        """
        pose = self._remaining_poses[0] if self._remaining_poses else last
        if self._segment or pose is None:
            return False
        output.phase = "resetting"
        gripper = limits.grips & limits.servo.mode_masks["position"]
        targets = np.where(gripper, pose, inputs.joint_targets)
        if not np.allclose(targets, inputs.joint_targets):
            output.request = MoveJoints(targets)
            self._gripper_deadline = inputs.now + _MAX_GRIPPER_WAIT_S
            return True
        tolerance = _GRIPPER_TOLERANCE_SHARE * (limits.upper - limits.lower)
        away = gripper & (np.abs(inputs.measured - pose) > tolerance)
        return inputs.now < self._gripper_deadline and bool(away.any())

    def _request_service(self, held: Mask, measured: Vector, output: TaskOutput) -> None:
        final = self._final_pose
        if final is None or np.abs(measured - final)[held].max(initial=0) < _ARRIVAL_TOLERANCE_RAD:
            output.reset_request = self.number
            self._final_pose = None
        else:
            output.problem = "the robot is not at the last pose of task.reset.through"
