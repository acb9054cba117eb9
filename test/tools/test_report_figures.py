"""Each figure of the report, against a value that is known in advance."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from helpers import ROOT
from policies import arm_spec, arm_with_finger, linear, write_bundle, write_deployment
from scripted_run import ScriptedRun

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.tools.report.files import report_paths, write_report
from sim2real_ros.tools.report.gap import SimulationPlan
from sim2real_ros.tools.report.observations import out_of_range_by_term
from sim2real_ros.tools.report.parts import build_parts, report_json
from sim2real_ros.tools.report.runs import read_runs
from sim2real_ros.tools.report.summary import summarise_runs

OLD_RUNS = ROOT / "test" / "formats" / "1"
# Each attempt's cycle (s), success, peak force (N), and end point along x (mm). A fault follows.
ATTEMPTS = [
    *((6, False, 9, 50), (6, False, 8, 50), (3, True, 7, 2), (3, True, 6, 4), (6, False, 5, 50)),
    *((1, True, 4, 3), (1, True, 3, 2), (1, True, 2, 4), (1, True, 1, 3)),
]


def figures_of(*folders):
    return summarise_runs(read_runs(folders, lambda warning: None))


def record_timing(run):
    """Record 100 ticks: 60 come 10 ms after the last, 35 after 12, 4 after 20 and 1 after 50."""
    gaps = [0] + [0.01] * 60 + [0.012] * 35 + [0.02] * 4 + [0.05]
    events = []
    for stamp, time in enumerate((1 + np.cumsum(gaps)).tolist(), start=1):
        events.append(("reading", time, {"source": "joints", "stamp": stamp}, None))
        events.append(("setpoint", time + 0.002, {"stamp": stamp}, None))
    run.page("guard", 3, [*events, ("delay", 3, {"seconds": 0.03}, None)])


@pytest.fixture(scope="module")
def files(loaded, tmp_path_factory):
    """The page, the JSON and the CSV of a run of insertions."""
    folder = tmp_path_factory.mktemp("figures")
    run = ScriptedRun(loaded, folder)
    run.state(1, "active")
    run.clamps = {"velocity": 3}
    record_timing(run)
    run.clamps, run.live = {"velocity": 7, "workspace": 2}, {"residual_version": 1}
    for number, (seconds, success, force, x) in enumerate(ATTEMPTS):
        at, error = 10 + 10 * number, [x / 1000, 0.004, 0.009]
        run.tick(at, correction=[0.003, 0.004, 0.05], residual_action=[0.3, 0.4, 0, 0])
        run.tick(at + 0.5, correction=[0, 0.008, -0.1], residual_torque=[3.0, 4, 0, 0, 0, 0])
        run.place_tool(error)
        run.tick(at + seconds, phase="checking")
        run.place_tool(error, turn=0.002)
        run.page("guard", at + seconds + 0.5)
        run.end_attempt(at + seconds + 1, seconds, success, force, version=1)
    run.state(100, "fault", Fault(Reason.contact_force, 43.5, 40))
    runs = read_runs([run.close(101)], pytest.fail)
    parts = build_parts(runs, SimulationPlan(0), pytest.fail, lambda done: None)
    paths = report_paths(folder / "report.html")
    write_report(paths, report_json(parts, []), parts)
    return paths


@pytest.fixture(scope="module")
def result(files):
    return json.loads(files[1].read_text())


def test_the_results_include_the_force_that_caused_a_fault(result):
    assert (result["episodes"], result["successes"]) == (10, 6)
    assert result["ci95"] == pytest.approx([0.2624, 0.8784], abs=1e-4)
    assert result["mean_cycle_s"] == pytest.approx(10 / 6, abs=1e-4)
    assert result["metrics"] == {"peak_force_n": 43.5}
    assert (result["faults"], result["delay_s"]) == ({"contact_force": 1}, 0.03)
    assert result["clamps"] == {"velocity": 7, "workspace": 2}


def test_the_goals_shift_and_its_turn_are_separate_figures(result):
    assert result["residual"]["size"] == {
        "correction": pytest.approx({"mean": 0.0065, "max": 0.008}),
        "goal_turn": pytest.approx({"mean": 0.075, "max": 0.1}),
        "residual_action": pytest.approx({"mean": 0.5, "max": 0.5}),
        "residual_torque": pytest.approx({"mean": 5, "max": 5}),
    }


def test_the_learning_curve(result):
    keys = ("until_episode", "episodes", "successes", "mean_cycle_s")
    points = [tuple(map(point.get, keys)) for point in result["residual"]["curve"]]
    assert points == [(5, 5, 2, 3), (10, 5, 4, 1)]


def test_the_latencies(result):
    gaps = {"p50": 0.01, "p90": 0.012, "p99": 0.02, "max": 0.05}
    assert result["latency_s"] == {
        "joint_state_gap": gaps,
        "tick_gap": gaps,
        "reaction": dict.fromkeys(gaps, 0.002),
        "round_trip": dict.fromkeys(gaps, 0.03),
    }


def test_end_points_are_those_of_the_successes_before_the_seat_check_moves_the_peg(result):
    ends = result["end_point"]
    assert (ends["points"], ends["bias_m"], ends["bias_xyz_m"]) == (6, 0.005, [0.003, 0.004, 0])
    # Four are 1 mm from the centre and two on it: a mean of 0.667 and a deviation of 0.516.
    assert ends["spread_m"] == pytest.approx(0.002216, abs=1e-6)


def test_the_fleets_counts(result):
    (day,) = result["fleet"]["day"]
    assert (day["day"], day["failures"], day["episodes"]) == ("2026-01-31", 4, 10)
    assert day["ci95"] == pytest.approx([0.1216, 0.7376], abs=1e-4)


def test_the_page_shows_each_figure_in_its_unit(files):
    rows = [re.findall("<td>(.*?)</td>", row) for row in files[0].read_text().split("<tr>")]
    for expected in (
        ["all episodes", "6 of 10", "26.24% to 87.84%", "1.67 s", "43.5 N"],
        ["contact_force", "1"],
        ["velocity", "7"],
        ["between two ticks", "10.0", "12.0", "20.0", "50.0"],
        ["a command, to its effect in the joint states", *["30.0"] * 4],
        ["shift of the goal", "6.5 mm", "8 mm"],
        ["turn of the goal", "4.3 degrees", "5.73 degrees"],
        ["added torque, as a vector&#x27;s length", "5 N m", "5 N m"],
        ["6", "5.00 mm", "3.00, 4.00, 0.00 mm", "2.22 mm"],
    ):
        assert expected in rows


def test_the_csv_has_the_same_figures(files):
    with files[2].open() as stream:
        (row,) = csv.DictReader(stream)
    counts = {"episodes": "10", "successes": "6", "mean_cycle_s": "1.6667", "run_incidents": "1"}
    names = {"day": "2026-01-31", "policy": "insertion", "faults": "contact_force:1"}
    assert row.items() >= (counts | names | {"robot": "real", "run_incomplete": ""}).items()


@pytest.fixture(scope="module")
def gripper(tmp_path_factory):
    """An arm with a prismatic finger, whose delay is stated."""
    folder = tmp_path_factory.mktemp("gripper")
    spec = arm_spec()
    spec |= {"joints": [*spec["joints"], "finger"]}
    spec["default_position"].append(0.02)
    model = arm_with_finger(folder)
    write_bundle(folder / "bundle", spec, linear(np.zeros((7, 7))), model)
    return load_deployment(write_deployment(folder, model, latency={"delay": 0.04}))


def test_forces_are_not_added_to_torques_and_a_stated_delay_is_no_measurement(gripper, tmp_path):
    run = ScriptedRun(gripper, tmp_path)
    run.state(1, "active")
    run.page("guard", 2, [("delay", 2, {"seconds": 0.04}, None)])
    run.tick(3, tracking_version=1, residual_torque=[3.0, 4, 0, 0, 0, 0, 12])
    result = figures_of(run.close(4))
    sizes = {name: size["max"] for name, size in result["residual"]["size"].items()}
    assert (sizes, result["latency_s"]) == ({"residual_torque": 5, "residual_force": 12}, {})

    old = json.loads((OLD_RUNS / "walker" / "digest.jsonl").read_text())
    old["episodes"][0]["measures"]["peak_force_n"] = 0.0
    old |= {"residual": {"residual_torque": [1, 13, 13]}, "latency": {"round_trip": {"40": 9}}}
    (run.folder / "digest.jsonl").write_text(json.dumps(old))
    shutil.rmtree(run.folder / "bag-000000")
    result = figures_of(run.folder)
    assert (result["residual"]["size"], result["latency_s"], result["metrics"]) == ({}, {}, {})


def test_the_share_of_observations_outside_their_range(gripper):
    reference, recorded = np.array([[-1.0] * 7, [1.0] * 7]), np.zeros((10, 7))
    # The range is widened by a tenth of its width, to 1.2.
    recorded[:4, 2] = [1.19, 1.21, 3, -1.5]
    (term,) = out_of_range_by_term(gripper, reference, recorded)
    assert (term["outside"], term["index"]) == (0.3, 2)
    assert (term["known"], term["seen"]) == ([-1, 1], [-1.5, 3])


def test_an_old_run_gives_the_goals_shift_from_its_bags_or_not_at_all(tmp_path):
    run = shutil.copytree(OLD_RUNS / "hindsight", tmp_path / "run")
    stored = json.loads((run / "digest.jsonl").read_text())["residual"]["correction"][2]
    whole = figures_of(run)
    sizes = whole["residual"]["size"]
    assert np.hypot(sizes["correction"]["max"], sizes["goal_turn"]["max"]) >= stored > 0.008
    assert 0.001 < sizes["correction"]["max"] <= 0.008
    shutil.rmtree(run / "bag-000000")
    without_bags = figures_of(run)
    assert without_bags["residual"]["size"] == {}
    for key in ("episodes", "successes", "mean_cycle_s", "metrics", "faults", "clamps"):
        assert without_bags[key] == whole[key]
