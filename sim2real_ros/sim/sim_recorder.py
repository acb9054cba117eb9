"""Recording lock-step trials as the recorder node would, with no ROS."""

import json
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import MESSAGE_TYPES
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.archive import archive_swapped_bundle, write_archive
from sim2real_ros.recording.digest import DigestWriter
from sim2real_ros.recording.message_codec import encode_message, standard_channel
from sim2real_ros.recording.recorder import Recorder
from sim2real_ros.recording.run_folder import ATTEMPT_INCIDENT, FAULT_INCIDENT, new_run_folder
from sim2real_ros.residual.weights import Weights
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.statistics import Trial

_NAMESPACE = "/sim2real"
_FLUSH_NS = 500_000_000


class SimRecorder:
    """`now` is in ns, and runs on through the episodes, as the count of `ticks` does."""

    def __init__(
        self, loaded: LoadedDeployment, record_dir: Path, site: str, began: int | None = None
    ) -> None:
        """It `began` now, unless a time is given."""
        self.folder = new_run_folder(record_dir)
        try:
            write_archive(self.folder, loaded, _NAMESPACE, site)
        except OSError as error:
            raise InputError(f"{self.folder}: {error.strerror}. Choose another folder.") from None
        self._loaded = loaded
        self._recorder = Recorder(
            self.folder, loaded.deployment.record, DigestWriter(loaded, _NAMESPACE)
        )
        self._topics = {**loaded.available_sources, "joints": loaded.deployment.robot.joint_states}
        self.now = self._flushed_at = began or time.time_ns()
        self.ticks = 0

    def advance(self, now: int) -> None:
        self.now = now
        if now - self._flushed_at >= _FLUSH_NS:
            self._flushed_at = now
            self._recorder.flush(now)

    def journal_writer(self, node: str) -> Callable[[str], None]:
        return lambda page: self._text(bag_topics.JOURNALS[node], page)

    def write_reading(self, source: str, value: Any, stamp: int) -> None:
        if source in self._topics:
            fields = _FIELDS[source](value)
            fields["header"] = _header(stamp, getattr(value, "frame", ""))
            self._write(self._topics[source], MESSAGE_TYPES[source][0], fields)

    def write_tick(self, tick: TickResult) -> None:
        self.ticks = tick.number
        self.write_targets(bag_topics.SETPOINT, tick.setpoint)
        self._text(
            bag_topics.TICK, bag_topics.encode_tick_record(tick, self._loaded.bundle.fingerprint)
        )
        if tick.outcome:
            self._text(bag_topics.OUTCOME, json.dumps(asdict(tick.outcome)))

    def write_targets(self, topic: str, targets: JointTargets) -> None:
        command = self._loaded.bundle.servo.command(targets)
        fields = {"name": self._loaded.model.joints, "position": command.position}
        if targets.drive is not None:
            fields |= {"velocity": command.velocity, "effort": command.effort}
        header = _header(targets.stamp or self.now, targets.profile)
        self._write(topic, MESSAGE_TYPES["joints"][0], {"header": header, **fields})

    def write_weights(self, weights: Weights) -> None:
        content = np.frombuffer(weights.encode(), np.uint8)
        self._write(bag_topics.WEIGHTS, "std_msgs/msg/UInt8MultiArray", {"data": content})

    def archive_bundle(self, bundle: Bundle) -> None:
        archive_swapped_bundle(self.folder, bundle)

    def write_state(self, state: GuardState) -> None:
        self._text(bag_topics.STATE, state.public_name)
        if state is GuardState.FAULT:
            self._recorder.begin_incident(FAULT_INCIDENT, self.now)

    def write_trial(self, trial: Trial) -> None:
        self._text(bag_topics.TRIAL, json.dumps(asdict(trial), default=lambda value: value.item()))

    def mark_failed_attempt(self) -> None:
        self._recorder.begin_incident(ATTEMPT_INCIDENT, self.now)

    def close(self) -> str | None:
        """Gives what was lost, if anything was."""
        recorder = self._recorder
        recorder.flush(self.now, closing=True)
        if recorder.dropped_count or recorder.problem:
            return f"{recorder.dropped_count} messages were not recorded: {recorder.problem or 'no room'}"
        return None

    def _text(self, topic: str, text: str) -> None:
        self._write(topic, "std_msgs/msg/String", {"data": text})

    def _write(self, topic: str, type_name: str, fields: dict[str, Any]) -> None:
        channel = standard_channel(bag_topics.recorded_name(_NAMESPACE, topic), type_name)
        self._recorder.write(channel, encode_message(type_name, fields), self.now)


def _header(stamp: int, frame: str = "") -> dict[str, Any]:
    seconds, rest = divmod(stamp, 1_000_000_000)
    return {"stamp": {"sec": seconds, "nanosec": rest}, "frame_id": frame}


def _axes(values: Vector) -> dict[str, float]:
    return dict(zip("xyzw", values.tolist(), strict=False))


_FIELDS: dict[str, Callable[[Any], dict[str, Any]]] = {
    "joints": lambda state: {"name": state.names, **vars(state)},
    "imu": lambda imu: {
        "orientation": _axes(imu.quaternion_xyzw),
        "angular_velocity": _axes(imu.gyro),
    },
    "odometry": lambda odometry: {
        "child_frame_id": odometry.frame,
        "twist": {"twist": {"linear": _axes(odometry.linear)}},
    },
    "wrench": lambda felt: {"wrench": {"force": _axes(felt.force), "torque": _axes(felt.torque)}},
    "velocity": lambda command: {
        "linear": _axes(command.value * [1, 1, 0]),
        "angular": _axes(command.value * [0, 0, 1]),
    },
    "goal": lambda goal: {
        "pose": {"position": _axes(goal.position), "orientation": _axes(goal.quaternion_xyzw)}
    },
    "camera": lambda frame: {
        **dict(zip(("height", "width"), frame.pixels.shape, strict=False)),
        **{"encoding": "rgb8", "step": frame.pixels[0].size, "data": frame.pixels.ravel()},
    },
}
