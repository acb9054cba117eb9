"""Reads the ticks in a run's journal into arrays, with a row for each tick."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.recording.event_codec import decode_vector
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.runtime.events import SensorReading
from sim2real_ros.tools.replay.journal_reader import JournalReader
from sim2real_ros.tools.replay.replayer import refuse_unfit_journal

_SCALARS = {"time": float, "tick": int, "phase": str, "fingerprint": str}
_JOINT_VECTORS = ("joint_position", "joint_velocity", "targets")
_POLICY_VECTORS = ("observation", "action")


@refuse_unfit_journal()
def read_ticks(recording: RecordedRun, start: float, end: float) -> dict[str, NDArray[Any]]:
    """Return the ticks from `start` to `end` (s since 1970). docs/api.md lists the arrays."""
    loaded = load_deployment(recording.deployment)
    rows: list[dict[str, Any]] = []
    for time, sample, tick in _recorded_ticks(recording, loaded):
        if time > end:
            break
        if time >= start:
            rows.append({"time": time} | _decode_tick(tick, sample, loaded))
    joints = loaded.model.joints
    arrays: dict[str, NDArray[Any]] = {"joint_names": np.array(joints)}
    arrays |= {key: np.array([row[key] for row in rows], kind) for key, kind in _SCALARS.items()}
    arrays |= {key: _stack([row[key] for row in rows], len(joints)) for key in _JOINT_VECTORS}
    arrays |= {key: _stack([row[key] for row in rows], 0) for key in _POLICY_VECTORS}
    return arrays


def _recorded_ticks(
    recording: RecordedRun, loaded: LoadedDeployment
) -> Iterator[tuple[float, JointSample | None, dict[str, Any]]]:
    """Yield each tick's time (s), the joint state that began it if any did, and its record."""
    reader, assembler = JournalReader(recording, loaded, "policy"), loaded.make_assembler()
    # No other sensor's messages need to be decoded.
    reader.topics = {JOINTS: reader.topics[JOINTS]}
    for page in reader.pages():
        for kind, now, fields, output in page.events:
            time, sample = page.bag_time(now), None
            if kind == SensorReading.kind and fields["source"] == JOINTS:
                message = reader.find_message((JOINTS, fields["stamp"], fields["checksum"]), time)
                sample = assembler.add(message.value, now) if message else None
            if output and "tick" in output:
                yield time / 1e9, sample, output


def _decode_tick(
    tick: dict[str, Any], sample: JointSample | None, loaded: LoadedDeployment
) -> dict[str, Any]:
    def vector(key: str) -> Vector | None:
        return decode_vector(tick[key]) if key in tick else None

    position = decode_vector(tick["setpoint"])
    return {
        "tick": tick["tick"],
        "phase": tick["phase"],
        "fingerprint": tick.get("policy", loaded.bundle.fingerprint),
        "joint_position": sample and sample.position.copy(),
        "joint_velocity": sample and sample.velocity.copy(),
        "targets": loaded.bundle.servo.commanded_values(position, vector("drive")),
        "observation": vector("observation"),
        "action": vector("action"),
    }


def _stack(vectors: list[Vector | None], min_size: int) -> Vector:
    """Return the vectors as rows. NaN fills those that are absent, or shorter than the longest."""
    size = max([min_size, *(len(vector) for vector in vectors if vector is not None)])
    array = np.full((len(vectors), size), np.nan)
    for row, vector in zip(array, vectors, strict=True):
        if vector is not None:
            row[: len(vector)] = vector
    return array
