"""What the robot's own runs say of a candidate: their incidents, and their trials."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from scipy.stats import binom

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.recording.run_folder import (
    ATTEMPT_INCIDENT,
    FAULT_INCIDENT,
    INCIDENTS_DIR,
    MANIFEST_FILE,
)
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER
from sim2real_ros.tools.gate.verdicts import compare_unpaired
from sim2real_ros.tools.replay.session import ReplaySession
from sim2real_ros.tools.report.runs import Run

MAX_INCIDENTS = 20
_MISSED, _UNLIKELY = "failed attempt", 0.025


def resimulate_incidents(
    runs: list[Run],
    candidate: LoadedDeployment,
    live: LoadedDeployment,
    site: Path | None,
    warn: Callable[[str], None],
) -> list[dict[str, Any]]:
    """How each of the two fails in each: faults first, and of each kind the newest."""
    own = [run.folder for run in runs]
    stored = {x.parent for folder in own for x in folder.glob(f"{INCIDENTS_DIR}/*/{MANIFEST_FILE}")}
    folders = [
        x
        for x in {*stored, *own}
        if x.name.endswith((f"-{FAULT_INCIDENT}", f"-{ATTEMPT_INCIDENT}"))
    ]
    folders.sort(
        key=lambda each: (each.name.endswith(FAULT_INCIDENT), each.name, each), reverse=True
    )
    if len(folders) > MAX_INCIDENTS:
        warn(f"Of {len(folders)} incidents, {MAX_INCIDENTS} are simulated again.")
    found = []
    for folder in folders[:MAX_INCIDENTS]:
        try:
            if failures := _failures(folder, candidate, live, site):
                found.append({"incident": str(folder)} | failures)
        except InputError as error:
            warn(f"An incident could not be simulated again. {error}")
    return found


def is_worse_in_incidents(incidents: list[dict[str, Any]]) -> bool:
    """One fault that the live release does not have is enough. Attempts are lost by chance too."""
    lost = [each["candidate"] for each in incidents if each["candidate"] and not each["live"]]
    won = sum(bool(each["live"] and not each["candidate"]) for each in incidents)
    faulted = any(
        x["candidate"] not in (None, _MISSED) and x["live"] in (None, _MISSED) for x in incidents
    )
    return faulted or bool(binom.sf(len(lost) - 1, len(lost) + won, 0.5) < _UNLIKELY)


def _failures(
    folder: Path, candidate: LoadedDeployment, live: LoadedDeployment, site: Path | None
) -> dict[str, str | None] | None:
    """How each fails there, if it does. None if nothing in it can be judged."""
    if (recording := find_recording(folder)) is None:
        return None
    replay = ReplaySession(recording)
    outcomes = {"live": replay.resimulate(live, site, None)["resim"]}
    try:
        outcomes["candidate"] = replay.resimulate(candidate, site, None)["resim"]
    except InputError as error:
        if candidate.model.joints != live.model.joints:
            raise
        outcomes["candidate"] = {"fault": f"cannot run, as {error}"}
    if folder.name.endswith(ATTEMPT_INCIDENT) and not any(
        x["fault"] or x["attempts"] for x in outcomes.values()
    ):
        return None
    return {k: x["fault"] or (_MISSED if x["recurs"] else None) for k, x in outcomes.items()}


def compare_real_trials(
    runs: list[Run], candidate: LoadedDeployment, live: LoadedDeployment, margin: float
) -> dict[str, Any] | None:
    """None if the candidate has had none of its own."""
    # A unit's own calibration does not make it another release, unless that is what is new.
    pins = ["residual", "model", "limits", "control"]
    pins += ["calibration"] * (candidate.hashes["calibration"] != live.hashes["calibration"])
    counts = [_count(runs, each, pins) for each in (candidate, live)]
    if not counts[0][1] or candidate.hashes == live.hashes:
        return None
    sides = {
        name: {"successes": successes, "episodes": episodes}
        for name, (successes, episodes) in zip(("candidate", "live"), counts, strict=True)
    }
    return compare_unpaired(counts[0], counts[1], margin) | sides


def _count(runs: list[Run], loaded: LoadedDeployment, pins: list[str]) -> tuple[int, int]:
    """The successes and the episodes of that policy, with that residual and those settings."""
    keys, task = loaded.deployment.residual, loaded.deployment.insertion
    stored = {}
    if keys and keys.weights and keys.mode != "off":
        stored = load_residual(keys.weights, loaded.bundle.sha256)
    versions = tuple(
        stored[layer].version if layer in stored else 0 for layer in (TASK_LAYER, JOINTS_LAYER)
    )
    wanted = loaded.bundle.fingerprint, versions, bool(task and task.search)
    alike = [
        r for r in runs if all(loaded.hashes[x].startswith(r.release_hash(x) or "-") for x in pins)
    ]
    own = [x for run in alike for x in run.episodes if (x.policy, x.versions, x.search) == wanted]
    return sum(each.success for each in own), len(own)
