"""The sim-to-real gap: each recorded policy, simulated again and compared with its runs."""

import itertools
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.recording.bag_topics import MAX_RECORDED_OBSERVATION
from sim2real_ros.recording.run_folder import DEPLOYMENT_FILE, SETUP_DIR, SWAPPED_DIR
from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.sim.evaluation import frozen_trials
from sim2real_ros.sim.site import load_site
from sim2real_ros.sim.statistics import summarise
from sim2real_ros.tools.check.trace import Trace
from sim2real_ros.tools.comparisons import correlation
from sim2real_ros.tools.report.digest_lines import RecordedEpisode
from sim2real_ros.tools.report.measures import MEASURES, get_measure
from sim2real_ros.tools.report.observations import out_of_range_by_term, recorded_observations
from sim2real_ros.tools.report.runs import Run

_MAX_SIMULATED_POLICIES = 16
_MAX_WALK_SECONDS = 10.0


@dataclass(frozen=True)
class SimulationPlan:
    """What `report` simulates for each recorded policy.

    Attributes:
        episodes: How many to run on the nominal site, and again on `site` if there is one.
        trace: From training. It replaces the nominal simulator as the observations' normal range.
    """

    episodes: int
    seed: int = 0
    site: Path | None = None
    trace: Trace | None = None


@dataclass
class _PolicyRuns:
    """The runs and episodes of one policy with one setting of control, search and residual."""

    runs: dict[Path, Run] = field(default_factory=dict)
    episodes: list[RecordedEpisode] = field(default_factory=list)


def compare_with_simulator(
    runs: list[Run],
    plan: SimulationPlan,
    warn: Callable[[str], None],
    on_progress: Callable[[float], None],
) -> dict[str, Any]:
    """Return the report's `policies`, most episodes first, and their sim-to-real `correlation`."""
    groups = defaultdict[tuple[Any, ...], _PolicyRuns](_PolicyRuns)
    for run in runs:
        for episode in run.episodes:
            key = episode.policy, run.release_hash("control"), episode.search, any(episode.versions)
            groups[key].runs[run.folder] = run
            groups[key].episodes.append(episode)
    policies = sorted(groups.values(), key=lambda policy: -len(policy.episodes))
    rows = [_recorded_results(policy) for policy in policies]
    simulated = policies[:_MAX_SIMULATED_POLICIES] if plan.episodes else []
    if 0 < len(simulated) < len(policies):
        warn(f"Only the {_MAX_SIMULATED_POLICIES} policies that were tried most are simulated.")
    for index, policy in enumerate(simulated):
        on_progress(index / len(simulated))
        # A trace is of one policy, which is taken to be the one with the most episodes.
        policy_plan = replace(plan, trace=None) if index else plan
        rows[index] |= _simulated_results(policy, policy_plan, warn)
    # The simulation has no residual, so results with one are not comparable.
    comparable = [row for row in rows if not row["residual"]]

    def column(side: str, measure: str) -> list[float | None]:
        return [get_measure(row.get(side), measure) for row in comparable]

    correlations = {
        side: {name: correlation(column(side, name), column("real", name)) for name in MEASURES}
        for side in ("nominal", "site")
        if any(side in row for row in rows)
    }
    return {"policies": rows, "correlation": correlations}


def _recorded_results(policy: _PolicyRuns) -> dict[str, Any]:
    first = policy.episodes[0]
    newest_run = list(policy.runs.values())[-1]
    name = f"{newest_run.policy_name(first.policy)} {first.policy[:6]}"
    name += " with search" * first.search + " with residual" * any(first.versions)
    real = summarise([episode.trial for episode in policy.episodes])
    return {"name": name, "policy": first.policy, "residual": any(first.versions), "real": real}


def _simulated_results(
    policy: _PolicyRuns, plan: SimulationPlan, warn: Callable[[str], None]
) -> dict[str, Any]:
    runs = list(policy.runs.values())
    first = policy.episodes[0]
    nominal_observations: list[Vector] = []

    def keep_observation(tick: TickResult) -> None:
        if tick.observation is not None and tick.observation.size <= MAX_RECORDED_OBSERVATION:
            nominal_observations.append(tick.observation)

    def simulate(site: Path | None, on_tick: Callable[[TickResult], None]) -> dict[str, Any]:
        conditions = load_site(site, loaded.model.joints)
        trials = frozen_trials(loaded, conditions, plan.seed, first.search, False, None, on_tick)
        summary = summarise(list(itertools.islice(trials, plan.episodes)))
        # A walk's duration is a setting, not a result.
        return summary | ({"mean_cycle_s": None} if loaded.limits.floating else {})

    try:
        loaded = _load_for_simulation(runs[-1], first.policy)
        results: dict[str, Any] = {"nominal": simulate(None, keep_observation)}
    except InputError as error:
        warn(f"A policy could not be simulated. {error}")
        return {}
    if plan.site:
        results["site"] = simulate(plan.site, lambda tick: None)
    if not nominal_observations:
        return results
    size = nominal_observations[0].size
    if len(recorded := recorded_observations(runs, first.policy, size)):
        reference = plan.trace.rows("obs", size) if plan.trace else np.array(nominal_observations)
        results["observations"] = {
            "range_from": "trace" if plan.trace else "nominal",
            "ticks": len(recorded),
            "terms": out_of_range_by_term(loaded, reference, recorded),
        }
    return results


def _load_for_simulation(run: Run, fingerprint: str) -> LoadedDeployment:
    """Load a run's deployment with one of its policies, and with a task that ends soon."""
    setup = run.folder / SETUP_DIR
    swapped_in = fingerprint != run.lines[0].policy
    bundle = load_bundle(setup / SWAPPED_DIR / fingerprint) if swapped_in else None
    loaded = load_deployment(setup / DEPLOYMENT_FILE, bundle).with_default_task()
    if loaded.task.default_velocity and (loaded.task.seconds or 0) > _MAX_WALK_SECONDS:
        return loaded.with_task(loaded.task.model_copy(update={"seconds": _MAX_WALK_SECONDS}))
    return loaded
