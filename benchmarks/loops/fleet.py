"""Runs `report` on a simulated fleet with two planted problems, and times it on 1000 runs."""

import itertools
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml

from loops import commands, gate_policies
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.sim.evaluation import evaluate
from sim2real_ros.sim.sim_recorder import SimRecorder
from sim2real_ros.sim.site import Site
from sim2real_ros.tools.report.page import describe_outlier

_UNITS = [f"unit-{number:02}" for number in range(10)] + ["<script>alert(1)</script>", "=1+1"]
_SITES = ("north", "south", "west")
_DAYS = 5
_EPISODES = 20
_TIMED_RUNS = 1000
# A unit whose joints have worn, and a day on which a site's perception is poor.
_BAD_UNIT = ("unit-04", {"joint_friction": 14})
_BAD_DAY = ("west", 3, {"goal_noise": 0.012})
_FIRST_DAY_NS = 1_790_000_000 * 10**9
_DAY_NS = 86_400 * 10**9


def run(source: Path, output: Path) -> None:
    """Record the fleet, and print the outliers that `report` names and its speed."""
    deployment = gate_policies.timed_reaching(output / "policies").live
    if not (output / "fleet.result").exists():
        shutil.rmtree(output / "runs", ignore_errors=True)
        with ProcessPoolExecutor(2) as pool:
            shifts = itertools.product([deployment], range(len(_UNITS)), range(_DAYS))
            list(pool.map(_record_shift, *zip(*shifts, strict=True)))
    report = commands.sim2real(output, "fleet", "report", "runs", "-o", "fleet.html")
    print(f"\n{report['runs']} runs, {report['successes']} of {report['episodes']}. Named:")
    print("\n".join(f"- {describe_outlier(group)}" for group in report["fleet"]["outliers"]))
    shutil.rmtree(copies := output / "copies", ignore_errors=True)
    recordings = itertools.cycle(output.glob("runs/*/*"))
    for number in range(_TIMED_RUNS):
        shutil.copytree(next(recordings), copies / str(number), copy_function=os.link)
    (output / "many.result").unlink(missing_ok=True)
    report = commands.sim2real(output, "many", "report", copies, "-o", "many.html")
    print(f"{report['runs']} runs with {report['episodes']} episodes: {report['wall_s']:.1f} s")


def _record_shift(deployment: Path, unit: int, day: int) -> None:
    """Record one unit's run on one day."""
    name, site = _UNITS[unit], _SITES[unit % len(_SITES)]
    conditions = gate_policies.SITE | (_BAD_UNIT[1] if name == _BAD_UNIT[0] else {})
    conditions |= _BAD_DAY[2] if (site, day) == _BAD_DAY[:2] else {}
    keys = yaml.safe_load(deployment.read_text()) | {"record": {"unit": name, "site": site}}
    loaded = load_deployment(commands.write(deployment.with_name(f"shift-{unit}-{day}.yaml"), keys))
    recorder = SimRecorder(
        loaded, deployment.parent / "runs" / str(unit), site, _FIRST_DAY_NS + day * _DAY_NS
    )
    evaluate(loaded, Site(format=1, **conditions), _EPISODES, unit * _DAYS + day, recorder=recorder)
    recorder.close()
