"""Reading a bag that someone else's recorder wrote, such as `ros2 bag record`."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from rosbags.rosbag2 import Reader

from sim2real_ros.config.command_channels import CommandChannel
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.inputs.built_in import READERS
from sim2real_ros.recording.bag_reader import BagFile, BagMessage
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.tools.replay.comparison import TargetComparison

_OF_POINTS = {"position": "positions", "velocity": "velocities", "effort": "effort"}


class DriverCommandReader:
    """What a driver's command topics have asked so far, in the model's terms."""

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._wiring, servo = loaded.joint_mapping, loaded.bundle.servo
        self.channels: dict[str, list[tuple[CommandChannel, str]]] = {}
        for outlet in loaded.channels:
            settings = outlet.settings
            topics = (
                settings.topics.items() if settings.topics else [(outlet.field, settings.topic)]
            )
            for field, topic in topics:
                if field in _OF_POINTS and settings.interface != "pose":
                    self.channels.setdefault(topic, []).append((outlet, field))
        self.targets = JointTargets(None, servo.home, 0 * servo.home if servo.has_drive else None)
        self._modes = servo.modes

    def on_message(self, topic: str, message: Any) -> JointTargets:
        position, drive = self.targets.position.copy(), self.targets.drive_or_zero.copy()
        for outlet, field in self.channels[topic]:
            if hasattr(message, "points"):
                names, values = message.joint_names, getattr(message.points[-1], _OF_POINTS[field])
            elif hasattr(message, "name"):
                names, values = message.name, getattr(message, field)
            else:
                names, values = outlet.names, message.data
            given = dict(zip(names, values, strict=True))
            for name, index in zip(outlet.names, outlet.indices, strict=True):
                value = self._wiring.sign[index] * given.get(name, np.nan)
                if name in given and field == "position":
                    position[index] = value + self._wiring.offset[index]
                elif name in given and field == self._modes[index]:
                    drive[index] = value
        self.targets = JointTargets(None, position, None if self.targets.drive is None else drive)
        return self.targets


def describe_missing_topic(topic: str, present: Collection[str]) -> str:
    hint = suggest(topic, sorted(present)) if present else "It has no topics."
    return f"the bag has no {topic}. Name the topic in the deployment. {hint}"


def read_messages(bag: Path, wanted: Collection[str], present: set[str]) -> Iterator[BagMessage]:
    """`present` is given the name of every topic that it has."""
    paths = sorted(bag.glob("*.mcap")) if bag.is_dir() else [bag] * (bag.suffix != ".db3")
    files = [BagFile(path) for path in paths]
    if all(each.finished for each in files) and (not files or (bag / "metadata.yaml").is_file()):
        yield from _indexed(bag, wanted, present)
        return
    # A killed recorder leaves no index, which rosbags needs.
    for message in (message for file in files for message in file.messages()):
        present.add(message.channel.name)
        if message.channel.name in wanted:
            yield message


def _indexed(bag: Path, wanted: Collection[str], present: set[str]) -> Iterator[BagMessage]:
    try:
        with Reader(bag) as reader:
            present.update(each.topic for each in reader.connections)
            connections = [each for each in reader.connections if each.topic in wanted]
            for each, time, content in reader.messages(connections) if connections else ():
                yield BagMessage(Channel(each.topic, each.msgtype, ""), content, time)
    except Exception as error:  # Its readers raise those of SQLite, YAML and the decompressors.
        raise InputError(
            f"{bag}: cannot be read as a ROS 2 bag ({' '.join(str(error).split())}). "
            "Give the folder that has its metadata.yaml."
        ) from None


# Running a deployment's policy over a bag that has no journal, as from `ros2 bag record`.


def run_policy_over_bag(
    bag: Path, loaded: LoadedDeployment, table: IO[str] | None
) -> dict[str, Any]:
    """As if the guard were active throughout. Messages arrive at the times of their recording."""
    topics = {**loaded.sources, "joints": loaded.deployment.robot.joint_states}
    sources = {topic: source for source, topic in topics.items()}
    commands = DriverCommandReader(loaded)
    present: set[str] = set()
    station, log = PolicyRuntime(loaded), TargetComparison(loaded.model.joints, table)
    began, refused, commanded, pending = None, Counter[str](), None, None
    for message in read_messages(bag, {*sources, *commands.channels}, present):
        if began is None:
            began = message.time
            station.apply("phase", 0.0, "active")
        name, now = message.channel.name, (message.time - began) / 1e9
        try:
            content = decode_message(message.channel, message.content)
            if name not in sources:
                targets = commands.on_message(name, content)
                commanded = loaded.bundle.servo.commanded_values(targets.position, targets.drive)
                station.apply("command", now, targets)
            elif tick := station.apply(sources[name], now, READERS[sources[name]](content)):
                # A tick is compared with the command that followed it.
                if pending:
                    log.add(*pending, commanded)
                asked = loaded.bundle.servo.commanded_values(
                    tick.setpoint.position, tick.setpoint.drive
                )
                pending = (tick.number, now, asked)
        except (InputError, AttributeError, IndexError, ValueError):
            refused[name] += 1
    if pending is None:
        raise InputError(f"{bag}: the policy never ran, as {_obstacle(station, topics, present)}")
    log.add(*pending, commanded)
    return {
        "ticks": station.ticks,
        "identical": None,
        "first_divergence": None,
        "differences": log.summary(),
        "refused": dict(refused),
    }


def _obstacle(station: PolicyRuntime, topics: dict[str, str], present: set[str]) -> str:
    for source in [
        "joints",
        *station.loop.inputs.missing(0.0, station.loop.swaps.live.required_inputs),
    ]:
        if topics[source] not in present:
            return describe_missing_topic(topics[source], present)
    return (
        f"no message on {topics['joints']} has all that the deployment needs of its joints. "
        "Check their names, and the types of the topics."
    )
