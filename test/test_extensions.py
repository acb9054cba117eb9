"""The manual's own sensor and task, installed from outside the package, one file each."""

import json

import pytest
from extensions import approaching_arm, install_manual_plugins
from helpers import assert_refused
from policies import Run, write
from recordings import record, run_replay

from sim2real_ros.runtime.guard_events import EstopSignal


@pytest.fixture(autouse=True)
def _installed(tmp_path_factory, monkeypatch):
    monkeypatch.syspath_prepend(install_manual_plugins(tmp_path_factory.mktemp("site")))


def evaluate(cli, deployment, *options):
    status, output, messages = cli("eval", deployment, "--episodes", 2, *options, "--json")
    assert status == 0, messages
    return json.loads(output)


def test_they_run_in_eval_are_recorded_and_replay(cli, tmp_path):
    site = write(tmp_path / "noisy.yaml", {"format": 1, "sensor_noise": 1})
    result = evaluate(cli, approaching_arm(tmp_path), "--site", site, "--record", tmp_path / "runs")
    assert (result["successes"], result["faults"]) == (2, {})
    replay = run_replay(cli, result["run"])
    assert (replay["identical"], replay["gaps"], replay["skipped_ticks"]) == (True, [], 0)
    assert replay["ticks"] > 50


def test_the_task_decides_the_outcome_from_the_sensor(cli, tmp_path):
    result = evaluate(cli, approaching_arm(tmp_path, task={"distance": 0.001, "seconds": 1}))
    assert (result["successes"], result["faults"]) == (0, {})


def test_the_scene_overrules_a_sensor_that_reads_too_far(cli, tmp_path):
    """The task is satisfied only when the tool is lower than the scene allows."""
    deployment = approaching_arm(tmp_path, sensors={"down": {"table_height": -0.015}})
    run = Run(deployment)
    assert not run.trial().success
    assert run.ticks[-1].outcome.success


def test_the_policy_observes_the_sensor(tmp_path):
    run = Run(approaching_arm(tmp_path))
    assert run.start() is None
    distance = run.go(0.3)[-1]
    assert distance == pytest.approx(run.robot.physics.tool_position[2] - 0.02, abs=0.002)


def test_a_silent_sensor_stops_the_robot(tmp_path):
    run = Run(approaching_arm(tmp_path))
    assert run.start() is None
    step = run.robot.step
    run.robot.step = lambda: [(name, value) for name, value in step() if name != "down"]
    run.go(0.19)
    assert run.fault is None
    run.go(0.1)
    assert run.fault == "stale_setpoint"


def test_an_incident_restores_the_task_from_a_snapshot(cli, tmp_path):
    """The attempt spans the snapshot, so its outcome depends on the count that was stored."""
    keys = {"task": {"seconds": 20, "ticks": 350}, "record": {"before": 0, "after": 0.5}}
    estop = {10: lambda run: run.send_to_guard(EstopSignal("/estop", True))}
    run = record(approaching_arm(tmp_path, **keys), 10.6, estop, sensor_noise=1)
    replay = run_replay(cli, next(run.glob("incidents/*")))
    assert (replay["identical"], replay["fault"]["reason"]) == (True, "estop")
    assert replay["skipped_ticks"] > 0


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sensors": {"down": {"kind": "acme.rangefindr"}}}, ["sensors.down", "acme.rangefinder"]),
        ({"sensors": {"down": {"table": 1}}}, ["sensors.down", "table_height"]),
        ({"task": {"kind": "acme.aproach"}}, ["task", "acme.approach"]),
        ({"task": {"distance": "near"}}, ["task.distance"]),
    ],
)
def test_a_wrong_key_is_refused_by_name(cli, tmp_path, keys, words):
    assert_refused(cli("eval", approaching_arm(tmp_path, **keys)), "deployment.yaml", *words)
