"""`gate` on a policy that is as good as the live one, and on one that is 10 points worse."""

import shutil
from pathlib import Path

from campaign import robots
from swaps.variants import variant

from loops import commands
from sim2real_ros.core.packages import shipped_config

SEEDS = 20
# Each reach has one second, so a policy with shorter steps misses the farthest goals. The equal one
# has the live one's steps the other way round, and so misses other goals, and as many.
_STEPS = {"live": (0.002, 0.0016), "equal": (0.0016, 0.002), "worse": (0.00161, 0.00161)}
_GOALS = {"x": [0.46, 0.56], "y": [0.085, 0.185], "z": [0.08, 0.08], "roll": [3.1416, 3.1416]}
SITE = {"payload": 0.3, "joint_friction": 0.3, "delay": {"command": 0.02}, "sensor_noise": 1}
_HEADS = ("Candidate", "Its success", "The live one's", "Passed", "Failed", "Open", "Mean sites")


def run(source: Path, output: Path) -> None:
    deployments, site, rows = reaching(output), commands.write(output / "site.yaml", SITE), []
    for name in ("equal", "worse"):
        results = []
        for seed in range(SEEDS):
            (manifest := output / f"{name}-{seed}").mkdir(exist_ok=True)
            options = ["--live", deployments["live"], "--site", site, "--seed", seed]
            line = ["gate", deployments[name], *options, "-o", manifest / "release.yaml"]
            results.append(commands.sim2real(output, manifest.name, *line))
        sites = sum(each["suite"]["sites"] for each in results)
        rates = [
            sum(x["suite"][k]["successes"] for x in results) / sites for k in ("candidate", "live")
        ]
        verdicts = [each["verdict"] for each in results]
        counts = [str(verdicts.count(each)) for each in ("pass", "fail", "open")]
        rows.append([name, *(f"{each:.1%}" for each in rates), *counts, f"{sites / SEEDS:.0f}"])
    commands.print_rows(_HEADS, rows)


def reaching(output: Path) -> dict[str, Path]:
    shutil.rmtree(bundles := output / "bundles", ignore_errors=True)
    shutil.copytree(shipped_config("policies/insertion"), bundles / "own")
    found = {}
    for name, steps in _STEPS.items():
        action = {"kind": "tool_increment", "axes": ["x", "y", "z", "rz"], "clip": 1}
        action["scale"] = [*steps, 0.003, 0.015]
        bundle = variant(
            bundles / "own", name, action=action, commands={"pose": _GOALS}, robot=None
        )
        keys = {"robot": {"model": robots.arm()["robot"]["model"]}, "policy": str(bundle)}
        found[name] = commands.write(
            output / f"{name}.yaml", keys | {"task": {"kind": "reach", "seconds": 1}}
        )
    return found
