"""The gate's simulated suite: the candidate and the live release on the same random sites."""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.sim.evaluation import frozen_trials
from sim2real_ros.sim.site import RELATIVE_SPREADS, Site
from sim2real_ros.sim.statistics import Trial, summarise
from sim2real_ros.tools.gate.verdicts import OPEN, PASS, compare_paired, sample_sizes

_MAX_WORKERS = 16


def load_candidate_and_live(
    candidate: Path, live: Path
) -> tuple[LoadedDeployment, LoadedDeployment]:
    """Load both deployments, and refuse them unless they would face the same trials.

    A `candidate` that is a bundle replaces the bundle in the live deployment.
    """
    old = load_deployment(live, pinned=False)
    bundle = load_bundle(candidate) if candidate.is_dir() else None
    new = load_deployment(live if bundle else candidate, bundle, pinned=False)
    for loaded in (new, old):
        if loaded.deployment.task is None:
            raise InputError(f"{loaded.path}: has no task to try. Add one.")
    if new.task.comparison_key() != old.task.comparison_key():
        raise InputError(f"{candidate}: its task is not that of {live}. Give both the same.")
    if new.task.bundle_defaults(new.bundle) != old.task.bundle_defaults(old.bundle):
        raise InputError(
            f"{candidate}: its bundle would get other goals or another time than the live one. "
            "State goals, frame and seconds in the task of both."
        )
    return new, old


@dataclass(frozen=True)
class Suite:
    """A seeded series of paired simulated trials, on sites drawn around an identified `site`."""

    candidate: LoadedDeployment
    live: LoadedDeployment
    site: Site
    seed: int

    def run_pair(self, number: int) -> tuple[Trial, Trial]:
        """Run the candidate and the live release once each, on this pair's own site and seed."""
        rng = np.random.default_rng([self.seed, number])
        site = draw_site_around(self.site, rng)
        seed = int(rng.integers(2**32))

        def run_trial(loaded: LoadedDeployment) -> Trial:
            search, corrected = loaded.task.search_enabled, bool(deployed_weights(loaded))
            return next(frozen_trials(loaded, site, seed, search, corrected, first=number))

        return run_trial(self.candidate), run_trial(self.live)


def deployed_weights(loaded: LoadedDeployment) -> Path | None:
    """Return the folder of the stored residual that a deployment applies, if it applies one."""
    residual = loaded.deployment.residual
    return residual.weights if residual and residual.mode != "off" else None


def run_suite(
    suite: Suite, margin: float, max_sites: int, on_progress: Callable[[float, str], None]
) -> dict[str, Any]:
    """Run pairs on all cores until there is a verdict, and return the `suite` of `gate --json`."""
    # The first pair runs in this process, so that bad input raises its error here.
    pairs = [suite.run_pair(0)]
    workers = min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
    with ProcessPoolExecutor(workers, get_context("fork"), _start_worker, (suite,)) as pool:
        for sample_size in sample_sizes(max_sites):
            pairs += pool.map(_run_pair_in_worker, range(len(pairs), sample_size))
            gains = sum(new.success > old.success for new, old in pairs)
            losses = sum(new.success < old.success for new, old in pairs)
            result = compare_paired(gains, losses, len(pairs), margin)
            if result["verdict"] != OPEN:
                break
            expected = min(len(pairs) + result["more_trials"], max_sites)
            on_progress(len(pairs) / expected, f"{len(pairs)} sites, {result['difference']:+.1%}")
    candidate, live = map(summarise, zip(*pairs, strict=True))
    # Two policies that never succeed are equal, which is no evidence for the candidate.
    if result["verdict"] == PASS and not candidate["successes"]:
        result["verdict"] = OPEN
    return result | {"sites": len(pairs), "seed": suite.seed, "candidate": candidate, "live": live}


def draw_site_around(site: Site, rng: np.random.Generator) -> Site:
    """Return `site` with each key that `identify` fits scaled by its own random factor."""
    changes: dict[str, Any] = {}
    for key, spread in RELATIVE_SPREADS.items():
        value = getattr(site, key)
        factor = rng.uniform(1 - spread, 1 + spread)
        if key == "delay":
            delays = {"command": factor * value.command, "state": factor * value.state}
            changes[key] = value.model_copy(update=delays)
        elif isinstance(value, dict):
            changes[key] = {joint: factor * value[joint] for joint in value}
        else:
            changes[key] = factor * value
    return site.model_copy(update=changes)


# Set in each forked worker, so that the suite is not sent again with every pair.
_worker_suite: Suite


def _start_worker(suite: Suite) -> None:
    global _worker_suite
    _worker_suite = suite


def _run_pair_in_worker(number: int) -> tuple[Trial, Trial]:
    return _worker_suite.run_pair(number)
