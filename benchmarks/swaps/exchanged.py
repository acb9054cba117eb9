"""Swaps in a Go1 with two observation terms exchanged, while it stands or is stopped."""

import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
import yaml
from campaign.robots import bundle, write

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.inputs.built_in import VELOCITY
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.robot.signals import VelocityCommand
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site
from swaps.variants import variant

_NAME = "playground_go1"
_STAND_SECONDS = 1.0
_WALK_SECONDS = 2.0
_COMMAND_PERIOD_S = 0.1


def exchanged(folder: Path) -> dict[str, str]:
    """Give the outcome for each pair of terms, swapped in at a stand and while stopped."""
    with tempfile.TemporaryDirectory() as scratch:
        robot = {"model": str(folder / _NAME / "robot.xml"), "odometry": "/odom"}
        original = bundle(folder / _NAME, _NAME, Path(scratch))
        data = {"format": 1, "robot": robot, "policy": str(original)}
        loaded = load_deployment(write(Path(scratch, "deployment.yaml"), data))
        results = {}
        for first, second in combinations(range(len(loaded.bundle.layout.terms)), 2):
            candidate = with_terms_exchanged(original, first, second)
            for when in ("standing", "stopped"):
                outcome = swap_at_rest(loaded, candidate, stopped=when == "stopped")
                results[f"{candidate.name}, {when}"] = outcome
    return results


def with_terms_exchanged(source: Path, first: int, second: int) -> Path:
    """Copy a bundle, with the observation terms at those two indices exchanged."""
    terms = yaml.safe_load((source / "policy.yaml").read_text())["observations"]
    terms[first], terms[second] = terms[second], terms[first]
    return variant(source, f"terms_{first}_{second}", observations=terms)


def swap_at_rest(loaded: LoadedDeployment, candidate: Path, stopped: bool) -> str:
    """Swap, stand and then walk. Return "refused", "rolled back", "kept" or the fault's name."""
    site = Site.model_validate({"format": 1, "sensor_noise": 1})
    run = LockstepRunner(loaded, site, SeedPurpose.EVALUATION.seed(0), False)
    if not stopped:
        run.start()
    command_speed(run, 0.0, _STAND_SECONDS / 2)
    run.swap(load_bundle(candidate))
    command_speed(run, 0.0, _COMMAND_PERIOD_S)
    run.start()
    command_speed(run, 0.0, _STAND_SECONDS)
    command_speed(run, 0.5, _WALK_SECONDS)
    if run.fault:
        return run.fault
    if run.policy.swaps.refusal:
        return "refused"
    return "kept" if run.policy.live_policy.origin else "rolled back"


def command_speed(run: LockstepRunner, speed: float, seconds: float) -> None:
    """Run for that long under a command to walk forward, in m/s."""
    for _ in range(round(seconds / _COMMAND_PERIOD_S)):
        run.offer(VELOCITY, VelocityCommand(np.array([speed, 0.0, 0.0])))
        run.run_until(run.robot.time + _COMMAND_PERIOD_S)
