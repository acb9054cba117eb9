"""The `scene` section of a deployment: the world that the simulator puts around the robot.

Only the simulator opens its model or looks up its names, so a real robot needs neither the file nor
MuJoCo. Positions are in m and angles in rad, in the model's world frame. See docs/scenes.md.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, WrapValidator, model_validator

from sim2real_ros.core.packages import PACKAGE_SCHEME
from sim2real_ros.core.schema import (
    Number,
    OneOrMore,
    Positive,
    Range,
    RelativePath,
    Section,
    Triple,
)

# A condition counts once it has been true for this long, unless it states its own `hold`.
DEFAULT_HOLD_S = 0.25


def _as_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value, value)


def _allow_absent_package(value: Any, resolve: Any) -> Any:
    """Keep a path in a package that is not installed, as the simulator's may not be on a robot."""
    try:
        return resolve(value)
    except ValueError:
        if isinstance(value, str) and value.startswith(PACKAGE_SCHEME):
            return Path(value)
        raise


NumberOrRange = Annotated[Range, BeforeValidator(_as_range)]


def _require_one(section: Section, *keys: str) -> None:
    if sum(getattr(section, key) is not None for key in keys) != 1:
        raise ValueError(f"should have exactly one of the keys {', '.join(keys)}")


class SceneSensor(Section):
    """What a sensor reads in the simulator: the pose of a `site` or `body`, or a `camera`."""

    site: str | None = None
    body: str | None = None
    camera: str | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> "SceneSensor":
        _require_one(self, "site", "body", "camera")
        return self


class Placement(Section):
    """Where a reset puts a body, or the `position` at which it puts an object's joint.

    Each value is a number, or a range to draw from uniformly. What is left out stays as the model
    has it. The angles turn about the world's x, y and z axes, in that order.
    """

    x: NumberOrRange | None = None
    y: NumberOrRange | None = None
    z: NumberOrRange | None = None
    roll: NumberOrRange | None = None
    pitch: NumberOrRange | None = None
    yaw: NumberOrRange | None = None
    orientation: Literal["random"] | None = None
    position: NumberOrRange | None = None

    @model_validator(mode="after")
    def _keys_agree(self) -> "Placement":
        if self.position and len(self.model_fields_set) > 1:
            raise ValueError("has 'position', which is for a joint, beside keys for a body")
        if self.orientation and (self.roll or self.pitch or self.yaw):
            raise ValueError("has a random orientation and an angle. Keep one")
        return self


class Condition(Section):
    """A test of a `body`, `site` or `joint`, which must stay true for `hold` s.

    `above` and `below` bound a height or a joint's position. `near` is a body, a site or a point,
    at most `within` m away. `aligned_with` is a body or site whose orientation differs by at most
    `angle` rad.
    """

    body: str | None = None
    site: str | None = None
    joint: str | None = None
    above: Number | None = None
    below: Number | None = None
    near: str | Triple | None = None
    within: Positive | None = None
    aligned_with: str | None = None
    angle: Annotated[Positive, Field(le=3.2)] | None = None
    hold: Annotated[Number, Field(ge=0, le=600)] = DEFAULT_HOLD_S

    @model_validator(mode="after")
    def _keys_agree(self) -> "Condition":
        _require_one(self, "body", "site", "joint")
        for target, tolerance in (("near", "within"), ("aligned_with", "angle")):
            if (getattr(self, target) is None) != (getattr(self, tolerance) is None):
                raise ValueError(f"should have both '{target}' and '{tolerance}', or neither")
        compares_poses = self.near is not None or self.aligned_with is not None
        if self.joint is not None and compares_poses:
            raise ValueError("tests a joint, which can only be 'above' or 'below' a position")
        if self.above is None and self.below is None and not compares_poses:
            raise ValueError("tests nothing. Add above, below, near or aligned_with")
        if self.above is not None and self.below is not None and self.above >= self.below:
            raise ValueError("can never be true. Make 'above' less than 'below'")
        return self


class SceneSection(Section):
    """The simulator's world, what its sensors read, and how it resets and judges an attempt.

    `model` is an MJCF with the robot and its objects; the default is `robot.model`. Objects start
    as its `keyframe` has them, if one is named. A reset waits at most `settle` s for them to come to
    rest. `plugin` names an installed `Scene`, which may read `options`.
    """

    model: Annotated[RelativePath, WrapValidator(_allow_absent_package)] | None = None
    keyframe: str | None = None
    sensors: dict[str, SceneSensor] = Field(default_factory=dict, max_length=100)
    reset: dict[str, Placement] = Field(default_factory=dict, max_length=100)
    settle: Annotated[Number, Field(ge=0, le=10)] = 1.0
    success: Annotated[list[Condition], OneOrMore] = Field(default_factory=list, max_length=100)
    plugin: str | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)
