"""The `scene` section of a deployment: the world that the simulator puts around the robot.

Only the simulator opens its model or looks up its names, so a real robot needs neither the file nor
MuJoCo. Positions are in m and angles in rad, in the model's world frame. See docs/scenes.md.
"""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, WrapValidator, model_validator

from sim2real_ros.core.packages import PACKAGE_SCHEME
from sim2real_ros.core.schema import (
    Count,
    NonNegative,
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
_MAX_SCAN_POINTS = 10_000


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


ImageSide = Annotated[Count, Field(ge=1, le=4096)]
NumberOrRange = Annotated[Range, BeforeValidator(_as_range)]


def _require_one(section: Section, *keys: str) -> None:
    if sum(getattr(section, key) is not None for key in keys) != 1:
        raise ValueError(f"should have exactly one of the keys {', '.join(keys)}")


class HeightScan(Section):
    """A level grid of points about a frame, at each of which its height above the ground is read.

    The grid has a `size` and a `resolution` as in Isaac Lab, or lists its `x` and `y` as legged_gym
    does, all in m. With `ordering` "xy", x changes fastest; the default is that framework's.
    `offset` is added to each height.
    """

    size: tuple[NonNegative, NonNegative] = (1.6, 1.0)
    resolution: Positive = 0.1
    x: Annotated[list[Number], Field(min_length=1)] | None = None
    y: Annotated[list[Number], Field(min_length=1)] | None = None
    ordering: Literal["xy", "yx"] | None = None
    offset: Number = 0.0

    @model_validator(mode="after")
    def _keys_agree(self) -> "HeightScan":
        if (self.x is None) != (self.y is None):
            raise ValueError("should have both 'x' and 'y', or neither")
        defaults = HeightScan.model_construct()
        if self.x and (self.size, self.resolution) != (defaults.size, defaults.resolution):
            raise ValueError("has 'x' and 'y' beside 'size' or 'resolution'. Keep one pair")
        too_fine = max(self.size) / self.resolution > _MAX_SCAN_POINTS
        if too_fine or math.prod(map(len, self._axes())) > _MAX_SCAN_POINTS:
            raise ValueError(f"has more than {_MAX_SCAN_POINTS} points. Make it coarser")
        return self

    @property
    def points(self) -> list[tuple[float, float]]:
        """Each point's x and y, in the order of the readings."""
        xs, ys = self._axes()
        if (self.ordering or ("yx" if self.x else "xy")) == "xy":
            return [(x, y) for y in ys for x in xs]
        return [(x, y) for x in xs for y in ys]

    def _axes(self) -> list[list[float]]:
        if self.x and self.y:
            return [self.x, self.y]
        step = self.resolution
        return [
            [index * step - side / 2 for index in range(int(side / step + 1e-6) + 1)]
            for side in self.size
        ]


class SceneSensor(Section):
    """What a sensor reads in the simulator, `rate` times a second.

    A pose is that of a `site` or a `body`. An image or a depth image comes from a `camera`, with a
    `size` as width and height. An array joins the values of the MJCF's `sensor`s, or is a
    `height_scan` about a `site`, a `body` or else the robot's base.
    """

    site: str | None = None
    body: str | None = None
    camera: str | None = None
    size: tuple[ImageSide, ImageSide] | None = None
    sensor: Annotated[list[str], OneOrMore, Field(min_length=1, max_length=1000)] | None = None
    height_scan: HeightScan | None = None
    rate: Annotated[Number, Field(ge=0.1, le=1000)] | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> "SceneSensor":
        named = [self.site, self.body, self.camera, self.sensor]
        if self.height_scan is None:
            if named.count(None) != 3:
                raise ValueError("should have one of site, body, camera, sensor and height_scan")
        elif named[2:] != [None, None] or None not in named[:2]:
            raise ValueError("is a height scan, which can name only one site or body")
        if self.size and self.camera is None:
            raise ValueError("has a 'size', which is for a camera")
        return self

    @property
    def kinds(self) -> tuple[str, ...]:
        """The kinds of sensor that can read it."""
        if self.camera is not None:
            return "image", "depth"
        return ("array",) if self.sensor or self.height_scan else ("pose",)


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
    as its `keyframe` has them, if one is named. A reset waits at most `settle` s for them to come
    to rest. `plugin` names an installed `Scene`, which may read `options`.
    """

    model: Annotated[RelativePath, WrapValidator(_allow_absent_package)] | None = None
    keyframe: str | None = None
    sensors: dict[str, SceneSensor] = Field(default_factory=dict, max_length=100)
    reset: dict[str, Placement] = Field(default_factory=dict, max_length=100)
    settle: Annotated[Number, Field(ge=0, le=10)] = 1.0
    success: Annotated[list[Condition], OneOrMore] = Field(default_factory=list, max_length=100)
    plugin: str | None = None
    options: dict[str, JsonValue] = Field(default_factory=dict)
