"""Third-party policies, on a site with delay, noise, lost messages and model errors."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from campaign import robots

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.sim.evaluation import evaluate
from sim2real_ros.sim.site import Site

# Each policy's folder, its task, and the metric that it is judged by.
POLICIES = {
    "Go1": ("playground_go1", {"kind": "walk"}, "velocity_rmse"),
    "G1": ("unitree_rl_lab_g1", {"kind": "walk"}, "velocity_rmse"),
    "G1, recurrent": ("unitree_rl_gym_g1_lstm", {"kind": "walk"}, "velocity_rmse"),
    "G1, spin kick": ("mjlab_g1_spinkick", {"kind": "walk", "seconds": 4.64}, "joint_rmse"),
    "UR10": ("isaaclab_ur10_reach", {"kind": "reach"}, "median_error_m"),
    "UR5e": ("isaaclab_ur5e_reach", {"kind": "reach"}, "median_error_m"),
}
ACTUATOR_LAG_SECONDS = 0.005


def rough_site(walks: bool, command: float, state: float) -> dict[str, Any]:
    """Return the keys of a site with those command and state delays, in s."""
    delay = {"command": command, "state": state, "jitter": 0.003}
    site = {"format": 1, "delay": delay, "drop_rate": 0.01, "sensor_noise": 1}
    site["actuator_lag"] = ACTUATOR_LAG_SECONDS
    if walks:
        site |= {"motor_strength": 0.9, "payload": 2, "floor_friction": 0.5}
        site["odometry_bias"] = [0.03, 0, 0]
    return site


@dataclass(frozen=True)
class Case:
    """One policy of `POLICIES`, found below `root`, evaluated at one round-trip `delay` (s).

    Two thirds of the delay are the command's. `seconds` is the length of a walk.
    """

    root: Path
    policy: str
    delay: float = 0.0
    compensated: bool = True
    odometry: bool = True
    episodes: int = 20
    seconds: float = 20.0

    @property
    def metric(self) -> str:
        """The name of the metric that the policy is judged by."""
        return POLICIES[self.policy][2]

    def loaded(self, scratch: Path) -> LoadedDeployment:
        """Import the policy into the folder `scratch`, and load its deployment."""
        name, task, _ = POLICIES[self.policy]
        source = self.root / name
        walks = task["kind"] == "walk"
        task = {"seconds": self.seconds} | task if walks else task
        for goals in source.glob("goals*.json"):
            task = task | {"goals": json.loads(goals.read_text())}
        odometry = "/odom" if walks and self.odometry else None
        deployment = {
            "format": 1,
            "robot": {"model": str(source / "robot.xml"), "odometry": odometry},
            "policy": str(robots.bundle(source, name, scratch)),
            "latency": {"delay": "auto" if self.compensated else 0},
            "task": task,
        }
        return load_deployment(robots.write(scratch / "deployment.yaml", deployment))

    def run(self) -> dict[str, Any]:
        """Return the result of `eval`."""
        with tempfile.TemporaryDirectory() as scratch:
            loaded = self.loaded(Path(scratch))
            site = rough_site(loaded.limits.floating, self.delay * 2 / 3, self.delay / 3)
            return evaluate(loaded, Site(**site), self.episodes, seed=0)
