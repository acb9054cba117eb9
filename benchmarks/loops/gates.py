"""Tries the gate's suite, with its defaults, on broken, equal and better candidates.

.venv/bin/python benchmarks/loop.py GO1_FOLDER --only gates

Each broken candidate goes through the suite as `gate` would run it. For the others, a pool of
pairs is simulated once, and the suite is run many times on draws from that pool.
"""

import inspect
import json
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import numpy as np

from loops import commands, gate_policies
from loops.gate_policies import Family
from sim2real_ros.cli.gate import gate
from sim2real_ros.sim.deployed import FrozenDeployment
from sim2real_ros.sim.site import load_site
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tools.gate.measures import Criteria
from sim2real_ros.tools.gate.releases import load_candidate_and_live
from sim2real_ros.tools.gate.suite import Pair, Suite, run_until_settled

POOL_PAIRS = 30
BETTER_POOL_PAIRS = 10
RESAMPLES = 100
_MAX_SITES = inspect.signature(gate).parameters["max_sites"].default
# Draws one pair from a pool.
Draw = Callable[[list[Pair], np.random.Generator], Pair]


def run(source: Path, output: Path) -> None:
    """Print each broken candidate's verdict, and how often each sound one passes."""
    families = {
        "Go1's walk": gate_policies.walking(source, output / "walk"),
        "reach": gate_policies.reaching(output / "reach"),
        "insertion": gate_policies.inserting(output / "insertion"),
        "timed reach": gate_policies.timed_reaching(output / "timed_reach"),
    }
    cache = output / "trials"
    rows = [
        [task, name, *_try_broken(CachedSuite(family, candidate, cache))]
        for task, family in families.items()
        for name, candidate in family.broken.items()
    ]
    headings = "Task", "Candidate", "Successes, its and live", "Verdict", "Sites", "Failed on"
    commands.print_table(headings, rows)
    rows = [[task, *_try_sound(family, cache)] for task, family in families.items()]
    commands.print_table(("Task", "Successes, twin and live", "Equal", "Twin", "Better"), rows)


class CachedSuite:
    """A candidate's suite, whose trials are kept in `cache` for other candidates and later runs."""

    def __init__(self, family: Family, candidate: Path, cache: Path) -> None:
        new, old = load_candidate_and_live(candidate, family.live, print)
        self._suite = Suite(new, old, load_site(family.site, new.loaded.model.joints), seed=0)
        self._cache = cache
        self.criteria = self._suite.criteria(None, {})

    def run_pairs(self, numbers: range) -> list[Pair]:
        """Return the pairs with these numbers."""
        new, old = self._suite.candidate, self._suite.live
        return [(self._trial(new, number), self._trial(old, number)) for number in numbers]

    def _trial(self, release: FrozenDeployment, number: int) -> Trial:
        deployment = release.loaded.path
        path = self._cache / deployment.parent.name / f"{deployment.stem}-{number}.json"
        if not path.exists():
            trial = asdict(self._suite.run_trial(release, number))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(trial, default=lambda scalar: scalar.item()))
        return Trial(**json.loads(path.read_text()))


def _try_broken(suite: CachedSuite) -> list[str]:
    pairs: list[Pair] = []
    result = run_until_settled(pairs, suite.run_pairs, suite.criteria, _MAX_SITES)
    failed = [
        f"`{name}` {measure['candidate']:.3g} against {measure['live']:.3g}"
        for name, measure in result["measures"].items()
        if measure["verdict"] == "fail"
    ]
    return [_successes(pairs), result["verdict"], str(len(pairs)), ", ".join(failed)]


def _try_sound(family: Family, cache: Path) -> list[str]:
    """Resample an equal candidate, the twin, and the live release as successor to a broken one."""
    suite = CachedSuite(family, family.twin, cache)
    pool = suite.run_pairs(range(POOL_PAIRS))
    cells = [_resample(pool, draw, suite.criteria) for draw in (_draw_equal, _draw_paired)]
    better = ""
    if worse := next(iter(family.broken.values()), None):
        pairs = CachedSuite(family, worse, cache).run_pairs(range(BETTER_POOL_PAIRS))
        better = _resample([(old, new) for new, old in pairs], _draw_paired, suite.criteria)
    return [_successes(pool), *cells, better]


def _draw_paired(pool: list[Pair], rng: np.random.Generator) -> Pair:
    return pool[rng.integers(len(pool))]


def _draw_equal(pool: list[Pair], rng: np.random.Generator) -> Pair:
    """Draw both sides from all of the trials: the hardest case, as sharing a site is no help."""
    first, second = (_draw_paired(pool, rng)[rng.integers(2)] for _ in range(2))
    return first, second


def _resample(pool: list[Pair], draw: Draw, criteria: Criteria) -> str:
    rng = np.random.default_rng(0)
    verdicts, sites = Counter[str](), []

    def run_pairs(numbers: range) -> list[Pair]:
        return [draw(pool, rng) for _ in numbers]

    for _ in range(RESAMPLES):
        pairs: list[Pair] = []
        result = run_until_settled(pairs, run_pairs, criteria, _MAX_SITES)
        verdicts[result["verdict"]] += 1
        sites.append(len(pairs))
    return f"{verdicts['pass']} of {RESAMPLES} passed, on {np.mean(sites):.0f} sites"


def _successes(pairs: list[Pair]) -> str:
    new, old = (sum(trial.success for trial in side) for side in zip(*pairs, strict=True))
    return f"{new} and {old} of {len(pairs)}"
