"""Prints the table of third-party policies in docs/results.md.

.venv/bin/python benchmarks/policies.py FOLDER

FOLDER has a folder for each description in config/policies, with policy.onnx, robot.xml and
trace.npz in it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

from sim2real_ros.core.packages import shipped_config

WALK = {"kind": "walk", "velocity": [0.5, 0, 0], "seconds": 20}
# Each policy's task, its number of episodes, and the metrics that it is judged by.
CASES = {
    "playground_go1": (WALK, 5, "velocity_rmse"),
    "unitree_rl_lab_g1": (WALK, 5, "velocity_rmse"),
    "unitree_rl_gym_g1_lstm": (WALK, 5, "velocity_rmse"),
    "mjlab_g1_spinkick": ({"kind": "walk", "seconds": 4.64}, 5, "joint_rmse"),
    "isaaclab_ur10_reach": ({"kind": "reach"}, 100, "median_error_m mean_error_m"),
    "isaaclab_ur5e_reach": ({"kind": "reach"}, 35, "median_error_m mean_error_m"),
}


def sim2real(*arguments: object) -> dict[str, Any]:
    """Run a `sim2real` command, and return its JSON."""
    line = [sys.executable, "-m", "sim2real_ros.cli.main", *map(str, arguments), "--json"]
    return json.loads(subprocess.run(line, capture_output=True, check=True).stdout)


def row(folder: Path, odometry: bool) -> str:
    """Import, check and evaluate one policy, and return its row of the table."""
    task, episodes, metrics = CASES[folder.name]
    for goals in folder.glob("goals*.json"):
        task = task | {"goals": json.loads(goals.read_text())}
    robot = {"model": str(folder / "robot.xml"), "odometry": "/odom" if odometry else None}
    with tempfile.TemporaryDirectory() as scratch:
        bundle, deployment, site = (
            Path(scratch, name) for name in ("bundle", "run.yaml", "site.yaml")
        )
        spec = shipped_config(f"policies/{folder.name}.yaml")
        options = ["--robot", robot["model"], "--spec", spec, "-o", bundle]
        sim2real("import", folder / "policy.onnx", *options)
        error = sim2real("check", bundle, "--trace", folder / "trace.npz")["max_error"]
        deployment.write_text(
            yaml.safe_dump({"format": 1, "robot": robot, "policy": "bundle", "task": task})
        )
        site.write_text("format: 1\nsensor_noise: 1\n")
        result = sim2real("eval", deployment, "--site", site, "--episodes", episodes, "--seed", 0)
    cells = [
        folder.name + ", on leg odometry" * (not odometry),
        f"{error:.1e}",
        f"{result['successes']} of {episodes}",
        str(sum(result["faults"].values())),
        ", ".join(f"{name} {result['metrics'][name]}" for name in metrics.split()),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder.resolve()
    cases = [(folder / name, True) for name in CASES] + [(folder / "playground_go1", False)]
    print("| Policy | Trace's largest error | Success | Faults | Closed loop |")
    print("|---" * 5 + "|")
    with ThreadPoolExecutor(2) as pool:
        for line in pool.map(lambda case: row(*case), cases):
            print(line, flush=True)


if __name__ == "__main__":
    main()
