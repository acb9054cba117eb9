"""The `replay` command: verifying a recording, trying another policy, and simulating again."""

import csv
import json
import shutil

import numpy as np
import pytest
import yaml
from helpers import assert_refused
from policies import (
    SHARED,
    Run,
    arm_spec,
    dog,
    linear,
    needs_shared,
    shared_bundle,
    standing_dog,
    write,
    write_bundle,
    write_deployment,
)
from recordings import (
    DELAYED_SITE,
    bag_file,
    record,
    recorded_ticks,
    rewrite_bag,
    run_replay,
    swaying_arm,
    swaying_bundle,
)
from residuals import constant_weights
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from states import assert_snapshots_match_the_replay

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.message_codec import TYPE_STORE
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.robot.signals import VelocityCommand
from sim2real_ros.runtime.guard_events import Enable, EstopSignal, Halt, Shutdown
from sim2real_ros.tools.replay.findings import replay_node

SHORT_INCIDENTS = {"record": {"before": 0.5, "after": 0.5}}


def press_estop(run):
    run.send_to_guard(EstopSignal("/button", True))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    recorded = record(
        swaying_arm(folder, **SHORT_INCIDENTS),
        8,
        {7.4: press_estop},
        drop_rate=0.01,
        **DELAYED_SITE,
    )
    moved = shutil.move(recorded, tmp_path_factory.mktemp("elsewhere") / "run")
    shutil.rmtree(folder)
    return moved


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


@pytest.mark.core
def test_a_moved_run_replays_and_its_timeline_ends_with_the_fault(cli, run):
    result = run_replay(cli, run)
    assert (result["identical"], result["first_divergence"], result["gaps"]) == (True, None, [])
    assert (result["ticks"], result["tolerance"]) == (len(recorded_ticks(run)), 0)
    assert result["commands"] > 380
    assert (result["fault"]["reason"], result["site"]) == ("estop", "bench")
    lines = cli("replay", run)[1].splitlines()
    assert "bit for bit" in lines[0]
    assert [line.split(" s  ")[1].partition(":")[0] for line in lines[2:7]] == [
        "enable was requested",
        "starting",
        "active",
        "the e-stop /button was pressed",
        "fault",
    ]
    assert result["fault"]["time_s"] == pytest.approx(7.4, abs=0.01)
    assert "estop (/button)" in lines[6]


@pytest.mark.core
def test_a_moved_incident_replays_from_a_snapshot_in_mid_run(cli, run, tmp_path):
    (incident,) = run.glob("incidents/*-fault")
    moved = shutil.move(incident, tmp_path / "incident")
    shutil.rmtree(run)
    result = run_replay(cli, moved)
    assert (result["identical"], result["gaps"], result["fault"]["reason"]) == (True, [], "estop")
    assert 50 < result["ticks"] < 200


def assert_exact_from_every_snapshot(run):
    """A tolerance above zero makes the replay restore every snapshot."""
    recording = find_recording(run)
    loaded = load_deployment(recording.deployment)
    for node in bag_topics.JOURNALS:
        findings = replay_node(recording, loaded, node, tolerance=1e-300)
        assert (findings.divergence, findings.skipped, findings.max_error) == (None, 0, 0)
        assert findings.replayed > 30
    assert assert_snapshots_match_the_replay(run) > 10


@pytest.fixture
def many_snapshots(monkeypatch):
    monkeypatch.setattr("sim2real_ros.recording.journal.SNAPSHOT_SECONDS", 0.25)


@pytest.mark.usefixtures("many_snapshots")
@pytest.mark.core
def test_a_snapshot_holds_a_walkers_whole_state_through_a_stop_and_a_new_start(tmp_path):
    at = {1: lambda run: run.send_to_guard(Halt()), 1.5: lambda run: run.send_to_guard(Enable())}
    deployment = standing_dog(tmp_path, lean=0.1, control={"rate": 250, "between": "interpolate"})
    assert_exact_from_every_snapshot(record(deployment, 2.5, at, **DELAYED_SITE))


@needs_shared
@pytest.mark.usefixtures("many_snapshots")
@pytest.mark.parametrize("name", ["unitree_rl_gym_g1_lstm", "mjlab_g1_spinkick"])
def test_a_snapshot_holds_a_third_party_policys_whole_state(tmp_path, name):
    shared_bundle(tmp_path, name)
    deployment = write_deployment(tmp_path, SHARED / name / "robot.xml", task={"kind": "walk"})
    assert_exact_from_every_snapshot(record(deployment, 2, **DELAYED_SITE))


@pytest.mark.usefixtures("many_snapshots")
def test_an_insertion_replays_during_weight_trials_and_a_changed_weight_is_found(cli, deployment):
    path = deployment(residual={"learner": "rlpd", "tracking": True})
    base = load_deployment(path).bundle.sha256
    nudge = constant_weights([0.05, 0, 0, 0], "action", base, explore=0.05)
    lift = constant_weights([0.0, -1, 0, 0, 0, 0], "torque", base, version=2)
    ticks_before_lift = []

    def offer_lift(run):
        ticks_before_lift.append(run.policy.ticks)
        run.offer_weights(lift)

    run = record(
        path, 5, {0.6: lambda run: run.offer_weights(nudge), 1.5: offer_lift}, **DELAYED_SITE
    )
    assert_exact_from_every_snapshot(run)
    assert any(tick["residual_action"] for tick in recorded_ticks(run))

    def change(topic, number, message):
        if topic.endswith("/weights") and number == 2:
            other = constant_weights([0.0, -1.001, 0, 0, 0, 0], "torque", base, version=2)
            message.data = np.frombuffer(other.encode(), np.uint8)

    acts_at = next(x["tick"] for x in recorded_ticks(run) if any(x["residual_torque"] or []))
    rewrite_bag(bag_file(run), change)
    first = run_replay(cli, run, status=1)["first_divergence"]
    # The changed message shows at the very next tick, even though its trial begins later.
    assert first["tick"] == ticks_before_lift[0] + 1 <= acts_at
    assert first["signal"] == "/sim2real/recorded/residual/weights"


@pytest.mark.parametrize(
    ("field", "between", "signal"),
    [("position", 0, "observation"), ("position", 1, None), ("effort", 0, "/joint_states")],
)
def test_one_changed_value_is_reported_at_its_tick(cli, run, field, between, signal):
    tick = recorded_ticks(run)[200]

    def change(topic, _, message):
        if topic == "/joint_states":
            stamp = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
            if stamp == tick["stamp"] - between * 10**7:
                setattr(message, field, np.nextafter(getattr(message, field) + 1e-9, 9))

    rewrite_bag(bag_file(run), change)
    result = run_replay(cli, run, status=1)
    assert (result["identical"], result["first_divergence"]["tick"]) == (False, tick["tick"])
    assert signal in (None, result["first_divergence"]["signal"])


def test_a_changed_guard_limit_is_a_divergence(cli, run):
    path = run / "setup" / "deployment.yaml"
    write(path, yaml.safe_load(path.read_text()) | {"limits": {"velocity": 0.3}})
    first = run_replay(cli, run, status=1)["first_divergence"]
    assert (first["node"], first["signal"]) == ("guard", "command")


@pytest.mark.parametrize("topic", ["/joint_states", "/sim2real/policy/journal"])
def test_a_gap_is_marked_and_the_replay_resumes_at_the_next_snapshot(cli, run, topic):
    lost = 300 if topic == "/joint_states" else 30
    rewrite_bag(bag_file(run), lambda name, number, _: (name, number) != (topic, lost))
    result = run_replay(cli, run)
    gap = result["gaps"][0]
    assert (gap["node"], gap["from_s"], gap["to_s"]) == pytest.approx(("policy", 3, 5), abs=0.3)
    assert result["identical"]
    assert result["skipped_ticks"] == pytest.approx(100, abs=15)


def test_other_versions_are_named_and_compared_within_a_tolerance(cli, run):
    manifest = yaml.safe_load((run / "run.yaml").read_text())
    manifest["versions"]["onnxruntime"] = "1.0.0"
    write(run / "run.yaml", manifest)
    for size, status in ((0.05 + 1e-6, 0), (0.06, 1)):
        swaying_bundle(run / "setup" / "bundle", size)
        code, output, messages = cli("replay", run, "--json")
        assert (code, json.loads(output)["tolerance"]) == (status, 1e-3)
        assert json.loads(output)["max_error"] > 0
        assert "onnxruntime 1.0.0, here" in messages


def test_a_difference_in_a_run_of_another_release_is_put_down_to_that_release(cli, run):
    # A tighter limit makes the guard act differently, as a corrected guard would.
    path = run / "setup" / "deployment.yaml"
    write(path, yaml.safe_load(path.read_text()) | {"limits": {"velocity": 0.3}})
    assert not run_replay(cli, run, status=1)["differs_by_release"]
    mark_as_recorded_by(run, "0.0.7")
    result = run_replay(cli, run, status=1)
    assert (result["release"], result["differs_by_release"]) == ("0.0.7", True)
    assert "comes from the release: sim2real_ros 0.0.7 recorded" in cli("replay", run)[1]


def test_a_changed_message_is_not_put_down_to_the_release(cli, run):
    def change(topic, number, message):
        if (topic, number) == ("/joint_states", 400):
            message.position = message.position + 0.01

    mark_as_recorded_by(run, "0.0.7")
    assert not run_replay(cli, run)["differs_by_release"]
    rewrite_bag(bag_file(run), change)
    assert not run_replay(cli, run, status=1)["differs_by_release"]


def mark_as_recorded_by(run, release):
    manifest = yaml.safe_load((run / "run.yaml").read_text())
    manifest["versions"]["sim2real_ros"] = release
    write(run / "run.yaml", manifest)


def test_another_policy_is_compared_with_the_recorded_one(cli, run, tmp_path):
    (incident,) = run.glob("incidents/*")
    assert run_replay(cli, incident, "--policy", swaying_bundle(tmp_path / "same"))["identical"]
    first = next(tick["tick"] for tick in recorded_ticks(run) if tick["action"])
    table, wider = tmp_path / "targets.csv", swaying_bundle(tmp_path / "wider", 0.08)
    result = run_replay(cli, run, "--policy", wider, "--csv", table, status=1)
    assert result["first_divergence"]["signal"] == "action"
    assert result["first_divergence"]["tick"] - first in (0, 1, 2)
    assert result["differences"]["joints"]["elbow"]["max"] == pytest.approx(0.03, abs=0.005)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    worst = max(abs(float(row["target elbow"]) - float(row["recorded elbow"])) for row in rows)
    assert worst == result["differences"]["joints"]["elbow"]["max"]
    slower = swaying_bundle(tmp_path / "slower", rate=25)
    assert run_replay(cli, run, "--policy", slower, status=1)["differences"]["largest"]


def test_resim_repeats_a_fault_until_the_policy_is_fixed(cli, tmp_path):
    (tmp_path / "fixed").mkdir()
    model, keys = (
        dog(tmp_path),
        {"task": {"kind": "walk"}, "limits": {"tilt": 0.12}, **SHORT_INCIDENTS},
    )
    leaning = standing_dog(tmp_path, model, lean=[0.5, -1, 0.5, -1, 0, 0, 0, 0], **keys)
    run = record(leaning, 1.5, **DELAYED_SITE)
    assert run_replay(cli, run, "--resim", "--start", 0, status=1)["resim"]["recurs"]
    result = run_replay(cli, run, "--resim", status=1)
    resim, fault = result["resim"], result["fault"]
    assert (resim["recurs"], resim["fault"]) == (True, "tilt")
    assert resim["from_s"] + resim["seconds"] == pytest.approx(fault["time_s"], abs=0.15)
    fixed = standing_dog(tmp_path / "fixed", model).parent / "bundle"
    assert "does not recur" in cli("replay", run, "--resim", "--policy", fixed)[1]


def test_resim_stays_in_the_episode_that_it_starts_in(cli, tmp_path):
    """Each episode of `eval` ends in the fault, and its clock starts again from zero."""
    spec = arm_spec(observations=["tool_position_error"], tool="tool")
    write_bundle(tmp_path / "bundle", spec, linear(np.eye(6, 3), [0.5, 0, 0, 0, 0, 0]))
    limits = {"workspace": {"lower": [-1, -1, -1], "upper": [1, 0.2, 1]}, "clamp_seconds": 0.3}
    path = write_deployment(tmp_path, limits=limits, task={"kind": "reach"})
    assert cli("eval", path, "--episodes", 2, "--record", tmp_path / "runs")[0] == 0
    timeline = run_replay(cli, tmp_path / "runs")["timeline"]
    starts, faults = (
        [x["time_s"] for x in timeline if x["event"].startswith(word)]
        for word in ("starting", "fault")
    )
    assert len(faults) == 2
    for start, fault in zip(starts, faults, strict=True):
        resim = run_replay(cli, tmp_path / "runs", "--resim", "--start", start, status=1)["resim"]
        assert resim["fault"] == "lasting_clamp"
        assert resim["from_s"] + resim["seconds"] == pytest.approx(fault, abs=0.03)


@pytest.mark.parametrize(
    ("storage", "mode", "prefix"),
    [
        (StoragePlugin.SQLITE3, CompressionMode.FILE, ""),
        (StoragePlugin.MCAP, CompressionMode.MESSAGE, ""),
        (StoragePlugin.MCAP, CompressionMode.MESSAGE, "/left/simulated"),
    ],
)
def test_the_policy_runs_over_a_users_own_bag(cli, run, tmp_path, storage, mode, prefix):
    names = {"/joint_states": "/joint_states", "/sim2real/recorded/guard/command": "/joint_command"}
    writer = Writer(tmp_path / "own", version=9, storage_plugin=storage)
    writer.set_compression(mode, CompressionFormat.ZSTD)
    with AnyReader([bag_file(run).parent]) as reader, writer:
        kind = "sensor_msgs/msg/JointState"
        connections = {
            old: writer.add_connection(prefix + new, kind, typestore=TYPE_STORE)
            for old, new in names.items()
        }
        for connection, time, content in reader.messages():
            if connection.topic in connections:
                writer.write(connections[connection.topic], time, content)
    deployment = run / "setup" / "deployment.yaml"
    result = run_replay(cli, tmp_path / "own", "--deployment", deployment)
    assert (result["ticks"], result["identical"]) == (pytest.approx(400, abs=5), None)
    assert 0 < result["differences"]["joints"]["elbow"]["rms"] < 0.1
    assert_refused(cli("replay", tmp_path / "own"), "add --deployment")
    data = yaml.safe_load(deployment.read_text())
    data["robot"]["joint_states"] = "/joint_state"
    refusal = cli("replay", tmp_path / "own", "--deployment", write(deployment, data))
    assert_refused(refusal, f"Did you mean '{prefix}/joint_states'?")


@pytest.mark.parametrize("content", [b"", b"\x89MCAP0\r\n\x01\x20", b"a,b\n1,2\n"])
def test_an_empty_cut_or_foreign_file_gets_one_message(cli, run, tmp_path, content):
    bag_file(run).write_bytes(content)
    assert_refused(cli("replay", run), "bag_0.mcap")
    for name in ("lone.mcap", "lone.db3"):
        (tmp_path / name).write_bytes(content)
        assert_refused(cli("replay", tmp_path / name), name)
        deployment = run / "setup" / "deployment.yaml"
        assert_refused(cli("replay", tmp_path / name, "--deployment", deployment), name)


@pytest.mark.core
def test_a_killed_bag_replays_as_it_is_and_is_repaired_for_other_tools(cli, run):
    file = bag_file(run)
    file.write_bytes(file.read_bytes()[: file.stat().st_size * 2 // 3])
    status, output, messages = cli("replay", run, "--json")
    assert (status, "cut short" in messages) == (0, True)
    assert 150 < (ticks := json.loads(output)["ticks"]) < 350
    assert run_replay(cli, run, "--repair")["ticks"] == ticks
    with AnyReader([file.parent]) as reader:
        assert sum(1 for _ in reader.messages()) == reader.message_count > 1000
    assert cli("replay", run)[2] == ""


def test_a_guard_whose_journal_ends_early_is_a_gap_with_a_fault_of_unknown_cause(cli, run):
    rewrite_bag(
        bag_file(run), lambda name, number, _: name != "/sim2real/guard/journal" or number < 30
    )
    result = run_replay(cli, run)
    assert [(gap["node"], gap["to_s"]) for gap in result["gaps"]] == [("guard", None)]
    assert "not recorded" in result["fault"]["cause"]


def test_a_bag_of_zeros_does_not_hide_the_bags_before_it(cli, run):
    write(run / "bag-000001" / "bag_0.mcap", "\0" * 4096)
    assert run_replay(cli, run)["fault"]["reason"] == "estop"


def test_a_velocity_command_is_replayed(cli, tmp_path):
    steer = {0.8: lambda run: run.offer("velocity", VelocityCommand(np.array([0.3, -0.1, 0.2])))}
    run = record(standing_dog(tmp_path), 1, steer)
    assert recorded_ticks(run)[-1]["observation"][-3:] == [0.3, -0.1, 0.2]
    assert run_replay(cli, run)["skipped_ticks"] == 0


def test_a_guard_that_shuts_down_sends_its_stop_even_if_its_checks_raise(tmp_path):
    run = Run(swaying_arm(tmp_path))
    assert run.start() is None
    run.guard.monitor.check_time, sent = None, []
    run.robot.command = sent.append
    run.send_to_guard(Shutdown())
    assert (run.guard.state.value, len(sent)) == ("stopped", 1)
