"""The schema of a policy's observations, actions and gains. docs/bundles.md explains each key."""

from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.schema import Number, OneOrMore, PerJoint, Section, expand_per_joint
from sim2real_ros.inputs.registry import NAMED_KINDS
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.policy.actions import Action, AnyAction, JointSwitch, ToolIncrement
from sim2real_ros.policy.commands import Commands
from sim2real_ros.policy.terms import AnyTerm
from sim2real_ros.policy.terms.base import HistoryLength, Requirement, Term
from sim2real_ros.robot.description import Mount, RobotFile
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask, Mode, Servo

# The group name of the top-level `observations`, which feed the graph's one unnamed input.
MAIN_INPUT = "observations"


class Gains(Section):
    """The joint servo that the policy was trained with: N m/rad and N m s/rad for each joint."""

    stiffness: PerJoint
    damping: PerJoint
    gravity_compensation: bool = False


class History(Section):
    """How past values of the terms are stacked in an input.

    Attributes:
        length: The number of ticks, the current one included.
        by: "term" keeps each term's history together; "frame" keeps each tick's terms together.
        order: Which end of a history comes first.
        fill: What the history holds after a reset: copies of the first value, or zeros.
    """

    length: HistoryLength = 1
    by: Literal["term", "frame"] = "term"
    order: Literal["oldest_first", "newest_first"] = "oldest_first"
    fill: Literal["first", "zeros"] = "first"


class InputGroup(Section):
    """The terms that make up one input of the graph, in order."""

    observations: list[AnyTerm] = Field(min_length=1)
    history: History = History()

    @model_validator(mode="after")
    def _check_history(self) -> "InputGroup":
        if self.history.by == "frame" and any(term.history for term in self.observations):
            raise ValueError("has history by frame, so no term may have a history of its own")
        return self


class Layout(InputGroup):
    """Everything about a policy but its weights: what its inputs and outputs mean.

    Attributes:
        rate: The control rate, in Hz.
        joints: The joints' names, in the order of every joint vector.
        default_position: The rest pose of training, in rad.
        gains: The servo of training.
        action: What the slices of the action output command, in order.
        inputs: The terms of further graph inputs, by input name.
        state: For recurrent state, each input's name and the output that feeds it.
        output: The name of the action output, where the graph has several outputs.
        reference: The name of an output that holds reference joint positions.
        tool: Where the tool is, if not at the end of the robot's only chain.
        frames: Further frames that terms may name.
        commands: The ranges of the commands in training.
    """

    rate: Annotated[Number, Field(ge=1, le=1000)]
    joints: list[str] = Field(min_length=1)
    default_position: PerJoint
    gains: Gains
    action: Annotated[list[AnyAction], OneOrMore, Field(min_length=1)]
    inputs: dict[str, InputGroup] = Field(default_factory=dict)
    state: dict[str, str] = Field(default_factory=dict)
    output: str | None = None
    reference: str | None = None
    tool: Mount | None = None
    frames: dict[str, Mount] = Field(default_factory=dict)
    commands: Commands = Commands()

    @model_validator(mode="after")
    def _check_joints(self) -> "Layout":
        driven = [name for action in self.action for name in action.joints or self.joints]
        for what, names in (("names", self.joints), ("has actions that drive", driven)):
            if twice := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(f"{what} the joint '{twice[0]}' twice. Give each once")
        if unknown := [name for name in driven if name not in self.joints]:
            hint = suggest(unknown[0], self.joints)[:-1]
            raise ValueError(f"has an action for the unknown joint '{unknown[0]}'. {hint}")
        if sum(isinstance(action, ToolIncrement) for action in self.action) > 1:
            raise ValueError("has two tool increments, but one tool. Keep one")
        return self

    @property
    def period(self) -> float:
        """The time between steps, in s."""
        return 1 / self.rate

    @property
    def action_size(self) -> int:
        """The number of values in the action output."""
        return sum(action.size(self.joints) for action in self.action)

    @property
    def tool_action(self) -> ToolIncrement | None:
        """The action that moves the tool, if there is one."""
        return next((action for action in self.action if isinstance(action, ToolIncrement)), None)

    @property
    def starting_anywhere(self) -> Mask:
        """The joints that need not start near the default pose: their action is not absolute."""
        return self._driven_by(lambda action: getattr(action, "adds_to", None) != "nothing")

    @property
    def integrating_joints(self) -> Mask:
        """The joints whose targets move by steps from the last one."""
        return self._driven_by(lambda action: getattr(action, "adds_to", None) == "last_target")

    @property
    def history_ticks(self) -> int:
        """The longest history of any term, in ticks."""
        groups = self.groups.values()
        return max(
            term.history or group.history.length for group in groups for term in group.observations
        )

    @property
    def switched(self) -> Mask:
        """The joints that a `joint_switch` action drives."""
        return self._driven_by(lambda action: isinstance(action, JointSwitch))

    def _driven_by(self, chosen: Callable[[Action], bool]) -> Mask:
        actions = filter(chosen, self.action)
        names = [name for action in actions for name in action.joints or self.joints]
        return np.array([name in names for name in self.joints])

    @property
    def groups(self) -> dict[str, InputGroup]:
        """Every group of terms by name, with the top-level one as `MAIN_INPUT`."""
        return {MAIN_INPUT: self, **self.inputs}

    @property
    def terms(self) -> list[Term]:
        """The terms of all groups."""
        return [term for group in self.groups.values() for term in group.observations]

    @property
    def sensor_sources(self) -> dict[str, type[SensorKind]]:
        """The entries of `sensors` that the terms read, and the class of each."""
        return {name: kind for term in self.terms for name, kind in term.named_sensors.items()}

    def require_sensors(self, sensors: Mapping[str, SensorKind], path: Path) -> None:
        """Raise InputError unless the deployment at `path` has the sensors that the terms read."""
        kind_names = {kind: f"the kind {name}" for name, kind in NAMED_KINDS.items()}
        for term in self.terms:
            for name, kind in term.named_sensors.items():
                if not isinstance(sensors.get(name), kind):
                    wanted = kind_names.get(kind, f"the class {kind.__name__}")
                    stated = ", ".join(f"{key} ({sensor.kind})" for key, sensor in sensors.items())
                    raise InputError(
                        f"{path}: the term {term.term} reads a sensor '{name}' of {wanted}. "
                        f"Add sensors.{name} with that kind. It has: {stated or 'no sensors'}."
                    )

    def needs(self, source: Requirement) -> bool:
        """Return whether any term reads that built-in input."""
        return any(source in term.needs for term in self.terms)

    def joints_needing(self, source: Requirement) -> Mask:
        """Return the joints of which some term reads "joint_velocity" or "joint_effort"."""
        terms = [term for term in self.terms if source in term.needs]
        names = {name for term in terms for name in getattr(term, "joints", None) or self.joints}
        return np.array([name in names for name in self.joints])

    def servo(self, source: Path) -> Servo:
        """Return the gains, default pose and mode of each joint. Errors name the file `source`."""
        joints = self.joints
        stiffness = expand_per_joint(self.gains.stiffness, joints, f"{source}: gains.stiffness")
        damping = expand_per_joint(self.gains.damping, joints, f"{source}: gains.damping")
        driven = {name: action.mode for action in self.action for name in action.joints or joints}
        modes: list[Mode] = []
        for name, kp, kd in zip(joints, stiffness, damping, strict=True):
            modes.append(driven.get(name, "position" if kp else "passive"))
            acting_gain = {"position": kp, "velocity": kd}.get(modes[-1], 1.0)
            if min(kp, kd) < 0 or not acting_gain:
                raise InputError(
                    f"{source}: '{name}' has stiffness {kp:g} and damping {kd:g}, with which no "
                    f"servo follows a {modes[-1]}. Give the gains that it was trained with."
                )
        home = expand_per_joint(self.default_position, joints, f"{source}: default_position")
        return Servo(stiffness, damping, self.gains.gravity_compensation, home, tuple(modes))

    def model(
        self, robot: RobotFile, tool: Mount | None = None, imu: Mount | None = None
    ) -> RobotModel:
        """Build the robot's model with these joints and frames. `tool` overrides the layout's."""
        return RobotModel(robot, self.joints, tool or self.tool, self.frames, imu)
