"""The gate's evidence from recorded incidents, each simulated again with both releases."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scipy.stats import binom

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.tools.replay.session import ReplaySession
from sim2real_ros.tools.report.runs import Run

_MAX_INCIDENTS = 20
_FAILED_ATTEMPT = "failed attempt"
# The one-sided significance at which more failed attempts count against the candidate.
_SIGNIFICANCE = 0.025


def resimulate_incidents(
    runs: list[Run],
    candidate: LoadedDeployment,
    live: LoadedDeployment,
    site: Path | None,
    warn: Callable[[str], None],
) -> list[dict[str, Any]]:
    """Simulate both releases from each incident, and list how each fails there, if it does."""
    incidents = _list_incidents(runs)
    if len(incidents) > _MAX_INCIDENTS:
        warn(f"Of {len(incidents)} incidents, {_MAX_INCIDENTS} are simulated again.")
    results = []
    for folder, simulated in incidents[:_MAX_INCIDENTS]:
        try:
            if failures := _resimulate_incident(folder, candidate, live, site):
                results.append({"incident": str(folder), "simulated": simulated} | failures)
        except InputError as error:
            warn(f"An incident could not be simulated again. {error}")
    return results


def _list_incidents(runs: list[Run]) -> list[tuple[Path, bool]]:
    """List the folders of faults and failed attempts, each with whether its run was simulated.

    Real ones come first, then faults before failed attempts, and then newer before older.
    """
    faults, attempts = {}, {}
    for run in runs:
        # A path that the user gave may be an incident itself.
        given = run_folder.read_incident(run.folder)
        for incident in [given] if given else run_folder.list_incidents(run.folder):
            if incident.reason == run_folder.FAULT_INCIDENT:
                faults[incident.folder] = run.simulated
            elif incident.reason == run_folder.ATTEMPT_INCIDENT:
                attempts[incident.folder] = run.simulated
    newest_first = [*reversed(faults.items()), *reversed(attempts.items())]
    return sorted(newest_first, key=lambda incident: incident[1])


def _resimulate_incident(
    folder: Path, candidate: LoadedDeployment, live: LoadedDeployment, site: Path | None
) -> dict[str, str | None] | None:
    """Return each side's failure in one incident, or None if it holds nothing to judge."""
    if (recording := find_recording(folder)) is None:
        return None
    session = ReplaySession(recording)
    resims = {"live": session.resimulate(live, site, None)["resim"]}
    try:
        resims["candidate"] = session.resimulate(candidate, site, None)["resim"]
    except InputError as error:
        # A recording that lacks the candidate's joints or sensors is no evidence against it.
        unrecorded = candidate.sources.keys() - load_deployment(recording.deployment).sources.keys()
        if unrecorded or candidate.model.joints != live.model.joints:
            raise
        resims["candidate"] = {"fault": f"cannot run, as {error}"}
    has_outcome = any(resim["fault"] or resim["attempts"] for resim in resims.values())
    if recording.manifest.incident == run_folder.ATTEMPT_INCIDENT and not has_outcome:
        return None
    return {
        side: resim["fault"] or (_FAILED_ATTEMPT if resim["recurs"] else None)
        for side, resim in resims.items()
    }


def is_worse_in_incidents(incidents: list[dict[str, Any]]) -> bool:
    """Return whether the candidate does worse than the live release in the incidents.

    One fault where the live release has none is enough. Attempts also fail by chance, so those
    count only by a sign test. Simulated incidents never make up for real ones.
    """
    real = [incident for incident in incidents if not incident["simulated"]]
    return _is_worse(real) or _is_worse(incidents)


def _is_worse(incidents: list[dict[str, Any]]) -> bool:
    failures = [(incident["candidate"], incident["live"]) for incident in incidents]
    no_fault = (None, _FAILED_ATTEMPT)
    if any(new not in no_fault and old in no_fault for new, old in failures):
        return True
    lost = sum(bool(new and not old) for new, old in failures)
    won = sum(bool(old and not new) for new, old in failures)
    return bool(binom.sf(lost - 1, lost + won, 0.5) < _SIGNIFICANCE)
