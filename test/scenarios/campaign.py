"""Runs many seeds, and sums up what happened in them."""

import multiprocessing
from collections import Counter
from functools import partial

from scenarios.draw import draw
from scenarios.world import run


def run_seed(seed, healthy):
    return run(draw(seed, healthy))


def run_campaign(seeds, healthy=False, jobs=1):
    """Return the outcome of each seed. Forked workers inherit any patch of the product."""
    work = partial(run_seed, healthy=healthy)
    if jobs == 1:
        return dict(zip(seeds, map(work, seeds), strict=True))
    with multiprocessing.get_context("fork").Pool(jobs) as pool:
        return dict(zip(seeds, pool.map(work, seeds, chunksize=20), strict=True))


def summarise(outcomes):
    """Return the counts that show what a campaign covered, and its failing seeds by rule."""
    failures = {}
    for seed, outcome in outcomes.items():
        if outcome.rule:
            failures.setdefault(outcome.rule, []).append(seed)
    results = outcomes.values()
    return {
        "scenarios": len(outcomes),
        "simulated_seconds": round(sum(outcome.seconds for outcome in results)),
        "reached_active": sum(outcome.active for outcome in results),
        "refused": sum(outcome.refused for outcome in results),
        "faults": dict(Counter(name for each in results for name in each.faults).most_common()),
        "failures": failures,
    }
