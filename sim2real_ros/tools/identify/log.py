"""What a bag says that the robot was asked and what it did, on one clock."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import READERS, stamp_of
from sim2real_ros.recording.bag_reader import BagMessage
from sim2real_ros.recording.bag_topics import COMMAND, STATE
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import Imu, JointSample, JointTargets, Odometry, Vector
from sim2real_ros.tools.replay.user_bags import (
    DriverCommandReader,
    describe_missing_topic,
    read_messages,
)

# Stamps are believed if half of the messages took the same time to come, within this (s).
_STEADY = 0.02


@dataclass(frozen=True)
class Sample:
    """A joint state, with the newest word of each other sensor. `force` (3,) is the wrist's."""

    joints: JointSample
    imu: Imu | None
    odometry: Odometry | None
    force: Vector | None


@dataclass(frozen=True)
class MotionLog:
    """Times are in s. `commands` has a row for each time in `sent`, and `stretches` are the spans
    in which the servos had the bundle's gains. `state_delay` is as the stamps have it, or None.
    """

    times: Vector
    samples: list[Sample]
    sent: Vector
    commands: JointCommand
    stretches: list[tuple[float, float]]
    state_delay: float | None

    def rows(self, name: str) -> Vector:
        """(samples, joints) of position, velocity or effort."""
        return np.array([getattr(each.joints, name) for each in self.samples])


@dataclass
class _Reader:
    loaded: LoadedDeployment
    arrivals: list[float] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    # The time of each command in the bag, its stamp, its stretch's number, and itself.
    commands: list[tuple[float, int, int, JointCommand]] = field(default_factory=list)
    newest: dict[str, Any] = field(default_factory=dict)
    stretch: int = 0
    began: int = 0

    def __post_init__(self) -> None:
        loaded = self.loaded
        wanted = ("imu", "odometry") if loaded.limits.floating else ("wrench",)
        self.sources = {
            loaded.available_sources[each]: each
            for each in wanted
            if each in loaded.available_sources
        }
        self.sources[loaded.deployment.robot.joint_states] = "joints"
        self._assembler = loaded.make_assembler()
        self.seconds = 0.0

    def decoded(
        self, messages: Iterable[BagMessage], most: float
    ) -> Iterator[tuple[str, Any, float]]:
        """Each topic, message and second, until the robot has been driven for `most` seconds."""
        for channel, content, time in messages:
            if self.seconds >= most:
                return
            self.began = self.began or time
            with suppress(InputError):
                yield channel.name, decode_message(channel, content), (time - self.began) / 1e9

    def sense(self, topic: str, content: Any, now: float) -> None:
        source = self.sources[topic]
        self.newest[source] = value = READERS[source](content)
        if source == "joints" and (joints := self._assembler.add(value, now)):
            imu, odometry, wrench = map(self.newest.get, ("imu", "odometry", "wrench"))
            # Only the last few are needed from before the robot is driven.
            if not self.commands:
                del self.arrivals[:-100], self.samples[:-100]
            self.arrivals.append(now)
            self.samples.append(Sample(joints, imu, odometry, wrench and wrench.force))

    def command(self, targets: JointTargets, stamp: int, now: float) -> None:
        if not (command := self.loaded.bundle.servo.command(targets)).finite:
            return
        if self.commands and self.commands[-1][2] == self.stretch:
            self.seconds += now - self.commands[-1][0]
        self.commands.append((now, stamp, self.stretch, command))


def read_run(
    recording: RecordedRun, loaded: LoadedDeployment, start: float, seconds: float
) -> MotionLog:
    """At most `seconds` of driven time, from that second of the recording on."""
    reader, state, command = (
        _Reader(loaded),
        recording.topic_name(STATE),
        recording.topic_name(COMMAND),
    )
    # A walker may be held up while it starts. A bag may begin in the middle of a run.
    driven = ("active",) if loaded.limits.floating else ("starting", "active")
    phase, servo = "active", loaded.bundle.servo
    messages = recording.messages({*reader.sources, state, command})
    for topic, content, now in reader.decoded(messages, seconds):
        if topic == state:
            reader.stretch += content.data != "active" or phase not in driven
            phase = content.data
        elif now < start:
            continue
        elif topic != command:
            reader.sense(topic, content, now)
        # A named tuning has other gains: those of a policy that was swapped in.
        elif phase in driven and not content.header.frame_id:
            drive = None
            if servo.has_drive:
                drive = np.where(servo.mode_masks["effort"], content.effort, content.velocity)
            reader.command(JointTargets(None, content.position, drive), stamp_of(content), now)
        else:
            reader.stretch += 1
    if not (reader.commands and reader.samples):
        raise InputError(
            f"{recording.folder}: its policy never drove the robot from second {start:g} on. "
            "Give a run in which it did."
        )
    return _on_one_clock(reader)


def read_bag(bag: Path, loaded: LoadedDeployment, start: float, seconds: float) -> MotionLog:
    reader, commands, present = _Reader(loaded), DriverCommandReader(loaded), set[str]()
    if any(each.settings.interface == "pose" for each in loaded.channels):
        raise InputError(
            f"{loaded.path}: commands a pose, from which no joint's target can be read. "
            "Give a run folder, which has the joints' commands."
        )
    messages = read_messages(bag, {*reader.sources, *commands.channels}, present)
    for topic, content, now in reader.decoded(messages, seconds):
        # A message of another type, or with fields of unlike lengths, is passed over.
        with suppress(AttributeError, IndexError, ValueError):
            if now >= start and topic in reader.sources:
                reader.sense(topic, content, now)
            elif now >= start:
                reader.command(commands.on_message(topic, content), stamp_of(content), now)
    needed = [t for t, source in reader.sources.items() if source in ("joints", "imu")]
    driven = [topic for topic, outlets in commands.channels.items() if _drives(outlets, loaded)]
    for topic in (topic for topic in (*needed, *driven) if topic not in present):
        raise InputError(f"{bag}: {describe_missing_topic(topic, present)}")
    if not (reader.commands and reader.samples):
        raise InputError(
            f"{bag}: has no whole {'joint state' if reader.commands else 'command'} of the "
            "deployment's joints. Check their names, the types of the topics, and --start."
        )
    return _on_one_clock(reader)


def _drives(outlets: list[tuple[Any, str]], loaded: LoadedDeployment) -> bool:
    return any(loaded.bundle.servo.modes[i] == field for x, field in outlets for i in x.indices)


def _on_one_clock(reader: _Reader) -> MotionLog:
    """The recorder's clock, with its own lateness taken out wherever stamps allow."""
    times = np.array(reader.arrivals)
    stamps = [each.joints.stamp for each in reader.samples]
    own = np.array([(stamp - stamps[0]) / 1e9 for stamp in stamps])
    quarter, middle, upper = np.percentile(times - own, [25, 50, 75])
    state_delay, of_stamp = None, {}
    if upper - quarter < _STEADY and (np.diff(own) > 0).all():
        times, state_delay = own + middle, middle + (reader.began - stamps[0]) / 1e9
        of_stamp = dict(zip(stamps, times.tolist(), strict=True))
    sent, lateness, spans = [], dict[int, float](), dict[int, tuple[float, float]]()
    for now, stamp, stretch, _ in reader.commands:
        # The guard's command has the stamp of the joint state that it answers.
        sent.append(now - lateness.setdefault(stamp, now - of_stamp.get(stamp, now)))
        spans[stretch] = (spans.get(stretch, (sent[-1], 0.0))[0], sent[-1])
    table = np.array([list(vars(each[3]).values()) for each in reader.commands])
    commands = JointCommand(*table.transpose(1, 0, 2))
    ordered = np.maximum.accumulate(sent)
    samples = _with_velocities(reader.samples, times)
    return MotionLog(times, samples, ordered, commands, list(spans.values()), state_delay)


def _with_velocities(samples: list[Sample], times: Vector) -> list[Sample]:
    """Those that the driver does not report come from the positions."""
    position, velocity = np.transpose(
        [(x.joints.position, x.joints.velocity) for x in samples], (1, 0, 2)
    )
    reported = velocity.any(axis=0)
    if reported.all() or len(samples) < 2:
        return samples
    derived = np.gradient(position, axis=0) / np.maximum(np.gradient(times), 1e-4)[:, None]
    rows = zip(samples, np.where(reported, velocity, derived), strict=True)
    return [replace(x, joints=replace(x.joints, velocity=row)) for x, row in rows]
