"""Who says that an attempt has succeeded: the encoders, a topic, or an operator."""

import math
from dataclasses import dataclass

from sim2real_ros.tasks.sections import ENCODERS, OPERATOR

# A verdict that follows another, or precedes an attempt, by less than this (s) is of the last one.
_LINGERS = 0.5


@dataclass(frozen=True)
class Outcome:
    """`search` and `residual_version` say what helped; version 0 is no residual."""

    attempt: int
    success: bool
    seconds: float
    peak_force_n: float
    search: bool
    residual_version: int


class SuccessDetector:
    """A topic's false means "not yet", and an operator's "failed"."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._said: bool | None = None
        self._heard_at, self._success = -math.inf, False
        self._ended_after: float | None = None

    def on_verdict(self, success: bool, now: float) -> None:
        twice = self._source == OPERATOR and now - self._heard_at < _LINGERS
        self._heard_at, self._success = now, success
        if twice:
            return
        if self._said is None and (success or self._source == OPERATOR):
            self._said = success

    def start_problem(self, now: float) -> str | None:
        """To an attempt's beginning."""
        lingers = self._success and now - self._heard_at < _LINGERS
        if lingers and self._source not in (ENCODERS, OPERATOR):
            return f"{self._source} reports a success before the attempt. Clear the cell"
        return None

    def begin(self) -> None:
        self._said = self._ended_after = None

    @property
    def awaiting_operator(self) -> bool:
        """Whether the robot waits for the operator."""
        return self._ended_after is not None

    def judge(
        self, measured: bool | None, seconds: float, limit: float
    ) -> tuple[bool, float] | None:
        """Whether it succeeded and after how long; None while it goes on.

        `measured` is the encoders' view of that, and None while they see no end.
        """
        over = seconds >= limit
        if self._source == ENCODERS:
            return (bool(measured), seconds) if over or measured is not None else None
        if self._said is not None:
            return self._said, self._ended_after or seconds
        if self._source != OPERATOR:
            return (False, seconds) if over else None
        if self._ended_after is None and (over or measured is not None):
            self._ended_after = seconds
        return None
