"""The policy node's side of an inference worker process. worker_main.py is the other side."""

import os
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim2real_ros.core.errors import InferenceTimeoutError
from sim2real_ros.ros.inference.channel import Channel
from sim2real_ros.ros.names import SINGLE_THREAD_ENV
from sim2real_ros.runtime.deployed_policy import DeployedPolicy

_TIMED_RUNS = 16
# A run that is requested late in a tick still gets this fraction of the timeout.
_MIN_TIMEOUT_FRACTION = 0.3


@dataclass(frozen=True)
class LoadRequest:
    """Asks a new worker to load a bundle."""

    deployment: bytes  # the running `LoadedDeployment`, pickled, since its files may have changed
    name: str  # the bundle's path, as the user gave it
    shadow: bool  # whether it is to run as the shadow policy
    already_loaded: tuple[Path, str] | None  # the folder and fingerprint of a bundle to skip
    run_folder: Path | None  # gets a copy of the bundle, for replay


@dataclass(frozen=True)
class LoadResult:
    """A worker's response to its `LoadRequest`. All empty if the bundle was already loaded."""

    policy: DeployedPolicy | None = None
    seconds: float = 0.0  # the inference time of one policy step
    warning: str | None = None
    refusal: str | None = None


class ForkServer:
    """The helper process from which workers are forked. It starts with the first worker."""

    def __init__(self) -> None:
        self._server: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def fork(self, descriptors: Sequence[int]) -> None:
        """Ask for a worker with these descriptors, without waiting. May raise OSError."""
        if self._server is None or self._server[0].poll() is not None:
            self.close()
            self._server = _start_fork_server()
        socket.send_fds(self._server[1], [b"."], descriptors)

    def close(self) -> None:
        """Kill the helper process, if it runs."""
        if self._server:
            (process, requests), self._server = self._server, None
            requests.close()
            process.kill()
            process.wait()


def _start_fork_server() -> tuple["subprocess.Popen[bytes]", socket.socket]:
    near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
    near.setblocking(False)
    with far:
        command = [sys.executable, "-m", f"{__package__}.worker_main", str(far.fileno())]
        environment = os.environ | SINGLE_THREAD_ENV
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, pass_fds=[far.fileno()], env=environment
        )
    return process, near


class InferenceWorker:
    """An inference session in its own process, so that it cannot stall or crash the control loop.

    Attributes:
        timeout: How long (s) after `clock_start` a run may take. No call waits any longer.
        clock_start: When the current tick began, by `time.monotonic`.
        busy: Whether a request is still unanswered, or the process has ended.
        failure: Why the last run gave no output.
    """

    def __init__(self, request: LoadRequest, fork_server: ForkServer) -> None:
        self._channel, (connection, memory) = Channel.create()
        self._channel.model = self
        # The kernel kills the worker when this process's end of the pipe closes.
        kill_pipe, self._kill_pipe = os.pipe()
        try:
            fork_server.fork((connection, memory, kill_pipe))
        except OSError:
            self.close()
            raise
        finally:
            os.close(connection)
            os.close(kill_pipe)
        self.timeout = self.clock_start = 0.0
        self.busy = self._ended = False
        self.failure: str | None = None
        self._run_seconds = deque([0.0], maxlen=_TIMED_RUNS)
        self.send(request)

    @property
    def seconds(self) -> float:
        """The median time (s) of its recent runs."""
        return sorted(self._run_seconds)[len(self._run_seconds) // 2]

    @property
    def has_response(self) -> bool:
        """Whether `receive` would return at once."""
        return self._ended or self._channel.ready()

    @property
    def alive(self) -> bool:
        """Whether the process still runs."""
        return not (self._ended or self._channel.hung_up)

    def send(self, request: Any) -> None:
        """Send a request without waiting. The worker must not be `busy`."""
        self.busy = True
        try:
            self._channel.send(request)
        except EOFError:
            self._mark_ended()

    def receive(self) -> Any:
        """Return the response once `has_response` is true, or None if the process has ended."""
        try:
            response = None if self._ended else self._channel.receive()
        except EOFError:
            self._mark_ended()
            return None
        self.busy = self._ended
        return response

    def run(self, _output_names: None, feed: dict[str, Any], /) -> Sequence[Any]:
        """Run the model and return all its outputs. Raise InferenceTimeoutError if it is late."""
        began = time.monotonic()
        if self.busy and self.has_response:
            # Discard the response to a run that timed out.
            self.receive()
        if not self.busy:
            self.send(feed)
            time_left = self.clock_start + self.timeout - began
            ready = self._channel.ready(max(time_left, _MIN_TIMEOUT_FRACTION * self.timeout))
            response = self.receive() if ready else None
            self._run_seconds.append(time.monotonic() - began)
            if isinstance(response, list):
                self.failure = None
                return response
            if not self._ended:
                self.failure = response or "it did not answer in time"
        raise InferenceTimeoutError

    def close(self) -> None:
        """Kill the process."""
        self._mark_ended()
        os.close(self._kill_pipe)
        self._channel.close()

    def _mark_ended(self) -> None:
        self._ended = self.busy = True
        self.failure = "its process has ended"
