"""What the recorder reports beside its recording: the robot's performance, and a fault's folder."""

import argparse
from collections import deque
from collections.abc import Callable
from pathlib import Path

from std_msgs.msg import String
from std_srvs.srv import Trigger

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.recording.episode_detector import EpisodeRecord
from sim2real_ros.recording.recorder_stores import FaultRecordingStore, PerformanceStore
from sim2real_ros.ros import topics
from sim2real_ros.ros.node import OK, WARN, BaseNode, Status

_ADVICE = (
    "Check the camera, the calibration, the tool and the parts. "
    "If the change is intended, run 'sim2real status --new-history'."
)


class RecorderReports:
    """Follows the robot's episodes and faults for /diagnostics, and offers `~/new_history`.

    `fault_incident` returns the folder of this run's newest fault, if it has one.
    """

    def __init__(
        self,
        node: BaseNode,
        loaded: LoadedDeployment,
        options: argparse.Namespace,
        fault_incident: Callable[[], Path | None],
    ) -> None:
        self._log = node.get_logger()
        self._run: Path = options.run
        has_cycle = loaded.deployment.episodic_task is not None or GOAL in loaded.sources
        history_file = options.store or self._run / "performance.yaml"
        self._history = PerformanceStore(history_file, node.warn, has_cycle)
        self._episodes = deque[EpisodeRecord]()
        self._logged_falls: set[str] = set()
        fault_file = options.last_fault or self._run / "incident.yaml"
        self._fault_recording = FaultRecordingStore(fault_file, node.warn)
        self._fault_incident = fault_incident
        self._known_incident: Path | None = None
        self._guard_state: str | None = None
        node.subscribe(topics.STATE, self._on_state)
        node.create_service(Trigger, "~/new_history", self._on_new_history)

    def on_episode(self, episode: EpisodeRecord) -> None:
        """Queue an episode that has ended. Any thread may call this."""
        self._episodes.append(episode)

    def add_to(self, status: Status) -> Status:
        """Return the recorder's status with these reports. A fall makes it at least a warning."""
        self._update()
        level, summary, values = status
        values = {**values, **self._history.monitor.values()}
        if self._guard_state == "fault" and (folder := self._fault_recording.folder):
            values["fault_recording"] = folder
        if not (falls := self._history.monitor.falls()):
            return level, summary, values
        warning = _fall_warning(falls)
        values["fallen"] = ",".join(falls)
        return (WARN, warning, values) if level == OK else (level, f"{summary}. {warning}", values)

    def close(self) -> None:
        """Store the last episodes, and wait until they are written."""
        self._update()
        self._history.close()
        self._fault_recording.close()

    def _update(self) -> None:
        self._note_new_incident()
        if self._episodes:
            while self._episodes:
                self._history.monitor.add(self._episodes.popleft())
            self._history.save()
        falls = self._history.monitor.falls()
        if falls.keys() - self._logged_falls:
            self._log.warning(_fall_warning(falls))
        elif self._logged_falls and not falls:
            self._log.info("The robot performs as usual again.")
        self._logged_falls = set(falls)

    def _note_new_incident(self) -> None:
        incident = self._fault_incident()
        if incident and incident != self._known_incident:
            self._known_incident = incident
            self._fault_recording.save(incident)
            self._log.info(f"The fault's incident is {incident}")

    def _on_state(self, state: String) -> None:
        self._guard_state = state.data
        if state.data != "fault":
            # The next fault may get no incident, as in a power cut. The run then explains it.
            self._note_new_incident()
            self._fault_recording.save(self._run)

    def _on_new_history(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._episodes.clear()
        self._logged_falls.clear()
        self._history.monitor.start_new_history()
        self._history.save()
        response.success, response.message = True, "The next episodes define what is usual."
        self._log.info(f"operator: new history. {response.message}")
        return response


def _fall_warning(falls: dict[str, str]) -> str:
    return f"The robot does worse than its history: {'; '.join(falls.values())}. {_ADVICE}"
