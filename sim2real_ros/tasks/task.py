"""The interface between the policy's tick and a task: its inputs, its requests and its hooks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import pinocchio as pin

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.states import GuardState

# The guard loads the deployment, and so this module, but must not load ONNX Runtime.
if TYPE_CHECKING:
    from sim2real_ros.residual.task_residual import TaskResidual


class TaskContext(NamedTuple):
    """The facts of the deployment that a task is built from.

    Attributes:
        model: The robot's kinematics. Its `joints` give the order of every joint vector.
        servo: The default pose, gains and control modes of the deployment's policy.
        limits: The safety limits that the deployment starts with.
        seconds: The time limit of an attempt, in s.
        episodic: Whether the deployment runs the task as a series of attempts.
        residual: The learned correction of the task, if the deployment has one.
        tracks_goal: Whether an attempt is to follow the newest goal, and not keep its first.
    """

    model: RobotModel
    servo: Servo
    limits: SafetyLimits
    seconds: float
    episodic: bool = False
    residual: "TaskResidual | None" = None
    tracks_goal: bool = False


class TaskInput(NamedTuple):
    """What a task is given on each tick. Joint positions are in rad or m, in the model's order.

    Attributes:
        now: The time of the tick, in s.
        period: The control period in s, which a policy swap can change.
        observation: The sensors' values, with the robot's state predicted over the loop delay.
        measured: The joint positions as measured, with no prediction.
        commanded: The joint positions that the guard last sent, after its limits.
        joint_targets: The joint positions that the last tick asked the guard for.
        tool_target: Returns the tool pose that the last tick asked for, in the root frame.
        needs_goal: Whether the live policy observes a goal pose.
        action_bounds: The most that the residual may add to each of the policy's outputs.
        scene_resets: Whether the simulator has objects to reset, even if no service is stated.
        poses_seen_after: A time (s) after which each pose in `observation.sensors` was seen.
    """

    now: float
    period: float
    observation: RobotObservation
    measured: Vector
    commanded: Vector
    joint_targets: Vector
    tool_target: Callable[[], pin.SE3]
    needs_goal: bool
    action_bounds: Vector
    scene_resets: bool = False
    poses_seen_after: float = math.inf


class RunPolicy(NamedTuple):
    """A request to run the policy for one tick.

    Attributes:
        observation: What the policy observes, with the task's goal filled in.
        no_goal: Whether there is no goal, so that a standby policy which needs one must wait.
        tool_target: A pose in the root frame to which the tool's target moves before the step.
        restart: Whether to clear the policy's history and recurrent state before the step.
        correct_action: Given the policy's action, returns another to use, or None to keep it.
    """

    observation: RobotObservation
    no_goal: bool = False
    tool_target: pin.SE3 | None = None
    restart: bool = False
    correct_action: Callable[[Vector], Vector | None] | None = None


class MoveJoints(NamedTuple):
    """A request to command these joint positions (rad or m), without running the policy."""

    position: Vector


class MoveTool(NamedTuple):
    """A request to command this tool pose (root frame), without running the policy."""

    pose: pin.SE3


@dataclass(frozen=True)
class Hold:
    """A request to keep the position targets, and to end any velocity or effort command."""


Request = RunPolicy | MoveJoints | MoveTool | Hold


@snapshot_state("outcome")
@dataclass(frozen=True)
class Outcome:
    """The result of one attempt, as published on the `outcome` topic.

    Attributes:
        attempt: The attempt's number, counted from 1.
        success: Whether it succeeded.
        seconds: How long it took.
        peak_force_n: The largest force at the wrist sensor, in N.
        search: Whether the task's search was on.
        residual_version: The version of the residual's weights that acted, or 0 if none did.
    """

    attempt: int
    success: bool
    seconds: float
    peak_force_n: float
    search: bool
    residual_version: int


@dataclass(slots=True)
class TaskOutput:
    """What a task asks for and reports on one tick.

    Attributes:
        request: What the robot is to do. None leaves the last tick's targets as they are.
        phase: The name that `status` shows for this stage of the task.
        goal_shift: The residual's shift of the goal: x and y in m and yaw in rad, in its frame.
        part_request: The attempt's number, while the task waits for that attempt's goal pose.
        reset_request: The attempt's number, while the task waits for the reset service.
        problem: Why the task cannot go on, and what the operator should do.
        outcome: The result of an attempt that ended on this tick.
    """

    request: Request | None = None
    phase: str = "holding"
    goal_shift: Vector | None = None
    part_request: int | None = None
    reset_request: int | None = None
    problem: str | None = None
    outcome: Outcome | None = None


def follow_goal(inputs: TaskInput, goal: Goal | None) -> TaskOutput:
    """Run the policy towards `goal`, or wait if the policy needs a goal and there is none."""
    if goal:
        return TaskOutput(RunPolicy(inputs.observation.with_goal(goal)), "running")
    if inputs.needs_goal:
        return TaskOutput(phase="waiting")
    return TaskOutput(RunPolicy(inputs.observation, no_goal=True), "running")


class Task:
    """Decides on each tick whether the policy runs, and with which goal, or the robot is moved.

    A task only returns requests; the runtime carries them out, and the guard limits the result. It
    reads no clock, file or socket, so that a recording replays exactly. Mark a subclass with
    `snapshot_state`, and annotate in its body each attribute that changes after `__init__`.
    """

    # Whether the task runs a series of attempts, each of which ends with an `Outcome`.
    episodic: ClassVar[bool] = False

    def __init__(self, context: TaskContext) -> None:
        self.model = context.model
        self.servo = context.servo
        self.limits = context.limits

    def step(self, inputs: TaskInput) -> TaskOutput:
        """Decide one tick. Called on every tick while the guard is active."""
        raise NotImplementedError

    @property
    def busy(self) -> bool:
        """Whether an attempt is under way."""
        return False

    @property
    def goal(self) -> Goal | None:
        """The goal that the policy follows outside of attempts (root frame), if there is one."""
        return None

    @property
    def lacks_goal(self) -> bool:
        """Whether a policy that observes a goal would have none, and the task would not get one."""
        return False

    @property
    def reset_ended_at(self) -> float | None:
        """When (s) the reset ended, while the next attempt has yet to begin; otherwise None.

        Meanwhile, `on_goal` gets only the poses that were seen after that time.
        """
        return None

    @property
    def part_pose(self) -> pin.SE3 | None:
        """The estimated pose of the part that the task works on (root frame), if it has one."""
        return None

    def on_goal(self, goal: Goal, now: float) -> None:
        """Take a goal pose in the root frame. Raise InputError to refuse it."""

    def on_force(self, force: Vector) -> None:
        """Take a reading of the wrist sensor: the force (3,) in N, in the tool's axes."""

    def on_verdict(self, success: bool, now: float) -> None:
        """Take a verdict on the current attempt, from the operator or the success topic."""

    def on_reset_answer(self, number: int, success: bool, message: str) -> None:
        """Take the reset service's response to the request made before attempt `number`."""

    def on_guard_state(self, previous: GuardState, state: GuardState, now: float) -> None:
        """Follow the guard from its `previous` state to `state`, which may be the same."""

    def set_search(self, enabled: bool) -> None:
        """Switch the task's search on or off from the next attempt, if it has one."""

    def require_in_workspace(self, goal: Goal) -> None:
        """Raise InputError if a goal in the root frame is outside `limits.workspace`."""
        if self.limits.beyond_workspace(goal.position) > 0:
            raise InputError(f"{goal.position.round(3)} is outside limits.workspace.")


def step_task(task: Task, inputs: TaskInput, state: GuardState) -> TaskOutput:
    """Get one tick's request from a task, under the two rules that hold for every task.

    After a stop, a walker's policy keeps it upright, and the task can request nothing. And an arm's
    policy never runs on the placeholder goal of `inputs`, which lies in the robot's own base.
    """
    if state is not GuardState.ACTIVE:
        return follow_goal(inputs, task.goal)
    output = task.step(inputs)
    request = output.request
    no_goal = isinstance(request, RunPolicy) and request.observation.goal is inputs.observation.goal
    if no_goal and inputs.needs_goal and not task.limits.floating:
        output.request = Hold()
        output.problem = "The policy observes a goal, and the task gives it none. Change either."
    return output
