"""Handles requests to swap, shadow or roll back a policy, while the policy node keeps ticking."""

import time
from pathlib import Path
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from std_msgs.msg import String
from std_srvs.srv import Trigger

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.drivers.base import Driver
from sim2real_ros.ros.event_topics import EventTopics
from sim2real_ros.ros.inference.pool import ConditionWaiter, WorkerPool, worker_of
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.policy.shadow_feed import ShadowFeed
from sim2real_ros.runtime import events
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.tick_scheduler import StandbyThrottle

# The fraction of a period that the models may take between them, unless `swap.deadline` is stated.
_DEADLINE_FRACTION = 0.75
_GUARD_TIMEOUT_SECONDS = 5.0
_TIMED_RUNS = 5


class SwapService:
    """Takes a swap from its request to its response.

    It loads the bundle in a worker process, has the guard accept its control profile, and waits
    for the shadow trial that the runtime's `SwapManager` runs. It also offers `~/rollback`, and
    loads the user's `shadow` policy, which runs beside the live policy and commands nothing.
    """

    def __init__(
        self,
        node: BaseNode,
        loaded: LoadedDeployment,
        run_folder: Path,
        runtime: PolicyRuntime,
        driver: Driver,
        routes: EventTopics,
        dispatch: events.Dispatch,
    ) -> None:
        self._stated_deadline = loaded.deployment.swap.deadline
        self._runtime = runtime
        self.swaps = runtime.swaps
        self._driver = driver
        self._routes = routes
        self._dispatch = dispatch
        self._log = node.get_logger()
        self._waiter = ConditionWaiter(node)
        self.workers = WorkerPool(loaded, run_folder, self._waiter)
        self._throttle = StandbyThrottle()
        network = runtime.live_policy.policy.network
        self._in_process_seconds = min(network.time_run() for _ in range(_TIMED_RUNS))
        self._accepted_profiles: dict[str, Any] = {}
        self.shadow = ShadowFeed(node)
        self._activity: str | None = None  # the stage of the request that is under way
        node.subscribe(topics.ACCEPTED_PROFILES, self._on_accepted_profiles)
        group = ReentrantCallbackGroup()
        node.create_service(Trigger, "~/rollback", self._on_rollback, callback_group=group)

    def step_standby(self, tick_seconds: float) -> None:
        """Step the shadow and the standby policies, after a tick that took `tick_seconds`."""
        runtime, began = self._runtime, time.monotonic()
        self.shadow.feed(self.swaps.shadow_input, runtime.slot.targets, runtime.ticks)
        allowed = self._throttle.allows_step(tick_seconds, runtime.live_policy.profile.period)
        if allowed and runtime.needs_standby_step:
            self.workers.start_clock(began - tick_seconds / 2)
            self._dispatch(events.StandbyStep())

    def resume_requests(self) -> None:
        """Let waiting requests continue, and end unused workers. Call this after `step_standby`."""
        self._waiter.check()
        if not self._activity:
            self._close_unused_workers()
        self._set_timeouts()

    async def change(self, policy: str | None, shadow: str | None, forced: bool) -> None:
        """Swap in the bundle `policy` and set the `shadow`. None leaves either as it is.

        Raises:
            InputError: The request is refused, and neither has changed.
        """
        if self._activity:
            raise InputError(f"another swap is under way: {self._activity}. Wait for its answer.")
        # A client that asks again at once leaves no tick in between.
        self._close_unused_workers()
        try:
            new_shadow = await self._load(shadow, self.shadow.policy, True) if shadow else None
            candidate = None if policy is None else await self._load(policy, self.swaps.live, False)
            if candidate:
                await self._offer_profile(candidate)
                request = events.ForcedSwapRequested if forced else events.SwapRequested
                await self._run_trial(request(candidate), candidate)
            if new_shadow or shadow == "":
                self.shadow.set_policy(new_shadow)
                required = new_shadow.required_inputs.to_json() if new_shadow else None
                self._dispatch(events.ShadowChanged(required))
        finally:
            self._activity = None

    def values(self) -> dict[str, object]:
        """Return the request that is under way and the shadow's statistics, for /diagnostics."""
        values = self.shadow.values()
        return {"swapping": self._activity, **values} if self._activity else values

    async def _on_rollback(self, _: Trigger.Request, reply: Trigger.Response) -> Trigger.Response:
        self._log.info("A rollback was requested.")
        try:
            await self._roll_back()
            sentences = [f"{self.swaps.live.name} is live again.", self.swaps.probation_notice]
            reply.success, reply.message = True, " ".join(filter(None, sentences))
        except InputError as error:
            reply.success, reply.message = False, printable(str(error))
            self._log.warning(f"The rollback was refused: {reply.message}")
        return reply

    async def _roll_back(self) -> None:
        """Return to the previous policy, cancelling any swap. Raise InputError to refuse."""
        swaps, previous = self.swaps, self.swaps.previous
        if swaps.trial and swaps.trial.kind == "rollback":
            raise InputError("a rollback is under way already.")
        if previous is None:
            raise InputError("there is no previous policy. One is kept from each swap on.")
        while self._activity:
            # A swap that has already switched keeps its successful response.
            self._waiter.check()
            self._waiter.cancel_all("a rollback came first.")
            await self._waiter.until(lambda: True)
        if swaps.live is previous:
            return
        if swaps.previous is not previous:
            raise InputError(f"{swaps.live.name} has just taken over. Ask again to leave that.")
        if (worker := worker_of(previous)) and not worker.alive:
            raise InputError(f"the process of {previous.name} has ended. Swap to it again.")
        try:
            await self._run_trial(events.RollbackRequested(), previous)
        finally:
            self._activity = None

    def _close_unused_workers(self) -> None:
        self.workers.keep_only([*self.swaps.policies, *filter(None, [self.shadow.policy])])

    def _deadline(self, policy: DeployedPolicy) -> float:
        """Return the time (s) in each tick for this policy and the live policy together."""
        period = min(policy.profile.period, self.swaps.live.profile.period)
        return self._stated_deadline or _DEADLINE_FRACTION * period

    def _set_timeouts(self) -> None:
        """A live policy that has no backup is waited for until the guard would give up too."""
        for policy in self.swaps.policies:
            if worker := worker_of(policy):
                no_backup = policy is self.swaps.live and not self.swaps.probation
                worker.timeout = self.swaps.limits.silence if no_backup else self._deadline(policy)

    def _on_accepted_profiles(self, message: String) -> None:
        self._accepted_profiles = convert.to_json_object(message).get("profiles", {})

    async def _load(
        self, name: str, current: DeployedPolicy | None, shadow: bool
    ) -> DeployedPolicy | None:
        """Load a bundle and subscribe to its sensors. None if it is that of `current`."""
        self._activity = f"loading {name}"
        result = await self.workers.load(name, shadow, current)
        if result.warning:
            self._log.warning(result.warning)
        if result.policy:
            if not shadow:
                self._require_fast_enough(result.policy, result.seconds)
            self._driver.add_sensors(result.policy.required_inputs.sources, result.policy.model)
        elif current:
            current.name = name
        return result.policy

    def _require_fast_enough(self, candidate: DeployedPolicy, seconds: float) -> None:
        """Refuse a candidate whose step of `seconds` does not fit in a tick beside the live one."""
        worker, allowed = worker_of(self.swaps.live), self._deadline(candidate)
        live_seconds = min(worker.seconds, allowed / 2) if worker else self._in_process_seconds
        if seconds + live_seconds > allowed:
            raise InputError(
                f"{candidate.name}: it is too slow. A step takes {1000 * seconds:.1f} ms, and "
                f"{1000 * max(allowed - live_seconds, 0):.1f} ms of a tick are free beside the "
                "live policy. Export a smaller model, or restart the graph with it."
            )

    async def _offer_profile(self, candidate: DeployedPolicy) -> None:
        """Send the candidate's rate and gains to the guard, and wait until it accepts them."""
        self._routes.publish(events.ProfilesOffered(self.swaps.profiles_json(candidate)))
        deadline = time.monotonic() + _GUARD_TIMEOUT_SECONDS

        def accepted() -> bool:
            return not candidate.profile_key or candidate.profile_key in self._accepted_profiles

        await self._waiter.until(lambda: accepted() or time.monotonic() > deadline)
        if not accepted():
            cause = "the guard did not take its rate and gains"
            raise InputError(f"{candidate.name}: {cause}. Check the guard node.")

    async def _run_trial(self, request: events.Event, candidate: DeployedPolicy) -> None:
        """Start the candidate's shadow trial and wait for its end. Raise InputError if it fails."""
        self._activity = f"trying {candidate.name}"
        self._dispatch(request)
        self._set_timeouts()
        trial = self.swaps.trial
        try:
            await self._waiter.until(lambda: self.swaps.trial is not trial)
        except InputError:
            self._dispatch(events.SwapCancelled())
            raise
        if self.swaps.refusal:
            worker = worker_of(candidate)
            detail = f" At its last step, {worker.failure}." if worker and worker.failure else ""
            raise InputError(self.swaps.refusal + detail)
