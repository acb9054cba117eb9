"""Only this machine can operate the robot, unless the deployment has `allow_remote`."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack
from unittest import mock

import pytest

from sim2real_ros.core.errors import InputError
from sim2real_ros.ros import isolation, local_only
from sim2real_ros.ros.launch.graph import prepare_graph

RANGE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
# Run in a network namespace of its own. A second one, behind a veth pair, is the other machine.
TWO_MACHINES = """
import socket, subprocess, sys
from sim2real_ros.ros.datagram_relay import start_relay
from sim2real_ros.ros.local_only import drop_remote_packets, socket_ids

def run(line, *prefix):
    subprocess.run([*prefix, "sh", "-ec", line], check=True)

def send(text, address, source, *prefix):
    code = (
        f"import socket as s; out = s.socket(type=s.SOCK_DGRAM); out.bind(('{source}', 0)); "
        "out.setsockopt(s.SOL_SOCKET, s.SO_BROADCAST, 1); "
        f"[out.sendto(b'{text}', ('{address}', port)) for port in (7001, 7002)]"
    )
    subprocess.run([*prefix, sys.executable, "-ISc", code], check=True)

def listen(port):
    listener = socket.socket(type=socket.SOCK_DGRAM)
    listener.bind(("", port))
    group = socket.inet_aton("239.255.0.1") + socket.inet_aton("10.0.0.1")
    listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)
    listener.settimeout(30)
    return listener

pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
with subprocess.Popen(["unshare", "-n", "sh", "-c", "echo; cat"], **pipes) as other:
    other.stdout.readline()
    there = "nsenter", "-n", "-t", str(other.pid)
    run(f"ip link set lo up; ip link add near type veth peer name far netns {other.pid}")
    run("ip address add 10.0.0.1/24 dev near; ip link set near up")
    run("ip address add 10.0.0.2/24 dev far; ip link set far up", *there)
    unfiltered = listen(7001)
    before = socket_ids()
    filtered = listen(7002)
    drop_remote_packets(before)
    for address in ("10.0.0.1", "239.255.0.1"):
        send("remote", address, "10.0.0.2", *there)
        assert unfiltered.recv(16) == b"remote"
    for address in ("10.0.0.1", "239.255.0.1", "127.0.0.1"):
        send("local", address, "10.0.0.1")
        assert filtered.recv(16) == b"local"
    with start_relay(filtered):
        for address in ("10.0.0.1", "239.255.0.1", "10.0.0.255"):
            send("remote", address, "10.0.0.2", *there)
        # It is large, so the relay passes it on behind whatever it has taken before.
        socket.socket(type=socket.SOCK_DGRAM).sendto(b"local" * 2000, ("127.0.0.1", 7002))
        assert filtered.recv(5) == b"local"
"""
# A node that ends once it has seen the other. One that is not "ours" has ROS 2's stock settings.
FIND_THE_OTHER = """
import sys, time, rclpy
from sim2real_ros.ros import dds

if sys.argv[1] == "ours":
    dds.use_shipped_profile()
rclpy.init()
with dds.find_every_local_process():
    node = rclpy.create_node(sys.argv[1])
while len(node.get_node_names()) < 2:
    time.sleep(0.05)
print("found", flush=True)
sys.stdin.read()
"""


@pytest.fixture(autouse=True)
def _sourced_jazzy(tmp_path):
    """The environment of a terminal that has sourced ROS 2 Jazzy."""
    variables = {"ROS_DOMAIN_ID": str(isolation.unused_domain()), "ROS_HOME": str(tmp_path)}
    with mock.patch.dict(os.environ, variables | {RANGE: "SUBNET", "ROS_STATIC_PEERS": "peer"}):
        for name in ("FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"):
            os.environ.pop(name, None)
        yield


def test_the_kernel_drops_the_packets_of_another_machine_and_no_others():
    isolated = ["unshare", "--user", "--map-root-user", "--net"]
    probe = [*isolated, "ip", "link", "add", "near", "type", "veth"]
    if not shutil.which("unshare") or subprocess.run(probe, check=False).returncode:
        pytest.skip("network namespaces are not permitted")
    subprocess.run([*isolated, sys.executable, "-c", TWO_MACHINES], check=True)


def test_the_nodes_alone_are_kept_to_this_machine_and_the_key_is_named(deployment):
    graph = prepare_graph(deployment(residual=None), None)
    variables = graph.node_environment
    assert (variables[RANGE], variables["ROS_STATIC_PEERS"]) == ("LOCALHOST", "")
    assert os.environ[RANGE] == "SUBNET"
    assert "set allow_remote: true" in graph.startup_message()
    assert "e-stop" in graph.reach_message()


def test_allow_remote_leaves_the_settings_of_ros(deployment):
    os.environ["RMW_IMPLEMENTATION"] = "rmw_zenoh_cpp"
    graph = prepare_graph(deployment(residual=None, allow_remote=True), None)
    assert RANGE not in graph.node_environment


def test_a_remote_learner_gets_a_warning_with_the_key(deployment):
    message = prepare_graph(deployment(residual={"remote": True}), None).reach_message()
    assert message.startswith("warning: a learner on another machine")
    assert "allow_remote: true" in message


def test_a_machine_with_many_ros_processes_keeps_the_discovery_that_finds_them_all():
    with ExitStack() as stack:
        for participant in range(17):
            port = 7410 + 250 * isolation.configured_domain() + 2 * participant
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("127.0.0.1", port))
        assert RANGE not in local_only.local_discovery_environment()


def test_a_node_finds_a_driver_behind_forty_other_processes():
    os.environ.update({RANGE: "LOCALHOST", "ROS_STATIC_PEERS": ""})
    first = isolation.discovery_port(isolation.configured_domain()) + 10
    with ExitStack() as stack:
        for port in range(first, first + 80):
            stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind(("", port))
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = ["timeout", "40", sys.executable, "-c", FIND_THE_OTHER]
        nodes = [
            stack.enter_context(subprocess.Popen([*command, name], **pipes))
            for name in ("ours", "driver")
        ]
        assert [node.stdout.readline() for node in nodes] == [b"found\n"] * 2


@pytest.mark.parametrize(
    ("name", "value"),
    [("RMW_IMPLEMENTATION", "rmw_cyclonedds_cpp"), ("FASTRTPS_DEFAULT_PROFILES_FILE", "own.xml")],
)
def test_a_range_that_could_hide_a_process_is_left_to_each_node(deployment, name, value):
    os.environ[name] = value
    assert RANGE not in prepare_graph(deployment(residual=None), None).node_environment
    assert local_only.local_discovery_environment()[RANGE] == "LOCALHOST"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("RMW_IMPLEMENTATION", "rmw_zenoh_cpp"),
        ("ROS_DISCOVERY_SERVER", "127.0.0.1:11811;192.0.2.1:11811"),
        ("ROS_DISCOVERY_SERVER", "UDPv4:[192.0.2.1]:11811"),
    ],
)
def test_settings_that_need_the_network_are_refused(deployment, name, value):
    os.environ[name] = value
    with pytest.raises(InputError, match="allow_remote: true"):
        prepare_graph(deployment(residual=None), None)


def test_a_discovery_server_on_this_machine_is_accepted():
    os.environ["ROS_DISCOVERY_SERVER"] = ";127.0.0.1:11811"
    local_only.require_local_middleware()
    assert RANGE not in local_only.local_discovery_environment()


def test_a_tcp_transport_is_refused():
    before = local_only.socket_ids()
    with socket.socket(), pytest.raises(InputError, match=r"use TCP.*allow_remote: true"):
        local_only.drop_remote_packets(before)


def test_allow_remote_opens_a_simulated_graph_only_in_a_private_domain():
    assert isolation.hears_other_machines(allow_remote=True, simulated=True)
    assert not isolation.hears_other_machines(allow_remote=False, simulated=True)
    os.environ["ROS_DOMAIN_ID"] = "0"
    assert not isolation.hears_other_machines(allow_remote=True, simulated=True)
    assert isolation.hears_other_machines(allow_remote=True, simulated=False)


def test_a_simulated_graph_does_without_zenoh():
    os.environ["RMW_IMPLEMENTATION"] = "rmw_zenoh_cpp"
    assert isolation.isolate()["RMW_IMPLEMENTATION"] == "rmw_fastrtps_cpp"
