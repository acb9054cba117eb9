"""Runs `gate` on a candidate as good as the live policy, and on one 10 points worse."""

import shutil
from pathlib import Path

from campaign import robots
from swaps.variants import variant

from loops import commands
from sim2real_ros.core.packages import shipped_config

SEEDS = 20
# Each reach has one second, so a policy with shorter steps misses the farthest goals. The equal
# candidate swaps the live policy's x and y steps (m), and so misses as many goals, but others.
_STEPS_M = {"live": (0.002, 0.0016), "equal": (0.0016, 0.002), "worse": (0.00161, 0.00161)}
_GOALS = {"x": [0.46, 0.56], "y": [0.085, 0.185], "z": [0.08, 0.08], "roll": [3.1416, 3.1416]}
SITE = {"payload": 0.3, "joint_friction": 0.3, "delay": {"command": 0.02}, "sensor_noise": 1}
_HEADINGS = ("Candidate", "Its success", "The live one's", "Passed", "Failed", "Open", "Mean sites")


def run(source: Path, output: Path) -> None:
    """Print how often each candidate passes, over many seeds."""
    deployments = reaching(output)
    site = commands.write(output / "site.yaml", SITE)
    rows = []
    for name in ("equal", "worse"):
        results = []
        for seed in range(SEEDS):
            (manifest := output / f"{name}-{seed}").mkdir(exist_ok=True)
            options = ["--live", deployments["live"], "--site", site, "--seed", seed]
            line = ["gate", deployments[name], *options, "-o", manifest / "release.yaml"]
            results.append(commands.sim2real(output, manifest.name, *line))
        sites = sum(result["suite"]["sites"] for result in results)
        rates = [
            sum(result["suite"][policy]["successes"] for result in results) / sites
            for policy in ("candidate", "live")
        ]
        verdicts = [result["verdict"] for result in results]
        counts = [str(verdicts.count(verdict)) for verdict in ("pass", "fail", "open")]
        rows.append([name, *(f"{rate:.1%}" for rate in rates), *counts, f"{sites / SEEDS:.0f}"])
    commands.print_table(_HEADINGS, rows)


def reaching(output: Path) -> dict[str, Path]:
    """Write a reach deployment for the live policy and each candidate, and return their paths."""
    shutil.rmtree(bundles := output / "bundles", ignore_errors=True)
    shutil.copytree(shipped_config("policies/insertion"), bundles / "shipped")
    deployments = {}
    for name, steps in _STEPS_M.items():
        action = {"kind": "tool_increment", "axes": ["x", "y", "z", "rz"], "clip": 1}
        action["scale"] = [*steps, 0.003, 0.015]
        bundle = variant(
            bundles / "shipped", name, action=action, commands={"pose": _GOALS}, robot=None
        )
        keys = {"robot": {"model": robots.arm()["robot"]["model"]}, "policy": str(bundle)}
        deployments[name] = commands.write(
            output / f"{name}.yaml", keys | {"task": {"kind": "reach", "seconds": 1}}
        )
    return deployments
