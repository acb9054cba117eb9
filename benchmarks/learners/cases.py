"""The robots, the sites, and what is learned and evaluated on them."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from campaign import robots

from sim2real_ros.core.packages import shipped_config

Keys = dict[str, Any]
_NOISE = {"sensor_noise": 1}
_LOADED = _NOISE | {"payload": 5, "joint_friction": 3, "motor_strength": 0.8}
_WEAK = _NOISE | {"motor_strength": 0.7, "joint_friction": 0.5}
_COVERED = {"light": [0, 0]}
_SHIFT_AT = 120  # s


@dataclass(frozen=True)
class Case:
    """One row of a table: a learner that trains for `minutes` on a site, and is then evaluated.

    Attributes:
        baseline: The method that it is compared with on the same trials: none, or search.
        nominal: A site whose results the residual should restore, to report the gap closed.
        eval_deployment: The deployment of the evaluation, if not that of the training.
        eval_site: The same for the site.
        curve: Whether its learning curve is drawn.
    """

    name: str
    deployment: Keys
    site: Keys
    learner: str
    minutes: float
    baseline: str | None = None
    nominal: Keys | None = None
    eval_deployment: Keys | None = None
    eval_site: Keys | None = None
    curve: bool = False

    @property
    def seeds(self) -> tuple[int, ...]:
        """The seeds that it is trained with."""
        return (1, 2) if self.learner == "rlpd" else (1, 2, 3)


def site(name: str) -> Keys:
    """Return the keys of a shipped site."""
    return yaml.safe_load(shipped_config(f"sites/{name}.yaml").read_text())


def insertion(**task: Any) -> Keys:
    """Return the keys of the shipped insertion, with those keys of its task changed."""
    keys = yaml.safe_load(shipped_config("insertion.yaml").read_text())
    keys["robot"]["model"] = str(shipped_config(keys["robot"]["model"]))
    return keys | {"policy": str(shipped_config(keys["policy"])), "task": keys["task"] | task}


def insertion_cases() -> list[Case]:
    """Return the cases of the task residual, on the shipped arm."""
    arm, bare = insertion(), insertion(search=False)
    hard, mild, nominal = site("hard"), site("mild"), site("nominal")
    change = {"goal_bias": [0.0015, 0.001, 0], "light": [0.3, 0.6]}
    shifting = hard | {"changes": [{"at": _SHIFT_AT} | change]}
    return [
        Case("mild, no search", bare, mild, "rlpd", 30, "none", curve=True),
        Case("hard", arm, hard, "hindsight", 5, curve=True),
        Case("hard, tried with no search", arm, hard, "hindsight", 5, eval_deployment=bare),
        Case("cluttered", arm, site("cluttered"), "hindsight", 10, curve=True),
        Case("mild, no search", bare, mild, "hindsight", 5, "none", curve=True),
        Case("hard, lens covered throughout", arm, hard | _COVERED, "hindsight", 2, "search"),
        Case(
            "hard, lens covered after",
            arm,
            hard,
            "hindsight",
            5,
            "search",
            eval_site=hard | _COVERED,
        ),
        Case(
            "hard, shifted and dimmed at 2 min",
            arm,
            shifting,
            "hindsight",
            5,
            eval_site=hard | change,
            curve=True,
        ),
        Case("no gap, no search", bare, nominal, "hindsight", 3, "none"),
        Case("no gap, no search", bare, nominal, "rlpd", 5, "none"),
    ]


def tracking_cases(policies: Path, scratch: Path) -> list[Case]:
    """Import third-party policies into `scratch`, and return the tracking residual's cases."""
    arm = _third_party(policies, "isaaclab_ur10_reach", scratch, {"kind": "reach"})
    # The policy was trained at 87 N m, where a payload only saturates the shoulder.
    stronger = scratch / "ur10.xml"
    stronger.write_text(Path(arm["robot"]["model"]).read_text().replace('"-87 87"', '"-330 330"'))
    arm["robot"] = {"model": str(stronger)}
    dog = _third_party(policies, "playground_go1", scratch, {"kind": "walk", "seconds": 5})
    late = _LOADED | {"delay": {"command": 0.04, "state": 0.02}}
    return [
        Case("UR10, loaded", arm, _LOADED, "tracking", 2, "none", _NOISE),
        Case("Go1, weak", dog, _WEAK, "tracking", 2, "none", _NOISE, curve=True),
        Case("UR10, loaded, 60 ms late", arm, late, "tracking", 2, "none", _NOISE),
        Case("UR10, no gap", arm, _NOISE, "tracking", 2, "none"),
        Case("Go1, no gap", dog, _NOISE, "tracking", 2, "none"),
    ]


def _third_party(policies: Path, name: str, scratch: Path, task: Keys) -> Keys:
    shutil.rmtree(scratch / name, ignore_errors=True)
    (scratch / name).mkdir(parents=True)
    bundle = robots.bundle(policies / name, name, scratch / name)
    robot = {"model": str(policies / name / "robot.xml"), "odometry": "/odom"}
    return {"robot": robot, "policy": str(bundle), "task": task}
