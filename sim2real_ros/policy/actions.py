"""The schema of `action` in `policy.yaml`: what each of a network's outputs commands."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, SerializeAsAny, model_validator
from typing_extensions import override

from sim2real_ros.core.errors import suggest
from sim2real_ros.core.schema import Number, PerJoint, Positive, Range, Section
from sim2real_ros.robot.servo import Mode

Axis = Literal["x", "y", "z", "rx", "ry", "rz"]
AXES: tuple[Axis, ...] = get_args(Axis)


class Bounds(Section):
    """Lower and upper bounds on joint targets. A joint that is not named is unbounded."""

    lower: PerJoint = Field(default_factory=dict)
    upper: PerJoint = Field(default_factory=dict)


class Action(Section):
    """Base of the action kinds. Each takes the next slice of the network's action output.

    Attributes:
        kind: A key of `ACTION_KINDS`.
        joints: The joints that it drives. None means all of the bundle's.
        clip: Bounds on the raw output, applied first: a magnitude, or a lower and an upper bound.
    """

    kind: str
    joints: list[str] | None = Field(None, min_length=1)
    clip: Positive | Range | None = None

    @property
    def mode(self) -> Mode:
        """The quantity in which its joints are commanded."""
        return "position"

    def size(self, joints: Sequence[str]) -> int:
        """Return how many outputs it takes, given all of the bundle's joints."""
        return len(self.joints or joints)


class JointAction(Action):
    """One output for each joint, as a position (rad), a velocity (rad/s) or an effort (N m).

    target = target_clip(adds_to + offset + scale * clip(output)). Unless `offset` is given, it is
    the default position for absolute positions, and otherwise zero.
    """

    scale: PerJoint
    offset: PerJoint | None = None
    adds_to: Literal["nothing", "last_target", "measured"] = "nothing"
    target_clip: Literal["limits"] | Bounds | None = None

    @property
    def is_absolute_position(self) -> bool:
        """Whether the targets are positions that are not relative to an earlier value."""
        return self.mode == "position" and self.adds_to == "nothing"

    @property
    @override
    def mode(self) -> Mode:
        modes: dict[str, Mode] = {"joint_velocity": "velocity", "joint_effort": "effort"}
        return modes.get(self.kind, "position")


class JointSwitch(Action):
    """One output whose sign chooses between two sets of joint positions (rad), as for a gripper."""

    negative: PerJoint
    otherwise: PerJoint

    @override
    def size(self, joints: Sequence[str]) -> int:
        return 1


class ToolIncrement(Action):
    """One output for each of `axes`, which moves the tool's target along or about that axis.

    `scale` is the step for an output of 1, in m or rad. The axes are those of `frame`.
    """

    axes: list[Axis] = Field(min_length=1)
    scale: list[Number]
    frame: Literal["tool", "base_link"] = "tool"
    adds_to: Literal["last_target", "measured"] = "last_target"

    @model_validator(mode="after")
    def _check_one_scale_per_axis(self) -> "ToolIncrement":
        if len(set(self.axes)) != len(self.axes) or len(self.scale) != len(self.axes):
            raise ValueError("should name each of its axes once, and give one scale for each")
        return self

    @override
    def size(self, joints: Sequence[str]) -> int:
        return len(self.axes)


ACTION_KINDS: dict[str, type[Action]] = {
    "joint_position": JointAction,
    "joint_velocity": JointAction,
    "joint_effort": JointAction,
    "joint_switch": JointSwitch,
    "tool_increment": ToolIncrement,
}


def _parse_action(data: Any) -> Action:
    if isinstance(data, Action):
        return data
    kind = data.get("kind") if isinstance(data, dict) else None
    if not isinstance(kind, str) or kind not in ACTION_KINDS:
        raise ValueError(f"should name its kind. {suggest(str(kind), ACTION_KINDS)[:-1]}")
    return ACTION_KINDS[kind].model_validate(data)


AnyAction = Annotated[SerializeAsAny[Action], BeforeValidator(_parse_action)]
