"""`report`, and the digest that it reads."""

import csv
import json
import shutil
from html.parser import HTMLParser

import numpy as np
import pytest
import yaml
from helpers import CONFIG, assert_refused
from policies import COBOT, write
from recordings import DELAYED_SITE, record, swaying_arm
from residuals import constant_weights, set_live_weights

from sim2real_ros.robot.poses import as_goal
from sim2real_ros.runtime.guard_events import Enable, GuardError, Stop

UNSAFE_NAMES = ("<script>alert(1)</script>", "=1+1")


def reaching(folder, policy=CONFIG / "policies" / "insertion", **keys):
    task = {"kind": "reach", "seconds": 1, "goals": [[0.52, 0.12, 0.08, 0, 1, 0, 0]]}
    data = {"format": 1, "robot": {"model": str(COBOT)}, "policy": str(policy), "task": task}
    return write(folder / "reach.yaml", data | keys)


@pytest.fixture
def report(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, episodes=0):
        status, output, messages = cli("report", *arguments, "--episodes", episodes, "--json")
        assert status == 0, messages
        return json.loads(output)

    return run


def record_eval(cli, deployment, episodes=3, **faults):
    site = write(deployment.parent / "site.yaml", {"format": 1} | faults)
    options = ["--episodes", episodes, "--record", deployment.parent / "runs", "--json"]
    return json.loads(cli("eval", deployment, "--site", site, *options)[1])


def test_a_report_gives_what_eval_gave_and_the_gap_to_the_nominal_simulator(cli, report, tmp_path):
    faults = {"goal_bias": [0.004, -0.003, 0], "payload": 1.5, "delay": {"command": 0.03}}
    summary = record_eval(cli, reaching(tmp_path), **faults)
    del summary["ran"]
    result = report(summary.pop("run"), episodes=2)
    assert {key: result[key] for key in summary} == summary
    assert result["end_point"]["bias_xyz_m"][:2] == pytest.approx([0.003, -0.003], abs=0.0015)
    assert result["end_point"]["spread_m"] < 0.001
    assert result["latency_s"]["round_trip"]["p50"] == pytest.approx(0.03, abs=0.004)
    assert result["latency_s"]["tick_gap"]["p50"] == 0.05
    (policy,) = result["policies"]
    assert policy["nominal"]["metrics"]["median_error_m"] < summary["metrics"]["median_error_m"]
    outside = {term["term"]: term["outside"] for term in policy["observations"]["terms"]}
    assert outside["tool_rotation_error"] > 0.9
    assert json.loads((tmp_path / "report.json").read_text())["episodes"] == 3
    np.savez(tmp_path / "trace.npz", obs=np.array([[-99.0] * 19, [99.0] * 19]))
    (policy,) = report("runs", "--trace", "trace.npz", episodes=1)["policies"]
    assert not any(term["outside"] for term in policy["observations"]["terms"])


def test_a_report_needs_either_the_bags_or_the_digest(cli, report, tmp_path):
    (run,) = [tmp_path / record_eval(cli, reaching(tmp_path), 2)["run"]]
    whole, digest = report(run), (run / "digest.jsonl").read_text()
    (run / "digest.jsonl").unlink()
    # The set-up's copy of a bundle does not keep its name.
    assert report(run) | {"policies": None} == whole | {"policies": None}
    shutil.rmtree(run / "bag-000000")
    (run / "digest.jsonl").write_text(digest + digest[:50])
    assert report(run) == whole | {
        "warnings": [f"{run}/digest.jsonl: 1 damaged lines are left out."]
    }


def test_recorded_attempts_show_the_calibration_error_and_the_residual(report, deployment):
    path = deployment(robot={"camera": None}, residual={"learner": "rlpd", "mode": "frozen"})

    def add_residual(run):
        set_live_weights(run, constant_weights([0.05, 0, 0, 0], "action", run.loaded.bundle.sha256))

    run = record(path, 16, {0.1: add_residual}, goal_bias=[0.001, 0, 0])
    result = report(run)
    assert result["successes"] == result["episodes"] >= 3
    assert result["end_point"]["bias_xyz_m"] == pytest.approx([-0.001, 0, 0], abs=0.0006)
    assert result["residual"]["size"]["residual_action"]["max"] == pytest.approx(0.05)
    assert result["residual"]["curve"][-1]["until_episode"] == result["episodes"]


def test_with_no_task_each_drive_is_an_episode_and_a_fault_fails_it(report, tmp_path):
    events = {2: Stop(), 2.5: Enable(), 4: GuardError()}
    at = {when: lambda run, sent=event: run.send_to_guard(sent) for when, event in events.items()}
    result = report(record(swaying_arm(tmp_path, limits={"velocity": 0.2}), 5, at, **DELAYED_SITE))
    assert (result["episodes"], result["successes"], result["faults"]) == (2, 1, {"guard_error": 1})
    assert result["clamps"]["velocity"] > 10


def test_each_goal_that_is_held_is_an_episode(report, loaded, tmp_path):
    def send_goal(height):
        pose = loaded.model.tool_pose(loaded.bundle.servo.home).copy()
        pose.translation[2] += height
        return lambda run: run.offer("goal", as_goal(pose))

    at = {
        1: send_goal(-0.02),
        2.2: send_goal(-0.3),
        3.4: send_goal(-0.31),
        3.6: lambda run: run.send_to_guard(Stop()),
    }
    result = report(record(reaching(tmp_path), 4, at))
    assert (result["episodes"], result["successes"], result["end_point"]["points"]) == (2, 1, 2)


def test_several_policies_are_correlated(cli, report, tmp_path):
    for number, step in enumerate((0.0003, 0.0006, 0.001)):
        bundle = shutil.copytree(CONFIG / "policies" / "insertion", tmp_path / f"p{number}")
        spec = yaml.safe_load((bundle / "policy.yaml").read_text()) | {"robot": None}
        spec["action"]["scale"] = [step] * 3 + [0.015]
        write(bundle / "policy.yaml", spec)
        record_eval(cli, reaching(tmp_path, bundle), 1, payload=1.5)
    result = report("runs", "--site", "site.yaml", episodes=1)
    assert {row["name"][:2] for row in result["policies"]} == {"p0", "p1", "p2"}
    assert result["correlation"]["site"]["median_error_m"] == 1
    assert 0.8 < result["correlation"]["nominal"]["median_error_m"] < 1


def write_fleet(template, folder, rate):
    """Write copies of a run's manifest and digest, with other names, days and outcomes."""
    manifest = yaml.safe_load((template / "run.yaml").read_text())
    line, rng = json.loads((template / "digest.jsonl").read_text()), np.random.default_rng(0)
    for unit, name in enumerate([*UNSAFE_NAMES, *(f"u{n}" for n in range(2, 12))]):
        for day in range(4):
            site, when = "abc"[unit % 3], {"time": 86400 * day + 100}
            failed = (rng.random(30) < rate(name, site, day)).tolist()
            trials = [line["trials"][0] | when | {"success": not fails} for fails in failed]
            write(
                folder / site / f"{unit}-{day}" / "run.yaml",
                manifest | {"unit": name, "site": site},
            )
            text = json.dumps(line | when | {"trials": trials})
            write(folder / site / f"{unit}-{day}" / "digest.jsonl", text)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


def test_a_fleets_bad_unit_and_bad_day_are_named_and_names_stay_text(cli, report, tmp_path):
    def rate(unit, site, day):
        return 0.35 if unit == UNSAFE_NAMES[0] or (site, day) == ("c", 2) else 0.05

    write_fleet(tmp_path / record_eval(cli, reaching(tmp_path), 1)["run"], tmp_path / "fleet", rate)
    write(tmp_path / "fleet" / "broken" / "run.yaml", "format: 7")
    result = report("fleet", "fleet/a", "-o", "out/fleet.html")
    named = [
        {k: x[k] for k in ("unit", "site", "day") if k in x} for x in result["fleet"]["outliers"]
    ]
    assert sorted(named, key=len) == [{"unit": UNSAFE_NAMES[0]}, {"site": "c", "day": "1970-01-03"}]
    assert (result["runs"], len(result["warnings"])) == (48, 1)
    page = Page(tmp_path / "out" / "fleet.html")
    assert "script" not in page.tags
    assert set(UNSAFE_NAMES) <= set(page.text)
    assert {link[:15] for link in page.links} == {"data:image/png;"}
    with (tmp_path / "out" / "fleet.csv").open() as stream:
        assert {UNSAFE_NAMES[0], "'=1+1"} < {row["unit"] for row in csv.DictReader(stream)}


def test_bad_input_is_refused_and_no_other_file_is_replaced(cli, report, tmp_path):
    assert_refused(cli("report", tmp_path / "absent"), "no such")
    assert_refused(cli("report", tmp_path), "holds no run")
    run = record_eval(cli, reaching(tmp_path), 1)["run"]
    assert_refused(cli("report", run, "-o", "out.pdf"), ".html")
    mine = write(tmp_path / "report.csv", "mine")
    assert_refused(cli("report", run), "report.csv", "is no report")
    assert mine.read_text() == "mine"
    write(tmp_path / run / "digest.jsonl", '{"format": 3}')
    assert_refused(cli("report", run), "Upgrade")
