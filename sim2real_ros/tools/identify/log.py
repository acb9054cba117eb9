"""Reads a robot's commands and measured motion from a recording, and puts them on one clock."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import IMU, JOINTS, ODOMETRY, WRENCH
from sim2real_ros.inputs.sensor_kind import stamp_of
from sim2real_ros.recording.bag_reader import BagMessage
from sim2real_ros.recording.bag_topics import COMMAND, STATE
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import Imu, JointSample, JointTargets, Odometry, Vector
from sim2real_ros.tools.replay import user_bags

# Stamps are trusted if the interquartile range of the messages' transit times is below this.
_MAX_TRANSIT_SPREAD_S = 0.02
_SAMPLES_BEFORE_FIRST_COMMAND = 100


@dataclass(frozen=True)
class Sample:
    """A joint state, with each other sensor's latest reading. `force` (3,) is the wrist's, in N."""

    joints: JointSample
    imu: Imu | None
    odometry: Odometry | None
    force: Vector | None


@dataclass(frozen=True)
class MotionLog:
    """What a robot was commanded and what it did. All times are in s, on one clock.

    Attributes:
        times: When each sample was recorded.
        samples: The joint states and other readings.
        sent: When each command was sent.
        commands: The commands, as one `JointCommand` whose arrays are (commands, joints).
        segments: The start and end of each span in which the servos had the bundle's gains.
        state_delay: The joint states' transit time by their stamps, or None if those are unusable.
    """

    times: Vector
    samples: list[Sample]
    sent: Vector
    commands: JointCommand
    segments: list[tuple[float, float]]
    state_delay: float | None

    def rows(self, name: str) -> Vector:
        """Return the "position", "velocity" or "effort" of all samples, as (samples, joints)."""
        return np.array([getattr(sample.joints, name) for sample in self.samples])


class _RecordedCommand(NamedTuple):
    time: float  # s, in the bag
    stamp: int  # ns, of the joint state that the command answers
    segment: int
    command: JointCommand


class _LogBuilder:
    """Collects samples and commands from a bag. Add 1 to `segment` at each interruption."""

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        wanted = (IMU, ODOMETRY) if loaded.limits.floating else (WRENCH,)
        available = loaded.available_sources
        self.sensor_by_topic = {available[name]: name for name in wanted if name in available}
        self.sensor_by_topic[loaded.deployment.robot.joint_states] = JOINTS
        self._assembler = loaded.make_assembler()
        self._latest: dict[str, Any] = {}
        self._arrivals: list[float] = []
        self.samples: list[Sample] = []
        self.commands: list[_RecordedCommand] = []
        self.segment = 0
        self._first_ns = 0
        self._driven_seconds = 0.0

    def decode(
        self, messages: Iterable[BagMessage], seconds: float
    ) -> Iterator[tuple[str, Any, float]]:
        """Yield each topic, message and time (s), until the robot was driven for `seconds`."""
        for channel, content, time in messages:
            if self._driven_seconds >= seconds:
                return
            self._first_ns = self._first_ns or time
            with suppress(InputError):
                yield channel.name, decode_message(channel, content), (time - self._first_ns) / 1e9

    def add_reading(self, topic: str, message: Any, now: float) -> None:
        name = self.sensor_by_topic[topic]
        self._latest[name] = reading = self._loaded.sensors[name].decode(message)
        if name == JOINTS and (joints := self._assembler.add(reading, now)):
            imu, odometry, wrench = map(self._latest.get, (IMU, ODOMETRY, WRENCH))
            if not self.commands:
                del self._arrivals[:-_SAMPLES_BEFORE_FIRST_COMMAND]
                del self.samples[:-_SAMPLES_BEFORE_FIRST_COMMAND]
            self._arrivals.append(now)
            self.samples.append(Sample(joints, imu, odometry, wrench and wrench.force))

    def add_command(self, targets: JointTargets, stamp: int, now: float) -> None:
        command = self._loaded.bundle.servo.command(targets)
        if command.finite:
            if self.commands and self.commands[-1].segment == self.segment:
                self._driven_seconds += now - self.commands[-1].time
            self.commands.append(_RecordedCommand(now, stamp, self.segment, command))

    def build(self) -> MotionLog:
        """Return the log on the recorder's clock, less its jitter wherever the stamps allow."""
        times = np.array(self._arrivals)
        stamps = [sample.joints.stamp for sample in self.samples]
        stamp_times = np.array([(stamp - stamps[0]) / 1e9 for stamp in stamps])
        lower, median, upper = np.percentile(times - stamp_times, [25, 50, 75])
        state_delay, time_of_stamp = None, {}
        if upper - lower < _MAX_TRANSIT_SPREAD_S and (np.diff(stamp_times) > 0).all():
            times = stamp_times + median
            state_delay = median + (self._first_ns - stamps[0]) / 1e9
            time_of_stamp = dict(zip(stamps, times.tolist(), strict=True))
        sent, lateness, spans = [], dict[int, float](), dict[int, tuple[float, float]]()
        for now, stamp, segment, _ in self.commands:
            # The first command that answers a joint state was sent when that state arrived.
            sent.append(now - lateness.setdefault(stamp, now - time_of_stamp.get(stamp, now)))
            spans[segment] = (spans.get(segment, (sent[-1], 0.0))[0], sent[-1])
        table = np.array([list(vars(entry.command).values()) for entry in self.commands])
        commands = JointCommand(*table.transpose(1, 0, 2))
        samples = _with_velocities(self.samples, times)
        ordered = np.maximum.accumulate(sent)
        return MotionLog(times, samples, ordered, commands, list(spans.values()), state_delay)


def read_run(
    recording: RecordedRun, loaded: LoadedDeployment, start: float, seconds: float
) -> MotionLog:
    """Read at most `seconds` of driven time from a run folder, from its second `start` on."""
    builder, servo = _LogBuilder(loaded), loaded.bundle.servo
    state_topic, command_topic = map(recording.topic_name, (STATE, COMMAND))
    # A walker may be held up while it starts.
    driven_states = ("active",) if loaded.limits.floating else ("starting", "active")
    # A bag may begin in the middle of a run.
    state = "active"
    messages = recording.messages({*builder.sensor_by_topic, state_topic, command_topic})
    for topic, message, now in builder.decode(messages, seconds):
        if topic == state_topic:
            builder.segment += message.data != "active" or state not in driven_states
            state = message.data
        elif now < start:
            continue
        elif topic != command_topic:
            builder.add_reading(topic, message, now)
        # A frame names the control profile of a swapped-in policy, which has other gains.
        elif state in driven_states and not message.header.frame_id:
            drive = None
            if servo.has_drive:
                drive = np.where(servo.mode_masks["effort"], message.effort, message.velocity)
            builder.add_command(JointTargets(None, message.position, drive), stamp_of(message), now)
        else:
            builder.segment += 1
    if not (builder.commands and builder.samples):
        raise InputError(
            f"{recording.folder}: its policy never drove the robot from second {start:g} on. "
            "Give a run in which it did."
        )
    return builder.build()


def read_bag(bag: Path, loaded: LoadedDeployment, start: float, seconds: float) -> MotionLog:
    """Like `read_run`, but for a plain bag that has the driver's own command topics."""
    builder, commands = _LogBuilder(loaded), user_bags.DriverCommandReader(loaded)
    for entry in loaded.deployment.robot.command:
        if entry.interface == "pose" or entry.is_gripper_action:
            raise InputError(
                f"{loaded.path}: commands a {entry.interface}, from which no joint's target can be "
                "read. Give a run folder, which has the joints' commands."
            )
    present: set[str] = set()
    wanted = {*builder.sensor_by_topic, *commands.channels}
    messages = user_bags.read_messages(bag, loaded.deployment.robot.joint_states, wanted, present)
    for topic, message, now in builder.decode(messages, seconds):
        # A message of another type, or whose fields differ in length, is skipped.
        with suppress(AttributeError, IndexError, ValueError):
            if now >= start and topic in builder.sensor_by_topic:
                builder.add_reading(topic, message, now)
            elif now >= start:
                builder.add_command(commands.on_message(topic, message), stamp_of(message), now)
    needed = [topic for topic, name in builder.sensor_by_topic.items() if name in (JOINTS, IMU)]
    modes = loaded.bundle.servo.modes
    for topic, channels in commands.channels.items():
        if any(modes[index] == field for channel, field in channels for index in channel.indices):
            needed.append(topic)
    if missing := [topic for topic in needed if topic not in present]:
        raise InputError(f"{bag}: {user_bags.describe_missing_topic(missing[0], present)}")
    if not (builder.commands and builder.samples):
        raise InputError(
            f"{bag}: has no whole {'joint state' if builder.commands else 'command'} of the "
            "deployment's joints. Check their names, the types of the topics, and --start."
        )
    return builder.build()


def _with_velocities(samples: list[Sample], times: Vector) -> list[Sample]:
    """Differentiate the positions of the joints whose velocity the driver does not report."""
    position = np.array([sample.joints.position for sample in samples])
    velocity = np.array([sample.joints.velocity for sample in samples])
    reported = velocity.any(axis=0)
    if reported.all() or len(samples) < 2:
        return samples
    derived = np.gradient(position, axis=0) / np.maximum(np.gradient(times), 1e-4)[:, None]
    rows = zip(samples, np.where(reported, velocity, derived), strict=True)
    return [replace(sample, joints=replace(sample.joints, velocity=row)) for sample, row in rows]
