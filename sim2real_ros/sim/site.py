"""A site: how the simulated robot differs from its model. See docs/simulator.md."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, field_validator

from sim2real_ros.core import schema
from sim2real_ros.core.schema import (
    Count,
    FileSchema,
    NonNegative,
    Number,
    Section,
    Triple,
    expand_per_joint,
)

Seconds = Annotated[Number, Field(ge=0, le=1)]
Offset = Annotated[Number, Field(ge=-0.05, le=0.05)]
Bias = Annotated[Number, Field(ge=-0.5, le=0.5)]
Amount = Annotated[Number, Field(ge=0, le=1000)]
Strength = Annotated[Number, Field(gt=0, le=2)]
ImageSide = Annotated[Count, Field(ge=48, le=1920)]
Backlash = Annotated[Number, Field(ge=0, le=0.1)]
Friction = Annotated[Number, Field(gt=0, le=10)]
DelayKind = Literal["state", "camera", "pose"]
PER_JOINT_KEYS = ("joint_friction", "joint_damping", "armature", "motor_strength", "backlash")
# The site in a folder that `identify` wrote.
SITE_FILE = "site.yaml"
# The fraction by which each value is assumed to vary between units and days.
RELATIVE_SPREADS = dict.fromkeys(PER_JOINT_KEYS, 0.3) | {
    "delay": 0.2,
    "payload": 0.2,
    "motor_strength": 0.05,
}


class Delays(Section):
    """The one-way delays of commands, readings, images and poses, and their jitter, in s."""

    command: Seconds = 0.0
    state: Seconds = 0.0
    camera: Seconds = 0.0
    pose: Seconds | None = None
    jitter: Seconds = 0.0

    def of(self, readings: DelayKind) -> float:
        """Return one of the delays. Unless stated, a pose is as late as the later of the others."""
        stated: float | None = getattr(self, readings)
        return max(self.state, self.camera) if stated is None else stated


class ObjectConditions(Section):
    """An object's `mass` (kg) and its contacts' sliding `friction`, in place of the model's."""

    mass: Annotated[Number, Field(ge=1e-4, le=1000)] | None = None
    friction: Friction | None = None


class Conditions(Section):
    """The simulated robot's differences from its model at one time, in SI units.

    A per-joint key takes one value for all joints, or a value for each joint by name.
    """

    delay: Delays = Delays()
    drop_rate: Annotated[Number, Field(ge=0, le=1)] = 0.0
    payload: Amount = 0.0
    joint_friction: Amount | dict[str, Amount] = 0.0
    joint_damping: Amount | dict[str, Amount] = 0.0
    armature: Amount | dict[str, Amount] = 0.0
    motor_strength: Strength | dict[str, Strength] = 1.0
    backlash: Backlash | dict[str, Backlash] = 0.0
    actuator_lag: Seconds = 0.0
    floor_friction: Friction | None = None
    objects: dict[str, ObjectConditions] = Field(default_factory=dict)
    odometry_bias: Triple = (0.0, 0.0, 0.0)
    sensor_noise: Amount = 0.0
    goal_bias: tuple[Bias, Bias, Bias] = (0.0, 0.0, 0.0)
    goal_noise: Annotated[Bias, Field(ge=0)] = 0.0
    goal_yaw_noise: Annotated[Number, Field(ge=0, le=1)] = 0.0
    light: tuple[Amount, Amount] = (1.0, 1.0)
    camera_offset: tuple[Offset, Offset, Offset] = (0.0, 0.0, 0.0)
    camera_size: tuple[ImageSide, ImageSide] | None = None
    clutter: Annotated[Count, Field(le=20)] = 0

    @field_validator("light")
    @classmethod
    def _check_order(cls, light: tuple[float, float]) -> tuple[float, float]:
        if light[0] > light[1]:
            raise ValueError("should give the dimmest light first")
        return light


class Change(Conditions):
    """New values for some conditions, from `at` s of simulated time on. The others stay."""

    at: NonNegative


class Site(Conditions, FileSchema):
    """A site file: the conditions at the start, and their later changes."""

    changes: list[Change] = Field(default_factory=list)

    def from_second(self, start: float) -> "Site":
        """Return this site with its clock shifted, so that time `start` (s) becomes zero."""
        changes = [change.model_copy(update={"at": change.at - start}) for change in self.changes]
        return self.model_copy(update={"changes": changes})

    def timeline(self) -> list[tuple[float, Conditions]]:
        """Return each time (s) of change, with all the conditions in force from then on."""
        current: Conditions = self
        timeline = [(0.0, current)]
        for change in sorted(self.changes, key=lambda change: change.at):
            update = {key: getattr(change, key) for key in change.model_fields_set - {"at"}}
            delays = change.delay.model_dump(exclude_unset=True)
            update["delay"] = current.delay.model_copy(update=delays)
            current = current.model_copy(update=update)
            timeline.append((change.at, current))
        return timeline


def site_file(path: Path) -> Path:
    """Return the path itself, or the site file in it if it is a folder that `identify` wrote."""
    return path / SITE_FILE if (path / SITE_FILE).is_file() else path


def load_site(path: Path | None, joints: Sequence[str]) -> Site:
    """Read a site, and check its joint names. With no path, return the nominal site."""
    if path is None:
        return Site(format=1)
    site = schema.load(site_file(path), Site)
    for conditions in [site, *site.changes]:
        for key in PER_JOINT_KEYS:
            expand_per_joint(getattr(conditions, key), joints, f"{path}: {key}", default=0.0)
    return site
