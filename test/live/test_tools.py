"""The commands that work beside a graph or a robot: `doctor`, `bench` and `judge`."""

import json
import subprocess

import pytest
from helpers import CONFIG
from live_graph import LIMITS, SIM2REAL, TIMEOUT, sim2real
from mock_hardware import MockHardware
from policies import ARM, HOME, still_arm

from sim2real_ros.ros import topics

pytestmark = pytest.mark.live


def test_the_doctor_names_what_is_wrong_with_the_topics_and_commands_nothing(
    start, client, tmp_path
):
    hardware = MockHardware(client.node, dict(zip(ARM[:5], HOME, strict=False)))
    hardware.joint_state("/joint_command", ARM)
    path = still_arm(tmp_path, inputs={"estop": "/red_button"})
    doctor = start("doctor", path, "--json", "--timeout", 5)
    doctor.until(lambda: not doctor.running)
    checks = json.loads(doctor.output)["checks"]
    errors = {check["check"]: check["fix"] for check in checks if check["level"] == "error"}
    assert (doctor.process.returncode, set(errors)) == (1, {"/joint_states", "/red_button"})
    assert "wrist_3" in errors["/joint_states"]
    assert hardware.received == 0


def test_bench_times_the_graph_and_both_baselines_and_reaches_no_robot(client, tmp_path):
    hardware = MockHardware(client.node, dict(zip(ARM, HOME, strict=True)))
    hardware.joint_state("/joint_command", ARM)
    # `bench` overloads the machine on purpose, and this test is not about how the graph copes.
    path = still_arm(tmp_path, limits={"silence": 1.5})
    bench = sim2real("bench", path, "--seconds", 1, "--json")
    assert bench.returncode == 0, bench.stderr
    figures = json.loads(bench.stdout)
    assert set(figures["latency"]) == {"one_node", "chain", "graph", "graph_loaded"}
    assert all(timing["median_ms"] > 0 for timing in figures["latency"].values())
    assert (len(figures["stages_ms"]), len(figures["cpu_share"])) == (3, 4)
    client.wait(bool, 0.1)
    assert hardware.received == 0


def test_an_operator_judges_by_key_and_a_service_resets_the_scene(start, deployment):
    path = deployment(
        robot={"camera": None},
        residual=None,
        task={"success": "operator", "reset": {"service": "/cell/feed"}},
        limits=LIMITS,
        autostart=True,
        record={"enabled": False, "dir": "runs"},
    )
    graph = start("up", path, "--site", CONFIG / "sites" / "nominal.yaml")
    phases = []
    graph.subscribe(topics.TICK, lambda tick: phases.append(json.loads(tick.data)["phase"]))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*SIM2REAL, "judge", "--timeout", str(TIMEOUT)], **pipes) as judge:
        for key, verdict in (("f", "attempt 1: failure"), ("S", "attempt 2: success")):
            phases.clear()
            graph.until(lambda: phases[-1:] == ["inserting"])
            graph.until(lambda: phases[-1] == "judging")
            judge.stdin.write(key)
            judge.stdin.flush()
            assert judge.stdout.readline().startswith(verdict)
    assert judge.returncode == 0
    assert "resetting" in phases
