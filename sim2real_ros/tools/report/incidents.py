"""Lists a run's incidents with their time and cause, including those that cannot be read."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.actions import Action, read_actions
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.tools.report.problems import file_problems

# A folder's name has the time in whole seconds, and the watchdog's fault is recognised late.
_NAME_TOLERANCE_SECONDS = 3.0
_DESCRIPTIONS = {
    run_folder.FAULT_INCIDENT: "a fault",
    run_folder.ATTEMPT_INCIDENT: "a failed attempt",
    run_folder.SNAPSHOT_INCIDENT: "a snapshot that was asked for",
}


@dataclass(frozen=True)
class RecordedIncident:
    """One incident of a run.

    Attributes:
        folder: Its path.
        time: When it happened, in s since 1970, if that is known.
        cause: The fault's name or how the attempt ended, or else "fault", "attempt" or "snapshot".
        text: What happened, in words.
        problem: What is wrong with its recording, if anything.
    """

    folder: Path
    time: float | None
    cause: str
    text: str
    problem: str | None


def incident_folders(run: Path) -> list[Path]:
    """List the folders of a run's incidents, readable or not."""
    folders = (run / run_folder.INCIDENTS_DIR).glob("[!.]*")
    # Unlike Path.is_dir, this does not raise where access is denied.
    return sorted(filter(os.path.isdir, folders), key=run_folder.run_order)


def describe_incident(folder: Path, actions: list[Action]) -> RecordedIncident:
    """Describe an incident. `actions` are those of its run."""
    named = run_folder.parse_incident_name(folder)
    problems = list(file_problems(folder))
    if not any(folder.glob(run_folder.BAG_PATTERN)):
        problems.append("it has no bag")
    try:
        reason = run_folder.read_manifest(folder).incident or named.reason
    except InputError:
        reason = named.reason
        problems.append(f"its {run_folder.MANIFEST_FILE} cannot be read")
    problem = "; ".join(problems) or None
    if reason == run_folder.FAULT_INCIDENT and (fault := _find_fault(named, actions)):
        cause = str(fault.details.get("reason"))
        return RecordedIncident(folder, fault.time / 1e9, cause, fault.text, problem)
    text = _DESCRIPTIONS.get(reason, "unknown")
    return RecordedIncident(folder, named.time, named.cause or reason, text, problem)


def _find_fault(named: run_folder.IncidentFolder, actions: list[Action]) -> Action | None:
    """Return an incident's fault: the run's that fits its name, or else the last in its own bag."""
    if named.time is not None and (faults := _faults(actions, named.cause)):
        middle = named.time + 0.5
        nearest = min(faults, key=lambda fault: abs(fault.time / 1e9 - middle))
        if abs(nearest.time / 1e9 - middle) <= _NAME_TOLERANCE_SECONDS:
            return nearest
    with suppress(InputError):
        if recording := find_recording(named.folder):
            return max(_faults(read_actions(recording), named.cause), default=None)
    return None


def _faults(actions: list[Action], cause: str | None) -> list[Action]:
    return [x for x in actions if x.kind == "fault" and cause in (None, x.details.get("reason"))]
