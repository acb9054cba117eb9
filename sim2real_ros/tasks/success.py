"""Deciding whether an attempt has succeeded: from the encoders, a topic or an operator."""

import math
from typing import Annotated, Literal

from pydantic import Field

from sim2real_ros.core.schema import TopicName
from sim2real_ros.core.state import snapshot_state

# The task judges the attempt itself, from the joints or any other sensor.
ENCODERS = "encoders"
OPERATOR = "operator"
SuccessSource = Annotated[
    Literal["encoders", "operator"] | TopicName, Field(union_mode="left_to_right")
]
# A verdict this soon after another, or this soon before an attempt, belongs to the last attempt.
_DEBOUNCE_SECONDS = 0.5


@snapshot_state("success_detector")
class SuccessDetector:
    """Gives an attempt's verdict from the source that `task.success` names.

    On a success topic, false means "not yet". From an operator, it means "failed".
    """

    # The operator's or the topic's verdict on the current attempt.
    _verdict: bool | None = None
    _last_message: bool = False
    _last_message_at: float = -math.inf
    # The duration (s) of an attempt that has ended and awaits the operator's verdict.
    _ended_after: float | None = None

    def __init__(self, source: str) -> None:
        self._source = source

    def on_verdict(self, success: bool, now: float) -> None:
        """Take a message from the operator or the success topic. The first verdict counts."""
        from_operator = self._source == OPERATOR
        repeated = from_operator and now - self._last_message_at < _DEBOUNCE_SECONDS
        self._last_message = success
        self._last_message_at = now
        if self._verdict is None and not repeated and (success or from_operator):
            self._verdict = success

    def start_problem(self, now: float) -> str | None:
        """Return why an attempt cannot begin: the topic still reports the last one's success."""
        stale_success = self._last_message and now - self._last_message_at < _DEBOUNCE_SECONDS
        if stale_success and self._source not in (ENCODERS, OPERATOR):
            return f"{self._source} reports a success before the attempt. Clear the workspace"
        return None

    def begin(self) -> None:
        """Forget the last attempt's verdict."""
        self._verdict = self._ended_after = None

    @property
    def awaiting_operator(self) -> bool:
        """Whether the attempt has ended, and the robot waits for the operator's verdict."""
        return self._ended_after is not None

    def judge(
        self, measured: bool | None, elapsed: float, timed_out: bool
    ) -> tuple[bool, float] | None:
        """Return the attempt's success and its duration in s, or None while it goes on.

        `measured` is the task's own verdict, if it has one yet, after `elapsed` s.
        """
        ended = timed_out or measured is not None
        if self._source == ENCODERS:
            return (bool(measured), elapsed) if ended else None
        if self._verdict is not None:
            return self._verdict, self._ended_after or elapsed
        if self._source != OPERATOR:
            return (False, elapsed) if timed_out else None
        if self._ended_after is None and ended:
            self._ended_after = elapsed
        return None
