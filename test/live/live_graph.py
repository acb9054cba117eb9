"""Starting `sim2real` commands as real processes, and watching the graphs that they run."""

import gc
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from sim2real_ros.ros import isolation, topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.names import NAMESPACE
from sim2real_ros.ros.priority import set_real_time_priority, thread_ids
from sim2real_ros.tools.doctor.machine import check_priority

SIM2REAL = [sys.executable, "-m", "sim2real_ros.cli.main"]
# No test is timed: this only ends one that would hang, in s.
TIMEOUT = 400
# What a test waits for may trail a fault, or the command's end, by this many seconds.
AFTER_FAULT = 5
AFTER_EXIT = 30
# A test machine's pause must not look like a silent robot. A virtual one pauses for up to 0.1 s
# even at real-time priority. With that priority, test_campaign_live.py keeps the default limits.
REAL_TIME = check_priority().level == "ok"
LIMITS = {"silence": 0.25 if REAL_TIME else 1.5}


def sim2real(*arguments):
    command = [*SIM2REAL, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT, check=False)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


def children(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@contextmanager
def private_client(folder):
    """A node for the test, in a fresh DDS domain that stays on this machine."""
    environment = dict(os.environ)
    os.environ.pop("ROS_DOMAIN_ID", None)
    os.environ["ROS_HOME"] = str(folder / "ros")
    try:
        isolation.isolate()
        with GraphClient(NAMESPACE) as client:
            yield client
    finally:
        os.environ.clear()
        os.environ.update(environment)


@contextmanager
def driver_priority(threads_before_dds):
    """Run this process as punctually as a robot's driver, where real-time priority is permitted."""
    # A full collection of pytest's objects takes longer than a joint state may be late.
    gc.freeze()
    set_real_time_priority("sim", thread_ids() - threads_before_dds)
    try:
        yield
    finally:
        os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))
        gc.unfreeze()


class LiveGraph:
    """A running `sim2real` command, with the guard's `states` and each node's latest status."""

    def __init__(self, client, log, arguments):
        self.client = client
        self._log = log
        self.states = []
        self.statuses = {}
        self._subscriptions = []
        self._in_known_fault = False
        self.subscribe(topics.STATE, self._on_state)
        self.subscribe(topics.DIAGNOSTICS, self._on_diagnostics)
        with log.open("wb") as stream:
            command = [*SIM2REAL, *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=stream, stderr=stream)

    def _on_state(self, message):
        self._in_known_fault &= message.data == "fault"
        self.states.append(message.data)

    def _on_diagnostics(self, message):
        self.statuses |= {status.name.rpartition("/")[2]: status for status in message.status}

    @property
    def output(self):
        return self._log.read_text()

    @property
    def running(self):
        return self.process.poll() is None

    def nodes(self):
        """The process id of each node, found by the executable's name on its command line."""
        lines = {
            pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in children(self.process.pid)
        }
        names = ("policy", "guard", "watchdog", "residual", "recorder", "sim")
        return {
            name: pid for name in names for pid, line in lines.items() if f"{name}_node" in line
        }

    def workers(self):
        """The process ids of the inference workers, which the policy node's fork server starts."""
        servers = children(self.nodes()["policy"])
        return [pid for server in servers for pid in children(server) if alive(pid)]

    def values(self, node):
        status = self.statuses.get(node)
        return {pair.key: pair.value for pair in status.values} if status else {}

    def message(self, node):
        return self.statuses[node].message if node in self.statuses else ""

    def subscribe(self, topic, callback):
        self._subscriptions.append(self.client.subscribe(topic, callback))

    def collect(self, topic):
        """A list that receives the topic's messages from now on."""
        messages = []
        self.subscribe(topic, messages.append)
        return messages

    def until(self, condition, through_fault=False):
        """Wait for a condition. Give up early on a fault that no wait has ended in, or an exit."""

        def in_fault():
            return self.states[-1:] == ["fault"]

        def surprised():
            return in_fault() and not (through_fault or self._in_known_fault)

        holds = False

        def check():
            nonlocal holds
            holds = holds or bool(condition())
            return holds

        if self.client.wait(lambda: check() or surprised() or not self.running, TIMEOUT):
            self.client.wait(check, AFTER_FAULT if self.running else AFTER_EXIT)
        assert holds, f"states: {self.states}\n{self.output}"
        self._in_known_fault = in_fault()

    def until_state(self, state):
        self.until(lambda: self.states[-1:] == [state])

    def until_ready(self):
        """Wait until the guard is stopped and its self-test passes."""
        self.statuses.pop("guard", None)
        self.until(lambda: self.message("guard") == "stopped")

    def end(self, number=signal.SIGINT):
        self.process.send_signal(number)
        self.until(lambda: not self.running, through_fault=True)
        while self._subscriptions:
            self.client.node.destroy_subscription(self._subscriptions.pop())
        return self.process.returncode


class Launcher:
    """Starts `sim2real ARGUMENTS` when called. As a context manager, it ends what it started."""

    def __init__(self, client, folder):
        self.client = client
        self.folder = folder
        self.graphs = []

    def __call__(self, *arguments):
        log = self.folder / f"output{len(self.graphs)}.log"
        self.graphs.append(LiveGraph(self.client, log, arguments))
        return self.graphs[-1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for graph in self.graphs:
            graph.end()
            print(graph.output)
