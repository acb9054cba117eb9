"""Loading the candidate and the live release, which must face the same trials."""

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
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.sim.evaluation import frozen_trials
from sim2real_ros.sim.site import RELATIVE_SPREADS, Site
from sim2real_ros.sim.statistics import Trial, summarise
from sim2real_ros.tasks.sections import ReachSection
from sim2real_ros.tools.gate.verdicts import OPEN, PASS, compare_paired, sample_sizes

# These keys say how a task is done. The others say what it is.
_MEANS = {"search", "feel", "travel_speed"}


def load_candidate_and_live(
    candidate: Path, live: Path
) -> tuple[LoadedDeployment, LoadedDeployment]:
    """A `candidate` that is a bundle takes the live one's place in its deployment."""
    old = load_deployment(live, pinned=False)
    bundle = load_bundle(candidate) if candidate.is_dir() else None
    new = load_deployment(live if bundle else candidate, bundle, pinned=False)
    task, other = new.deployment.task, old.deployment.task
    if task is None or other is None:
        raise InputError(f"{(old if task else new).path}: has no task to try. Add one.")
    if task.model_dump(exclude=_MEANS) != other.model_dump(exclude=_MEANS):
        raise InputError(f"{candidate}: its task is not that of {live}. Give both the same.")
    if isinstance(task, ReachSection) and _goals(new, task) != _goals(old, task):
        raise InputError(
            f"{candidate}: its bundle would get other goals or another time than the live one. "
            "State goals, frame and seconds in the task of both."
        )
    return new, old


def _goals(loaded: LoadedDeployment, task: ReachSection) -> tuple[object, ...]:
    """Whatever of them a task leaves to its bundle."""
    ranges = loaded.bundle.layout.commands.pose
    if task.goals:
        return loaded.attempt_seconds, task.frame or (ranges.frame if ranges else BASE_LINK)
    drawn = ranges if ranges and ranges.x and ranges.y and ranges.z else None
    home = dict(zip(loaded.model.joints, loaded.bundle.servo.home.tolist(), strict=True))
    return loaded.attempt_seconds, drawn or home


# The candidate and the live release on the same simulated sites, until the evidence settles.


_MOST_WORKERS = 16


@dataclass(frozen=True)
class Suite:
    candidate: LoadedDeployment
    live: LoadedDeployment
    site: Site
    seed: int

    def run_pair(self, number: int) -> tuple[Trial, Trial]:
        """One trial of each on a site of their own, so that no two pairs share anything."""
        rng = np.random.default_rng([self.seed, number])
        site, seed = draw_site_around(self.site, rng), int(rng.integers(2**32))
        first, second = (_trial(each, site, seed, number) for each in (self.candidate, self.live))
        return first, second


def run_suite(
    suite: Suite, margin: float, most: int, tell: Callable[[float, str], None]
) -> dict[str, Any]:
    # The first is run here, so that bad input is met here.
    pairs = [suite.run_pair(0)]
    workers = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    with ProcessPoolExecutor(workers, get_context("fork"), _take, (suite,)) as pool:
        for due in sample_sizes(most):
            pairs += pool.map(_pair, range(len(pairs), due))
            gains = sum(one.success > other.success for one, other in pairs)
            losses = sum(one.success < other.success for one, other in pairs)
            found = compare_paired(gains, losses, len(pairs), margin)
            if found["verdict"] != OPEN:
                break
            expected = min(len(pairs) + found["more_trials"], most)
            tell(len(pairs) / expected, f"{len(pairs)} sites, {found['difference']:+.1%}")
    candidate, live = map(summarise, zip(*pairs, strict=True))
    # Two that never succeed are alike, which says nothing for the candidate.
    if found["verdict"] == PASS and not candidate["successes"]:
        found["verdict"] = OPEN
    return found | {"sites": len(pairs), "seed": suite.seed, "candidate": candidate, "live": live}


def draw_site_around(site: Site, rng: np.random.Generator) -> Site:
    """Each key that `identify` fits is scaled by a factor of its own. The others stay."""
    update: dict[str, Any] = {}
    for key, share in RELATIVE_SPREADS.items():
        value, factor = getattr(site, key), rng.uniform(1 - share, 1 + share)
        if key == "delay":
            ways = {"command": factor * value.command, "state": factor * value.state}
            update[key] = value.model_copy(update=ways)
        elif isinstance(value, dict):
            update[key] = {joint: factor * own for joint, own in value.items()}
        else:
            update[key] = factor * value
    return site.model_copy(update=update)


def _trial(loaded: LoadedDeployment, site: Site, seed: int, number: int) -> Trial:
    task, residual = loaded.deployment.insertion, loaded.deployment.residual
    corrected = bool(residual and residual.weights and residual.mode != "off")
    return next(
        frozen_trials(loaded, site, seed, bool(task and task.search), corrected, first=number)
    )


# A forked worker's own.
_taken: list[Suite] = []


def _take(suite: Suite) -> None:
    _taken[:] = [suite]


def _pair(number: int) -> tuple[Trial, Trial]:
    return _taken[0].run_pair(number)
