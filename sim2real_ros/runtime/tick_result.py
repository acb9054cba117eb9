"""The output of the policy runtime for one tick."""

from typing import NamedTuple

from sim2real_ros.residual.experience import Experience
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.tasks.task import Outcome


class TickResult(NamedTuple):
    """The setpoint that one tick sends to the guard, and a record of how it came about.

    Attributes:
        setpoint: The joint targets, in the robot's joint order.
        number: The count of ticks so far, from 1.
        phase: The task's stage, as `status` shows it.
        observation: The model's main input, flattened. None if the policy did not run.
        action: The model's output, clipped and corrected. None if the policy did not run.
        correction: The residual's shift of the goal, in the goal's frame: x, y (m) and yaw (rad).
        residual_action: The residual's addition to the action, as fractions of its bounds.
        residual_torque: The tracking residual's addition to each joint's torque, in N m.
        part_request: The attempt's number, while the task waits for that attempt's goal pose.
        reset_request: The attempt's number, while the task waits for the reset service.
        problem: Why the task cannot go on.
        outcome: The result of an attempt that ended on this tick.
        policy_origin: The live bundle's fingerprint if it was swapped in, and otherwise empty.
        swap_message: Log messages about swaps since the last tick.
        residual_version: The version of the task residual's live weights, or 0.
        tracking_version: The version of the tracking residual's live weights, or 0.
        experience: The data for the learners since the last tick.
        residual_message: Log messages about the residuals' weights since the last tick.
    """

    setpoint: JointTargets
    number: int = 0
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
    policy_origin: str = ""
    swap_message: str | None = None
    residual_version: int = 0
    tracking_version: int = 0
    experience: tuple[Experience, ...] = ()
    residual_message: str | None = None
