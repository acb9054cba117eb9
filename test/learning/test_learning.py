"""The `learn` command, and `eval` of the residual that it writes.

benchmarks/learners/convergence.py checks how good that residual becomes.
"""

import errno
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from helpers import CONFIG, ROOT, assert_refused
from policies import still_arm, write, write_entry_points
from residuals import learned_weights

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.residual import trial
from sim2real_ros.residual.storage import save_residual
from sim2real_ros.robot.poses import as_goal

HARD = CONFIG / "sites" / "hard.yaml"
ENTRY_POINTS = "[sim2real_ros.learners]\nbias = own_learner:Bias\n"


def result(cli, *arguments):
    """Run a command that must succeed, and return its JSON."""
    status, output, messages = cli(*arguments, "--json")
    assert status == 0, messages
    return json.loads(output)


@pytest.fixture
def short_trials(monkeypatch):
    """End trials in 10 attempts or so, not 70. test_promotion.py checks the real thresholds."""
    monkeypatch.setattr(trial, "_GAIN_RATIO", 3.0)
    monkeypatch.setattr(trial, "_SUCCESS_RATIO", 2.0)


def test_hindsight_trains_at_its_pace_until_the_time_is_up(cli, deployment, tmp_path):
    common = "learn", deployment(), "--site", HARD, "-o", tmp_path / "out"
    learned = result(cli, *common, "--minutes", "0.1")
    assert learned["robot_minutes"] == pytest.approx(0.1, abs=0.001)
    assert 0 < learned["updates"] <= 6 * 20
    assert_refused(cli(*common), "not empty")


@pytest.mark.usefixtures("short_trials")
def test_the_manuals_plugin_learner_corrects_a_bias_beside_a_tracking_residual(
    cli, deployment, tmp_path, monkeypatch
):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "learners.md").read_text(), re.S)
    write(tmp_path / "site" / "own_learner.py", example[1])
    write_entry_points(tmp_path / "site", "own", ENTRY_POINTS)
    conditions = {"format": 1, "goal_bias": [0.0015, 0, 0], "payload": 2, "joint_friction": 1}
    site, out = write(tmp_path / "site.yaml", conditions), tmp_path / "out"
    path = deployment(robot={"camera": None}, residual={"learner": "bias", "tracking": True})
    with monkeypatch.context() as installed:
        installed.syspath_prepend(tmp_path / "site")
        learned = result(cli, "learn", path, "--site", site, "--minutes", "0.7", "-o", out)
    assert set(learned["live"]) == {"bias", "tracking"}
    assert_refused(cli("eval", path), "unknown learner 'bias'")
    # What it learned needs neither the plug-in nor a residual in the deployment.
    bare = deployment(robot={"camera": None}, residual=None, task={"search": False})
    evaluated = result(
        cli, "eval", bare, "--site", site, "--episodes", 4, "--residual", out, "--record", tmp_path
    )
    assert evaluated["successes"] == 4
    assert result(cli, "replay", evaluated["run"])["identical"]


@pytest.mark.usefixtures("short_trials")
def test_a_killed_learn_command_resumes(cli, deployment, tmp_path):
    site, out = write(tmp_path / "site.yaml", {"format": 1, "payload": 2}), tmp_path / "out"
    command = ["learn", deployment(), "--site", site, "--learner", "tracking", "-o", out]
    line = [sys.executable, "-m", "sim2real_ros.cli.main", *map(str, command), "--minutes", "60"]
    with subprocess.Popen(line, stderr=subprocess.DEVNULL) as process:
        curve = out / "curve.csv"
        while not (curve.exists() and curve.read_text().count("\n") > 4):
            assert process.poll() is None
            time.sleep(0.05)
        second = cli(*command)
        process.kill()
    assert_refused(second, "another command is writing")
    assert_refused(cli(*command[:4], "-o", out), "unfinished learning of another")
    rows = curve.read_text().splitlines()[:4]
    promoted = learned_weights(load_deployment(command[1], residual={"learner": "tracking"}), 7)
    save_residual(out, {"joints": replace(promoted["joints"], cost=1.0)})
    resumed = result(cli, *command, "--minutes", "0.6")
    assert curve.read_text().splitlines()[:4] == rows
    assert 0.1 < resumed["resumed_at_minutes"] < resumed["robot_minutes"]
    assert resumed["live"]["tracking"] >= 7


@pytest.mark.parametrize("writes", [0, 2, 4])
def test_learn_says_that_the_disk_is_full_and_then_goes_on(cli, tmp_path, monkeypatch, writes):
    path = still_arm(tmp_path, residual={"tracking": True})
    command = "learn", path, "--minutes", "0.002", "-o", tmp_path / "out"
    room = iter(range(2 * writes))  # each write syncs a file and its folder

    def sync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as full:
        full.setattr(os, "fsync", sync)
        assert_refused(cli(*command), "the disk is full")
    learned = result(cli, *command)
    assert len((tmp_path / "out" / "curve.csv").read_text().splitlines()) == 1 + learned["episodes"]


def test_rlpd_trains_on_a_reach_that_has_no_camera(cli, loaded, tmp_path):
    goal = as_goal(loaded.model.tool_pose(loaded.bundle.servo.home + 0.01))
    pose = np.r_[goal.position, np.roll(goal.quaternion_xyzw, 1)]
    path = write(
        tmp_path / "reach.yaml",
        {
            "format": 1,
            "robot": {"model": str(CONFIG / "robots" / "cobot.urdf")},
            "policy": str(CONFIG / "policies" / "insertion"),
            "task": {"kind": "reach", "seconds": 1, "goals": [pose.tolist()]},
        },
    )
    learned = result(
        cli, "learn", path, "--learner", "rlpd", "--minutes", "0.2", "-o", tmp_path / "o"
    )
    assert learned["successes"] == learned["episodes"] > 4
    assert learned["updates"] > 100


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"residual": {"learner": "hindsite"}}, "Did you mean 'hindsight'"),
        ({"residual": {"learner": None}}, "names no learner"),
        ({"residual": {"tracking": "rlpd"}}, "as 'learner'"),
        ({"residual": {"learner": "rlpd", "max_action": [1, 1]}}, "Give one, or 4"),
        ({"robot": {"camera": None}}, "needs robot.camera"),
        ({"task": None}, "needs an insertion, reach or episode"),
        ({"task": {"success": "no topic!"}}, "task.success"),
        ({"task": {"reset": {"through": [{"elbow": 9}]}}}, "'elbow' at 9"),
        ({"task": {"reset": {"through": [{"elbow": 1}]}}}, "outside limits.workspace"),
    ],
)
def test_mistakes_in_the_deployment_are_refused(cli, deployment, changes, words):
    assert_refused(cli("eval", deployment(**changes), "--episodes", 1), words)
