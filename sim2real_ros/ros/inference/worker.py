"""What the policy node asks of a new host, and the host's answer."""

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


@dataclass(frozen=True)
class LoadRequest:
    """`setup` is the running graph's, packed once, since its files may have changed.

    A bundle that is `known`, by its folder and its fingerprint, is not loaded again. A copy goes
    to the `run` folder, if there is one.
    """

    loaded: bytes
    name: str
    shadow: bool
    known: tuple[Path, str] | None
    run: Path | None


@dataclass(frozen=True)
class LoadResult:
    """With neither a `seat` nor a `refusal`, the bundle was the known one.

    `seconds` is how long one step of it takes.
    """

    policy: DeployedPolicy | None = None
    seconds: float = 0.0
    warning: str | None = None
    refusal: str | None = None


# Asking for a new host. The process that forks them starts with the first.


class ForkServer:
    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def fork(self, descriptors: Sequence[int]) -> None:
        """It does not wait. Raises OSError if it cannot ask."""
        if self._running is None or self._running[0].poll() is not None:
            self.close()
            self._running = _start()
        socket.send_fds(self._running[1], [b"."], descriptors)

    def close(self) -> None:
        if self._running:
            (process, requests), self._running = self._running, None
            requests.close()
            process.kill()
            process.wait()


def _start() -> tuple["subprocess.Popen[bytes]", socket.socket]:
    own, other = socket.socketpair(type=socket.SOCK_SEQPACKET)
    own.setblocking(False)
    with other:
        command = [sys.executable, "-m", f"{__package__}.model_host", str(other.fileno())]
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            pass_fds=[other.fileno()],
            env=os.environ | SINGLE_THREAD_ENV,
        )
    return process, own


# A host as the policy node sees it. No call waits longer than it is told to.


_TIMED_RUNS = 16
# A run that is asked for late still gets this share of the patience.
_LEAST_SHARE = 0.3


class InferenceWorker:
    """It stands in for the session of the seat that it has loaded, and waits for a run until
    `patience` (s) after `since`.

    `failure` says why it no longer answers.
    """

    def __init__(self, order: LoadRequest, nursery: ForkServer) -> None:
        self._channel, (bell, memory) = Channel.opened()
        self._channel.stand_in = self
        lifeline, self._lifeline = os.pipe()
        try:
            nursery.fork((bell, memory, lifeline))
        except OSError:
            self.close()
            raise
        finally:
            os.close(bell)
            os.close(lifeline)
        self.patience = self.since = 0.0
        self.busy = self._ended = False
        self.failure: str | None = None
        self._seconds = deque([0.0], maxlen=_TIMED_RUNS)
        self.ask(order)

    @property
    def seconds(self) -> float:
        """How long a run usually takes."""
        return sorted(self._seconds)[len(self._seconds) // 2]

    @property
    def answered(self) -> bool:
        return self._ended or self._channel.ready()

    @property
    def alive(self) -> bool:
        return not (self._ended or self._channel.hung_up)

    def ask(self, question: Any) -> None:
        """Only when it is not `busy`."""
        self.busy = True
        try:
            self._channel.send(question)
        except EOFError:
            self._end()

    def take(self) -> Any:
        """Once it has `answered`. None if its process has ended."""
        try:
            answer = None if self._ended else self._channel.receive()
        except EOFError:
            self._end()
            return None
        self.busy = self._ended
        return answer

    def run(self, _: None, feed: dict[str, Any]) -> Any:
        began = time.monotonic()
        if self.busy and self.answered:
            # The answer to a run that was given up.
            self.take()
        if not self.busy:
            self.ask(feed)
            wait = max(self.since + self.patience - began, _LEAST_SHARE * self.patience)
            answer = self.take() if self._channel.ready(wait) else None
            self._seconds.append(time.monotonic() - began)
            if isinstance(answer, list):
                self.failure = None
                return answer
            self.failure = self.failure if self._ended else answer or "it did not answer in time"
        raise InferenceTimeoutError

    def close(self) -> None:
        """That kills its process."""
        self._end()
        os.close(self._lifeline)
        self._channel.close()

    def _end(self) -> None:
        self._ended = self.busy = True
        self.failure = "its process has ended"
