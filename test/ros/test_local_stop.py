"""`stop` and `halt` on the guard's own machine, against the guard's end of the socket."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager
from unittest import mock

import pytest
from std_srvs.srv import Trigger

from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.guard.local_stops import serve_local_stops
from sim2real_ros.ros.isolation import socket_address, unused_domain
from sim2real_ros.ros.local_stop import StopAnswer, StopSocket, request_stop, stop_count

NAMESPACE = f"/local_stop_{os.getpid()}"
STOPPED = StopAnswer(True, "stopped", False)


@contextmanager
def answering_guard(answer=STOPPED):
    """Yields the list of the verbs that it has received."""
    verbs, ended = [], threading.Event()

    def serve():
        while not ended.wait(0.005):
            for verb, sender in stops.take_requests():
                verbs.append(verb)
                stops.answer(sender, answer)

    with closing(StopSocket(NAMESPACE)) as stops:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield verbs
        finally:
            ended.set()
            thread.join()


@contextmanager
def guard_service(verb, on_request, after=0.0):
    """Offers one of a guard's services over DDS, from `after` seconds on."""
    ended = threading.Event()

    def answer(_, response):
        on_request()
        response.success = True
        return response

    def serve():
        guard.wait(ended.is_set, after)
        guard.node.create_service(Trigger, f"guard/{verb}", answer)
        guard.wait(ended.is_set, 120)

    with GraphClient(NAMESPACE, "guard") as guard:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()


@pytest.fixture(autouse=True)
def _own_domain(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", str(unused_domain()))


@pytest.mark.parametrize("verb", ["stop", "halt"])
def test_a_stop_imports_neither_ros_nor_the_other_commands(verb):
    command = [sys.executable, "-X", "importtime", "-m", "sim2real_ros.cli.main", verb, "--json"]
    with answering_guard() as verbs:
        result = subprocess.run(
            [*command, "--namespace", NAMESPACE], capture_output=True, text=True, check=True
        )
    assert verbs == [verb]
    assert json.loads(result.stdout) == {"success": True, "message": "stopped"}
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert imported.isdisjoint({"rclpy", "typer", "rich", "numpy", "pydantic"})


def test_a_stop_reaches_no_guard_of_another_namespace_or_domain(monkeypatch):
    monkeypatch.setenv("ROS_DOMAIN_ID", "3")
    with answering_guard() as verbs:
        assert request_stop("stop", f"{NAMESPACE}_other", 5) is None
        monkeypatch.setenv("ROS_DOMAIN_ID", "4")
        assert request_stop("stop", NAMESPACE, 5) is None
    assert verbs == []


def test_nothing_but_a_stop_is_obeyed():
    with closing(StopSocket(NAMESPACE)) as stops:
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            for content in (b"enable", b"reset", b"", b"\xff", b"halt"):
                sender.sendto(content, socket_address(f"{NAMESPACE}/guard/stop"))
        ((verb, address),) = stops.take_requests()
        stops.answer(address, STOPPED)
    assert verb == "halt"


def test_a_frozen_guard_is_not_reported_as_stopped(cli):
    with closing(StopSocket(NAMESPACE)) as stops:
        status, out, err = cli("stop", "--namespace", NAMESPACE, "--timeout", 1)
        # It still gets the request when it runs again, and has nobody to answer.
        ((verb, sender),) = stops.take_requests()
        stops.answer(sender, STOPPED)
    assert (status, out, verb) == (1, "", "stop")
    assert "the robot's state is unknown" in err


def test_a_simulated_robot_is_not_taken_for_one_on_another_machine(cli, monkeypatch):
    monkeypatch.delenv("ROS_AUTOMATIC_DISCOVERY_RANGE", raising=False)
    monkeypatch.setattr("sim2real_ros.ros.client.GraphClient", client := mock.MagicMock())
    with answering_guard(STOPPED._replace(simulated=True)):
        status, out, err = cli("stop", "--namespace", NAMESPACE)
    assert (status, out) == (0, "stopped\n")
    assert "simulated robot" in err
    client.return_value.__enter__.return_value.stop_every_guard.assert_called_once_with("stop")


def test_a_stop_also_reaches_a_guard_that_is_found_after_the_first_has_answered():
    first, second = threading.Event(), threading.Event()
    with guard_service("stop", first.set), guard_service("stop", second.set, after=1):
        with GraphClient(NAMESPACE) as client:
            client.stop_every_guard("stop")
        assert first.wait(30)
        assert second.wait(30)


def test_an_enable_is_sent_after_an_earlier_stop(cli):
    enabled = threading.Event()
    with answering_guard() as verbs, guard_service("enable", enabled.set):
        request_stop("stop", NAMESPACE, 30)
        assert cli("enable", "--namespace", NAMESPACE)[0] == 0
    assert (enabled.is_set(), verbs) == (True, ["stop"])


def test_an_enable_is_not_sent_after_a_stop_that_was_entered_later(cli, monkeypatch):
    def start_slowly(namespace):
        request_stop("halt", NAMESPACE, 30)
        return GraphClient(namespace)

    monkeypatch.setattr("sim2real_ros.ros.client.GraphClient", start_slowly)
    enabled = threading.Event()
    with answering_guard(), guard_service("enable", enabled.set):
        status, _, err = cli("enable", "--namespace", NAMESPACE)
    assert (status, enabled.is_set()) == (1, False)
    assert "A stop came after this enable" in err


def test_a_stop_that_overtakes_an_enable_on_its_way_is_repeated(cli):
    service = guard_service("enable", lambda: request_stop("halt", NAMESPACE, 30))
    with answering_guard() as verbs, service:
        assert cli("enable", "--namespace", NAMESPACE)[0] == 1
    assert verbs == ["halt", "stop"]


def test_a_request_wakes_the_guard_with_no_sweep(monkeypatch):
    # The waking thread keeps the socket's name until the process ends, so no other test may use it.
    monkeypatch.setenv("ROS_DOMAIN_ID", "5")
    node = mock.Mock(**{"get_namespace.return_value": NAMESPACE})
    node.create_guard_condition = lambda callback: mock.Mock(trigger=callback)
    woken = threading.Event()
    node.executor.wake = woken.set
    node.after = lambda _, callback: callback()
    with closing(serve_local_stops(node, False, lambda _: (True, "stopped"))) as stops:
        assert stop_count(NAMESPACE, 30) == 0
        assert request_stop("stop", NAMESPACE, 30) == STOPPED
        stops.count_stop()
        assert stop_count(NAMESPACE, 30) == 2
    assert woken.wait(30)


@pytest.mark.parametrize("options", [["--timeout", "0"], ["--timeout", "x"], ["--now"], ["--help"]])
def test_other_options_get_the_usual_message(cli, options):
    with answering_guard() as verbs:
        _, out, err = cli("stop", "--namespace", NAMESPACE, *options)
    assert verbs == []
    assert "Usage: sim2real stop" in out + err
