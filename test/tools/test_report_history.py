"""What the report says of policies, incidents, a given time, lost data and a full disk."""

import json
import shutil
import time
from datetime import datetime

import pytest
from helpers import ROOT, assert_refused
from policies import write
from recordings import record, swaying_arm, swaying_bundle
from scripted_run import BEGAN, ScriptedRun

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.disk import partial_path
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.recording.losses import LossLog
from sim2real_ros.runtime.guard_events import GuardError, LimitsChanged
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.tools.report import plots
from sim2real_ros.tools.report.clock_time import parse_clock_time
from sim2real_ros.tools.report.runs import read_runs

OLD_RUNS = ROOT / "test" / "formats" / "1"
FAST = "fa57" * 4


@pytest.fixture
def report(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        status, output, messages = cli("report", *arguments, "--episodes", 0, "--json")
        assert status == 0, messages
        return json.loads(output)

    return run


@pytest.fixture(autouse=True)
def _without_slow_plots(monkeypatch):
    for name in ("cycle_times", "learning_curve"):
        monkeypatch.setattr(plots, name, lambda data: None)


@pytest.fixture(autouse=True)
def _in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture(scope="module")
def night(loaded, tmp_path_factory):
    """A real run with a swap, a residual's trial, a tightened limit and two faults."""
    run = ScriptedRun(loaded, tmp_path_factory.mktemp("night"))
    run.state(1, "active")
    run.attempt(2, 2)
    run.attempt(6, 2)
    run.live["residual_version"] = 3
    run.swap(10, FAST, "/policies/fast")
    run.page("guard", 30, [("limits", 30, {"changes": {"force": 15}}, None)])
    run.attempt(39, 2, success=False, version=4)
    run.state(45.5, "fault", Fault(Reason.contact_force, 16, 15))
    run.state(50, "stopped")
    run.page("policy", 51, [("settings", 51, {"settings": {"mode": "off"}}, None)])
    run.state(52, "active")
    run.tick(52)
    run.state(58.5, "fault", Fault(Reason.estop))
    return run.close(70)


def credits(result):
    """Return the successes and episodes of each row of `policies`, by a shortened name."""
    rows = {}
    for row in result["policies"]:
        name, _, *rest = row["name"].replace(" with search", "").split()
        rows[" ".join([name, *rest])] = row["real"]["successes"], row["real"]["episodes"]
    return rows


def test_policies_are_credited_by_name_and_incidents_listed_with_time_and_cause(report, night):
    result = report(night)
    assert credits(result) == {"insertion": (2, 2), "fast with residual": (0, 2), "fast": (0, 1)}
    assert [(x["time"], x["cause"], x["problem"]) for x in result["incidents"]] == [
        ("2026-01-31T04:07:45.500+01:00", "contact_force", None),
        ("2026-01-31T04:07:58.500+01:00", "estop", None),
    ]
    assert "limits.force is 15, where the deployment has 40" in result["incidents"][0]["text"]
    assert [(x["time"][17:19], x["kind"]) for x in result["timeline"]] == [
        *(("10", "operator"), ("30", "parameter"), ("45", "fault")),
        *(("51", "parameter"), ("58", "fault")),
    ]


def test_a_swap_and_a_change_of_limits_in_the_real_runtimes(report, tmp_path):
    path = swaying_arm(tmp_path, record={"dir": "runs", "after": 0.5}, latency={"delay": 0})
    gentle = load_bundle(swaying_bundle(tmp_path / "gentle", size=0.045))
    at = {
        0.6: lambda run: run.swap(gentle),
        2.2: lambda run: run.send_to_guard(LimitsChanged({"velocity": 0.9})),
        2.6: lambda run: run.send_to_guard(GuardError()),
    }
    run = record(path, 2.8, at)
    result = report(path)
    assert credits(result) == {"bundle": (1, 1), "gentle": (0, 1)}
    (incident,) = result["incidents"]
    assert credits(report(incident["folder"]))["gentle"] == (0, 1)
    (match,) = report(path, "--at", incident["time"])["matches"]
    assert (match["run"], match["policy"]["name"]) == (str(run), "gentle")
    assert match["parameters"]["limits.velocity"] == 0.9


@pytest.mark.parametrize(
    ("fault_at", "expected"),
    [
        (5.5, [("fast", False, "tilt")]),
        (20, [("fast", False, None), ("bundle", False, "tilt")]),
    ],
)
def test_a_policy_that_is_rolled_back_has_failed_and_takes_the_fault_that_follows_at_once(
    tmp_path, fault_at, expected
):
    run = ScriptedRun(load_deployment(swaying_arm(tmp_path)), tmp_path / "runs")
    run.state(1, "active")
    run.swap(3, FAST, "fast")
    run.tick(5, policy_origin="")
    run.page("policy", 5.1, [("reading", 5, {}, {"message": "fast was rolled back, as it leant."})])
    run.state(fault_at, "fault", Fault(Reason.tilt))
    (read,) = read_runs([run.close(21)], pytest.fail)
    outcomes = [(read.policy_name(x.policy), x.success, x.fault) for x in read.episodes]
    assert outcomes == [("bundle", True, None), *expected]


def test_a_fault_is_not_credited_to_a_policy_that_took_over_just_after_it(loaded, tmp_path):
    run = ScriptedRun(loaded, tmp_path)
    run.state(1, "active")
    publish_page = run.state(2, "fault", Fault(Reason.tilt), page_delay=0.1)
    run.swap(2.02, FAST, "fast")
    publish_page()
    (read,) = read_runs([run.close(3)], pytest.fail)
    assert [read.policy_name(episode.policy) for episode in read.episodes] == ["insertion"]


def test_an_old_run_with_swaps_names_its_policies(report):
    names = {row["name"].split()[0] for row in report(OLD_RUNS / "swaps")["policies"]}
    assert len(names) > 2
    assert "swapped" not in names


@pytest.mark.parametrize(
    ("asked", "state", "policy", "residual", "force"),
    [
        ("03:07:00 UTC", "stopped", "insertion", 0, 40),
        ("04:07:09", "active", "insertion", 0, 40),
        ("2026-01-31 04:07:35", "active", "fast", 3, 15),
        ("03:07:40Z", "active", "fast", 4, 15),
        ("2026-01-30T22:07:46-05:00", "fault", "fast", 3, 15),
        ("4:07:55", "active", "fast", 0, 15),
    ],
)
def test_what_ran_at_a_time(report, night, asked, state, policy, residual, force):
    (match,) = report(night, "--at", asked)["matches"]
    assert (match["state"], match["policy"]["name"]) == (state, policy)
    assert (match["residual"]["task"], match["parameters"]["limits.force"]) == (residual, force)


def test_what_ran_in_words(cli, night):
    lines = [
        " ".join(line.split()) for line in cli("report", night, "--at", "04:07:40")[1].split("\n")
    ]
    assert lines[2:5] == ["guard active", f"policy fast ({FAST})", "residual task version 4"]
    assert lines[5].startswith("limits velocity 1, effort (")
    assert lines[5].endswith("tool_speed 0.25, force 15")
    assert "force is 15 since 2026-01-31T04:07:30.000+01:00; the deployment has 40" in lines[6]
    assert "recorded nothing at 03:07:40" in cli("report", night, "--at", "03:07:40")[1]


@pytest.mark.parametrize("asked", ["", "25:00", "3", "03:07 EST", "03:07 ../x", "0001-01-01 03:07"])
def test_what_is_no_time_is_refused(cli, night, asked):
    assert_refused(cli("report", night, "--at", asked), "is not a time", "03:07:40")


@pytest.mark.parametrize(
    ("day", "count"), [("2026-03-29", 0), ("2026-06-01", 1), ("2026-10-25", 2)]
)
def test_a_clock_skips_or_repeats_a_time_when_summer_time_changes(day, count):
    noon = datetime.fromisoformat(f"{day}T12:00+00:00").timestamp()
    assert len(parse_clock_time("02:30").instants(noon - 15 * 3600, noon)) == count


def test_simulated_and_real_runs_are_never_pooled(report, loaded, night, tmp_path):
    run = ScriptedRun(loaded, tmp_path / "runs", site="bench")
    run.clamps = {"velocity": 5}
    run.state(1, "active")
    run.attempt(2, 2)
    both, real = report(night, run.close(5)), report(night)
    simulated = both["simulated_results"]
    assert (both["runs"], both["simulated_runs"]) == (2, 1)
    assert both | {"runs": 1, "simulated_runs": 0, "simulated_results": None} == real
    assert (simulated["episodes"], simulated["clamps"]) == (1, {"velocity": 5})


def empty_files(run, *patterns):
    for pattern in patterns:
        for file in run.glob(pattern):
            file.write_bytes(b"")


def keep_digest_lines(run, keep):
    lines = (run / "digest.jsonl").read_text().splitlines(keepends=True)
    (run / "digest.jsonl").write_text("".join(keep(lines)))


def note_full_disk(run):
    losses = LossLog(run)
    losses.add("bag", "the disk was full", BEGAN * 10**9, (BEGAN + 5) * 10**9, 100)
    losses.save()


DAMAGE = {
    "nothing was recorded": lambda run: empty_files(run, "digest.jsonl", "**/*.mcap"),
    "fault, bag-000000 is empty": lambda run: empty_files(run, "incidents/*/*/*.mcap"),
    "run.yaml cannot be read": lambda run: empty_files(run, "incidents/*/run.yaml"),
    "was cut short, and nothing after": lambda run: keep_digest_lines(run, lambda x: x[:1]),
    "lacks the time from": lambda run: keep_digest_lines(run, lambda x: [x[0], *x[2:]]),
    "04:07:05.000+01:00, as the disk was full": note_full_disk,
}


@pytest.mark.parametrize("words", DAMAGE)
def test_a_run_that_lost_data_says_so_everywhere(cli, night, tmp_path, words):
    run = shutil.copytree(night, tmp_path / "run")
    DAMAGE[words](run)
    status, output, messages = cli("report", run, "-o", tmp_path / "r.html", "--episodes", 0)
    assert (status, "Incomplete recordings: 1" in output, words in messages) == (0, True, True)
    assert all(words in (tmp_path / f"r.{end}").read_text() for end in ("html", "json", "csv"))


def test_an_old_run_on_a_full_disk_is_not_a_clean_empty_run(report, tmp_path):
    run = shutil.copytree(OLD_RUNS / "walker", tmp_path / "run")
    shutil.copytree(OLD_RUNS / "incident", run / "incidents" / "20260131-030740-1-fault")
    empty_files(run, "digest.jsonl", "**/*.mcap")
    result = report(run)
    (incident,) = result["incidents"]
    assert (incident["time"], incident["cause"]) == ("2026-01-31T04:07:40.000+01:00", "fault")
    assert (incident["problem"], len(result["incomplete"])) == ("bag-000000 is empty", 3)


def test_a_gap_in_a_journal_is_a_loss_and_no_latency(report, loaded, tmp_path):
    run = ScriptedRun(loaded, tmp_path / "runs")
    run.state(1, "active")
    run.page("guard", 2, [("setpoint", 2, {"stamp": 0}, None)])
    run.page("guard", 9, [("setpoint", 9, {"stamp": 0}, None)], number=70)
    result = report(run.close(10))
    assert "the journal of the guard has gaps" in result["incomplete"][0]["problem"]
    assert result["latency_s"] == {}


@pytest.mark.parametrize("name", ["report.html", "report.json", "report.csv"])
def test_a_full_disk_or_a_kill_leaves_the_last_report_and_the_next_one_works(
    cli, report, night, tmp_path, name
):
    report(OLD_RUNS / "walker")
    before = {path: path.read_bytes() for path in tmp_path.glob("*report*")}
    draft = partial_path(tmp_path / name)
    draft.symlink_to("/dev/full")
    assert_refused(cli("report", night, "--episodes", 0), name, "the disk is full")
    assert {path: path.read_bytes() for path in tmp_path.glob("*report*")} == before
    write(draft, "what a kill left")
    assert report(night)["episodes"] == 5
    assert set(tmp_path.glob("*report*")) == set(before)


def test_an_attempt_whose_first_ticks_were_recorded_late_spans_its_whole_time(loaded, tmp_path):
    run = ScriptedRun(loaded, tmp_path)
    run.state(1, "active")
    run.tick(4, correction=[0.0, 0, 0])
    run.end_attempt(5, seconds=2.25, success=True)
    lines = map(json.loads, (run.close(6) / "digest.jsonl").read_text().splitlines())
    attempt = next(episode for line in lines for episode in line["episodes"])
    assert attempt["time"] - attempt["began"] == pytest.approx(2.25, abs=0.002)
