import signal
import subprocess
import sys
from pathlib import Path

from sim2real_ros.ros import topics

SIM2REAL = [sys.executable, "-m", "sim2real_ros.cli.main"]
# No test is timed: this only ends one that would hang.
PATIENCE = 400
# A busy test machine must not look like a silent robot.
RELAXED = {"silence": 1.5}


def sim2real(*arguments):
    command = [*SIM2REAL, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=False)


def alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class LiveGraph:
    def __init__(self, remote, log, arguments):
        self.remote, self._log = remote, log
        self.states = []
        self.statuses = {}
        remote.subscribe(topics.STATE, lambda message: self.states.append(message.data))
        remote.subscribe(topics.DIAGNOSTICS, self._on_diagnostics)
        with log.open("wb") as stream:
            command = [*SIM2REAL, *map(str, arguments)]
            self.process = subprocess.Popen(command, stdout=stream, stderr=stream)

    def _on_diagnostics(self, message):
        self.statuses |= {status.name.rpartition("/")[2]: status for status in message.status}

    @property
    def output(self):
        return self._log.read_text()

    def nodes(self):
        """The process of each node, found by the executable's name on its command line."""
        pid = self.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        lines = {int(child): Path(f"/proc/{child}/cmdline").read_text() for child in children}
        names = ("policy", "guard", "watchdog", "residual", "recorder", "sim")
        return {
            name: pid for name in names for pid, line in lines.items() if f"{name}_node" in line
        }

    def hosts(self):
        found = [self.nodes()["policy"]]
        for _ in range(2):
            lists = [Path(f"/proc/{pid}/task/{pid}/children").read_text() for pid in found]
            found = [int(child) for each in lists for child in each.split()]
        return list(filter(alive, found))

    def values(self, node):
        status = self.statuses.get(node)
        return {each.key: each.value for each in status.values} if status else {}

    def collect(self, topic):
        messages = []
        self.remote.subscribe(topic, messages.append)
        return messages

    def until(self, condition):
        assert self.remote.wait(condition, PATIENCE), self.output

    def until_state(self, state):
        self.until(lambda: self.states[-1:] == [state])

    def until_ready(self):
        self.statuses.pop("guard", None)
        self.until(lambda: "guard" in self.statuses and self.statuses["guard"].message == "stopped")

    def end(self, number=signal.SIGINT):
        self.process.send_signal(number)
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode
