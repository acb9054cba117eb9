"""From a network's output to what is asked of the joints."""

import math
from dataclasses import dataclass

import numpy as np

from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.policy.actions import (
    AXES,
    Action,
    Bounds,
    JointAction,
    JointSwitch,
    ToolIncrement,
)
from sim2real_ros.policy.layout import Layout
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector, all_finite, clipped


@dataclass(frozen=True)
class MappedAction:
    """`targets` has a position, a velocity or an effort for each joint, as its mode says.

    `increment` (6,) is a shift in m and a rotation vector in rad, in the tool's axes.
    """

    action: Vector
    targets: Vector
    increment: Vector | None


class _ActionTerm:
    """One action, with its numbers expanded to arrays."""

    def __init__(self, action: Action, first: int, model: RobotModel, home: Vector) -> None:
        self.action, self._model = action, model
        names = action.joints or model.joints
        self.outputs = slice(first, first + action.size(model.joints))
        self.joints = np.array([model.joints.index(name) for name in names])
        clip = action.clip
        self._clip = (-clip, clip) if isinstance(clip, int | float) else clip
        if isinstance(action, JointSwitch):
            self._negative = expand_per_joint(action.negative, names, "action.negative")
            self._otherwise = expand_per_joint(action.otherwise, names, "action.otherwise")
        elif isinstance(action, JointAction):
            absolute = action.mode == "position" and action.adds_to == "nothing"
            stated = {} if action.offset is None else action.offset
            self._offset = expand_per_joint(
                stated, names, "action.offset", home[self.joints] * absolute
            )
            self._scale = expand_per_joint(action.scale, names, "action.scale")
            self._bounds = self._target_bounds(action) if action.target_clip else None

    def clip(self, values: Vector) -> Vector:
        return clipped(values, *self._clip) if self._clip else values

    def _target_bounds(self, action: JointAction) -> tuple[Vector, Vector]:
        model, names = self._model, action.joints or self._model.joints
        if action.target_clip == "limits":
            lower, upper = {
                "position": (model.lower, model.upper),
                "velocity": (-model.velocity_limit, model.velocity_limit),
                "effort": (-model.effort_limit, model.effort_limit),
            }[action.mode]
            return lower[self.joints], upper[self.joints]
        bounds = action.target_clip or Bounds()
        return (
            expand_per_joint(bounds.lower, names, "action.target_clip.lower", -math.inf),
            expand_per_joint(bounds.upper, names, "action.target_clip.upper", math.inf),
        )

    def targets(self, values: Vector, last: Vector, joints: JointSample) -> Vector:
        action = self.action
        if not isinstance(action, JointAction):
            return (self._negative if values[0] < 0 else self._otherwise) + 0 * values
        wanted = self._offset + self._scale * values
        if action.adds_to == "last_target":
            wanted += last[self.joints]
        elif action.adds_to == "measured" and action.mode != "effort":
            wanted += (joints.position if action.mode == "position" else joints.velocity)[
                self.joints
            ]
        return clipped(wanted, *self._bounds) if self._bounds else wanted

    def asking_for(self, targets: Vector, own: Vector) -> Vector:
        action = self.action
        if not (isinstance(action, JointAction) and action.adds_to == "nothing"):
            return own[self.outputs]
        scale = np.where(self._scale == 0, np.inf, self._scale)
        return (targets[self.joints] - self._offset) / scale

    def increment(self, action: ToolIncrement, values: Vector, joints: JointSample) -> Vector:
        step = np.zeros(6)
        step[[AXES.index(axis) for axis in action.axes]] = values * action.scale
        if action.frame == BASE_LINK:
            tool = self._model.fixed_pose(BASE_LINK).actInv(self._model.tool_pose(joints.position))
            return (step.reshape(2, 3) @ tool.rotation).ravel()
        return step


class ActionMap:
    def __init__(self, layout: Layout, model: RobotModel, home: Vector) -> None:
        self._parts: list[_ActionTerm] = []
        for action in layout.action:
            first = self._parts[-1].outputs.stop if self._parts else 0
            self._parts.append(_ActionTerm(action, first, model, home))
        self._home = home
        (only, *others), everyone = self._parts, list(range(len(home)))
        in_order = isinstance(only.action, JointAction) and only.joints.tolist() == everyone
        # The usual case, in which the one part's values are the whole's.
        self._only = only if in_order and not others else None

    def clip(self, output: Vector) -> Vector:
        """An infinite output is a broken policy, not a large action: it becomes NaN."""
        finite = output if all_finite(output) else np.where(np.isfinite(output), output, np.nan)
        if self._only:
            return self._only.clip(finite)
        return np.concatenate([part.clip(finite[part.outputs]) for part in self._parts])

    def invert(self, targets: Vector, own: Vector) -> Vector:
        """The output that gives those targets. An action that adds to something keeps its `own`."""
        return np.concatenate([part.asking_for(targets, own) for part in self._parts])

    def apply(self, output: Vector, last_targets: Vector, joints: JointSample) -> MappedAction:
        """Joints that no action drives are asked to stay at their default position."""
        action = self.clip(output)
        if self._only:
            return MappedAction(action, self._only.targets(action, last_targets, joints), None)
        targets, increment = self._home.copy(), None
        for part in self._parts:
            values = action[part.outputs]
            if isinstance(part.action, ToolIncrement):
                increment = part.increment(part.action, values, joints)
            else:
                targets[part.joints] = part.targets(values, last_targets, joints)
        return MappedAction(action, targets, increment)
