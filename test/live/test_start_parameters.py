"""Parameters that are given at a node's start, as `ros2 launch` gives them to every node."""

import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest
from helpers import CONFIG
from live_graph import LIMITS, TIMEOUT
from rcl_interfaces.srv import GetParameters

from sim2real_ros.ros import topics
from sim2real_ros.ros.client import StatusMonitor
from sim2real_ros.ros.launch.graph import prepare_graph
from sim2real_ros.ros.launch.supervisor import Supervisor

pytestmark = pytest.mark.live


@pytest.fixture
def run_nodes(client, deployment, tmp_path, monkeypatch):
    """Runs the simulated arm, or only the named nodes, with these arguments after --ros-args."""
    keys = {"robot": {"camera": None}, "residual": None, "record": {"enabled": False}}
    path = deployment(**keys, limits=LIMITS, policy_dirs=[str(tmp_path)])
    # The domain is the test's own, so there is no need to listen for a robot in it.
    monkeypatch.setattr(type(client), "receives_joint_states", lambda *_: False)
    graph = prepare_graph(path, CONFIG / "sites" / "nominal.yaml", autostart=True)
    shutil.copytree(graph.loaded.bundle.folder, tmp_path / "other")

    @contextmanager
    def run(arguments, names=("guard", "watchdog", "policy", "sim")):
        processes = [
            replace(process, arguments=[*process.arguments, "--ros-args", *arguments, "--"])
            for process in graph.processes
            if process.name in names
        ]
        with (
            (tmp_path / "log").open("w") as log,
            Supervisor(replace(graph, processes=processes), log) as supervisor,
        ):
            yield supervisor
        print((tmp_path / "log").read_text())

    return run


def test_they_apply_before_the_robot_starts(run_nodes, client, tmp_path):
    other = tmp_path / "other"
    file = tmp_path / "parameters.yaml"
    file.write_text("/**: {ros__parameters: {limits: {velocity: 0.7}, robot_description: x}}")
    arguments = ["--params-file", str(file), "-p", f"policy:={other}", "-p", "latency.delay:=0.02"]
    monitor, live = StatusMonitor(client), []
    client.subscribe(topics.LIVE, lambda message: live.append(message.data))
    with run_nodes(arguments) as supervisor:
        client.wait(lambda: monitor.state not in (None, "stopped") or supervisor.exited(), TIMEOUT)
        assert str(other) in live[-1]
        assert monitor.state in ("starting", "active")

        def read(node, name):
            request = GetParameters.Request(names=[name])
            return client.call(GetParameters, f"{node}/get_parameters", request, TIMEOUT).values[0]

        assert list(read("guard", "limits.velocity").double_array_value) == [0.7] * 6
        assert read("policy", "latency.delay").double_value == 0.02


def test_bad_ones_are_refused(run_nodes, client, tmp_path):
    arguments = ["-p", "limits.velocty:=0.5", "-p", "latency.delay:=-1.0"]
    with run_nodes(arguments, ("guard", "policy")) as supervisor:
        client.wait(lambda: len(supervisor.exited()) == 2, TIMEOUT)
        assert supervisor.exited() == {"guard": 2, "policy": 2}
    log = (tmp_path / "log").read_text()
    assert "Did you mean 'limits.velocity'?" in log
    assert "given at the start is refused: latency.delay is -1.0" in log
