"""The report's lists of what happened: incidents, the timeline, and what was not recorded."""

from typing import Any

from sim2real_ros.recording.actions import Action, wall_time
from sim2real_ros.tools.report.incidents import RecordedIncident
from sim2real_ros.tools.report.problems import format_time
from sim2real_ros.tools.report.runs import Run


def incident_rows(runs: list[Run]) -> list[dict[str, Any]]:
    """Return every incident as JSON, oldest first."""
    pairs = [(incident, run) for run in runs for incident in run.incidents]
    pairs.sort(key=lambda pair: pair[0].time or 0)
    return [incident_json(incident) | {"unit": run.unit} for incident, run in pairs]


def timeline_rows(runs: list[Run]) -> list[dict[str, Any]]:
    """Return every action but the guard's ordinary changes of state as JSON, oldest first."""
    pairs = [(action, run) for run in runs for action in run.actions if action.kind != "state"]
    pairs.sort(key=lambda pair: pair[0].time)
    return [
        action_json(action) | {"run": str(run.folder), "unit": run.unit} for action, run in pairs
    ]


def problem_rows(runs: list[Run]) -> list[dict[str, str]]:
    """Return all that the runs' recordings lack as JSON."""
    return [{"run": str(run.folder), "problem": text} for run in runs for text in run.problems]


def incident_json(incident: RecordedIncident) -> dict[str, Any]:
    """Return an incident as JSON, with its time in ISO 8601."""
    return {
        "time": None if incident.time is None else format_time(incident.time),
        "cause": incident.cause,
        "text": incident.text,
        "folder": str(incident.folder),
        "problem": incident.problem,
    }


def action_json(action: Action) -> dict[str, Any]:
    """Return an action as JSON, with its time in ISO 8601."""
    return vars(action) | {"time": wall_time(action.time)}
