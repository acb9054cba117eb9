"""Each policy in the simulator beside the robot, and how well the one ranks them for the other."""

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
from sim2real_ros.tasks.sections import ReachSection, WalkSection
from sim2real_ros.tools.check.trace import Trace
from sim2real_ros.tools.comparisons import correlation
from sim2real_ros.tools.report.observations import out_of_range_by_term, recorded_observations
from sim2real_ros.tools.report.runs import RecordedEpisode, Run

MAX_SIMULATED_POLICIES, MAX_WALK_SECONDS = 16, 10.0
MEASURES = ("success", "mean_cycle_s", "median_error_m", "velocity_rmse")


@dataclass(frozen=True)
class SimulationPlan:
    """How many episodes each policy gets, on the nominal site and on any other. With a `trace`
    from training, the observations are held against that.
    """

    episodes: int
    seed: int = 0
    site: Path | None = None
    trace: Trace | None = None


@dataclass
class _Variant:
    """A policy as it was run."""

    runs: dict[Path, Run] = field(default_factory=dict)
    episodes: list[RecordedEpisode] = field(default_factory=list)


def compare_with_simulator(
    runs: list[Run],
    plan: SimulationPlan,
    warn: Callable[[str], None],
    tell: Callable[[float], None],
) -> dict[str, Any]:
    """The policies that were tried most come first."""
    variants = defaultdict[tuple[Any, ...], _Variant](_Variant)
    for run in runs:
        for each in run.episodes:
            variant = variants[
                each.policy, run.release_hash("control"), each.search, any(each.versions)
            ]
            variant.runs[run.folder] = run
            variant.episodes.append(each)
    ordered, rows = sorted(variants.values(), key=lambda each: -len(each.episodes)), []
    if plan.episodes and len(ordered) > MAX_SIMULATED_POLICIES:
        warn(f"Only the {MAX_SIMULATED_POLICIES} policies that were tried most are simulated.")
    for number, variant in enumerate(ordered):
        rows.append(row := _real(variant))
        if plan.episodes and number < MAX_SIMULATED_POLICIES:
            tell(number / min(len(ordered), MAX_SIMULATED_POLICIES))
            row |= _simulated(variant, plan if number == 0 else replace(plan, trace=None), warn)
    # What a residual learned on the robot is in no simulation.
    bare = [row for row in rows if not row["residual"]]
    correlations = {
        where: {
            name: correlation(
                *([get_measure(x.get(side), name) for x in bare] for side in (where, "real"))
            )
            for name in MEASURES
        }
        for where in ("nominal", "site")
        if any(where in row for row in rows)
    }
    return {"policies": rows, "correlation": correlations}


def get_measure(summary: dict[str, Any] | None, name: str) -> float | None:
    if summary is None:
        return None
    if name == "success":
        return summary["successes"] / summary["episodes"]
    return summary.get(name, summary["metrics"].get(name))


def _real(variant: _Variant) -> dict[str, Any]:
    first, line = variant.episodes[0], next(iter(variant.runs.values())).lines[0]
    name = f"{line.name if first.policy == line.policy else 'swapped in'} {first.policy[:6]}"
    name += " with search" * first.search + " with residual" * any(first.versions)
    real = summarise([each.trial for each in variant.episodes])
    return {"name": name, "policy": first.policy, "residual": any(first.versions), "real": real}


def _simulated(
    variant: _Variant, plan: SimulationPlan, warn: Callable[[str], None]
) -> dict[str, Any]:
    runs, first = list(variant.runs.values()), variant.episodes[0]
    known: list[Vector] = []

    def note(tick: TickResult) -> None:
        if tick.observation is not None and tick.observation.size <= MAX_RECORDED_OBSERVATION:
            known.append(tick.observation)

    def tried(site: Path | None, on_tick: Callable[[TickResult], None]) -> dict[str, Any]:
        conditions = load_site(site, loaded.model.joints)
        trials = frozen_trials(loaded, conditions, plan.seed, first.search, False, None, on_tick)
        summary = summarise(list(itertools.islice(trials, plan.episodes)))
        # A walk lasts as long as it is told to.
        return summary | ({"mean_cycle_s": None} if loaded.limits.floating else {})

    try:
        loaded = _setup(runs[-1], first.policy)
        found: dict[str, Any] = {"nominal": tried(None, note)}
    except InputError as error:
        warn(f"A policy could not be simulated. {error}")
        return {}
    if plan.site:
        found["site"] = tried(plan.site, lambda tick: None)
    if known and len(seen := recorded_observations(runs, first.policy, known[0].size)):
        training = plan.trace.rows("obs", known[0].size) if plan.trace else np.array(known)
        found["observations"] = {
            "range_from": "trace" if plan.trace else "nominal",
            "ticks": len(seen),
            "terms": out_of_range_by_term(loaded, training, seen),
        }
    return found


def _setup(run: Run, policy: str) -> LoadedDeployment:
    """With a task that ends soon, where the robot had none or walked for long."""
    swapped = (
        None if policy == run.lines[0].policy else run.folder / SETUP_DIR / SWAPPED_DIR / policy
    )
    loaded = load_deployment(
        run.folder / SETUP_DIR / DEPLOYMENT_FILE, load_bundle(swapped) if swapped else None
    )
    task = loaded.deployment.task
    if task is None and (loaded.limits.floating or "goal" in loaded.sources):
        task = WalkSection(kind="walk") if loaded.limits.floating else ReachSection(kind="reach")
    if isinstance(task, WalkSection):
        task = task.model_copy(update={"seconds": min(task.seconds, MAX_WALK_SECONDS)})
    return replace(loaded, deployment=loaded.deployment.model_copy(update={"task": task}))
