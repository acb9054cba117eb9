"""Records a lock-step run as the recorder node would, with no ROS."""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.inputs.sensor_kind import header_fields
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.archive import archive_swapped_bundle, write_archive
from sim2real_ros.recording.digest import DigestWriter
from sim2real_ros.recording.incident_trigger import attempt_cause
from sim2real_ros.recording.message_codec import TYPE_STORE, encode_message, standard_channel
from sim2real_ros.recording.recorder import Recorder
from sim2real_ros.recording.run_folder import ATTEMPT_INCIDENT, FAULT_INCIDENT, new_run_folder
from sim2real_ros.residual.weights import Weights
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.safety.faults import Fault
from sim2real_ros.safety.states import GuardState
from sim2real_ros.sim.statistics import Trial

_NAMESPACE = "/sim2real"
_FLUSH_INTERVAL_NS = 500_000_000


class SimRecorder:
    """Writes a run folder from lock-step trials, with the topics and messages of a live run.

    Args:
        loaded: The deployment, which is archived in the folder.
        record_dir: Where to make the run folder.
        site: The site's name, for reports.
        began: The time at which the run starts, in ns since 1970. The default is now.

    Attributes:
        folder: The run folder.
        now: The bag's time in ns, which runs on from one trial to the next.
        ticks: The number of the last tick, which also runs on.
    """

    def __init__(
        self, loaded: LoadedDeployment, record_dir: Path, site: str, began: int | None = None
    ) -> None:
        self.folder = new_run_folder(record_dir)
        try:
            write_archive(self.folder, loaded, _NAMESPACE, site)
        except OSError as error:
            shutil.rmtree(self.folder, ignore_errors=True)
            error.filename = str(record_dir)
            raise
        self._loaded = loaded
        digest = DigestWriter(loaded, _NAMESPACE)
        self._recorder = Recorder(self.folder, loaded.deployment.record, digest)
        self._topics = {**loaded.available_sources, JOINTS: loaded.deployment.robot.joint_states}
        self.now = self._flushed_at = began or time.time_ns()
        self.ticks = 0
        self._trial_seconds = 0.0

    def advance(self, now: int) -> None:
        """Set the time (ns) of the next messages, and write to disk now and then."""
        self.now = now
        if now - self._flushed_at >= _FLUSH_INTERVAL_NS:
            self._flushed_at = now
            self._recorder.flush(now)

    def journal_writer(self, node: str) -> Callable[[str], None]:
        """Return a function that records a page of the "policy" or "guard" journal."""
        return lambda page: self._write_text(bag_topics.JOURNALS[node], page)

    def write_reading(self, name: str, reading: Any, stamp: int) -> int:
        """Record a sensor's reading. Return its message's stamp (ns): 0 if it has no header."""
        kind = self._loaded.sensors[name]
        type_name = kind.message_types[0]
        if type_name not in TYPE_STORE.fielddefs:
            raise InputError(
                f"the sensor '{name}' has the type {type_name}, but a simulated run can record "
                "only standard ROS types. Run it without recording, or record it with 'sim'."
            )
        fields = kind.message_fields(reading, stamp, self._loaded.model)
        self._write(self._topics[name], type_name, fields)
        return stamp if "header" in dict(TYPE_STORE.fielddefs[type_name][1]) else 0

    def write_tick(self, tick: TickResult) -> None:
        """Record a tick's setpoint, its summary and any outcome."""
        self.ticks = tick.number
        self.write_targets(bag_topics.SETPOINT, tick.setpoint)
        summary = bag_topics.encode_tick_record(tick, self._loaded.bundle.fingerprint)
        self._write_text(bag_topics.TICK, summary)
        if tick.outcome:
            self._write_text(bag_topics.OUTCOME, json.dumps(asdict(tick.outcome)))

    def write_targets(self, topic: str, targets: JointTargets) -> None:
        """Record a setpoint or a command, as a JointState whose frame names the control profile."""
        command = self._loaded.bundle.servo.command(targets)
        fields = {"name": self._loaded.model.joints, "position": command.position}
        if targets.drive is not None:
            fields |= {"velocity": command.velocity, "effort": command.effort}
        header = header_fields(targets.stamp or self.now, targets.profile)
        self._write(topic, "sensor_msgs/msg/JointState", {"header": header, **fields})

    def write_weights(self, weights: Weights) -> None:
        """Record the weights that a learner proposed."""
        content = np.frombuffer(weights.encode(), np.uint8)
        self._write(bag_topics.WEIGHTS, "std_msgs/msg/UInt8MultiArray", {"data": content})

    def archive_bundle(self, bundle: Bundle) -> None:
        """Copy a bundle that is swapped in to the run folder, so that the run can be replayed."""
        archive_swapped_bundle(self.folder, bundle)

    def write_state(self, state: GuardState, fault: Fault | None = None) -> None:
        """Record the guard's new state, and start an incident if it is a fault."""
        self._write_text(bag_topics.STATE, state.public_name)
        if state is GuardState.FAULT:
            cause = fault.reason.name if fault else None
            self._recorder.begin_incident(FAULT_INCIDENT, self.now, cause)

    def write_trial(self, trial: Trial) -> None:
        """Record a trial's result, as judged by the simulator's ground truth."""
        fields = {key: value for key, value in asdict(trial).items() if key != "renderer"}
        text = json.dumps(fields, default=lambda scalar: scalar.item())
        self._write_text(bag_topics.TRIAL, text)
        self._trial_seconds = trial.seconds

    def mark_failed_attempt(self) -> None:
        """Start an incident for the last trial, which failed with no fault."""
        cause = attempt_cause(self._loaded, self._trial_seconds)
        self._recorder.begin_incident(ATTEMPT_INCIDENT, self.now, cause)

    def close(self) -> str | None:
        """Finish the bags. Return a warning if any message was not recorded."""
        self._recorder.flush(self.now, closing=True)
        dropped, problem = self._recorder.dropped_count, self._recorder.problem
        if (lost := self._recorder.incidents.lost_count) or dropped or problem:
            also = f" and {lost} incidents" if lost else ""
            return f"{dropped} messages{also} were not recorded: {problem or 'no room'}"
        return None

    def _write_text(self, topic: str, text: str) -> None:
        self._write(topic, "std_msgs/msg/String", {"data": text})

    def _write(self, topic: str, type_name: str, fields: dict[str, Any]) -> None:
        channel = standard_channel(bag_topics.recorded_name(_NAMESPACE, topic), type_name)
        self._recorder.write(channel, encode_message(type_name, fields), self.now)
