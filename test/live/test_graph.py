"""Operating the simulated arm. The tests share one graph, which is restarted if a test ends it."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from campaign import robots
from geometry_msgs.msg import PoseStamped
from helpers import CONFIG, merged
from live_graph import LIMITS, TIMEOUT, Launcher, alive, private_client, sim2real
from policies import ARM, write
from sensor_msgs.msg import JointState

from sim2real_ros import api
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.ros.names import simulated_name
from sim2real_ros.ros.topics import RECORDER_READY, SENSOR, STREAM, Topic
from sim2real_ros.tools.gate.manifest import write_manifest

pytestmark = pytest.mark.live
HARD = CONFIG / "sites" / "hard.yaml"
COMMANDS = Topic(simulated_name("/joint_command"), JointState, STREAM)
# No learner and no camera, which leaves a slow machine some time.
CHANGES = {"robot": {"camera": None}, "residual": None}


class ReleasedArm:
    """The shipped arm, pinned by a release manifest, in a folder of its own."""

    def __init__(self, launcher):
        self._launch = launcher
        keys = merged(robots.arm(), CHANGES | {"limits": LIMITS})
        self.path = write(launcher.folder / "deployment.yaml", keys)
        write_manifest(launcher.folder / "release.yaml", load_deployment(self.path).hashes, {})
        write(self.path, keys | {"release": "release.yaml"})
        self.graph = None

    def start(self, *options, path=None):
        """Start a graph in place of any that is running. `commands` gets all that it sends."""
        if self.graph:
            self.graph.end()
        self.graph = self._launch("up", path or self.path, "--site", HARD, *options)
        self.commands = self.graph.collect(COMMANDS)
        return self.graph


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("arm")
    with private_client(folder) as client, Launcher(client, folder) as launcher:
        yield ReleasedArm(launcher)


@pytest.fixture
def graph(arm):
    """The shared graph, stopped and ready to enable."""
    fresh = not (arm.graph and arm.graph.running)
    graph = arm.start() if fresh else arm.graph
    if not fresh:
        assert graph.client.call_guard("stop", TIMEOUT)[0]
    graph.until(lambda: graph.states)
    graph.until(lambda: graph.states[-1] != "fault" or graph.client.call_guard("reset", TIMEOUT)[0])
    graph.until_ready()
    if fresh:
        recorder_ready = graph.collect(RECORDER_READY)
        graph.until(lambda: recorder_ready)
        arm.commands_before_enable = list(arm.commands)
    yield graph
    print(graph.output)


@pytest.mark.core
def test_nothing_is_commanded_until_a_terminal_enables_and_then_it_stops(arm, graph):
    assert arm.commands_before_enable == []
    arm.commands.clear()
    assert sim2real("enable").stdout == "starting\n"
    graph.until_state("active")
    graph.until(lambda: len(arm.commands) > 20)
    assert sim2real("stop").returncode == 0
    graph.until_state("stopped")
    assert np.isfinite([command.position for command in arm.commands]).all()


@pytest.mark.core
def test_no_dds_sender_outranks_its_node(graph):
    """From above, Fast DDS's sending threads can spin for good. All are at 0 without real time."""
    pid = graph.nodes()["guard"]
    priority = os.sched_getparam(pid).sched_priority
    for thread in Path(f"/proc/{pid}/task").iterdir():
        if (thread / "comm").read_text().startswith("dds.asyn"):
            assert os.sched_getparam(int(thread.name)).sched_priority < max(priority, 1)


@pytest.mark.core
@pytest.mark.parametrize("node", ["guard", "policy"])
def test_the_threads_of_a_control_node_are_real_time_if_the_node_is(graph, node):
    """An ordinary thread that holds the GIL on a busy machine stalls the control loop.

    The robot has been enabled by now, which makes both nodes write a file in the background.
    """
    pid = graph.nodes()[node]
    threads = [int(thread.name) for thread in Path(f"/proc/{pid}/task").iterdir()]
    main, *others = [os.sched_getparam(thread).sched_priority > 0 for thread in threads]
    # They are listed oldest first. The first ones belong to native libraries, and take no GIL.
    assert others == sorted(others)
    assert others[-1] == main


@pytest.mark.core
def test_a_second_graph_and_bench_refuse_to_start_beside_a_guard(arm, graph):
    second = sim2real("up", arm.path)
    assert second.returncode == 2
    assert "another guard" in second.stderr
    assert "would be starved" in sim2real("bench", arm.path).stderr


@pytest.mark.core
def test_a_real_robot_in_the_domain_hears_nothing_of_a_simulated_graph(arm, graph):
    node, deployment = graph.client.node, load_deployment(arm.path).deployment
    graph.until(lambda: node.count_publishers(simulated_name("/joint_states")))
    for topic in deployment.topics:
        assert node.count_publishers(topic) == 0, topic
    assert node.count_subscribers("/joint_states") == 0
    # An operator's goal still reaches it.
    pose = Topic(deployment.inputs.pose, PoseStamped, SENSOR)
    goals = graph.collect(Topic(simulated_name(pose.name), PoseStamped, SENSOR))
    goal, publisher = PoseStamped(), graph.client.advertise(pose)
    goal.header.stamp.sec = 7
    graph.until(lambda: publisher.publish(goal) or goal in goals)
    node.destroy_publisher(publisher)


@pytest.mark.core
@pytest.mark.parametrize("job", ["up", "ros2 launch"])
def test_ctrl_z_stops_the_robot_and_freezes_no_node(graph, job):
    """Under `ros2 launch` the signal goes to every node, and under `up` to none."""
    assert graph.client.call_guard("enable", TIMEOUT)[0]
    graph.until(lambda: graph.states[-1] != "stopped")
    nodes = graph.nodes().values()
    for pid in [graph.process.pid] if job == "up" else nodes:
        os.kill(pid, signal.SIGTSTP)
    try:
        graph.until_state("stopped")
        graph.until_ready()
        assert not any(") T " in Path(f"/proc/{pid}/stat").read_text() for pid in nodes)
    finally:
        graph.process.send_signal(signal.SIGCONT)


@pytest.mark.core
def test_dds_lists_the_two_halves_of_a_client_as_service_replies_expects(graph):
    node, service = graph.client.node, "/sim2real/guard/stop"
    assert graph.client.call_guard("stop", TIMEOUT)[0]
    writers = node.get_publishers_info_by_topic(f"rq{service}Request", True)
    readers = node.get_subscriptions_info_by_topic(f"rr{service}Reply", True)
    shared = {bytes(end.endpoint_gid[:12]) for end in writers}
    assert shared & {bytes(end.endpoint_gid[:12]) for end in readers}


def test_a_release_refuses_a_swap(graph):
    with api.RunningGraph(timeout=TIMEOUT) as remote, pytest.raises(api.RefusedError) as refusal:
        remote.swap("other")
    assert "release pins it" in str(refusal.value)


@pytest.mark.core
def test_a_bad_joint_state_is_a_fault_until_a_terminal_resets_it(arm, graph):
    assert graph.client.call_guard("enable", TIMEOUT)[0]
    node, bad = graph.client.node, JointState(name=ARM, position=[np.nan] * 6)
    publisher = node.create_publisher(JointState, simulated_name("/joint_states"), 1)
    timer = node.create_timer(0.02, lambda: publisher.publish(bad))
    graph.until_state("fault")
    node.destroy_timer(timer)
    node.destroy_publisher(publisher)
    refused = sim2real("enable")
    assert refused.returncode == 1
    assert "non_finite_joint_state" in refused.stderr
    assert sim2real("reset").stdout == "stopped\n"
    graph.until_state("stopped")
    assert np.isfinite([command.position for command in arm.commands]).all()


def test_a_fault_outlives_the_graph_and_a_dead_supervisor_leaves_no_node(arm, graph):
    assert graph.client.call_guard("enable", TIMEOUT)[0]
    graph.until_state("active")
    assert graph.client.set_parameters("guard", {"limits.force": 35}, TIMEOUT)[0]
    # The journal's next page, with the snapshot that the incident starts from, must be out.
    arm.commands.clear()
    graph.until(lambda: len(arm.commands) > 20)
    nodes = graph.nodes()
    earlier = set(arm.path.parent.glob("runs/*/incidents/*-fault"))
    os.kill(nodes["policy"], signal.SIGKILL)
    graph.until(lambda: graph.message("guard").startswith("stale_setpoint"))
    graph.end(signal.SIGKILL)
    graph.until(lambda: not any(map(alive, nodes.values())))
    (incident,) = set(arm.path.parent.glob("runs/*/incidents/*-fault")) - earlier
    replay = sim2real("replay", incident, "--json")
    assert replay.stdout, replay.stderr
    result = json.loads(replay.stdout)
    assert (result["identical"], result["fault"]["reason"]) == (True, "stale_setpoint")

    graph = arm.start("--autostart")
    graph.until(lambda: len(graph.statuses) == 5, through_fault=True)
    assert "stale_setpoint" in graph.client.call_guard("enable", TIMEOUT)[1]
    graph.until(lambda: "fault_recording" in graph.values("recorder"), through_fault=True)
    with api.RunningGraph(timeout=TIMEOUT) as remote:
        status = remote.status()
    assert status["fault"]["next"]["explain"].endswith(f"sim2real replay {incident}")
    undone = status["undone_limits"]["limits.force"]
    assert (undone["before"], undone["value"]) == (35, 40)
    assert undone["text"] in graph.output
    graph.until(lambda: graph.client.call_guard("reset", TIMEOUT)[0])
    graph.until_ready()
    assert arm.commands == []
    assert graph.end() == 0


def test_a_release_refuses_a_start_with_other_limits(arm):
    changed = arm.path.read_text().replace("force: 40", "force: 41")
    graph = arm.start("--autostart", path=write(arm.path.with_name("changed.yaml"), changed))
    graph.until(lambda: "unreleased (limits)" in graph.message("guard"))
    refused = sim2real("enable")
    assert (refused.returncode, "unreleased (limits)" in refused.stderr) == (1, True)
    assert graph.end() == 0
