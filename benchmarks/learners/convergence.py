"""Checks that the shipped learners converge in simulation. It takes a few minutes.

    PYTHONPATH=test:benchmarks .venv/bin/python -m learners.convergence

It prints each result beside its threshold, and exits with 1 if any is missed. The robots are those
of the tests, which check the same code in short runs.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from helpers import CONFIG
from policies import Run
from recordings import swaying_arm
from residuals import learn_tracking, set_live_weights, swaying_dog

from learners.jobs import run_sim2real
from sim2real_ros.residual.weights import Weights
from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime.events import SettingsChanged

# A result in words, and whether it meets its threshold.
Result = tuple[str, bool]
_TRACKING = {"residual": {"learner": "tracking"}}
_LOADED = {"payload": 3, "joint_friction": 1.5, "motor_strength": 0.8, "sensor_noise": 1}
_LATE = {"delay": {"command": 0.04, "state": 0.02}}
_WEAK = {"motor_strength": 0.7}


def hindsight_beats_the_search(folder: Path) -> Iterator[Result]:
    """Learn on the hard site for two minutes, and compare the residual with the search."""
    common = [CONFIG / "insertion.yaml", "--site", CONFIG / "sites" / "hard.yaml"]
    learned = run_sim2real(["learn", *common, "--minutes", 2, "-o", "out"], folder)
    minutes, updates = learned["robot_minutes"], learned["updates"]
    yield f"{minutes} robot minutes, of 2", abs(minutes - 2) <= 0.001
    yield f"{updates} updates, of at most 2400", 0 < updates <= 120 * 20
    search = run_sim2real(["eval", *common, "--episodes", 8, "--residual", "search"], folder)
    residual = run_sim2real(["eval", *common, "--episodes", 12, "--residual", "out"], folder)
    yield f"{residual['successes']} successes, of 12", residual["successes"] == 12
    share = (residual["mean_cycle_s"] or np.inf) / search["mean_cycle_s"]
    yield f"{share:.2f} of the search's cycle time, under 0.7", share < 0.7


def loaded_arm_tracks(folder: Path, delay: dict[str, Any], threshold: float) -> Iterator[Result]:
    """Learn for 25 s on an arm with a payload, friction and weak motors."""
    deployment = swaying_arm(folder, **_TRACKING)
    weights = learn_tracking(deployment, _LOADED | delay, 25)
    yield _remaining_gap(deployment, weights, delay, _LOADED | delay, threshold)


def weak_walker_tracks(folder: Path) -> Iterator[Result]:
    """Learn a walker's weak motors from their reported effort, for 26 s."""
    deployment = swaying_dog(folder, **_TRACKING)
    yield _remaining_gap(deployment, learn_tracking(deployment, _WEAK, 26), {}, _WEAK, 0.3)


def _remaining_gap(
    deployment: Path,
    weights: Weights | None,
    nominal_site: dict[str, Any],
    real_site: dict[str, Any],
    threshold: float,
) -> Result:
    """Compare the joints' distance from their nominal motion with the weights and without."""
    nominal = _joint_motion(deployment, None, nominal_site)
    before = np.abs(_joint_motion(deployment, None, real_site) - nominal).mean()
    after = np.abs(_joint_motion(deployment, weights, real_site) - nominal).mean()
    return f"{after / before:.3f} of the gap is left, under {threshold}", after < threshold * before


def _joint_motion(deployment: Path, weights: Weights | None, site: dict[str, Any]) -> Vector:
    """Return the true joint positions (rad) over the policy's third and fourth second."""
    run = Run(deployment, **site)
    run.send_to_policy(SettingsChanged({"mode": "frozen"}))
    if weights:
        set_live_weights(run, weights)
    positions = []
    run.on_tick = lambda tick: tick.action is None or positions.append(run.robot.physics.position)
    run.start()
    while len(positions) < 200:
        run.step()
        if run.fault:
            raise SystemExit(f"The run ended in the fault {run.fault}.")
    return np.array(positions[100:])


_CASES = {
    "hindsight": hindsight_beats_the_search,
    "arm": partial(loaded_arm_tracks, delay={}, threshold=0.2),
    "late-arm": partial(loaded_arm_tracks, delay=_LATE, threshold=0.3),
    "walker": weak_walker_tracks,
}


def main() -> None:
    """Run the cases, and exit with 1 if one misses a threshold."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=_CASES)
    only = parser.parse_args().only
    missed = False
    for name in [only] if only else _CASES:
        with tempfile.TemporaryDirectory() as folder:
            for result, is_met in _CASES[name](Path(folder)):
                print(f"{name}: {result}: {'ok' if is_met else 'MISSED'}", flush=True)
                missed |= not is_met
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
