"""A swap from its request to its answer: load, agree with the guard, audition, and tidy up."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from std_msgs.msg import String

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.drivers.topic_driver import Receiver
from sim2real_ros.ros.inference.pool import ConditionWaiter, WorkerPool, worker_of
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.policy.shadow_feed import ShadowFeed
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.runtime.swapping.manager import SwapManager

# The share of a period that the models may take between them, unless `swap.deadline` is stated.
_DEADLINE_SHARE = 0.75
_GUARD_SECONDS = 5.0


class SwapService:
    """`tell` passes an event to the policy's station. `busy` says what is under way."""

    def __init__(
        self,
        node: BaseNode,
        loaded: LoadedDeployment,
        run: Path,
        crew: SwapManager,
        receiver: Receiver,
        tell: Callable[[str, Any], object],
    ) -> None:
        self._loaded, self._crew, self._receiver, self._tell = loaded, crew, receiver, tell
        self._log, self._waits = node.get_logger(), ConditionWaiter(node)
        self._hosts = WorkerPool(loaded, run, self._waits)
        self._own_seconds = min(crew.live.pilot.policy.network.time_run() for _ in range(5))
        self._traits = node.advertise(topics.OFFERED_PROFILES)
        self._admitted: dict[str, Any] = {}
        node.subscribe(topics.ACCEPTED_PROFILES, self._on_tunings)
        self.shadow = ShadowFeed(node)
        self.busy: str | None = None

    @property
    def live_name(self) -> str:
        return self._crew.live.name

    def start_clock(self, now: float) -> None:
        """The runs that follow share one deadline."""
        self._hosts.start_clock(now)

    def after_tick(self) -> None:
        """And now and then while there are none."""
        self._waits.check()
        if not self.busy:
            self._dismiss_hosts()
        self._pace()

    async def change(self, policy: str | None, shadow: str | None, forced: bool) -> None:
        """Both or neither; None leaves one as it is. Raises InputError to refuse them."""
        if self.busy:
            raise InputError(f"another swap is under way: {self.busy}. Wait for its answer.")
        # A client that asks again at once leaves no tick in between.
        self._dismiss_hosts()
        try:
            watcher = await self._load(shadow, True, self.shadow.seat) if shadow else None
            if policy is not None and (seat := await self._load(policy, False, self._crew.live)):
                await self._agree_with_guard(seat)
                await self._audition("forced" if forced else "swap", seat)
            if watcher or shadow == "":
                self.shadow.show_to(watcher)
                self._tell("shadow", watcher and watcher.required_inputs.to_json())
        finally:
            self.busy = None

    async def roll_back(self) -> None:
        """It goes before a swap that is under way. Raises InputError to refuse."""
        crew = self._crew
        if crew.trial and crew.trial.kind == "rollback":
            raise InputError("a rollback is under way already.")
        if (seat := crew.previous) is None:
            raise InputError("there is no previous policy. One is kept from each swap on.")
        while self.busy:
            # One that has switched already keeps its answer.
            self._waits.check()
            self._waits.call_off("a rollback came first.")
            await self._waits.until(lambda: True)
        if crew.live is seat:
            return
        if crew.previous is not seat:
            raise InputError(f"{crew.live.name} has just taken over. Ask again to leave that.")
        if (host := worker_of(seat)) and not host.alive:
            raise InputError(f"the process of {seat.name} has ended. Swap to it again.")
        try:
            await self._audition("rollback", seat)
        finally:
            self.busy = None

    def close(self) -> None:
        self._hosts.close()

    def _dismiss_hosts(self) -> None:
        self._hosts.keep_only([*self._crew.policies, *filter(None, [self.shadow.seat])])

    def _deadline(self, *seats: DeployedPolicy) -> float:
        shortest = min(each.profile.period for each in seats)
        return self._loaded.deployment.swap.deadline or _DEADLINE_SHARE * shortest

    def _pace(self) -> None:
        """A policy that nothing backs is waited for until the guard would give up too."""
        crew = self._crew
        for seat in crew.policies:
            if host := worker_of(seat):
                alone = seat is crew.live and not crew.probation
                host.patience = crew.limits.silence if alone else self._deadline(seat, crew.live)

    def _on_tunings(self, message: String) -> None:
        self._admitted = convert.to_json_object(message).get("traits", {})

    async def _load(
        self, name: str, shadow: bool, present: DeployedPolicy | None
    ) -> DeployedPolicy | None:
        """None if it is the `present` one."""
        self.busy = f"loading {name}"
        loaded = await self._hosts.load(name, shadow, present)
        if loaded.warning:
            self._log.warning(loaded.warning)
        if (seat := loaded.policy) is None:
            if present:
                present.name = name
            return None
        if not shadow:
            self._require_time(seat, loaded.seconds)
        self._receiver.add_sources(seat.required_inputs.sources)
        return seat

    def _require_time(self, seat: DeployedPolicy, seconds: float) -> None:
        """For a while both run in each tick, the faster one as often as its rate has it."""
        live = self._crew.live
        host, allowed = worker_of(live), self._deadline(seat, live)
        own = min(host.seconds, allowed / 2) if host else self._own_seconds
        if seconds + own > allowed:
            raise InputError(
                f"{seat.name}: it is too slow. A step takes {1000 * seconds:.1f} ms, and "
                f"{1000 * max(allowed - own, 0):.1f} ms of a tick are free beside the live policy. "
                "Export a smaller model, or restart the graph with it."
            )

    async def _agree_with_guard(self, seat: DeployedPolicy) -> None:
        self._traits.publish(String(data=json.dumps(self._crew.profiles_json(seat))))
        deadline = time.monotonic() + _GUARD_SECONDS

        def agreed() -> bool:
            return not seat.profile_key or seat.profile_key in self._admitted

        await self._waits.until(lambda: agreed() or time.monotonic() > deadline)
        if not agreed():
            raise InputError(
                f"{seat.name}: the guard did not take its rate and gains. Check the guard node."
            )

    async def _audition(self, kind: str, seat: DeployedPolicy) -> None:
        crew, self.busy = self._crew, f"trying {seat.name}"
        self._tell(kind, None if kind == "rollback" else seat)
        self._pace()
        audition = crew.trial
        try:
            await self._waits.until(lambda: crew.trial is not audition)
        except InputError:
            self._tell("call_off", None)
            raise
        if crew.refusal:
            host = worker_of(seat)
            detail = f" At its last step, {host.failure}." if host and host.failure else ""
            raise InputError(crew.refusal + detail)
