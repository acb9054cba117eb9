"""Mapping a network's action output to joint targets."""

import math
from typing import NamedTuple

import numpy as np

from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.policy.actions import AXES, Action, JointAction, JointSwitch, ToolIncrement
from sim2real_ros.policy.layout import Layout
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector, all_finite, clipped


class MappedAction(NamedTuple):
    """An action, and what it commands.

    Attributes:
        action: The network's output after clipping.
        targets: For each joint, a position (rad), velocity (rad/s) or effort (N m), by its mode.
        increment: For a tool action, (6,): a translation in m and a rotation vector in rad, in
            the tool's axes.
    """

    action: Vector
    targets: Vector
    increment: Vector | None


class _ActionTerm:
    """One entry of a layout's `action`, with its settings expanded to one value for each joint."""

    def __init__(self, action: Action, first_output: int, model: RobotModel, home: Vector) -> None:
        self.action = action
        self._model = model
        names = action.joints or model.joints
        self.outputs = slice(first_output, first_output + action.size(model.joints))
        self.joints = np.array([model.joints.index(name) for name in names])
        clip = action.clip
        self._clip = (-clip, clip) if isinstance(clip, int | float) else clip
        if isinstance(action, JointSwitch):
            self._negative = expand_per_joint(action.negative, names, "action.negative")
            self._otherwise = expand_per_joint(action.otherwise, names, "action.otherwise")
        elif isinstance(action, JointAction):
            stated = {} if action.offset is None else action.offset
            default = home[self.joints] * action.is_absolute_position
            self._offset = expand_per_joint(stated, names, "action.offset", default)
            self._scale = expand_per_joint(action.scale, names, "action.scale")
            self._bounds = self._target_bounds(action)

    def clip(self, values: Vector) -> Vector:
        return clipped(values, *self._clip) if self._clip else values

    def _target_bounds(self, action: JointAction) -> tuple[Vector, Vector] | None:
        model, bounds = self._model, action.target_clip
        if bounds is None:
            return None
        if bounds == "limits":
            lower, upper = {
                "position": (model.lower, model.upper),
                "velocity": (-model.velocity_limit, model.velocity_limit),
                "effort": (-model.effort_limit, model.effort_limit),
            }[action.mode]
            return lower[self.joints], upper[self.joints]
        names = action.joints or model.joints
        return (
            expand_per_joint(bounds.lower, names, "action.target_clip.lower", -math.inf),
            expand_per_joint(bounds.upper, names, "action.target_clip.upper", math.inf),
        )

    def targets(self, values: Vector, last_targets: Vector, joints: JointSample) -> Vector:
        """Return the targets of this term's joints, given its clipped outputs."""
        action = self.action
        if not isinstance(action, JointAction):
            # Adding zero times the output passes a NaN on to the guard.
            return (self._negative if values[0] < 0 else self._otherwise) + 0 * values
        targets = self._offset + self._scale * values
        if action.adds_to == "last_target":
            targets += last_targets[self.joints]
        elif action.adds_to == "measured" and action.mode != "effort":
            measured = joints.position if action.mode == "position" else joints.velocity
            targets += measured[self.joints]
        return clipped(targets, *self._bounds) if self._bounds else targets

    def invert(self, targets: Vector, fallback: Vector) -> Vector:
        """Return this term's outputs for all joints' `targets`, or its part of `fallback`."""
        if not (isinstance(self.action, JointAction) and self.action.adds_to == "nothing"):
            return fallback[self.outputs]
        scale = np.where(self._scale == 0, np.inf, self._scale)
        return (targets[self.joints] - self._offset) / scale

    def increment(self, action: ToolIncrement, values: Vector, joints: JointSample) -> Vector:
        """Return the tool's (6,) increment in its own axes, given the clipped outputs."""
        step = np.zeros(6)
        step[[AXES.index(axis) for axis in action.axes]] = values * action.scale
        if action.frame == BASE_LINK:
            tool = self._model.fixed_pose(BASE_LINK).actInv(self._model.tool_pose(joints.position))
            return (step.reshape(2, 3) @ tool.rotation).ravel()
        return step


class ActionMap:
    """Maps a network's action output to joint targets, as a layout's `action` describes.

    It holds no state. Joint vectors are in the bundle's joint order.
    """

    def __init__(self, layout: Layout, model: RobotModel, home: Vector) -> None:
        self._terms: list[_ActionTerm] = []
        for action in layout.action:
            first_output = self._terms[-1].outputs.stop if self._terms else 0
            self._terms.append(_ActionTerm(action, first_output, model, home))
        self._home = home
        driven = {name: x.mode for x in layout.action for name in x.joints or layout.joints}
        followers = model.file.couplings.followers([x for x in driven if driven[x] == "position"])
        self._followers = [
            (index, layout.joints.index(followers[name].leader), followers[name])
            for index, name in enumerate(layout.joints)
            if name in followers and name not in driven
        ]
        first, *others = self._terms
        covers_all = first.joints.tolist() == list(range(len(home)))
        # The usual case, one term for all joints in order, needs no slicing.
        simple = isinstance(first.action, JointAction) and covers_all and not others
        self._only_term = first if simple else None

    def clip(self, output: Vector) -> Vector:
        """Apply each action's `clip`. Infinity means a broken policy, so it becomes NaN."""
        finite = output if all_finite(output) else np.where(np.isfinite(output), output, np.nan)
        if self._only_term:
            return self._only_term.clip(finite)
        return np.concatenate([term.clip(finite[term.outputs]) for term in self._terms])

    def invert(self, targets: Vector, fallback: Vector) -> Vector:
        """Return the output that gives `targets`. Relative actions and switches keep `fallback`."""
        return np.concatenate([term.invert(targets, fallback) for term in self._terms])

    def apply(self, output: Vector, last_targets: Vector, joints: JointSample) -> MappedAction:
        """Clip and map an output.

        A joint that no action drives targets its default position, or follows a coupled joint.
        """
        action = self.clip(output)
        if self._only_term:
            return MappedAction(action, self._only_term.targets(action, last_targets, joints), None)
        targets = self._home.copy()
        increment = None
        for term in self._terms:
            values = action[term.outputs]
            if isinstance(term.action, ToolIncrement):
                increment = term.increment(term.action, values, joints)
            else:
                targets[term.joints] = term.targets(values, last_targets, joints)
        for index, leader, mimic in self._followers:
            targets[index] = mimic.position(targets[leader])
        return MappedAction(action, targets, increment)
