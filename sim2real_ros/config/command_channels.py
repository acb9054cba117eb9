"""The `robot.command` of a deployment: which joints go out on which topic, and in what form."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import AfterValidator, Field, field_validator, model_validator

from sim2real_ros.core import plugins
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.schema import PerJoint, Positive, Section, expand_per_joint
from sim2real_ros.robot.joint_mapping import JointMapping
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo

BUILT_IN_INTERFACES = ("joint_state", "forward", "trajectory", "pose", "impedance")
Quantity = Literal["position", "velocity", "stiffness", "damping", "effort"]
QUANTITIES: tuple[Quantity, ...] = get_args(Quantity)
_PLURAL = {"position": "positions", "velocity": "velocities", "effort": "efforts"}
GAIN_TOLERANCE = 0.02
# The keys that only some interfaces take.
_OWN_KEYS = {
    "field": ("joint_state", "forward"),
    "gains": ("joint_state", "forward", "trajectory", "pose"),
    "seconds": ("trajectory",),
    "frame": ("pose",),
    "topics": ("impedance",),
    "options": (),
}


def _absolute_topic(name: str) -> str:
    absolute = name if name.startswith("/") else f"/{name}"
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]*)+", absolute) or len(name) > 200:
        raise ValueError("should be a topic name of letters, digits and _, such as /joint_states")
    return absolute


TopicName = Annotated[str, AfterValidator(_absolute_topic)]


class DriverGains(Section):
    stiffness: PerJoint
    damping: PerJoint


class CommandSection(Section):
    interface: str = "joint_state"
    topic: TopicName = "/joint_command"
    joints: list[str] | None = Field(None, min_length=1)
    field: Literal["position", "velocity", "effort"] | None = None
    gains: DriverGains | None = None
    seconds: Annotated[Positive, Field(le=1)] | None = None
    frame: str | None = None
    topics: dict[Quantity, TopicName] | None = None
    compensates_gravity: bool = False
    options: dict[str, Any] = Field(default_factory=dict)

    @field_validator("interface")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name not in BUILT_IN_INTERFACES and name not in (
            own := plugins.installed_names(plugins.INTERFACE_GROUP)
        ):
            raise ValueError(
                f"is no known interface. {suggest(name, [*BUILT_IN_INTERFACES, *own])[:-1]}"
            )
        return name

    @model_validator(mode="after")
    def _is_complete(self) -> "CommandSection":
        for key, owners in _OWN_KEYS.items():
            if (
                getattr(self, key)
                and self.interface in BUILT_IN_INTERFACES
                and self.interface not in owners
            ):
                raise ValueError(f"has '{key}', which {self.interface} does not take. Remove it")
        if self.interface in ("forward", "impedance") and not self.joints:
            raise ValueError(
                f"is {self.interface}, whose values have no names. "
                "Give 'joints', in the controller's order"
            )
        if (
            self.topics is not None
            and not {"position", "stiffness", "damping"} <= self.topics.keys()
        ):
            raise ValueError("should have topics for position, stiffness and damping at least")
        return self

    @property
    def all_topics(self) -> list[str]:
        return list(self.topics.values()) if self.topics else [self.topic]


@dataclass(frozen=True)
class CommandChannel:
    """An entry of `robot.command`, matched to the policy.

    `names` are the driver's, in its order; `indices` are their places in a joint vector.
    """

    settings: CommandSection
    names: list[str]
    indices: list[int]
    field: str


def match_channels(
    stated: list[CommandSection], model: RobotModel, servo: Servo, wiring: JointMapping, path: Path
) -> list[CommandChannel]:
    where = f"{path}: robot.command"
    driven = [index for index, mode in enumerate(servo.modes) if mode != "passive"]
    known = {
        name: i
        for names in (model.joints, wiring.names)
        for i, name in enumerate(names)
        if i in driven
    }
    for name in (name for each in stated for name in each.joints or [] if name not in known):
        raise InputError(f"{where}: the policy drives no joint '{name}'. {suggest(name, known)}")
    named = {known[name] for each in stated for name in each.joints or []}
    outlets = []
    for settings in stated:
        indices = [known[name] for name in settings.joints or []]
        indices = indices or [index for index in driven if index not in named]
        names = [wiring.names[index] for index in indices]
        modes = {servo.modes[index] for index in indices}
        outlets.append(CommandChannel(settings, names, indices, _field(settings, modes, where)))
    counts = Counter(index for outlet in outlets for index in outlet.indices)
    if wrong := [index for index in driven if counts[index] != 1]:
        raise InputError(
            f"{where}: commands '{wiring.names[wrong[0]]}' {counts[wrong[0]]} times. "
            "Give each of the policy's joints to exactly one entry."
        )
    return outlets


def gain_warnings(outlets: list[CommandChannel], servo: Servo, path: Path) -> list[str]:
    """Refuse a driver whose stated gains are not the policy's, and warn of one that states none."""
    warnings = []
    for outlet in outlets:
        settings = outlet.settings
        by_torque = settings.interface == "impedance" or outlet.field == "effort"
        if by_torque and servo.gravity_compensation and not settings.compensates_gravity:
            warnings.append(
                "The policy trained with its weight cancelled, and no torque for that is sent. The "
                "arm will sag unless its driver does it; if so, state compensates_gravity: true."
            )
        if outlet.field == "effort":
            warnings.append(f"{settings.topic} takes efforts, so a stop leaves its joints limp.")
        elif servo.mode_masks["effort"][outlet.indices].any():
            warnings.append("The policy gives efforts, so a stop only damps its joints.")
        elif settings.gains:
            _compare_gains(outlet, settings.gains, servo, f"{path}: robot.command.gains")
        elif settings.interface in _OWN_KEYS["gains"]:
            warnings.append(
                f"{settings.topic} cannot carry the policy's gains, and the driver's are unknown. "
                "With other gains it will not move as in training. State them as "
                "robot.command.gains."
            )
    return warnings


def _field(settings: CommandSection, modes: set[Any], where: str) -> str:
    if not modes:
        raise InputError(f"{where}: no joint is left for {settings.topic}. Give it 'joints'.")
    if settings.interface == "impedance" or settings.interface not in BUILT_IN_INTERFACES:
        sent = settings.topics or QUANTITIES
        for mode in sorted(modes - set(sent)):
            raise InputError(
                f"{where}: the policy gives {_PLURAL[mode]}. Add their topic to 'topics'."
            )
        return "all"
    # Only a message with named fields can take the policy's word for what it carries.
    field = settings.field or (min(modes) if settings.interface == "joint_state" else "position")
    if modes != {field}:
        raise InputError(
            f"{where}: {settings.topic} takes {_PLURAL[field]}, but the policy gives its joints "
            f"{' and '.join(_PLURAL[mode] for mode in sorted(modes))}. "
            "Use a controller for what the policy gives, and "
            "name that as 'field'; or use impedance."
        )
    return field


def _compare_gains(outlet: CommandChannel, stated: DriverGains, servo: Servo, where: str) -> None:
    for key in ("stiffness", "damping") if outlet.field == "position" else ("damping",):
        driver = expand_per_joint(getattr(stated, key), outlet.names, f"{where}.{key}")
        trained = getattr(servo, key)[outlet.indices]
        for place in np.flatnonzero(~np.isclose(driver, trained, rtol=GAIN_TOLERANCE)):
            raise InputError(
                f"{where}: the driver's {key} for '{outlet.names[place]}' is {driver[place]:g}, "
                f"but the policy was trained with {trained[place]:g}. Set the driver to that."
            )
