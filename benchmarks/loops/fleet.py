"""`report` on a simulated fleet with two planted troubles, and on a thousand runs."""

import itertools
import os
import shutil
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import yaml

from loops import commands, gates
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.sim.evaluation import evaluate
from sim2real_ros.sim.sim_recorder import SimRecorder
from sim2real_ros.sim.site import Site
from sim2real_ros.tools.report.page import describe_outlier

_UNITS = [f"unit-{number:02}" for number in range(10)] + ["<script>alert(1)</script>", "=1+1"]
_SITES, _DAYS, _EPISODES, _MANY = ("north", "south", "west"), 5, 20, 1000
# A unit whose joints have worn, and a day on which a site's perception is poor.
_BAD_UNIT, _BAD_DAY = ("unit-04", {"joint_friction": 14}), ("west", 3, {"goal_noise": 0.012})
_FIRST_DAY_NS, _DAY_NS = 1_790_000_000 * 10**9, 86_400 * 10**9


def run(source: Path, output: Path) -> None:
    deployment = gates.reaching(output)["live"]
    if not (output / "fleet.result").exists():
        shutil.rmtree(output / "runs", ignore_errors=True)
        with ProcessPoolExecutor(2) as pool:
            shifts = itertools.product([deployment], range(len(_UNITS)), range(_DAYS))
            list(pool.map(_shift, *zip(*shifts, strict=True)))
    found = commands.sim2real(output, "fleet", "report", "runs", "-o", "fleet.html")
    print(f"\n{found['runs']} runs, {found['successes']} of {found['episodes']}. Named:")
    print("\n".join(f"- {describe_outlier(each)}" for each in found["fleet"]["outliers"]))
    shutil.rmtree(copies := output / "copies", ignore_errors=True)
    for number, own in zip(range(_MANY), itertools.cycle(output.glob("runs/*/*")), strict=False):
        shutil.copytree(own, copies / str(number), copy_function=os.link)
    (output / "many.result").unlink(missing_ok=True)
    found = commands.sim2real(output, "many", "report", copies, "-o", "many.html")
    print(f"{found['runs']} runs with {found['episodes']} episodes: {found['wall_s']:.1f} s")


def _shift(deployment: Path, unit: int, day: int) -> None:
    name, site = _UNITS[unit], _SITES[unit % len(_SITES)]
    faults = gates.SITE | (_BAD_UNIT[1] if name == _BAD_UNIT[0] else {})
    faults |= _BAD_DAY[2] if (site, day) == _BAD_DAY[:2] else {}
    keys = yaml.safe_load(deployment.read_text()) | {"record": {"unit": name, "site": site}}
    loaded = load_deployment(commands.write(deployment.with_name(f"shift-{unit}-{day}.yaml"), keys))
    tape = SimRecorder(
        loaded, deployment.parent / "runs" / str(unit), site, _FIRST_DAY_NS + day * _DAY_NS
    )
    evaluate(loaded, Site(format=1, **faults), _EPISODES, unit * _DAYS + day, tape=tape)
    tape.close()
