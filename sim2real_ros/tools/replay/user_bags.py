"""Reads a bag with no journal, as `ros2 bag record` writes, and runs a policy over it."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any

from rosbags.rosbag2 import Reader

from sim2real_ros.config.command_channels import CommandChannel
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.inputs.pose_sensor import PoseSensor, StampedPose
from sim2real_ros.inputs.transforms import TF_STATIC_TOPIC, TF_TOPIC, TfResolver, transforms_of
from sim2real_ros.recording.bag_reader import BagFile, BagMessage
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.ros.names import simulated_name
from sim2real_ros.runtime.events import CommandSent, GuardStateChanged, SensorReading
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.safety.states import GuardState
from sim2real_ros.tools.replay.comparison import TargetComparison

# The field of a JointTrajectoryPoint for each field of a JointState.
_POINT_FIELDS = {"position": "positions", "velocity": "velocities", "effort": "effort"}


class DriverCommandReader:
    """Decodes the messages on a robot's command topics into joint targets.

    Attributes:
        channels: For each command topic, the channels and command fields that it carries.
        targets: What has been commanded so far, in the model's joint order, signs and offsets.
    """

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._mapping = loaded.joint_mapping
        servo = loaded.bundle.servo
        self.channels: dict[str, list[tuple[CommandChannel, str]]] = {}
        for channel in loaded.channels:
            settings = channel.settings
            single = [(channel.field, settings.topic)]
            for field, topic in settings.topics.items() if settings.topics else single:
                if field in _POINT_FIELDS and settings.interface != "pose":
                    self.channels.setdefault(topic, []).append((channel, field))
        self.targets = JointTargets(None, servo.home, 0 * servo.home if servo.has_drive else None)
        self._modes = servo.modes

    def on_message(self, topic: str, message: Any) -> JointTargets:
        """Apply a trajectory, joint state or array message to `targets`, and return them."""
        position, drive = self.targets.position.copy(), self.targets.drive_or_zero.copy()
        mapping = self._mapping
        for channel, field in self.channels[topic]:
            if hasattr(message, "points"):
                last_point = message.points[-1]
                names, values = message.joint_names, getattr(last_point, _POINT_FIELDS[field])
            elif hasattr(message, "name"):
                names, values = message.name, getattr(message, field)
            else:
                names, values = channel.names, message.data
            given = dict(zip(names, values, strict=True))
            for index in channel.moved:
                name, sign = mapping.names[index], mapping.sign[index]
                mimic = mapping.couplings.follow(name, [name] if name in given else given)
                if mimic and field == "position":
                    value = mimic.position(given[mimic.leader])
                    position[index] = sign * value + mapping.offset[index]
                elif mimic and field == self._modes[index]:
                    ratio = mimic.multiplier if field == "velocity" else 1 / mimic.multiplier
                    drive[index] = sign * ratio * given[mimic.leader]
        self.targets = JointTargets(None, position, None if self.targets.drive is None else drive)
        return self.targets


class _BagFeed:
    """Passes a bag's sensor messages to a runtime, with each pose placed by the bag's own TF.

    `topics` has each sensor's topic, by its name. Several may share one.

    Attributes:
        tf_topics: The further topics that it takes.
        refused_poses: How many poses were refused, by topic.
        last_refusal: Why the last of them was.
    """

    def __init__(self, loaded: LoadedDeployment, topics: dict[str, str]) -> None:
        self._loaded, self._topics = loaded, topics
        self._tf = TfResolver(loaded.model)
        has_poses = any(isinstance(loaded.sensors[name], PoseSensor) for name in loaded.sources)
        self.tf_topics = (TF_TOPIC, TF_STATIC_TOPIC) if has_poses else ()
        self.refused_poses = Counter[str]()
        self.last_refusal: str | None = None

    def deliver(
        self, runtime: PolicyRuntime, topic: str, message: Any, now: float
    ) -> TickResult | None:
        """Take a message that was recorded at `now` (s), and return any tick that it starts."""
        sources, tick = [name for name, other in self._topics.items() if other == topic], None
        if not sources:
            self._tf.on_transforms(transforms_of(message), topic == TF_STATIC_TOPIC, now)
        for source in sources:
            if type(reading := self._loaded.sensors[source].decode(message)) is StampedPose:
                self._deliver_pose(runtime, source, partial(self._tf.offer, source, reading), now)
            else:
                tick = runtime.handle(SensorReading(source, reading), now)
        for name in self._tf.waiting_sensors:
            self._deliver_pose(runtime, name, partial(self._tf.take, name), now)
        return tick

    def _deliver_pose(
        self,
        runtime: PolicyRuntime,
        source: str,
        get_pose: Callable[[float], StampedPose | None],
        now: float,
    ) -> None:
        try:
            if pose := get_pose(now):
                runtime.handle(SensorReading(source, pose, pose.stamp), now)
        except InputError as error:
            topic = self._loaded.sources[source]
            self.refused_poses[topic] += 1
            self.last_refusal = f"a message on {topic} was refused, as {error}"


def describe_missing_topic(topic: str, present: Collection[str]) -> str:
    """Return an error message that suggests a similar topic among those `present`."""
    hint = suggest(topic, sorted(present)) if present else "It has no topics."
    return f"the bag has no {topic}. Name the topic in the deployment. {hint}"


def read_messages(
    bag: Path, joint_topic: str, wanted: Collection[str], present: set[str]
) -> Iterator[BagMessage]:
    """Yield the `wanted` topics of an MCAP or sqlite3 bag. Add every topic's name to `present`.

    If nothing was recorded on `joint_topic`, a simulated graph's topics are read under the names
    that the deployment gives them.
    """
    renamed: dict[str, str] = {}
    if next(_read_stored(bag, {joint_topic}, present), None) is None:
        renamed = _simulated_topics(bag, joint_topic, wanted, present)
    present.update(renamed.values())
    stored = {*wanted} - {*renamed.values()} | {*renamed}
    for channel, content, time in _read_stored(bag, stored, present):
        name = renamed.get(channel.name, channel.name)
        yield BagMessage(replace(channel, name=name), content, time)


def _simulated_topics(
    bag: Path, joint_topic: str, wanted: Collection[str], present: set[str]
) -> dict[str, str]:
    """Map each of a simulated graph's topics in the bag to the `wanted` one that it stands for."""
    ending = f"/{simulated_name(joint_topic)}"
    namespaces = sorted(name.removesuffix(ending) for name in present if name.endswith(ending))
    if len(namespaces) > 1:
        raise InputError(
            f"{bag}: has the simulated robots of {' and '.join(namespaces)}. "
            "Record one, or name its topics in the deployment."
        )
    names = {f"{space}/{simulated_name(topic)}": topic for space in namespaces for topic in wanted}
    return {name: topic for name, topic in names.items() if name in present}


def _read_stored(bag: Path, wanted: Collection[str], present: set[str]) -> Iterator[BagMessage]:
    paths = sorted(bag.glob("*.mcap")) if bag.is_dir() else [bag]
    files = [BagFile(path) for path in paths if path.suffix != ".db3"]
    if all(file.finished for file in files) and (not files or (bag / "metadata.yaml").is_file()):
        yield from _read_indexed(bag, wanted, present)
        return
    # A killed recorder leaves no index, which rosbags needs.
    for message in (message for file in files for message in file.messages()):
        present.add(message.channel.name)
        if message.channel.name in wanted:
            yield message


def _read_indexed(bag: Path, wanted: Collection[str], present: set[str]) -> Iterator[BagMessage]:
    try:
        with Reader(bag) as reader:
            present.update(reader.topics)
            connections = [source for source in reader.connections if source.topic in wanted]
            for source, time, content in reader.messages(connections) if connections else ():
                channel = Channel(source.topic, source.msgtype, source.msgdef.data)
                yield BagMessage(channel, content, time)
    except Exception as error:  # rosbags passes on the errors of SQLite, YAML and zstd.
        raise InputError(
            f"{bag}: cannot be read as a ROS 2 bag ({' '.join(str(error).split())}). "
            "Give the folder that has its metadata.yaml."
        ) from None


def run_policy_over_bag(
    bag: Path, loaded: LoadedDeployment, table: IO[str] | None
) -> dict[str, Any]:
    """Run a policy over a bag's sensor messages, and return the JSON object of `replay`.

    The guard counts as active throughout, and each message arrives at its recorded time. The
    policy's targets are compared with the bag's commands, and written to `table` as CSV.
    """
    topics = {**loaded.sources, JOINTS: loaded.deployment.robot.joint_states}
    commands = DriverCommandReader(loaded)
    present: set[str] = set()
    runtime, servo = PolicyRuntime(loaded), loaded.bundle.servo
    runtime.handle(GuardStateChanged(GuardState.ACTIVE), 0.0)
    comparison = TargetComparison(loaded.model.joints, table)
    refused = Counter[str]()
    began = commanded = pending = None
    feed = _BagFeed(loaded, topics)
    wanted = {*topics.values(), *commands.channels, *feed.tf_topics}
    for message in read_messages(bag, topics[JOINTS], wanted, present):
        began = message.time if began is None else began
        name, now = message.channel.name, (message.time - began) / 1e9
        try:
            content = decode_message(message.channel, message.content)
            if name in commands.channels:
                targets = commands.on_message(name, content)
                commanded = servo.commanded_values(targets.position, targets.drive)
                runtime.handle(CommandSent(targets), now)
                continue
            if tick := feed.deliver(runtime, name, content, now):
                # A tick is compared with the command that followed it.
                if pending:
                    comparison.add(*pending, commanded)
                setpoint = servo.commanded_values(tick.setpoint.position, tick.setpoint.drive)
                pending = (tick.number, now, setpoint)
        except (InputError, AttributeError, IndexError, ValueError):
            refused[name] += 1
    refused.update(feed.refused_poses)
    if pending is None:
        cause = feed.last_refusal or _why_no_tick(runtime, topics, present)
        raise InputError(f"{bag}: the policy never ran, as {cause}")
    comparison.add(*pending, commanded)
    return {
        "ticks": runtime.ticks,
        "identical": None,
        "first_divergence": None,
        "differences": comparison.summary(),
        "refused": dict(refused),
    }


def _why_no_tick(runtime: PolicyRuntime, topics: dict[str, str], present: set[str]) -> str:
    for source in [JOINTS, *runtime.inputs.missing(0.0, runtime.live_policy.required_inputs)]:
        if topics[source] not in present:
            return describe_missing_topic(topics[source], present)
    return (
        f"no message on {topics[JOINTS]} has all that the deployment needs of its joints. "
        "Check their names, and the types of the topics."
    )
