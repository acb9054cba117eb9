import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from helpers import CONFIG
from live_graph import PATIENCE, RELAXED, SIM2REAL, alive, sim2real
from policies import write
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import JointState
from swaps.variants import spoiled, variant

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.residual.storage import load_residual
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.topics import NEWEST, STREAM, Topic
from sim2real_ros.tools.gate.decision import write_manifest

pytestmark = pytest.mark.live
HARD, NOMINAL = (CONFIG / "sites" / f"{name}.yaml" for name in ("hard", "nominal"))
COMMANDS = Topic("/joint_command", JointState, STREAM)


@pytest.fixture
def plain(deployment):
    """The shipped arm with no learner and no camera, which leaves a slow machine some time."""
    path = deployment(limits=RELAXED, robot={"camera": None}, residual=None, record={"dir": "runs"})
    return "up", path, "--site", HARD


def pretend_robot(remote, loaded, position):
    publisher = remote.node.create_publisher(JointState, "/joint_states", NEWEST)
    message = convert.from_driver_state(
        DriverState(1, loaded.model.joints, position, [0] * 6, []), 1
    )
    return remote.node.create_timer(0.02, lambda: publisher.publish(message))


def assert_no_sender_outranks_its_node(pid):
    """From above, Fast DDS's sending threads can spin for good. All are at 0 without real time."""
    own = os.sched_getparam(pid).sched_priority
    for thread in Path(f"/proc/{pid}/task").iterdir():
        if (thread / "comm").read_text().startswith("dds.asyn"):
            assert os.sched_getparam(int(thread.name)).sched_priority < max(own, 1)


@pytest.mark.learns
def test_the_graph_learns_through_a_kill_and_a_swap_and_writes_a_bag(
    start, deployment, loaded, tmp_path
):
    swaps = {"policy_dirs": ["."], "swap": {"deadline": 0.5}}
    path = deployment(limits=RELAXED, autostart=True, record={"dir": "runs"}, **swaps)
    faults = {"format": 1, "goal_bias": [0.001, -0.0005, 0], "camera_size": [320, 240]}
    graph = start("up", path, "--site", write(tmp_path / "site.yaml", faults))
    outcomes = graph.collect(topics.OUTCOME)
    graph.until(lambda: list(tmp_path.glob("runs/learning*/*/state.safetensors")))
    os.kill(graph.nodes()["residual"], signal.SIGKILL)
    graph.until(lambda: "is started again" in graph.output)
    graph.statuses.pop("residual")
    graph.until(lambda: "episodes" in graph.values("residual"))
    assert int(graph.values("residual")["episodes"]) > 2
    graph.until(lambda: graph.values("policy")["residual_version"] != "0")
    graph.until(lambda: list(tmp_path.glob("runs/*/residual/*.onnx")))
    (tmp_path / "own").symlink_to(loaded.bundle.folder)
    other = {"policy": str(variant(tmp_path / "own", "other", spoiled(0, 0.95)))}
    assert graph.remote.set_policy_parameters(other, PATIENCE) is None
    graph.until(lambda: graph.values("policy")["residual_version"] == "0")
    graph.until(lambda: list(tmp_path.glob("runs/*/residual-*/residual.yaml")))
    assert graph.remote.roll_back(PATIENCE, PATIENCE)[0]
    graph.until(lambda: graph.values("policy")["residual_version"] != "0")
    assert "fault" not in graph.states
    assert "one of off" in graph.remote.set_policy_parameters({"residual.mode": "x"}, PATIENCE)
    assert graph.remote.set_policy_parameters({"residual.mode": False}, PATIENCE) is None
    graph.until(lambda: json.loads(outcomes[-1].data)["residual_version"] == 0)
    incident = sim2real("snapshot").stdout.strip()
    nodes = graph.nodes()
    assert len(nodes) == 6
    assert graph.end() == 0
    assert not any(map(alive, nodes.values()))

    # A slow machine takes long enough to fill several bags.
    bags = sorted((tmp_path / "runs").glob("*/bag-*"))
    (run,) = {bag.parent for bag in bags}
    assert load_residual(run / "residual", loaded.bundle.sha256)["task"].version > 0
    last = {}
    for path in bags:
        with AnyReader([path]) as bag:
            own = {c.topic: (data, c.msgtype) for c, _, data in bag.message_count()}
            assert set(own) == set(bag.topics)
            last |= {topic: bag.deserialize(*message) for topic, message in own.items()}
    assert "/joint_command" not in last
    assert last["/sim2real/recorded/guard/command"].name == list(loaded.model.joints)
    assert last["/wrist/image_raw"].data.std() > 10
    assert len(last["/sim2real/recorded/residual/weights"].data) > 10_000
    report = json.loads(
        sim2real("report", run, "--episodes", 0, "-o", tmp_path / "r.html", "--json").stdout
    )
    assert report["episodes"] >= len(outcomes) > 2
    assert 0 < report["latency_s"]["reaction"]["p50"] <= report["latency_s"]["reaction"]["max"]
    assert report["residual"]["size"]["correction"]["max"] > 0
    for recording in (run, incident):
        result = json.loads(sim2real("replay", recording, "--json").stdout)
        assert result["identical"], result["first_divergence"]
        assert result["ticks"] > 20 < result["commands"]


def test_an_operator_judges_by_key_and_a_service_resets_the_cell(start, deployment):
    task = {"success": "operator", "reset": {"service": "/cell/feed"}}
    keys = {"limits": RELAXED, "autostart": True, "record": {"enabled": False, "dir": "runs"}}
    graph = start("up", deployment(residual=None, task=task, **keys), "--site", NOMINAL)
    ticks = graph.collect(topics.TICK)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SIM2REAL, "judge", "--timeout", str(PATIENCE)], **pipes) as judge:
        for key, verdict in (("f", "attempt 1: failure"), ("S", "attempt 2: success")):
            ticks.clear()
            graph.until(lambda: ticks and json.loads(ticks[-1].data)["phase"] == "inserting")
            graph.until(lambda: json.loads(ticks[-1].data)["phase"] == "judging")
            judge.stdin.write(key)
            judge.stdin.flush()
            assert judge.stdout.readline().startswith(verdict)
    assert judge.returncode == 0
    assert "resetting" in {json.loads(each.data)["phase"] for each in ticks}


@pytest.mark.core
def test_a_terminal_enables_stops_and_resets_after_a_bad_joint_state(start, plain, remote, loaded):
    graph = start(*plain)
    commands = graph.collect(COMMANDS)
    graph.until_ready()
    assert commands == []
    assert_no_sender_outranks_its_node(graph.nodes()["guard"])
    second = sim2real("up", plain[1])
    assert second.returncode == 2
    assert "another guard" in second.stderr
    assert "would be starved" in sim2real("bench", plain[1]).stderr
    assert sim2real("enable").stdout == "starting\n"
    graph.until_state("active")
    graph.until(lambda: len(commands) > 20)
    assert sim2real("stop").returncode == 0
    graph.until_state("stopped")

    assert remote.call_guard("enable", PATIENCE)[0]
    broken = pretend_robot(remote, loaded, np.full(6, np.nan))
    graph.until_state("fault")
    broken.cancel()
    refused = sim2real("enable")
    assert refused.returncode == 1
    assert "non_finite_joint_state" in refused.stderr
    assert sim2real("reset").stdout == "stopped\n"
    assert np.isfinite([command.position for command in commands]).all()


def test_a_release_refuses_a_swap_and_a_start_with_other_limits(start, plain, remote, tmp_path):
    write_manifest(tmp_path / "release.yaml", load_deployment(plain[1]).hashes, {})
    plain[1].write_text(f"{plain[1].read_text()}release: release.yaml\n")
    graph = start(*plain)
    graph.until_ready()
    assert "release pins it" in remote.set_policy_parameters({"policy": "other"}, PATIENCE)
    assert graph.end() == 0
    plain[1].write_text(plain[1].read_text().replace("force: 40", "force: 41"))
    graph = start(*plain, "--autostart")
    graph.until(lambda: "guard" in graph.statuses)
    graph.until(lambda: "unreleased (limits)" in graph.statuses["guard"].message)
    refused = sim2real("enable")
    assert (refused.returncode, "unreleased (limits)" in refused.stderr) == (1, True)


def test_a_fault_outlives_the_graph_and_a_dead_supervisor_leaves_no_node(start, plain):
    graph = start(*plain, "--autostart")
    graph.until_state("active")
    nodes = graph.nodes()
    os.kill(nodes["policy"], signal.SIGKILL)
    graph.until(lambda: "guard" in graph.statuses)
    graph.until(lambda: graph.statuses["guard"].message.startswith("stale_setpoint"))
    graph.end(signal.SIGKILL)
    graph.until(lambda: not any(map(alive, nodes.values())))
    (incident,) = plain[1].parent.glob("runs/*/incidents/*-fault")
    result = json.loads(sim2real("replay", incident, "--json").stdout)
    assert (result["identical"], result["fault"]["reason"]) == (True, "stale_setpoint")

    graph = start(*plain, "--autostart")
    commands = graph.collect(COMMANDS)
    graph.until(lambda: len(graph.statuses) == 5)
    assert "stale_setpoint" in graph.remote.call_guard("enable", PATIENCE)[1]
    graph.until(lambda: graph.remote.call_guard("reset", PATIENCE)[0])
    graph.until_ready()
    assert commands == []


def test_a_simulated_graph_refuses_to_start_beside_a_robot(start, plain, remote, loaded):
    pretend_robot(remote, loaded, loaded.bundle.servo.home)
    graph = start(*plain, "--autostart")
    graph.until(lambda: graph.process.poll() is not None)
    assert graph.process.returncode == 2
    assert "already publishing /joint_states" in graph.output


def test_the_demo_never_reaches_a_robot_and_ctrl_c_ends_it(start, remote, loaded, tmp_path):
    pretend_robot(remote, loaded, loaded.bundle.servo.home)
    graph = start("demo", "-o", tmp_path)
    commands, setpoints = graph.collect(COMMANDS), graph.collect(topics.SETPOINT)
    graph.until(lambda: "succeeded" in graph.output)
    nodes = graph.nodes()
    assert graph.end() == 130
    assert len(nodes) == 6
    assert not any(map(alive, nodes.values()))
    assert commands == setpoints == graph.states == []
    assert "Traceback" not in graph.output


def test_a_terminal_says_when_no_guard_answers(remote):
    result = sim2real("stop", "--timeout", 1)
    assert result.returncode == 1
    assert "No guard answered" in result.stderr
