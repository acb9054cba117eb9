"""Running a deployment's policy over a bag that has no journal, as from `ros2 bag record`."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Any

from rosbags.rosbag2 import Reader

from sim2real_ros.control.outlets import Outlet
from sim2real_ros.control.policy_station import PolicyStation
from sim2real_ros.control.setup import Setup
from sim2real_ros.errors import InputError, suggest
from sim2real_ros.records.bag import Channel
from sim2real_ros.records.bag_reader import BagFile, Message
from sim2real_ros.records.codec import decode
from sim2real_ros.replay.targets import TargetLog
from sim2real_ros.robot.messages import READERS
from sim2real_ros.robot.signals import JointTargets, Vector


def run_over(bag: Path, setup: Setup, table: IO[str] | None) -> dict[str, Any]:
    """As if the guard were active throughout. Messages arrive at the times of their recording."""
    topics = {**setup.sources, "joints": setup.deployment.robot.joint_states}
    sources = {topic: source for source, topic in topics.items()}
    outlets = [each for each in setup.outlets if each.field == "position"]
    present: set[str] = set()
    station, log = PolicyStation(setup), TargetLog(setup.model.joints, table)
    began, refused, commanded, pending = None, Counter[str](), None, None
    for message in _messages(bag, {*sources, *(each.settings.topic for each in outlets)}, present):
        if began is None:
            began = message.time
            station.apply("phase", 0.0, "active")
        name, now = message.channel.name, (message.time - began) / 1e9
        try:
            content = decode(message.channel, message.content)
            if name not in sources:
                commanded = _commanded(setup, outlets, name, content, commanded)
                station.apply("command", now, JointTargets(None, commanded))
            elif tick := station.apply(sources[name], now, READERS[sources[name]](content)):
                # A tick is compared with the command that followed it.
                if pending:
                    log.add(*pending, commanded)
                asked = setup.bundle.servo.demand(tick.setpoint.position, tick.setpoint.drive)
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


def _commanded(
    setup: Setup, outlets: list[Outlet], topic: str, message: Any, before: Vector | None
) -> Vector:
    position, wiring = (setup.bundle.servo.home if before is None else before).copy(), setup.wiring
    for outlet in (each for each in outlets if each.settings.topic == topic):
        if hasattr(message, "points"):
            given = dict(zip(message.joint_names, message.points[-1].positions, strict=True))
        elif hasattr(message, "name"):
            given = dict(zip(message.name, message.position, strict=True))
        else:
            given = dict(zip(outlet.names, message.data, strict=True))
        for name, index in zip(outlet.names, outlet.indices, strict=True):
            if name in given:
                position[index] = wiring.sign[index] * given[name] + wiring.offset[index]
    return position


def _obstacle(station: PolicyStation, topics: dict[str, str], present: set[str]) -> str:
    for source in ["joints", *station.loop.inbox.lacking(0.0, station.loop.crew.live.needs)]:
        if topics[source] not in present:
            hint = suggest(topics[source], sorted(present)) if present else "It has no topics."
            return f"the bag has no {topics[source]}. Name the topic in the deployment. {hint}"
    return (
        f"no message on {topics['joints']} has all that the deployment needs of its joints. "
        "Check their names, and the types of the topics."
    )


def _messages(bag: Path, wanted: Collection[str], present: set[str]) -> Iterator[Message]:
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


def _indexed(bag: Path, wanted: Collection[str], present: set[str]) -> Iterator[Message]:
    try:
        with Reader(bag) as reader:
            present.update(each.topic for each in reader.connections)
            connections = [each for each in reader.connections if each.topic in wanted]
            for each, time, content in reader.messages(connections) if connections else ():
                yield Message(Channel(each.topic, each.msgtype, ""), content, time)
    except Exception as error:  # Its readers raise those of SQLite, YAML and the decompressors.
        raise InputError(
            f"{bag}: cannot be read as a ROS 2 bag ({' '.join(str(error).split())}). "
            "Give the folder that has its metadata.yaml."
        ) from None
