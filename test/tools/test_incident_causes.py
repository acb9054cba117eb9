"""From a fault to its cause and a tested fix, and the choice of the run to look at."""

import errno
import os
import shlex
import shutil
import time
from datetime import datetime

import numpy as np
import pytest
import yaml
from helpers import ROOT, assert_refused
from policies import SENSED, dog, dog_spec, linear, write, write_bundle, write_deployment
from recordings import record, run_replay

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.recording import incident_recorder, journal
from sim2real_ros.recording.actions import read_actions, wall_time
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.recording.run_folder import write_origin
from sim2real_ros.robot.signals import VelocityCommand
from sim2real_ros.runtime.events import SettingsChanged
from sim2real_ros.runtime.guard_events import LimitsChanged
from sim2real_ros.tools.replay import session
from sim2real_ros.tools.replay.next_commands import next_commands

SAMPLES = ROOT / "test" / "formats" / "1"


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    """A quadruped that leans when it is told to go forward."""
    folder, weights = tmp_path_factory.mktemp("dog"), np.zeros((8, 12))
    weights[:4, 9] = [0.5, -1, 0.5, -1]
    write_bundle(folder / "bundle", dog_spec(observations=SENSED), linear(weights))
    keys = {"record": {"before": 0, "after": 0.5, "dir": "runs"}, "latency": {"delay": 0}}
    return write_deployment(folder, dog(folder), inputs={"velocity_timeout": 2}, **keys)


@pytest.fixture(scope="module")
def run(deployment):
    """Its limit on tilt is tightened so long before it leans that the incident lacks the change."""
    at = {
        0.6: lambda run: run.send_to_guard(LimitsChanged({"tilt": 0.1})),
        0.7: lambda run: run.send_to_policy(SettingsChanged({"delay": 0.002})),
        1.7: lambda run: run.offer("velocity", VelocityCommand(np.array([1.0, 0, 0]))),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(journal, "SNAPSHOT_SECONDS", 0.2)
        patch.setattr(incident_recorder, "SNAPSHOT_SECONDS", 0.2)
        return record(deployment, 2.0, at)


@pytest.fixture(scope="module")
def incident(run):
    (folder,) = run.glob("incidents/*-fault")
    return folder


@pytest.fixture(autouse=True)
def _short_simulations(monkeypatch):
    monkeypatch.setattr(session, "_SIMULATED_SECONDS", 0.4)


def entries(result, kind):
    return [entry for entry in result["timeline"] if entry["kind"] == kind]


def test_each_change_of_a_parameter_has_its_values_and_its_wall_time(run):
    actions = [x for x in read_actions(find_recording(run)) if x.kind == "parameter"]
    assert [x.text for x in actions] == [
        "limits.tilt changed from 1.05 to 0.1",
        "latency.delay changed from 0 to 0.002",
    ]
    assert actions[1].time - actions[0].time == pytest.approx(0.1e9, abs=5e6)
    assert actions[0].time / 1e9 == pytest.approx(time.time(), abs=3600)


def test_an_incident_has_the_times_of_its_runs_earlier_changes(cli, run, incident):
    changes = [x for x in read_actions(find_recording(run)) if x.kind == "parameter"]
    earlier = entries(run_replay(cli, incident), "parameter")
    assert [(x["event"], x["wall_time"]) for x in earlier] == [
        (change.text, wall_time(change.time)) for change in changes
    ]
    assert earlier[-1]["time_s"] < 0


def test_a_copied_incident_shows_what_was_in_force_and_blames_the_changed_limit(
    cli, incident, tmp_path
):
    result = run_replay(cli, shutil.copytree(incident, tmp_path / "incident"))
    assert entries(result, "parameter") == []
    in_force = {x["name"]: (x["old"], x["new"]) for x in entries(result, "in_force")}
    assert in_force == {"limits.tilt": (1.05, 0.1), "latency.delay": (0, 0.002)}
    fault = result["fault"]
    assert (fault["parameters"], fault["recurs_without_parameters"]) == (["limits.tilt"], False)
    assert "limits.tilt is 0.1, where the deployment has 1.05" in fault["cause"]
    began, faulted = map(datetime.fromisoformat, (result["began"], fault["wall_time"]))
    assert (faulted - began).total_seconds() == pytest.approx(fault["time_s"], abs=0.002)


def test_the_printed_commands_lead_from_the_incident_to_a_tested_fix_and_a_report(
    cli, deployment, incident, tmp_path, monkeypatch
):
    def follow(line):
        status, output, messages = cli(*shlex.split(line.split(": sim2real ")[1]))
        assert status == 0, messages
        return output.splitlines()

    monkeypatch.chdir(tmp_path)
    *_, cause, test, _ = cli("replay", incident)[1].splitlines()
    assert "Its cause is the change of limits.tilt by parameter" in cause
    assert test.endswith(f"--resim --deployment {deployment}")
    *_, ignored, outcome, report = follow(test)
    assert "changes of latency.delay, limits.tilt are not applied" in ignored
    assert "the fault does not recur" in outcome
    assert "It does recur without your change" in outcome
    follow(f"{report} --episodes 0")
    assert list(tmp_path.glob("*.html"))


def test_a_change_during_the_simulated_time_is_repeated_only_without_a_deployment(
    cli, deployment, tmp_path
):
    at = {
        0.6: lambda run: run.offer("velocity", VelocityCommand(np.array([1.0, 0, 0]))),
        0.85: lambda run: run.send_to_guard(LimitsChanged({"tilt": 0.1})),
    }
    copy = shutil.copytree(deployment.parent, tmp_path / "dog", ignore=lambda *_: ["runs"])
    run = record(copy / deployment.name, 0.95, at)
    assert run_replay(cli, run, "--resim", status=1)["resim"]["recurs"]
    # Even the run's own copy counts as a corrected deployment.
    result = run_replay(cli, run, "--resim", "--deployment", run / "setup" / "deployment.yaml")
    assert (result["resim"]["fault"], result["ignored_parameters"]) == (None, ["limits.tilt"])


@pytest.mark.parametrize(("tilt", "recurs"), [(1.0, False), (0.05, True)])
def test_another_deployment_says_whether_the_fault_would_still_happen(
    cli, deployment, incident, tilt, recurs
):
    data = yaml.safe_load(deployment.read_text()) | {"latency": {"delay": 0.002}}
    other = write(deployment.with_name("other.yaml"), data | {"limits": {"tilt": tilt}})
    result = run_replay(cli, incident, "--deployment", other, status=1)
    assert result["guard"]["recurs"] is recurs
    if recurs:
        assert result["guard"]["fault"]["time_s"] < result["fault"]["time_s"]


def test_a_fault_of_motion_is_left_open_once_the_commands_differ(cli, deployment, incident):
    data = yaml.safe_load(deployment.read_text()) | {"limits": {"tilt": 0.1, "velocity": 0.2}}
    other = write(deployment.with_name("slow.yaml"), data)
    output = cli("replay", incident, "--deployment", other)[1]
    assert "cannot show whether the recorded fault tilt would still happen" in output
    assert f"--deployment {other} --resim" in output


def changed_deployment(tmp_path, sample, **keys):
    """Copy a sample's set-up, and return its deployment with these keys replaced."""
    path = shutil.copytree(SAMPLES / sample / "setup", tmp_path / "setup") / "deployment.yaml"
    return write(path, yaml.safe_load(path.read_text()) | keys)


@pytest.mark.parametrize(("seconds", "faults"), [(10, []), (0.1, ["lasting_clamp"])])
def test_tighter_limits_are_a_difference_in_the_guard(cli, tmp_path, seconds, faults):
    limits = {"velocity": 0.02, "clamp_seconds": seconds}
    other = changed_deployment(tmp_path, "camera", limits=limits)
    result = run_replay(cli, SAMPLES / "camera", "--deployment", other, status=1)
    guard = result["guard"]
    assert result["first_divergence"]["node"] == "guard"
    assert [x["reason"] for x in guard["new_faults"]] == faults
    assert guard["clamps"]["velocity"]["replayed"] > guard["clamps"]["velocity"]["recorded"]


@pytest.mark.parametrize(("force", "fault"), [(60, "estop"), (0.01, "contact_force")])
def test_a_limit_on_the_force_can_be_added_to_an_arm_in_motion(cli, tmp_path, force, fault):
    other = changed_deployment(tmp_path, "camera", limits={"force": force})
    options = ("--resim", "--deployment", other)
    assert run_replay(cli, SAMPLES / "camera", *options, status=1)["resim"]["fault"] == fault


def test_limits_that_cannot_be_tried_are_not_called_the_same(cli, tmp_path):
    robot = yaml.safe_load((SAMPLES / "camera/setup/deployment.yaml").read_text())["robot"]
    robot["joints"] = {"elbow": {"effort_scale": 2}}
    other = changed_deployment(tmp_path, "camera", robot=robot, limits={"velocity": 0.05})
    assert_refused(cli("replay", SAMPLES / "camera", "--deployment", other), "Add --resim")


@pytest.mark.parametrize("resume", [True, False])
def test_a_deployment_that_resumes_gets_the_weights_that_the_run_started_with(tmp_path, resume):
    recording = find_recording(SAMPLES / "insertion")
    recorded = load_deployment(recording.deployment).deployment.residual
    residual = {"learner": recorded.learner, "resume": resume}
    other = changed_deployment(tmp_path, "insertion", residual=residual, release=None)
    weights = session.load_replacement(recording, other, None).deployment.residual.weights
    assert weights == (recorded.weights if resume else None)


def test_a_csv_file_is_whole_or_absent_and_the_same_command_works_again(cli, tmp_path, monkeypatch):
    def no_room(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    table = tmp_path / "targets.csv"
    command = ("replay", SAMPLES / "camera", "--csv", table)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", no_room)
        assert_refused(cli(*command), f"{table}: the disk is full")
    assert list(tmp_path.iterdir()) == []
    write(tmp_path / ".targets.csv.partial", "left by a kill")
    assert (cli(*command)[0], cli(*command)[0], list(tmp_path.iterdir())) == (0, 0, [table])
    write(table, "my notes")
    assert_refused(cli(*command), "is not replaced")
    assert table.read_text() == "my notes"


def test_the_timeline_has_the_verdicts_on_a_residuals_weights():
    actions = read_actions(find_recording(SAMPLES.with_name("4") / "insertion"))
    assert any(x.kind == "policy" and " of rlpd is " in x.text for x in actions)


def test_a_run_of_the_first_release_shows_its_swaps_and_changed_limits():
    texts = [action.text for action in read_actions(find_recording(SAMPLES / "swaps"))]
    assert {
        "a forced swap to small was requested",
        "limits.velocity changed from 3.14 to 1.5",
        "a rollback was requested",
        "stiff is live again.",
    } <= set(texts)


def add_run(runs, name, simulated, deployment):
    folder = shutil.copytree(SAMPLES / "walker", runs / name)
    manifest = yaml.safe_load((folder / "run.yaml").read_text())
    write(folder / "run.yaml", manifest | {"simulated": simulated})
    write_origin(folder, deployment)
    return folder


def test_the_newest_real_run_is_taken_even_if_the_clock_was_at_1970(cli, deployment, tmp_path):
    copy = shutil.copytree(deployment.parent, tmp_path / "dog", ignore=lambda *_: ["runs"])
    mine, runs = copy / deployment.name, copy / "runs"
    assert_refused(cli("replay", mine), "has no run")
    simulated = add_run(runs, "20260101-000000", True, mine)
    assert f"Took {simulated}, the newest simulated run" in cli("replay", runs)[2]
    add_run(runs, "20260102-000000", False, mine)
    real = add_run(runs, "19700101-000010", False, mine)
    add_run(runs, "20990101-000000", True, mine)
    assert f"Took {real}, the newest real run" in cli("replay", runs)[2]
    assert_refused(cli("identify", runs, "--start", 1000), str(real))
    add_run(runs, "20990102-000000", False, deployment)
    assert find_recording(mine).folder == real


def test_after_a_restart_replay_names_the_robots_last_fault(deployment, tmp_path):
    incidents = []
    for name, simulated in (("20260101-000000", False), ("20260102-000000", True)):
        run = add_run(tmp_path, name, simulated, deployment)
        incidents.append(run / "incidents" / f"{name}-1-tilt-fault")
        incidents[-1].mkdir(parents=True)
        manifest = yaml.safe_load((run / "run.yaml").read_text())
        write(incidents[-1] / "run.yaml", manifest | {"incident": "fault"})
    restarted = find_recording(add_run(tmp_path, "20260103-000000", False, deployment).parent)
    [step] = next_commands(restarted, {"fault": None}, None, None)
    assert shlex.split(step["command"]) == ["sim2real", "replay", str(incidents[0])]
    assert next_commands(find_recording(restarted.folder), {"fault": None}, None, None) == []
