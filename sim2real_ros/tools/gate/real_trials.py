"""The gate's evidence from the episodes that each release ran on a real robot."""

from dataclasses import replace
from typing import Any

from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.recording.run_folder import read_incident
from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER
from sim2real_ros.sim.deployed import FrozenDeployment
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tools.gate.measures import Criteria
from sim2real_ros.tools.gate.verdicts import compare_unpaired
from sim2real_ros.tools.report.runs import Run


def compare_real_trials(
    runs: list[Run], candidate: FrozenDeployment, live: FrozenDeployment, criteria: Criteria
) -> dict[str, Any] | None:
    """Compare the two releases' real episodes. None if the candidate has none of its own."""
    loaded = candidate.loaded
    if loaded.hashes == live.loaded.hashes and candidate.versions == live.versions:
        return None
    parts = ["residual", "model", "limits", "control"]
    # Each unit has its own calibration, so it tells releases apart only when it is the change.
    if loaded.hashes["calibration"] != live.loaded.hashes["calibration"]:
        parts.append("calibration")
    # An incident holds only the episodes around a failure, so it is no fair sample.
    real_runs = [run for run in runs if not (run.simulated or read_incident(run.folder))]
    new, old = (_trials_of(release, real_runs, parts) for release in (candidate, live))
    if not new:
        return None
    # With neither attempts nor goals, an episode lasts until an operator stops the robot.
    has_cycle = loaded.deployment.episodic_task is not None or GOAL in loaded.sources
    result = compare_unpaired(new, old, replace(criteria, has_cycle=has_cycle)).to_json()
    return result | {"candidate": _counts(new), "live": _counts(old)}


def _trials_of(release: FrozenDeployment, runs: list[Run], parts: list[str]) -> list[Trial]:
    """Return the episodes with a release's policy, weights, search and hashes of `parts`."""
    loaded = release.loaded
    versions = tuple(release.versions.get(layer, 0) for layer in (TASK_LAYER, JOINTS_LAYER))
    wanted = loaded.bundle.fingerprint, versions, release.search
    # By unit and time, so that a copy of a run adds nothing.
    trials = {
        (run.unit, episode.time, index): episode.trial
        for run in runs
        if all(loaded.hashes[part].startswith(run.release_hash(part) or "-") for part in parts)
        for index, episode in enumerate(run.episodes)
        if (episode.policy, episode.versions, episode.search) == wanted
        and not (episode.mixed and episode.success)
    }
    return list(trials.values())


def _counts(trials: list[Trial]) -> dict[str, int]:
    return {"successes": sum(trial.success for trial in trials), "episodes": len(trials)}
