"""`stop` and `halt` on the guard's own machine, against the guard's end of the socket."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from sim2real_ros.ros.isolation import socket_address
from sim2real_ros.ros.local_stop import StopAnswer, StopSocket, request_stop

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
    with answering_guard(STOPPED._replace(simulated=True)):
        status, out, err = cli("stop", "--namespace", NAMESPACE)
    assert (status, out) == (0, "stopped\n")
    assert "simulated robot" in err


@pytest.mark.parametrize("options", [["--timeout", "0"], ["--timeout", "x"], ["--now"], ["--help"]])
def test_other_options_get_the_usual_message(cli, options):
    with answering_guard() as verbs:
        _, out, err = cli("stop", "--namespace", NAMESPACE, *options)
    assert verbs == []
    assert "Usage: sim2real stop" in out + err
