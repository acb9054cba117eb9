"""The `action` of `policy.yaml`: what each of a network's outputs means."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator

from sim2real_ros.core.errors import suggest
from sim2real_ros.core.schema import Number, PerJoint, Positive, Range, Section
from sim2real_ros.robot.servo import Mode

Axis = Literal["x", "y", "z", "rx", "ry", "rz"]
AXES: tuple[Axis, ...] = get_args(Axis)


class Bounds(Section):
    """A joint that is not named is not bounded."""

    lower: PerJoint = Field(default_factory=dict)
    upper: PerJoint = Field(default_factory=dict)


class Action(Section):
    """`clip` bounds the raw output, before anything else."""

    kind: str
    joints: list[str] | None = Field(None, min_length=1)
    clip: Positive | Range | None = None

    @property
    def mode(self) -> Mode:
        return "position"

    def size(self, joints: Sequence[str]) -> int:
        """How many outputs it takes, given all of the bundle's joints."""
        return len(self.joints or joints)


class JointAction(Action):
    """target = target_clip(adds_to + offset + scale * clip(output)).

    The offset is by default the default position for absolute positions, and otherwise zero.
    """

    scale: PerJoint
    offset: PerJoint | None = None
    adds_to: Literal["nothing", "last_target", "measured"] = "nothing"
    target_clip: Literal["limits"] | Bounds | None = None

    @property
    def mode(self) -> Mode:
        modes: dict[str, Mode] = {"joint_velocity": "velocity", "joint_effort": "effort"}
        return modes.get(self.kind, "position")


class JointSwitch(Action):
    """One output chooses between two poses, as for a gripper."""

    negative: PerJoint
    otherwise: PerJoint

    def size(self, joints: Sequence[str]) -> int:
        return 1


class ToolIncrement(Action):
    """Each output moves the tool's target along or about one axis of the tool or of the base."""

    axes: list[Axis] = Field(min_length=1)
    scale: list[Number]
    frame: Literal["tool", "base_link"] = "tool"
    adds_to: Literal["last_target", "measured"] = "last_target"

    @model_validator(mode="after")
    def _one_scale_an_axis(self) -> "ToolIncrement":
        if len(set(self.axes)) != len(self.axes) or len(self.scale) != len(self.axes):
            raise ValueError("should name each of its axes once, and give one scale for each")
        return self

    def size(self, joints: Sequence[str]) -> int:
        return len(self.axes)


ACTION_KINDS: dict[str, type[Action]] = {
    "joint_position": JointAction,
    "joint_velocity": JointAction,
    "joint_effort": JointAction,
    "joint_switch": JointSwitch,
    "tool_increment": ToolIncrement,
}


def _parse(data: Any) -> Action:
    if isinstance(data, Action):
        return data
    kind = data.get("kind") if isinstance(data, dict) else None
    if not isinstance(kind, str) or kind not in ACTION_KINDS:
        raise ValueError(f"should name its kind. {suggest(str(kind), ACTION_KINDS)[:-1]}")
    return ACTION_KINDS[kind].model_validate(data)


AnyAction = Annotated[SerializeAsAny[Action], BeforeValidator(_parse)]
