"""A host as the policy node sees it. No call waits longer than it is told to."""

import os
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress
from typing import Any

from sim2real_ros.nodes.hosting.channel import Channel
from sim2real_ros.nodes.hosting.order import Order
from sim2real_ros.policy.network import OverdueError

_TIMED_RUNS = 16
# A run that is asked for late still gets this share of the patience.
_LEAST_SHARE = 0.3


class Host:
    """It stands in for the session of the seat that it has loaded, and waits for a run until
    `patience` (s) after `since`.

    `failure` says why it no longer answers.
    """

    def __init__(self, order: Order) -> None:
        self._channel, (bell, memory) = Channel.opened()
        self._channel.stand_in = self
        command = [sys.executable, "-m", f"{__package__}.model_host"]
        try:
            self._process = subprocess.Popen(
                [*command, *map(str, (bell, memory, os.getpid()))],
                stdin=subprocess.DEVNULL,
                pass_fds=(bell, memory),
            )
        except OSError:
            self._channel.close()
            raise
        finally:
            os.close(bell)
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
        return not (self._ended or self.gone)

    @property
    def gone(self) -> bool:
        return self._process.poll() is not None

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
        raise OverdueError

    def close(self) -> None:
        """Its process is not waited for: `gone` says when it has ended."""
        self._end()
        if not self.gone:
            # Giving its memory back takes longer than a tick.
            with suppress(OSError):
                os.sched_setscheduler(self._process.pid, os.SCHED_IDLE, os.sched_param(0))
        self._process.kill()
        self._channel.close()

    def _end(self) -> None:
        self._ended = self.busy = True
        self.failure = "its process has ended"
