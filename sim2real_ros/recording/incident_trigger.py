"""Decides from a running graph's messages when an incident begins, and what caused it."""

import json
import math
from collections.abc import Callable
from contextlib import suppress

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.journal import read_page
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.run_folder import ATTEMPT_INCIDENT, FAULT_INCIDENT
from sim2real_ros.recording.snapshot import MALFORMED
from sim2real_ros.safety.faults import Reason

# The guard's state and its journal tell of one fault within this time.
_EXPLAINED_WITHIN_NS = 1_000_000_000


def attempt_cause(loaded: LoadedDeployment, seconds: float) -> str:
    """Name how a failed attempt of this length ended."""
    return "timeout" if seconds >= loaded.attempt_seconds - loaded.limits.period else "failed"


class IncidentTrigger:
    """Calls `begin(reason, cause)` at each fault and each failed attempt. Times are in ns.

    The guard's journal names a fault. One that only the guard's state shows is the watchdog's.
    """

    def __init__(
        self, loaded: LoadedDeployment, begin: Callable[[str, str | None], object]
    ) -> None:
        self._loaded, self._begin = loaded, begin
        self._guard_state: str | None = None
        self._unexplained_at: int | None = None
        self._explained_at = self._page_at = -math.inf

    def on_message(self, topic: str, channel: Channel, content: bytes, now: int) -> None:
        """Read a serialised message. A malformed one is skipped."""
        if topic == bag_topics.JOURNALS["guard"]:
            self._page_at = now
            # Few pages have a fault, and the search is far quicker than parsing.
            if b'"fault": "' not in content:
                return
        elif topic not in (bag_topics.STATE, bag_topics.OUTCOME):
            return
        with suppress(InputError, *MALFORMED):
            text = decode_message(channel, content).data
            if topic == bag_topics.STATE:
                self._on_state(text, now)
            elif topic == bag_topics.OUTCOME:
                self._on_outcome(text)
            else:
                self._on_guard_page(text, now)

    def on_received(self, until: float) -> None:
        """Begin the incident of a fault that no message up to this time has explained."""
        fault_at = self._unexplained_at
        if fault_at is not None and until - fault_at >= _EXPLAINED_WITHIN_NS:
            self._unexplained_at = None
            is_silent = self._page_at < fault_at
            self._begin(FAULT_INCIDENT, Reason.silent_guard.name if is_silent else None)

    def _on_state(self, state: str, now: int) -> None:
        # A graph that starts in `fault` only remembers an earlier run's fault.
        is_new_fault = state == "fault" and self._guard_state not in (None, "fault")
        if is_new_fault and now - self._explained_at > _EXPLAINED_WITHIN_NS:
            self._unexplained_at = self._unexplained_at or now
        self._guard_state = state

    def _on_guard_page(self, text: str, now: int) -> None:
        for _, _, _, output in read_page(text)["events"]:
            if output and "fault" in output:
                self._unexplained_at, self._explained_at = None, now
                self._begin(FAULT_INCIDENT, str(output["fault"]))

    def _on_outcome(self, text: str) -> None:
        outcome = json.loads(text)
        if not outcome["success"]:
            cause = attempt_cause(self._loaded, float(outcome.get("seconds", 0)))
            self._begin(ATTEMPT_INCIDENT, cause)
