"""Waiting inside a service's coroutine, while the node goes on with its ticks."""

import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from rclpy.node import Node
from rclpy.task import Future

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.inference.worker import ForkServer, InferenceWorker, LoadRequest, LoadResult
from sim2real_ros.runtime.deployed_policy import DeployedPolicy


class ConditionWaiter:
    """A coroutine goes on only at a `check`, which belongs just after a tick."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._waiting: list[tuple[Callable[[], object], Future]] = []

    async def until(self, condition: Callable[[], object]) -> None:
        """Raises InputError if it is called off."""
        future = Future(executor=self._node.executor)
        self._waiting.append((condition, future))
        if reason := await future:
            raise InputError(reason)

    def check(self) -> None:
        for entry in [each for each in self._waiting if each[0]()]:
            self._waiting.remove(entry)
            entry[1].set_result(None)

    def call_off(self, reason: str) -> None:
        waiting, self._waiting = self._waiting, []
        for _, future in waiting:
            future.set_result(reason)


# The policy node's hosts, from the order to load until nothing needs them.


def worker_of(seat: DeployedPolicy) -> InferenceWorker | None:
    """The deployment's own policy has none."""
    session = seat.pilot.policy.network.session
    return session if isinstance(session, InferenceWorker) else None


class WorkerPool:
    def __init__(self, loaded: LoadedDeployment, run: Path, waits: ConditionWaiter) -> None:
        self._loaded = pickle.dumps(replace(loaded, bundle=loaded.bundle.without_model()))
        self._run = run if loaded.deployment.record.enabled else None
        self._patience, self._waits = loaded.deployment.swap.load_seconds, waits
        self._open: list[InferenceWorker] = []
        self._nursery = ForkServer()

    async def load(self, name: str, shadow: bool, present: DeployedPolicy | None) -> LoadResult:
        """It has no seat if the bundle is the `present` one. Raises InputError to refuse it."""
        host = worker_of(present) if present else None
        known = None
        if present and (host is None or host.alive):
            known = present.bundle.folder, present.bundle.fingerprint
        await self._waits.until(lambda: True)
        try:
            host = InferenceWorker(
                LoadRequest(self._loaded, name, shadow, known, self._run), self._nursery
            )
        except OSError as error:
            raise InputError(f"no process could be started to load {name}: {error}.") from None
        self._open.append(host)
        deadline = time.monotonic() + self._patience
        await self._waits.until(lambda: host.answered or time.monotonic() > deadline)
        if not host.answered:
            raise InputError(
                f"{name}: it was not loaded in {self._patience:g} s. Raise swap.load_seconds."
            )
        try:
            loaded: LoadResult | None = host.take()
        except Exception as error:  # A plug-in's term may raise anything.
            raise InputError(f"{name}: cannot be taken in ({error!r}). Restart with it.") from None
        if loaded is None:
            raise InputError(
                f"{name}: the process that was loading it ended, as on a broken model or with no "
                "memory left. Try it with 'sim2real check'."
            )
        if loaded.refusal:
            raise InputError(loaded.refusal)
        return loaded

    def start_clock(self, now: float) -> None:
        for host in self._open:
            host.since = now

    def keep_only(self, seats: list[DeployedPolicy]) -> None:
        wanted = list(map(worker_of, seats))
        for host in [each for each in self._open if each not in wanted]:
            host.close()
            self._open.remove(host)

    def close(self) -> None:
        self.keep_only([])
        self._nursery.close()
