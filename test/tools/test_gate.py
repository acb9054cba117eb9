"""`sim2real gate`, and the release manifest that it writes."""

import errno
import json
import shutil
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import yaml
from helpers import CONFIG, assert_refused, merged
from policies import (
    COBOT,
    SENSED,
    Run,
    arm_spec,
    dog_spec,
    linear,
    standing_dog,
    write,
    write_bundle,
    write_deployment,
)
from recordings import record, run_replay
from residuals import constant_weights, learned_weights

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.config.release import ReleaseHashes, manifest_differences
from sim2real_ros.core.errors import InputError
from sim2real_ros.residual.storage import save_residual
from sim2real_ros.runtime.guard_events import Enable, LimitsChanged
from sim2real_ros.sim.jitter import jitter
from sim2real_ros.sim.site import Site
from sim2real_ros.tools.gate.manifest import require_new_manifest, write_manifest
from sim2real_ros.tools.gate.releases import load_candidate_and_live
from sim2real_ros.tools.gate.suite import Suite, draw_site_around
from sim2real_ros.tools.gate.verdicts import compare_paired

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
    assert gate("slow", "--max-sites", 5)["verdict"] == "fail"
    equal = reaching(tmp_path, "equal", 0.0029, release="release.yaml")
    few = gate(equal, "--max-sites", 4, "--margin", 0.5)
    assert few["verdict"] == "open"
    enough = 4 + few["suite"]["more_trials"]
    result = gate(equal, "--max-sites", enough, "--margin", 0.5)
    assert result["verdict"] == "pass"
    measures = json.loads((tmp_path / "release.results.json").read_text())["suite"]["measures"]
    assert list(measures) == ["success", "fault", "cycle_s", "error_m", "target_jitter_rad"]
    assert all(measure["ruled_out"] <= measure["margin"] for measure in measures.values())
    assert Run(equal).start() is None
    assert_refused(cli("gate", equal, "--live", equal), "exists already")
    reaching(tmp_path, "equal", 0.0028, release="release.yaml")
    assert Run(equal).start() == "unreleased"


def test_a_candidate_that_always_succeeds_fails_on_its_error(cli, tmp_path):
    live, slow = reaching(tmp_path, "live"), reaching(tmp_path, "slow", 0.0018)
    line = "gate", slow, "--live", live, "-o", tmp_path / "release.yaml", "--max-sites", 2
    status, output, _ = cli(*line)
    assert (status, output.count("2 of 2"), output.splitlines()[-1]) == (1, 2, "Failed.")
    assert "error_m is worse by at least" in output
    assert "ruled out with 95% confidence" in output
    assert "The candidate is the policy slow, with no residual." in output
    assert_refused(cli(*line, "--allow", "eror_m=1"), "no measure 'eror_m'", "error_m")
    assert_refused(cli(*line, "--allow", "error_m=nan"), "cycle_s=0.5")


def test_a_walker_that_stays_up_fails_on_commands_that_its_task_never_gives(tmp_path):
    live = standing_dog(tmp_path, task={"kind": "walk", "velocity": [0, 0, 0], "seconds": 0.3})
    twitch = np.zeros((8, 12))
    twitch[:, -1] = 0.5  # of the commanded yaw rate
    candidate = write_bundle(tmp_path / "twitchy", dog_spec(observations=SENSED), linear(twitch))
    suite = Suite(*load_candidate_and_live(candidate, live, print), Site(format=1), seed=0)
    standing, steered = suite.run_pair(0), suite.run_pair(1)
    assert standing[0] == standing[1]
    assert steered[0].success
    assert steered[1].measures["steered_drift_m_s"] > 3 * standing[1].measures["drift_m_s"]
    assert compare_paired([standing, steered] * 5, suite.criteria(None, {})).verdict() == "fail"


def test_jitter_is_the_motion_that_the_next_tick_reverses():
    assert jitter([[0.1], [-0.1], [0.1], [-0.1]]) == pytest.approx(0.2)
    assert jitter([[0.0], [1.0], [5.0], [5.5]]) == 0


def test_eval_and_gate_run_the_deployments_own_weights_and_search(cli, deployment, tmp_path):
    def evaluate(path, *options):
        return json.loads(cli("eval", path, "--episodes", 1, "--json", *options)[1])

    site = write(tmp_path / "site.yaml", {"format": 1, "goal_bias": [0.001, 0, 0]})
    path = deployment(task={"seconds": 2.5})
    searching, base = (evaluate(path, "--site", site, *x) for x in ([], ["--residual", "none"]))
    assert (searching["successes"], searching["ran"]["search"]) == (1, True)
    assert (base["successes"], base["ran"]["search"]) == (0, False)
    # These weights move the goal away from the hole, which the base policy finds within a second.
    keys = {"task": {"seconds": 1.2, "search": False}}
    live = deployment(**keys).rename(tmp_path / "live.yaml")
    provenance = learned_weights(load_deployment(live))["task"].provenance
    (tmp_path / "harmful").mkdir()
    harmful = replace(constant_weights([0.006, 0, 0]), provenance=provenance)
    save_residual(tmp_path / "harmful", {"task": harmful})
    path = deployment(**keys, residual={"weights": "harmful"})
    result = evaluate(path)
    assert (result["successes"], result["ran"]["versions"]) == (0, {"task": 1})
    suite = Suite(*load_candidate_and_live(path, live, print), Site(format=1), seed=0)
    assert [trial.success for trial in suite.run_pair(0)] == [False, True]


def as_real(run, copies, **measures):
    """Turn a recorded trial into a real run with that many such episodes, and these measures."""
    edit("run.yaml", "simulated: true", "simulated: false")(run)
    lines = [json.loads(line) for line in (run / "digest.jsonl").read_text().splitlines()]
    for line in lines:
        episodes = [trial | {"measures": measures} for trial in line["trials"]]
        line |= {"trials": [], "episodes": episodes * copies}
    write(run / "digest.jsonl", "\n".join(map(json.dumps, lines)))


def test_only_real_runs_give_real_trials_and_each_of_their_measures_counts(cli, gate, tmp_path):
    flipped = reaching(tmp_path, "flipped", robot={"joints": {"elbow": {"sign": -1}}})
    for name in ("flipped", "live"):
        cli("eval", f"{name}.yaml", "--episodes", 1, "--record", f"runs/{name}")
    (new,), (old,) = (tmp_path.glob(f"runs/{name}/*/") for name in ("flipped", "live"))
    options = "--runs", "runs", "--max-sites", 1
    result = gate(flipped, *options)
    assert (result["verdict"], result["real"]) == ("open", None)
    assert "2 of 2 runs are simulated" in " ".join(result["warnings"])
    as_real(new, 3, error_m=0.015)
    as_real(old, 4, error_m=0.005)
    shutil.copytree(new, tmp_path / "runs" / "backup")
    result = gate(flipped, *options)
    assert [result["real"][side]["successes"] for side in ("candidate", "live")] == [3, 4]
    assert (result["verdict"], result["real"]["measures"]["error_m"]["verdict"]) == ("fail", "fail")


def test_an_incident_that_recurs_fails_a_candidate(cli, gate, tmp_path):
    strict = reaching(tmp_path, "strict", latency={"delay": "auto", "max_delay": 0.02})
    site = write(tmp_path / "late.yaml", {"format": 1, "delay": {"command": 0.04}})
    cli("eval", strict, "--site", site, "--episodes", 1, "--record", "runs")
    result = gate(strict, "--runs", "runs", "--max-sites", 1)
    assert [(x["candidate"], x["live"]) for x in result["incidents"]] == [("long_delay", None)]
    assert (result["verdict"], result["suite"]["verdict"]) == ("fail", "open")
    # The incident cannot judge a candidate that reads a sensor which it did not record.
    feeling = reaching(tmp_path, "feeling", robot={"wrench": "/ft"})
    spec = yaml.safe_load((tmp_path / "feeling" / "policy.yaml").read_text())
    spec["observations"][1] = {"term": "tool_force"}
    write(tmp_path / "feeling" / "policy.yaml", spec)
    result = gate(feeling, "--runs", "runs", "--max-sites", 1)
    assert (result["incidents"], result["worse_in_incidents"]) == ([], False)
    assert any("needs the wrench" in warning for warning in result["warnings"])


@pytest.mark.parametrize(
    ("keys", "faults", "words"),
    [
        ({"robot": {"joints": {"elbow": {"offset": 0.5}}}}, {}, "another model or calibration"),
        ({}, {"goal_bias": [0, 0, 0.05]}, "never succeeded"),
    ],
)
def test_what_the_suite_cannot_test_leaves_the_verdict_open(gate, tmp_path, keys, faults, words):
    site = write(tmp_path / "site.yaml", {"format": 1} | faults)
    options = "--site", site, "--max-sites", 6, "--margin", 0.5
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


HASHES = dict.fromkeys(ReleaseHashes.model_fields, "ab" * 32)


@pytest.mark.parametrize("writes_that_fit", [0, 1])
def test_a_manifest_cut_short_by_a_full_disk_is_written_by_the_retry(tmp_path, writes_that_fit):
    manifest, results = tmp_path / "release.yaml", {"inputs": {"seed": 0}}
    full = OSError(errno.ENOSPC, "No space left on device")
    # Each complete write syncs its file, and then the folder.
    syncs = [None] * 2 * writes_that_fit + [full]
    with mock.patch("os.fsync", side_effect=syncs), pytest.raises(OSError, match="No space"):
        write_manifest(manifest, HASHES, results)
    for _ in range(2):
        require_new_manifest(manifest, HASHES, results["inputs"])
        write_manifest(manifest, HASHES, results)
    assert manifest_differences(manifest, HASHES) == []
    assert {path.name for path in tmp_path.glob("*release*")} == {
        "release.yaml",
        "release.results.json",
    }


def test_neither_a_manifest_nor_the_results_of_a_renamed_one_are_replaced(tmp_path):
    manifest = tmp_path / "release.yaml"
    write_manifest(manifest, HASHES, {"inputs": 1})
    for hashes, inputs in ((HASHES, 2), (HASHES | {"policy": "cd" * 32}, 1)):
        with pytest.raises(InputError, match="exists already"):
            write_manifest(manifest, hashes, {"inputs": inputs})
    renamed = manifest.rename(tmp_path / "first.yaml")
    write_manifest(manifest, HASHES, {"inputs": 2})
    assert manifest_differences(renamed, HASHES) == manifest_differences(manifest, HASHES) == []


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
