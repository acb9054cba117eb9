"""How far a goal or a velocity command may lie from what the policy and the robot can do."""

import math
from collections.abc import Sequence

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.commands import PoseRanges, VelocityRanges
from sim2real_ros.robot.joint_roles import JointRoles
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import quaternion_to_matrix
from sim2real_ros.robot.signals import Goal, JointSample, Vector
from sim2real_ros.tasks.task import Hold, MoveTool, RunPolicy, TaskOutput

# A goal may lie outside the trained box by half of its diagonal, and by at least this much.
_MIN_GOAL_MARGIN_M = 0.15
# How far a goal may lean from every trained one. A turn about the vertical is not limited.
_MAX_TILT_DEGREES = 100
_TILT_SAMPLES = 9  # of the roll's range, and of the pitch's
_POSITION_TERMS = ("goal_position", "tool_position_error")  # these ignore the goal's orientation
_REACH_SAMPLES = 300
_REACH_MARGIN_SHARE = 0.1  # of the reach's radius, which the samples underestimate
_MIN_REACH_MARGIN_M = 0.1
_NO_TOOL_MARGIN_M = 0.5  # with several chains, a goal may be that of an object which they hold
_MAX_JOINT_POSITION = 1e3  # rad or m; stands for a joint with no limit
_MOBILE_REACH_M = 20.0  # how far away a robot that walks or drives may be sent

# The name and unit of each part of a velocity command.
_VELOCITY_AXES = (("forward speed", "m/s"), ("sideways speed", "m/s"), ("yaw rate", "rad/s"))
# A command may pass its trained range by the range's width, and by at least this much, since a
# joystick's or a planner's usual speeds must work. The policy observes it clamped to the range.
_MIN_VELOCITY_MARGINS = (1.0, 1.0, 2.0)  # m/s, m/s, rad/s
_MAX_UNSTATED_VELOCITIES = (3.0, 3.0, 4.0)  # m/s, m/s, rad/s; for a bundle that states no range

_STANDING = np.zeros(3)


class CommandBounds:
    """Refuses the goals and velocity commands that are far outside what one policy can follow.

    Such a command is a mistake of units or of frame, and a policy's response to it is arbitrary.
    `model` has the bundle's joints and frames, and `floating` is true for a floating base.
    """

    def __init__(self, bundle: Bundle, model: RobotModel, floating: bool) -> None:
        commands = bundle.layout.commands
        self._floating = floating
        self._trained_velocity = commands.velocity
        self._allowed_velocity = _allowed_velocity(commands.velocity)
        self._observes_velocity = bundle.layout.needs("velocity_command")
        self._trained_goals = _TrainedBox.of(commands.pose, model)
        readers = [term.term for term in bundle.layout.terms if "goal" in term.needs]
        self._observes_orientation = any(name not in _POSITION_TERMS for name in readers)
        modes = bundle.servo.mode_masks
        wheeled = (JointRoles(model).wheels() & ~(modes["position"] | modes["passive"])).any()
        self._centre, self._reach, self._reach_margin = (
            ([0.0, 0.0, 0.0], _MOBILE_REACH_M, 0.0) if floating or wheeled else _reach(model)
        )

    def require_pose(self, goal: Goal) -> None:
        """Raise InputError unless the policy can be sent to this goal, in the root frame."""
        self._require_position(goal.position)
        box = self._trained_goals
        if box and self._observes_orientation and (tilt := box.tilt(goal)) > _MAX_TILT_DEGREES:
            raise InputError(
                f"its orientation is {tilt:.0f} degrees from any that the policy was trained on "
                f"({box.angles}). Check the order of its quaternion, and its frame."
            )

    def require_velocity(self, command: Sequence[float]) -> None:
        """Raise InputError unless the policy can follow this command (m/s, m/s and rad/s)."""
        for axis, (low, high) in enumerate(self._allowed_velocity):
            if not low <= command[axis] <= high:
                raise InputError(self._explain_velocity(axis, command[axis]))

    def screen(self, output: TaskOutput, sensed: RobotObservation) -> None:
        """Replace a task's request by one to keep still, if its goal or velocity is refused.

        `sensed` is the observation that the task was given, whose goal is only a placeholder.
        """
        request = output.request
        try:
            if isinstance(request, MoveTool):
                self._require_in_reach(request.pose.translation)
            elif isinstance(request, RunPolicy):
                observation = request.observation
                if observation.goal is not sensed.goal:
                    self.require_pose(observation.goal)
                if request.tool_target is not None:
                    self._require_in_reach(request.tool_target.translation)
                if self._observes_velocity:
                    self.require_velocity(observation.velocity_command.tolist())
        except InputError as error:
            # A walker needs its policy to stay up.
            standing = RunPolicy(sensed.with_velocity_command(_STANDING), no_goal=True)
            output.request = standing if self._floating else Hold()
            output.problem = f"the task's command is refused, as {error}"

    def _require_position(self, position: Vector) -> None:
        box = self._trained_goals
        outside = box.distance(position) if box else 0.0
        if box and not outside <= box.margin:
            raise InputError(
                f"{_point(position)} is {outside:.3g} m outside the goals that the policy was "
                f"trained on ({box}). Give it in metres, and check its frame."
            )
        # A policy may be trained on goals that its tool never gets to, as in pushing or throwing.
        if not (box and box.is_closed and outside == 0):
            self._require_in_reach(position)

    def _require_in_reach(self, position: Vector) -> None:
        beyond = math.dist(position.tolist(), self._centre) - self._reach
        if not beyond <= self._reach_margin:
            raise InputError(
                f"{_point(position)} is {beyond:.3g} m beyond the robot's reach. "
                "Give it in metres, and check its frame."
            )

    def _explain_velocity(self, axis: int, value: float) -> str:
        (name, unit), trained = _VELOCITY_AXES[axis], self._trained_velocity
        if trained is None:
            return (
                f"its {name} of {value:g} {unit} is over {_MAX_UNSTATED_VELOCITIES[axis]:g}. Check "
                "its units, or state the trained range as commands.velocity in the bundle."
            )
        low, high = (trained.x, trained.y, trained.yaw)[axis]
        return (
            f"its {name} of {value:g} {unit} is far outside the trained {low:g} to {high:g}. "
            "Check its units, or lower it."
        )


class _TrainedBox:
    """The goals of training: a box (m) and its orientations, in a frame that is fixed to the base.

    Attributes:
        is_closed: Whether every axis has a range.
        margin: How far outside it a goal may lie.
        angles: The ranges of roll and pitch, as text.
    """

    def __init__(self, ranges: PoseRanges, model: RobotModel) -> None:
        self._frame = ranges.frame
        self._from_root = model.fixed_pose(ranges.frame).inverse().homogeneous[:3].tolist()
        spans = zip("xyz", (ranges.x, ranges.y, ranges.z), strict=True)
        self._spans = {axis: span for axis, span in spans if span}
        self.is_closed = len(self._spans) == len("xyz")
        diagonal = math.hypot(*(high - low for low, high in self._spans.values()))
        self.margin = max(diagonal / 2, _MIN_GOAL_MARGIN_M)
        self.angles = "roll {:g} to {:g}, pitch {:g} to {:g}".format(*ranges.roll, *ranges.pitch)
        # The frame's z axis, as each trained goal sees it. Angles that are all zero are unstated.
        self._verticals: Vector | None = None
        if any((*ranges.roll, *ranges.pitch, *ranges.yaw)):
            angles = (np.linspace(*span, _TILT_SAMPLES) for span in (ranges.roll, ranges.pitch))
            roll, pitch = (grid.ravel() for grid in np.meshgrid(*angles))
            level = np.cos(pitch)
            self._verticals = np.c_[-np.sin(pitch), level * np.sin(roll), level * np.cos(roll)]

    @staticmethod
    def of(ranges: PoseRanges | None, model: RobotModel) -> "_TrainedBox | None":
        """Return the box, or None if the bundle states none that the model can place."""
        try:
            return _TrainedBox(ranges, model) if ranges else None
        except InputError:
            return None

    def distance(self, position: Vector) -> float:
        """Return how far a position in the root frame is outside the box."""
        x, y, z = position.tolist()
        excesses = []
        for axis, (a, b, c, offset) in zip("xyz", self._from_root, strict=True):
            if span := self._spans.get(axis):
                value = a * x + b * y + c * z + offset
                excesses.append(value - min(max(value, span[0]), span[1]))
        return math.hypot(*excesses)

    def tilt(self, goal: Goal) -> float:
        """Return how far (degrees) a goal in the root frame leans from the nearest trained one."""
        if self._verticals is None or not goal.quaternion_xyzw.any():
            return 0.0
        vertical = np.dot(self._from_root[2][:3], quaternion_to_matrix(*goal.quaternion_xyzw))
        return math.degrees(np.arccos(np.clip(self._verticals.dot(vertical).max(), -1, 1)))

    def __str__(self) -> str:
        spans = [f"{axis} {low:g} to {high:g}" for axis, (low, high) in self._spans.items()]
        return f"{', '.join(spans)} in {self._frame}"


def _reach(model: RobotModel) -> tuple[list[float], float, float]:
    """Return the centre and radius of a sphere round all that the tool reaches, and a margin."""
    lower, upper = np.clip([model.lower, model.upper], -_MAX_JOINT_POSITION, _MAX_JOINT_POSITION)
    poses = np.random.default_rng(0).uniform(lower, upper, (_REACH_SAMPLES, len(lower)))
    tips = model.tool_candidates or [model.root]
    points = np.array(
        [
            np.array(placement.translation)
            for pose in poses
            for placement, _ in model.motions(tips, JointSample(0, pose, 0 * pose))
        ]
    )
    centre = (points.min(axis=0) + points.max(axis=0)) / 2
    radius = float(np.linalg.norm(points - centre, axis=1).max())
    least = _MIN_REACH_MARGIN_M if len(tips) == 1 else _NO_TOOL_MARGIN_M
    return centre.tolist(), radius, max(_REACH_MARGIN_SHARE * radius, least)


def _allowed_velocity(trained: VelocityRanges | None) -> list[tuple[float, float]]:
    """Return the lowest and highest value of each part of a velocity command. Zero is allowed."""
    if trained is None:
        return [(-most, most) for most in _MAX_UNSTATED_VELOCITIES]
    allowed = []
    spans = trained.x, trained.y, trained.yaw
    for (low, high), least in zip(spans, _MIN_VELOCITY_MARGINS, strict=True):
        margin = max(high - low, least)
        allowed.append((min(low, 0.0) - margin, max(high, 0.0) + margin))
    return allowed


def _point(position: Vector) -> str:
    return f"({', '.join(f'{value:.3g}' for value in position.tolist())})"
