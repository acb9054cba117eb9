"""The gate's simulated suite: the candidate and the live release on the same random sites."""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing import get_context
from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.priority import exit_with_parent
from sim2real_ros.sim.deployed import FrozenDeployment
from sim2real_ros.sim.evaluation import frozen_trials
from sim2real_ros.sim.scenes.registry import scene_class
from sim2real_ros.sim.site import RELATIVE_SPREADS, Site
from sim2real_ros.sim.statistics import Trial, summarise
from sim2real_ros.tools.gate.measures import Criteria
from sim2real_ros.tools.gate.steering import as_steered, draw_steered_task
from sim2real_ros.tools.gate.verdicts import OPEN, compare_paired, sample_sizes

_MAX_WORKERS = 16
# The candidate's trial and the live release's, on one site.
Pair = tuple[Trial, Trial]
# Runs the pairs with these numbers.
PairRunner = Callable[[range], Iterable[Pair]]
# Takes the fraction done (0 to 1) and a note.
OnProgress = Callable[[float, str], None]


@dataclass(frozen=True)
class Suite:
    """A seeded series of paired simulated trials, on sites drawn around an identified `site`."""

    candidate: FrozenDeployment
    live: FrozenDeployment
    site: Site
    seed: int

    def criteria(self, rate_margin: float | None, allowances: dict[str, float]) -> Criteria:
        """Return what is asked of the candidate in this task, given the user's options."""
        task = self.live.loaded.task
        # A task that follows a velocity command runs for a fixed time.
        has_cycle = task.default_velocity is None
        return Criteria(has_cycle, rate_margin, allowances, scene_class(self.live.loaded).better)

    def run_pair(self, number: int) -> Pair:
        """Run the candidate and the live release once each, on this pair's own site and seed."""
        return self.run_trial(self.candidate, number), self.run_trial(self.live, number)

    def run_trial(self, release: FrozenDeployment, number: int) -> Trial:
        """Run one release on the site and with the seed of the pair with that number.

        In every second pair, a walker gets a random velocity command in place of its task's.
        """
        rng = np.random.default_rng([self.seed, number])
        site = draw_site_around(self.site, rng)
        seed = int(rng.integers(2**32))
        steered = draw_steered_task(self.live.loaded, rng) if number % 2 else None
        loaded = release.loaded.with_task(steered) if steered else release.loaded
        corrected = release.weights is not None
        trial = next(frozen_trials(loaded, site, seed, release.search, corrected, first=number))
        return as_steered(trial) if steered else trial


def run_suite(
    suite: Suite, criteria: Criteria, max_sites: int, on_progress: OnProgress
) -> dict[str, Any]:
    """Run pairs on all cores until there is a verdict, and return the `suite` of `gate --json`."""
    # The first pair runs in this process, so that bad input raises its error here.
    pairs = [suite.run_pair(0)]
    criteria.check_allowances(pairs[0])
    with _workers(suite) as run_pairs:
        result = run_until_settled(pairs, run_pairs, criteria, max_sites, on_progress)
    candidate, live = map(summarise, zip(*pairs, strict=True))
    return result | {"sites": len(pairs), "seed": suite.seed, "candidate": candidate, "live": live}


def run_until_settled(
    pairs: list[Pair],
    run_pairs: PairRunner,
    criteria: Criteria,
    max_sites: int,
    on_progress: OnProgress | None = None,
) -> dict[str, Any]:
    """Add to `pairs` until they give a verdict or reach `max_sites`, and return the comparison."""
    for sample_size in sample_sizes(max_sites):
        pairs += run_pairs(range(len(pairs), sample_size))
        comparison = compare_paired(pairs, criteria)
        if comparison.verdict() != OPEN:
            break
        if on_progress:
            expected = min(len(pairs) + comparison.more_trials(), max_sites)
            on_progress(len(pairs) / expected, f"{len(pairs)} sites of about {expected}")
    return comparison.to_json()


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


@contextmanager
def _workers(suite: Suite) -> Iterator[PairRunner]:
    """Yield a function that runs pairs in worker processes, which never outlive this one."""
    count = min(len(os.sched_getaffinity(0)), _MAX_WORKERS)
    pool = ProcessPoolExecutor(count, get_context("fork"), _start_worker, (suite,))
    try:
        yield lambda numbers: pool.map(_run_pair_in_worker, numbers)
    except BrokenProcessPool:
        raise InputError(
            "a simulation process was killed, perhaps for lack of memory. Run the command again, "
            "on fewer cores if need be (taskset)."
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


# Set in each forked worker, so that the suite is not sent again with every pair.
_worker_suite: Suite


def _start_worker(suite: Suite) -> None:
    global _worker_suite
    _worker_suite = suite
    exit_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle


def _run_pair_in_worker(number: int) -> Pair:
    return _worker_suite.run_pair(number)
