"""Starts and ends the policy node's inference workers, without blocking its ticks."""

import pickle
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from rclpy.node import Node
from rclpy.task import Future

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.inference.worker import ForkServer, InferenceWorker, LoadRequest, LoadResult
from sim2real_ros.runtime.deployed_policy import DeployedPolicy


class ConditionWaiter:
    """Suspends a service's coroutine until a condition holds, while the node keeps ticking.

    Coroutines resume only at a `check`. Call that just after a tick, so their work delays none.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._waiting: list[tuple[Callable[[], object], Any]] = []

    async def until(self, condition: Callable[[], object]) -> None:
        """Wait for a `check` at which the condition holds. Raise InputError if cancelled."""
        future: Any = Future(executor=self._node.executor)
        self._waiting.append((condition, future))
        if reason := await future:
            raise InputError(reason)

    def check(self) -> None:
        """Resume every coroutine whose condition holds."""
        for condition, future in [waiter for waiter in self._waiting if waiter[0]()]:
            self._waiting.remove((condition, future))
            future.set_result(None)

    def cancel_all(self, reason: str) -> None:
        """Make every waiting coroutine raise InputError with this reason."""
        waiting, self._waiting = self._waiting, []
        for _, future in waiting:
            future.set_result(reason)


def worker_of(policy: DeployedPolicy) -> InferenceWorker | None:
    """Return the worker that runs the policy's model. The deployment's own policy has none."""
    model = policy.policy.network.session
    return model if isinstance(model, InferenceWorker) else None


class WorkerPool:
    """The policy node's worker processes: one for each swapped-in or shadow policy."""

    def __init__(self, loaded: LoadedDeployment, run_folder: Path, waiter: ConditionWaiter) -> None:
        self._deployment = pickle.dumps(replace(loaded, bundle=loaded.bundle.without_model()))
        self._run_folder = run_folder if loaded.deployment.record.enabled else None
        self._load_seconds = loaded.deployment.swap.load_seconds
        self._waiter = waiter
        self._workers: list[InferenceWorker] = []
        self._fork_server = ForkServer()

    async def load(self, name: str, shadow: bool, current: DeployedPolicy | None) -> LoadResult:
        """Load a bundle in a new worker. The result has no policy if it is `current`'s bundle.

        Raises:
            InputError: The bundle is refused, or could not be loaded.
        """
        already_loaded = None
        if current and ((worker := worker_of(current)) is None or worker.alive):
            already_loaded = current.bundle.folder, current.bundle.fingerprint
        request = LoadRequest(self._deployment, name, shadow, already_loaded, self._run_folder)
        # Start the process just after a tick.
        await self._waiter.until(lambda: True)
        try:
            loader = InferenceWorker(request, self._fork_server)
        except OSError as error:
            raise InputError(f"no process could be started to load {name}: {error}.") from None
        self._workers.append(loader)
        deadline = time.monotonic() + self._load_seconds
        await self._waiter.until(lambda: loader.has_response or time.monotonic() > deadline)
        if not loader.has_response:
            raise InputError(
                f"{name}: it was not loaded in {self._load_seconds:g} s. Raise swap.load_seconds."
            )
        try:
            result: LoadResult | None = loader.receive()
        except Exception as error:  # A plug-in's term may raise anything.
            raise InputError(f"{name}: cannot be taken in ({error!r}). Restart with it.") from None
        if result is None:
            raise InputError(
                f"{name}: the process that was loading it ended, as on a broken model or with no "
                "memory left. Try it with 'sim2real check'."
            )
        if result.refusal:
            raise InputError(result.refusal)
        return result

    def start_clock(self, now: float) -> None:
        """Count every worker's timeout from `now`, so that the next runs share one deadline."""
        for worker in self._workers:
            worker.clock_start = now

    def keep_only(self, policies: list[DeployedPolicy]) -> None:
        """End every worker that runs none of these policies."""
        needed = list(map(worker_of, policies))
        for unused in [worker for worker in self._workers if worker not in needed]:
            unused.close()
            self._workers.remove(unused)

    def close(self) -> None:
        """End every worker, and the fork server."""
        self.keep_only([])
        self._fork_server.close()
