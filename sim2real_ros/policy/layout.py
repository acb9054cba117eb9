"""Everything about a policy but its weights. docs/bundles.md explains each key."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, model_validator

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.schema import Number, OneOrMore, PerJoint, Section, expand_per_joint
from sim2real_ros.policy.actions import Action, AnyAction, JointSwitch, ToolIncrement
from sim2real_ros.policy.commands import Commands
from sim2real_ros.policy.terms import AnyTerm
from sim2real_ros.policy.terms.base import HistoryLength, Requirement, Term
from sim2real_ros.robot.description import Mount, RobotFile
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask, Mode, Servo

# Stands for the graph's one input that the description does not name.
MAIN_INPUT = "observations"


class Gains(Section):
    stiffness: PerJoint
    damping: PerJoint
    gravity_compensation: bool = False


class History(Section):
    length: HistoryLength = 1
    by: Literal["term", "frame"] = "term"
    order: Literal["oldest_first", "newest_first"] = "oldest_first"
    fill: Literal["first", "zeros"] = "first"


class InputGroup(Section):
    """The terms that make up one input of the graph, in order."""

    observations: list[AnyTerm] = Field(min_length=1)
    history: History = History()

    @model_validator(mode="after")
    def _frames_are_whole(self) -> "InputGroup":
        if self.history.by == "frame" and any(term.history for term in self.observations):
            raise ValueError("has history by frame, so no term may have a history of its own")
        return self


class Layout(InputGroup):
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
    def _joints_agree(self) -> "Layout":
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
        return 1 / self.rate

    @property
    def action_size(self) -> int:
        return sum(action.size(self.joints) for action in self.action)

    @property
    def tool_action(self) -> ToolIncrement | None:
        return next((each for each in self.action if isinstance(each, ToolIncrement)), None)

    @property
    def starting_anywhere(self) -> Mask:
        """The joints whose first targets lie near where they are, and not near the default."""
        return self._driven_by(lambda each: getattr(each, "adds_to", None) != "nothing")

    @property
    def integrating_joints(self) -> Mask:
        """The joints whose targets move by steps from the last one."""
        return self._driven_by(lambda each: getattr(each, "adds_to", None) == "last_target")

    @property
    def history_ticks(self) -> int:
        """The longest history of any term."""
        groups = self.groups.values()
        return max(
            t.history or group.history.length for group in groups for t in group.observations
        )

    @property
    def switched(self) -> Mask:
        return self._driven_by(lambda each: isinstance(each, JointSwitch))

    def _driven_by(self, chosen: Callable[[Action], bool]) -> Mask:
        names = [
            name for each in filter(chosen, self.action) for name in each.joints or self.joints
        ]
        return np.array([name in names for name in self.joints])

    @property
    def groups(self) -> dict[str, InputGroup]:
        return {MAIN_INPUT: self, **self.inputs}

    @property
    def terms(self) -> list[Term]:
        return [term for group in self.groups.values() for term in group.observations]

    def needs(self, source: Requirement) -> bool:
        return any(source in term.needs for term in self.terms)

    def joints_needing(self, source: Requirement) -> Mask:
        terms = [term for term in self.terms if source in term.needs]
        names = {name for term in terms for name in getattr(term, "joints", None) or self.joints}
        return np.array([name in names for name in self.joints])

    def servo(self, source: Path) -> Servo:
        """`source` is the file that an error should name."""
        stiffness = expand_per_joint(
            self.gains.stiffness, self.joints, f"{source}: gains.stiffness"
        )
        damping = expand_per_joint(self.gains.damping, self.joints, f"{source}: gains.damping")
        driven = {name: each.mode for each in self.action for name in each.joints or self.joints}
        modes: list[Mode] = []
        for name, kp, kd in zip(self.joints, stiffness, damping, strict=True):
            modes.append(driven.get(name, "position" if kp else "passive"))
            working = {"position": kp, "velocity": kd}.get(modes[-1], 1.0)
            if min(kp, kd) < 0 or not working:
                raise InputError(
                    f"{source}: '{name}' has stiffness {kp:g} and damping {kd:g}, with which no "
                    f"servo follows a {modes[-1]}. Give the gains that it was trained with."
                )
        home = expand_per_joint(self.default_position, self.joints, f"{source}: default_position")
        return Servo(stiffness, damping, self.gains.gravity_compensation, home, tuple(modes))

    def model(
        self, robot: RobotFile, tool: Mount | None = None, imu: Mount | None = None
    ) -> RobotModel:
        return RobotModel(robot, self.joints, tool or self.tool, self.frames, imu)
