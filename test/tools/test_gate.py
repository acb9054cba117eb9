"""`sim2real gate`, and the release manifest that it writes."""

import json
import shutil

import numpy as np
import pytest
import yaml
from helpers import CONFIG, assert_refused, merged
from policies import COBOT, Run, arm_spec, linear, write, write_bundle, write_deployment
from recordings import record, run_replay
from residuals import constant_weights

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.residual.storage import save_residual
from sim2real_ros.runtime.guard_events import Enable, LimitsChanged
from sim2real_ros.sim.site import Site
from sim2real_ros.tools.gate.decision import write_manifest
from sim2real_ros.tools.gate.suite import draw_site_around

TASK = {"kind": "reach", "seconds": 0.5, "goals": [[0.52, 0.12, 0.075, 0, 1, 0, 0]]}


def reaching(folder, name, step=0.003, **keys):
    """Write a reach deployment whose policy moves the tool `step` m a tick along z."""
    bundle = shutil.copytree(CONFIG / "policies" / "insertion", folder / name, dirs_exist_ok=True)
    spec = yaml.safe_load((bundle / "policy.yaml").read_text()) | {"robot": None}
    spec["action"]["scale"][2] = step
    write(bundle / "policy.yaml", spec)
    data = {"format": 1, "robot": {"model": str(COBOT)}, "policy": name, "task": TASK}
    return write(folder / f"{name}.yaml", merged(data | {"latency": {"delay": 0}}, keys))


@pytest.fixture
def gate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    live = reaching(tmp_path, "live")

    def run(candidate, *arguments):
        status, output, messages = cli("gate", candidate, "--live", live, *arguments, "--json")
        assert output, messages
        result = json.loads(output)
        assert (
            (status == 0) == (result["verdict"] == "pass") == (tmp_path / "release.yaml").exists()
        )
        return result

    return run


def test_a_worse_policy_fails_and_an_equal_one_is_released(cli, gate, tmp_path):
    reaching(tmp_path, "slow", 0.0003)
    assert gate("slow", "--max-sites", 12)["verdict"] == "fail"
    equal = reaching(tmp_path, "equal", 0.0029, release="release.yaml")
    few = gate(equal, "--max-sites", 4, "--margin", 0.4)
    assert few["verdict"] == "open"
    enough = 4 + few["suite"]["more_trials"]
    assert gate(equal, "--max-sites", enough, "--margin", 0.4)["verdict"] == "pass"
    assert Run(equal).start() is None
    assert_refused(cli("gate", equal, "--live", equal), "exists already")
    reaching(tmp_path, "equal", 0.0028, release="release.yaml")
    assert Run(equal).start() == "unreleased"


def test_real_trials_keep_the_verdict_open_until_there_are_enough(cli, gate, tmp_path):
    equal = reaching(tmp_path, "equal", 0.0029)
    for name in ("equal.yaml", "live.yaml", "live.yaml"):
        cli("eval", name, "--episodes", 1, "--record", "runs")
    result = gate(equal, "--runs", "runs", "--max-sites", 12, "--margin", 0.4)
    assert (result["verdict"], result["suite"]["verdict"]) == ("open", "pass")
    assert [result["real"][side]["episodes"] for side in ("candidate", "live")] == [1, 2]
    assert result["real"]["more_trials"] == 5


def test_an_incident_that_recurs_fails_a_candidate(cli, gate, tmp_path):
    strict = reaching(tmp_path, "strict", latency={"delay": "auto", "max_delay": 0.02})
    site = write(tmp_path / "late.yaml", {"format": 1, "delay": {"command": 0.04}})
    cli("eval", strict, "--site", site, "--episodes", 1, "--record", "runs")
    result = gate(strict, "--runs", "runs", "--max-sites", 1)
    assert [(x["candidate"], x["live"]) for x in result["incidents"]] == [("long_delay", None)]
    assert (result["verdict"], result["suite"]["verdict"]) == ("fail", "open")


@pytest.mark.parametrize(
    ("keys", "faults", "words"),
    [
        ({"robot": {"joints": {"elbow": {"offset": 0.5}}}}, {}, "another model or calibration"),
        ({}, {"goal_bias": [0, 0, 0.05]}, "never succeeded"),
    ],
)
def test_what_the_suite_cannot_test_leaves_the_verdict_open(gate, tmp_path, keys, faults, words):
    site = write(tmp_path / "site.yaml", {"format": 1} | faults)
    options = "--site", site, "--max-sites", 10, "--margin", 0.5
    result = gate(reaching(tmp_path, "other", **keys), *options)
    assert result["suite"]["interval"][0] > -0.5
    assert (result["verdict"], words in result["warnings"][0]) == ("open", True)


def test_the_candidate_and_the_live_release_must_have_the_same_task(cli, tmp_path):
    live, easier = reaching(tmp_path, "live"), reaching(tmp_path, "easier", task={"seconds": 9})
    assert_refused(cli("gate", easier, "--live", live), "its task is not")
    assert_refused(cli("gate", reaching(tmp_path, "idle", task=None), "--live", live), "no task")
    free = [reaching(tmp_path, name, task={"goals": None}) for name in ("near", "far")]
    edit("far/policy.yaml", "elbow: 2.0", "elbow: 1.9")(tmp_path)
    assert_refused(cli("gate", free[1], "--live", free[0]), "other goals")
    assert_refused(cli("gate", live, "--live", live, "-o", "."), "exists already")


def test_sites_are_drawn_around_the_identified_one():
    site = Site(format=1, payload=2, joint_friction={"elbow": 1}, delay={"state": 0.01}, clutter=2)
    drawn = [draw_site_around(site, np.random.default_rng(seed)) for seed in range(200)]
    rows = np.array(
        [(x.payload, x.joint_friction["elbow"], x.delay.state, x.clutter) for x in drawn]
    )
    assert rows.min(axis=0) == pytest.approx([1.6, 0.7, 0.008, 2], rel=0.02)
    assert rows.max(axis=0) == pytest.approx([2.4, 1.3, 0.012, 2], rel=0.02)


@pytest.fixture
def released(tmp_path):
    """A function that rewrites a released deployment with some keys changed."""
    write_bundle(tmp_path / "bundle", arm_spec(), linear(np.zeros((6, 6))))
    model, base = (
        write(tmp_path / "arm.urdf", COBOT.read_text()),
        load_deployment(write_deployment(tmp_path)),
    )
    for name, torque in (("learned", 0.0), ("other", 0.1)):
        (tmp_path / name).mkdir()
        weights = constant_weights([torque] * 6, "torque", base.bundle.sha256)
        save_residual(tmp_path / name, {"joints": weights})
    keys = {"limits": {"velocity": 1}, "residual": {"learner": "tracking", "weights": "learned"}}
    pins = load_deployment(write_deployment(tmp_path, model, **keys)).hashes
    write_manifest(tmp_path / "release.yaml", pins, {"verdict": "pass"})
    return lambda **x: write_deployment(tmp_path, model, release="release.yaml", **merged(keys, x))


def edit(name, old, new):
    def change(folder):
        text = (folder / name).read_text()
        assert old in text
        (folder / name).write_bytes(text.replace(old, new).encode())

    return change


@pytest.mark.parametrize(
    ("differs", "keys", "change"),
    [
        ("policy", {}, edit("bundle/policy.yaml", "joint_position_relative", "joint_position")),
        ("residual", {"residual": {"weights": "other"}}, None),
        ("residual", {"residual": {"mode": "off"}}, None),
        ("residual", {"residual": {"scale": 0.5}}, None),
        ("model", {}, edit("arm.urdf", 'damping="0.5"', 'damping="0.6"')),
        ("calibration", {"robot": {"joints": {"elbow": {"offset": 0.001}}}}, None),
        ("calibration", {"robot": {"wrench": "/wrench"}}, None),
        ("limits", {"limits": {"velocity": 1.1}}, None),
        ("control", {"latency": {"delay": 0}}, None),
        ("results", {}, edit("release.results.json", "pass", "fail")),
        ("results", {}, lambda folder: (folder / "release.results.json").unlink()),
        (None, {"record": {"unit": "b"}, "robot": {"joint_states": "/other"}}, None),
        (None, {"limits": {"velocity": 1.0}, "autostart": True}, edit("arm.urdf", "\n", "\r\n  ")),
        (None, {}, edit("release.results.json", "\n", "\r\n")),
        (None, {}, edit("release.results.json", "\n}", "\n}\r\n")),
    ],
)
def test_a_deployment_enables_only_as_it_was_released(released, tmp_path, differs, keys, change):
    if change:
        change(tmp_path)
    run = Run(released(**keys))
    run.go(0.3)
    refusal = run.send_to_guard(Enable())
    assert f"unreleased ({differs})" in refusal if differs else refusal is None


def test_a_release_stops_learning_and_checks_limits_that_are_set_while_it_runs(cli, released):
    run = Run(released())
    run.go(0.3)
    assert run.loaded.deployment.residual.mode == "frozen"
    assert run.send_to_guard(LimitsChanged({"velocity": 0.5})) is None
    assert "unreleased (limits)" in run.send_to_guard(Enable())
    assert run.send_to_guard(LimitsChanged({"velocity": 1.0})) is None
    assert run.send_to_guard(Enable()) is None
    assert run_replay(cli, record(released(), 1.5))["identical"]


def test_a_missing_or_garbled_manifest_is_refused(cli, released, tmp_path):
    edit("release.yaml", "model: ", "model: x")(tmp_path)
    assert_refused(cli("eval", released()), "release.yaml", "sha256.model")
    (tmp_path / "release.yaml").unlink()
    assert_refused(cli("eval", released()), "release.yaml", "no such file")
