"""Prints the table of picks in docs/results.md: the shipped policy on Menagerie's Franka.

.venv/bin/python benchmarks/pick.py MENAGERIE [--only eval|live] [--sensor]

MENAGERIE is a checkout of MuJoCo Menagerie. Its panda.xml is used as it is, with the three files of
benchmarks/picks beside it. The live trials run against picks/franka_robot.py.
"""

import argparse
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import Any

import yaml

from sim2real_ros.core.packages import shipped_config
from sim2real_ros.ros.isolation import isolate

FILES = Path(__file__).parent / "picks"
SIM2REAL = [sys.executable, "-m", "sim2real_ros.cli.main"]
TRIALS = 20
LIVE_TRIALS = 15
LIVE_TIMEOUT_S = 220
SITES = {
    "exact pose": {},
    "pose 70 mm off, across the fingers": {"goal_bias": [0.07, 0, 0]},
    "pose 70 mm off, along the fingers": {"goal_bias": [0, 0.07, 0]},
}
# The terms that give the same values from a pose sensor, which keeps tracking the cube.
SENSOR_TERMS = {
    "tool_position_error": {"term": "object_position"},
    "tool_rotation_error": {"term": "object_rotation", "form": "rotation_vector"},
}


def sim2real(folder: Path, *arguments: object) -> dict[str, Any]:
    """Run a `sim2real` command in a folder, and return its JSON."""
    line = [*SIM2REAL, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(line, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)


def set_up(folder: Path, menagerie: Path, sensor: bool) -> None:
    """Put the Franka's files and ours in `folder`, and import the shipped ONNX file for it."""
    for path in (menagerie / "franka_emika_panda").iterdir():
        (folder / path.name).symlink_to(path)
    shutil.copy(FILES / "cell.xml", folder)
    spec, deployment = (
        yaml.safe_load((FILES / name).read_text()) for name in ("spec.yaml", "franka.yaml")
    )
    if sensor:
        for term in spec["observations"]:
            if term["term"] in SENSOR_TERMS:
                term.update(SENSOR_TERMS[term["term"]], source="cube", frame="tool")
        deployment["sensors"] = {
            "cube": {"kind": "pose", "topic": deployment.pop("inputs")["pose"]}
        }
        deployment["scene"]["sensors"] = {"cube": {"site": "grasp"}}
    (folder / "spec.yaml").write_text(yaml.safe_dump(spec))
    (folder / "franka.yaml").write_text(yaml.safe_dump(deployment | {"record": {"dir": "runs"}}))
    policy = shipped_config("policies/pick/policy.onnx")
    sim2real(folder, "import", policy, "--robot=panda.xml", "--spec=spec.yaml", "--output=bundle")


def evaluate(folder: Path, site: dict[str, Any]) -> str:
    """Run `eval` on a site, and return the cells of its row."""
    (folder / "site.yaml").write_text(yaml.safe_dump({"format": 1, **site}))
    result = sim2real(folder, "eval", "franka.yaml", "--site=site.yaml", f"--episodes={TRIALS}")
    return f"{result['successes']} of {TRIALS} | {result['faults'] or 'none'}"


def run_live(folder: Path) -> str:
    """Run `up` against the robot's process, which judges. Return the cells of its row."""
    isolate()
    cell = [sys.executable, FILES / "franka_robot.py", folder / "cell.xml", str(LIVE_TIMEOUT_S)]
    up = [*SIM2REAL, "up", "franka.yaml", "--autostart"]
    with (
        subprocess.Popen(cell, stdout=subprocess.PIPE) as robot,
        subprocess.Popen(up, cwd=folder, stdout=sys.stderr) as graph,
    ):
        try:
            lifted = sum(json.loads(line)["lifted"] for line in islice(robot.stdout, LIVE_TRIALS))
        finally:
            # The graph ends first, since a robot that falls silent is a fault.
            graph.send_signal(signal.SIGINT)
            graph.wait()
            robot.kill()
    return f"{lifted} of {LIVE_TRIALS} | {sim2real(folder, 'report', 'runs')['faults'] or 'none'}"


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("menagerie", type=Path)
    parser.add_argument("--only", choices=["eval", "live"])
    parser.add_argument("--sensor", action="store_true", help="read a pose sensor, not inputs.pose")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        set_up(folder, options.menagerie.resolve(), options.sensor)
        print("| Trial | Lifted | Faults |\n|---|---|---|")
        if options.only != "live":
            for name, site in SITES.items():
                print(f"| `eval`, {name} | {evaluate(folder, site)} |", flush=True)
        if options.only != "eval":
            print(f"| ROS 2, pose 0.2 s late | {run_live(folder)} |")


if __name__ == "__main__":
    main()
