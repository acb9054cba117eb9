"""The `robot.command` of a deployment: which joints go out on which topic, and in what form."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
from pydantic import Field, field_validator, model_validator

from sim2real_ros.core import plugins
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.schema import PerJoint, Positive, Section, TopicName, expand_per_joint
from sim2real_ros.robot.coupling import CommandShare
from sim2real_ros.robot.joint_mapping import JointMapping
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import JointCommand, Servo

GRIPPER_ACTIONS = ("gripper_action", "parallel_gripper_action")
_TOPIC_INTERFACES = ("joint_state", "forward", "trajectory", "pose", "impedance")
BUILT_IN_INTERFACES = (*_TOPIC_INTERFACES, *GRIPPER_ACTIONS)
Quantity = Literal["position", "velocity", "stiffness", "damping", "effort"]
QUANTITIES: tuple[Quantity, ...] = get_args(Quantity)
_PLURAL = {"position": "positions", "velocity": "velocities", "effort": "efforts"}
GAIN_TOLERANCE = 0.02  # relative
# For each optional key, the built-in interfaces that take it.
_INTERFACES_TAKING = {
    "field": ("joint_state", "forward"),
    "gains": ("joint_state", "forward", "trajectory", "pose"),
    "seconds": ("trajectory", *GRIPPER_ACTIONS),
    "max_effort": GRIPPER_ACTIONS,
    "frame": ("pose",),
    "topics": ("impedance",),
    "options": (),
}


class DriverGains(Section):
    """The PD gains that the driver is configured with, in N·m/rad and N·m·s/rad."""

    stiffness: PerJoint
    damping: PerJoint


class CommandSection(Section):
    """One entry of `robot.command`: a controller's interface, its topic and its joints."""

    interface: str = "joint_state"
    topic: TopicName = "/joint_command"
    joints: list[str] | None = Field(None, min_length=1)
    field: Literal["position", "velocity", "effort"] | None = None
    gains: DriverGains | None = None
    seconds: Annotated[Positive, Field(le=1)] | None = None
    max_effort: Positive | None = None
    frame: str | None = None
    topics: dict[Quantity, TopicName] | None = None
    compensates_gravity: bool = False
    options: dict[str, Any] = Field(default_factory=dict)

    @field_validator("interface")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name in BUILT_IN_INTERFACES:
            return name
        known = [*BUILT_IN_INTERFACES, *plugins.installed_names(plugins.INTERFACE_GROUP)]
        if name not in known:
            raise ValueError(f"is no known interface. {suggest(name, known)[:-1]}")
        return name

    @model_validator(mode="after")
    def _is_complete(self) -> "CommandSection":
        built_in = self.interface in BUILT_IN_INTERFACES
        for key, interfaces in _INTERFACES_TAKING.items():
            if built_in and getattr(self, key) and self.interface not in interfaces:
                raise ValueError(f"has '{key}', which {self.interface} does not take. Remove it")
        if self.interface in ("forward", "impedance") and not self.joints:
            raise ValueError(
                f"is {self.interface}, whose values have no names. "
                "Give 'joints', in the controller's order"
            )
        complete = len(self.joints or ()) == 1 and "topic" in self.model_fields_set
        if self.is_gripper_action and not complete:
            raise ValueError(
                f"is {self.interface}. Give the action's name as 'topic', and as 'joints' the one "
                "joint whose position its goals hold"
            )
        if self.topics is not None and {"position", "stiffness", "damping"} - self.topics.keys():
            raise ValueError("should have topics for position, stiffness and damping at least")
        return self

    @property
    def is_gripper_action(self) -> bool:
        """Whether `topic` names an action, whose goals a gripper's own controller carries out."""
        return self.interface in GRIPPER_ACTIONS

    @property
    def all_topics(self) -> list[str]:
        """The topics that this entry publishes on."""
        return list(self.topics.values()) if self.topics else [self.topic]


@dataclass(frozen=True)
class CommandChannel:
    """An entry of `robot.command`, matched to the joints that the policy drives.

    Attributes:
        settings: The entry as it is stated.
        names: The driver's names of its joints, in the driver's order.
        indices: The places of those joints in a joint vector. A joint that the policy does not
            drive has the place of one that it moves with.
        field: What its messages carry: "position", "velocity", "effort", or "all" with the gains.
        moved: The places of the driven joints that it moves, coupled ones included.
        shares: If those differ from its own joints, the conversions to its own and back.
    """

    settings: CommandSection
    names: list[str]
    indices: list[int]
    field: str
    moved: list[int]
    shares: tuple[CommandShare, CommandShare] | None = None

    def select(self, command: JointCommand) -> JointCommand:
        """Return this entry's part of a command for all joints. Both are as the driver has them."""
        if self.shares is None:
            return command.select(self.indices)
        return self.shares[0].convert(command.select(self.moved))

    def merge(self, command: JointCommand, part: JointCommand) -> JointCommand:
        """Return a command for all joints with this entry's `part` in it, undoing `select`."""
        part = self.shares[1].convert(part) if self.shares else part
        return command.with_joints(self.moved, part)


def match_channels(
    stated: list[CommandSection], servo: Servo, mapping: JointMapping, path: Path
) -> list[CommandChannel]:
    """Assign each driven joint to exactly one entry. An entry with no `joints` takes the rest.

    Of joints that move together, the entries may list any, whichever of them the policy drives.
    """
    where, couplings = f"{path}: robot.command", mapping.couplings
    places = {name: i for i, name in enumerate(mapping.names) if servo.modes[i] != "passive"}
    listed = _joints_of_entries(stated, list(places), mapping, where)
    followers, taken = couplings.followers(places), {name for names in listed for name in names}
    channels = []
    for entry, names in zip(stated, listed, strict=True):
        own = [followers[name].leader if name in followers else name for name in names]
        groups = {couplings.root(name) for name in names}
        left = [name for name in places if name not in taken and couplings.root(name) in groups]
        given = list(dict.fromkeys(own + left))
        indices, moved = ([places[name] for name in joints] for joints in (own, given))
        field = _carried_field(entry, {servo.modes[index] for index in moved}, where)
        shares = CommandShare(couplings, given, names), CommandShare(couplings, names, given)
        channels.append(
            CommandChannel(entry, names, indices, field, moved, None if given == names else shares)
        )
    return channels


def _joints_of_entries(
    stated: list[CommandSection], driven: list[str], mapping: JointMapping, where: str
) -> list[list[str]]:
    """Return each entry's joints. They and the `driven` joints have the driver's names."""
    couplings = mapping.couplings
    known = {name: name for name in (*driven, *couplings.followers(driven))}
    known = {joint: name for joint, name in mapping.renamed.items() if name in known} | known
    for name in (name for entry in stated for name in entry.joints or [] if name not in known):
        raise InputError(f"{where}: the policy drives no joint '{name}'. {suggest(name, known)}")
    listed = [[known[name] for name in entry.joints or []] for entry in stated]
    covered = {couplings.root(name) for names in listed for name in names}
    listed = [names or [x for x in driven if couplings.root(x) not in covered] for names in listed]
    counts = Counter(name for names in listed for name in names)
    for name in known.values():
        if counts[name] > 1 or not counts.keys() & couplings.group(name):
            raise InputError(
                f"{where}: commands '{name}' {counts[name]} times. "
                "Give each of the policy's joints to exactly one entry."
            )
    return listed


def gain_warnings(channels: list[CommandChannel], servo: Servo, path: Path) -> list[str]:
    """Refuse a driver whose stated gains are not the policy's, and warn of one that states none."""
    warnings = []
    for channel in channels:
        settings = channel.settings
        by_torque = settings.interface == "impedance" or channel.field == "effort"
        if by_torque and servo.gravity_compensation and not settings.compensates_gravity:
            warnings.append(
                "The policy trained with its weight cancelled, and no torque for that is sent. The "
                "arm will sag unless its driver does it; if so, state compensates_gravity: true."
            )
        if servo.mode_masks["effort"][channel.indices].any():
            warnings.append(
                "The policy gives efforts. An arm is held up only while the guard runs and has "
                "joint states; a walker's legs are not."
            )
        elif settings.gains:
            _compare_gains(channel, settings.gains, servo, f"{path}: robot.command.gains")
        elif settings.interface in _INTERFACES_TAKING["gains"]:
            warnings.append(
                f"{settings.topic} cannot carry the policy's gains, and the driver's are unknown. "
                "With other gains it will not move as in training. State them as "
                "robot.command.gains."
            )
        elif settings.interface == "gripper_action":
            warnings.append(
                f"{settings.topic} takes no speed, so limits.velocity does not bind "
                f"'{channel.names[0]}'. Set its speed in the gripper's driver."
            )
    return warnings


def check_pose_channel(channel: CommandChannel, model: RobotModel, path: Path) -> None:
    """Raise InputError unless a `pose` entry has every joint that moves the tool, and its frame."""
    for index in set(np.flatnonzero(model.joints_moving(model.tool))) - set(channel.indices):
        raise InputError(
            f"{path}: '{model.joints[index]}' moves the tool, so it must go to "
            f"{channel.settings.topic} too. Give it that joint, or name the tool as robot.tool."
        )
    try:
        model.fixed_pose(channel.settings.frame or "")
    except InputError as error:
        raise InputError(f"{path}: in robot.command, {error}") from None


def _carried_field(settings: CommandSection, modes: set[Any], where: str) -> str:
    """Return what an entry's messages carry, which must match its joints' control `modes`."""
    if not modes:
        raise InputError(f"{where}: no joint is left for {settings.topic}. Give it 'joints'.")
    if settings.interface == "impedance" or settings.interface not in BUILT_IN_INTERFACES:
        sent = settings.topics or QUANTITIES
        for mode in sorted(modes - set(sent)):
            raise InputError(
                f"{where}: the policy gives {_PLURAL[mode]}. Add their topic to 'topics'."
            )
        return "all"
    # A JointState has a field for each mode, so only there can the policy's mode be the default.
    field = settings.field or (min(modes) if settings.interface == "joint_state" else "position")
    if modes != {field}:
        raise InputError(
            f"{where}: {settings.topic} takes {_PLURAL[field]}, but the policy gives its joints "
            f"{' and '.join(_PLURAL[mode] for mode in sorted(modes))}. "
            "Use a controller for what the policy gives, and name that as 'field'; "
            "or use impedance."
        )
    return field


def _compare_gains(channel: CommandChannel, stated: DriverGains, servo: Servo, where: str) -> None:
    for key in ("stiffness", "damping") if channel.field == "position" else ("damping",):
        driver = expand_per_joint(getattr(stated, key), channel.names, f"{where}.{key}")
        trained = getattr(servo, key)[channel.indices]
        for joint in np.flatnonzero(~np.isclose(driver, trained, rtol=GAIN_TOLERANCE)):
            raise InputError(
                f"{where}: the driver's {key} for '{channel.names[joint]}' is {driver[joint]:g}, "
                f"but the policy was trained with {trained[joint]:g}. Set the driver to that."
            )
