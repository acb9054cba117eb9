"""The gate's evidence from recorded runs: their incidents, simulated again, and their trials."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scipy.stats import binom

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import run_folder
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER
from sim2real_ros.tools.gate.suite import deployed_weights
from sim2real_ros.tools.gate.verdicts import compare_unpaired
from sim2real_ros.tools.replay.session import ReplaySession
from sim2real_ros.tools.report.runs import Run

_MAX_INCIDENTS = 20
_FAILED_ATTEMPT = "failed attempt"
# The one-sided significance at which more failed attempts count against the candidate.
_SIGNIFICANCE = 0.025
_FAULT_SUFFIX = f"-{run_folder.FAULT_INCIDENT}"
_ATTEMPT_SUFFIX = f"-{run_folder.ATTEMPT_INCIDENT}"


def resimulate_incidents(
    runs: list[Run],
    candidate: LoadedDeployment,
    live: LoadedDeployment,
    site: Path | None,
    warn: Callable[[str], None],
) -> list[dict[str, Any]]:
    """Simulate both releases from each incident, and list how each fails there, if it does.

    Faults come before failed attempts, and newer incidents before older ones.
    """
    # A path that the user gave may be an incident itself.
    folders = {run.folder for run in runs}
    pattern = f"{run_folder.INCIDENTS_DIR}/*/{run_folder.MANIFEST_FILE}"
    folders |= {manifest.parent for run in runs for manifest in run.folder.glob(pattern)}
    incidents = sorted(
        (folder for folder in folders if folder.name.endswith((_FAULT_SUFFIX, _ATTEMPT_SUFFIX))),
        key=lambda folder: (folder.name.endswith(_FAULT_SUFFIX), folder.name, folder),
        reverse=True,
    )
    if len(incidents) > _MAX_INCIDENTS:
        warn(f"Of {len(incidents)} incidents, {_MAX_INCIDENTS} are simulated again.")
    results = []
    for folder in incidents[:_MAX_INCIDENTS]:
        try:
            if failures := _resimulate_incident(folder, candidate, live, site):
                results.append({"incident": str(folder)} | failures)
        except InputError as error:
            warn(f"An incident could not be simulated again. {error}")
    return results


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
        if candidate.model.joints != live.model.joints:
            raise
        resims["candidate"] = {"fault": f"cannot run, as {error}"}
    has_outcome = any(resim["fault"] or resim["attempts"] for resim in resims.values())
    if folder.name.endswith(_ATTEMPT_SUFFIX) and not has_outcome:
        return None
    return {
        side: resim["fault"] or (_FAILED_ATTEMPT if resim["recurs"] else None)
        for side, resim in resims.items()
    }


def is_worse_in_incidents(incidents: list[dict[str, Any]]) -> bool:
    """Return whether the candidate does worse than the live release in the incidents.

    One fault where the live release has none is enough. Attempts also fail by chance, so those
    count only by a sign test.
    """
    failures = [(incident["candidate"], incident["live"]) for incident in incidents]
    no_fault = (None, _FAILED_ATTEMPT)
    if any(new not in no_fault and old in no_fault for new, old in failures):
        return True
    lost = sum(bool(new and not old) for new, old in failures)
    won = sum(bool(old and not new) for new, old in failures)
    return bool(binom.sf(lost - 1, lost + won, 0.5) < _SIGNIFICANCE)


def compare_real_trials(
    runs: list[Run], candidate: LoadedDeployment, live: LoadedDeployment, margin: float
) -> dict[str, Any] | None:
    """Compare the two releases' recorded episodes. None if the candidate has none of its own."""
    parts = ["residual", "model", "limits", "control"]
    # Each unit has its own calibration, so it tells releases apart only when it is the change.
    if candidate.hashes["calibration"] != live.hashes["calibration"]:
        parts.append("calibration")
    new, old = (_count_successes(runs, loaded, parts) for loaded in (candidate, live))
    if not new[1] or candidate.hashes == live.hashes:
        return None
    return compare_unpaired(new, old, margin) | {
        "candidate": {"successes": new[0], "episodes": new[1]},
        "live": {"successes": old[0], "episodes": old[1]},
    }


def _count_successes(
    runs: list[Run], loaded: LoadedDeployment, parts: list[str]
) -> tuple[int, int]:
    """Count the successes and episodes with a release's policy, weights and hashes of `parts`."""
    folder = deployed_weights(loaded)
    stored = load_residual(folder, loaded.bundle.sha256) if folder else {}
    versions = tuple(stored[n].version if n in stored else 0 for n in (TASK_LAYER, JOINTS_LAYER))
    wanted = loaded.bundle.fingerprint, versions, loaded.task.search_enabled
    outcomes = [
        episode.success
        for run in runs
        if all(loaded.hashes[part].startswith(run.release_hash(part) or "-") for part in parts)
        for episode in run.episodes
        if (episode.policy, episode.versions, episode.search) == wanted
    ]
    return sum(outcomes), len(outcomes)
