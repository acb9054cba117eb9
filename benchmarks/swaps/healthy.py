"""Counts how often a copy of the live policy is wrongly refused or rolled back, in lock-step."""

import tempfile
from pathlib import Path

from campaign.robots import bundle, write

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import Site

_WALK = {"kind": "walk", "seconds": 8}
_REACH = {"kind": "reach"}
_TASKS = {
    "playground_go1": _WALK,
    "unitree_rl_lab_g1": _WALK,
    "unitree_rl_gym_g1_lstm": _WALK,
    "mjlab_g1_spinkick": {"kind": "walk", "seconds": 4.64},
    "isaaclab_ur10_reach": _REACH,
    "isaaclab_ur5e_reach": _REACH,
}
_EPISODES = 20


def healthy(folder: Path) -> dict[str, list[str]]:
    """Describe each failed swap, for each policy. Every other episode has a delay of 40 ms."""
    results = {}
    for name, task in _TASKS.items():
        with tempfile.TemporaryDirectory() as scratch:
            robot = {"model": str(folder / name / "robot.xml"), "odometry": "/odom"}
            policy = str(bundle(folder / name, name, Path(scratch)))
            data = {"format": 1, "robot": robot, "policy": policy, "task": task}
            loaded = load_deployment(write(Path(scratch, "deployment.yaml"), data))
        results[name] = list(filter(None, (_episode(loaded, n) for n in range(_EPISODES))))
    return results


def _episode(loaded: LoadedDeployment, number: int) -> str | None:
    """Swap at a tick that depends on `number`. Return what went wrong, if anything."""
    delay = {"command": 0.04 * (number % 2)}
    site = Site.model_validate({"format": 1, "sensor_noise": 1, "delay": delay})
    run = LockstepRunner(loaded, site, SeedPurpose.EVALUATION.seed(number), False)
    messages: list[str] = []
    acted = 0

    def swap_in_time(tick: TickResult) -> None:
        nonlocal acted
        acted += tick.action is not None
        messages.extend(filter(None, [tick.swap_message]))
        if acted == 1 + 4 * number:
            run.swap(loaded.bundle)

    run.on_tick = swap_in_time
    run.scene.first_trial = number
    run.trial()
    kept = run.policy.live_policy.origin and not run.fault
    return None if kept else f"{run.fault}: {messages[-1:]}"
