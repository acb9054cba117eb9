"""Observation terms that measure nothing: the velocity command, clocks and constants."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import numpy as np
from pydantic import Field
from typing_extensions import override

from sim2real_ros.core.schema import Count, NonNegative, Number, Positive
from sim2real_ros.policy.situation import PolicyHistory, Situation
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.robot.signals import Vector


class VelocityCommand(Term):
    """The velocity command, (3,): forward and leftward in m/s, and the yaw rate in rad/s."""

    needs = ("velocity_command",)

    @override
    def raw(self, situation: Situation) -> Vector:
        return situation.senses.velocity_command


class GaitClock(Term):
    """The sine and cosine of a gait's phase, for each leg or group of legs.

    Attributes:
        period: The length of one gait cycle, in s.
        phases: Each phase's offset, as a fraction of a cycle.
        order: Whether the sine or the cosine comes first.
        grouped: "by_phase" gives a pair for each phase; "by_function" all sines together.
        standing: What happens while the command is zero: the clock runs on, freezes or reads
            zeros, or every phase is the given fraction of a cycle.
        threshold: The norm of the velocity command up to which it counts as zero.
    """

    period: Positive
    phases: list[Number] = Field(default_factory=lambda: [0.0], min_length=1)
    order: Literal["sin_cos", "cos_sin"] = "sin_cos"
    grouped: Literal["by_phase", "by_function"] = "by_phase"
    standing: Literal["run", "freeze", "zeros"] | Number = "run"
    threshold: NonNegative = 0.01

    @override
    def raw(self, situation: Situation) -> Vector:
        memory = situation.memory(self)
        ticks = memory.get("ticks", 0)
        still = np.linalg.norm(situation.senses.velocity_command) <= self.threshold
        standing = self.standing if still else "run"
        memory["ticks"] = ticks + (standing != "freeze")
        cycles = np.array(self.phases) + ticks * situation.period / self.period
        if not isinstance(standing, str):
            cycles[:] = standing
        pair = [np.sin(math.tau * cycles), np.cos(math.tau * cycles)]
        table = np.array(pair if self.order == "sin_cos" else pair[::-1]) * (standing != "zeros")
        return (table if self.grouped == "by_function" else table.T).ravel()


class StepCount(Term):
    """The number of steps since the reset, counted from `start` and stopping at `last`."""

    start: Count = 0
    last: Count | None = None

    @override
    def raw(self, situation: Situation) -> Vector:
        count = self.start + situation.past.step
        return np.array([float(count if self.last is None else min(count, self.last))])


class FirstStep(Term):
    """1 in the first step after a reset, and 0 afterwards."""

    @override
    def raw(self, situation: Situation) -> Vector:
        return np.array([float(situation.past.step == 0)])


class Constant(Term):
    """Fixed `values`, such as a command that was constant in training."""

    values: list[Number] = Field(min_length=1)

    @override
    def raw(self, situation: Situation) -> Vector:
        return np.array(self.values)


def read_clocks(terms: Iterable[Term], past: PolicyHistory, period: float) -> dict[str, float]:
    """Return how long (s) each clock has run, by a name that it has in any policy."""
    ticks = {
        name: past.step if isinstance(term, StepCount) else past.memory(term).get("ticks", 0)
        for name, term in _named_clocks(terms)
    }
    return {name: count * period for name, count in ticks.items()}


def set_clocks(
    terms: Iterable[Term], past: PolicyHistory, period: float, seconds: Mapping[str, float]
) -> None:
    """Set the clocks that `read_clocks` read from another policy, so that a gait stays in phase."""
    for name, term in _named_clocks(terms):
        if name in seconds and isinstance(term, StepCount):
            past.step = round(seconds[name] / period)
        elif name in seconds:
            past.memory(term)["ticks"] = round(seconds[name] / period, 6)


def _named_clocks(terms: Iterable[Term]) -> Iterator[tuple[str, Term]]:
    for term in terms:
        if isinstance(term, GaitClock):
            yield f"gait {term.period}", term
        elif isinstance(term, StepCount):
            yield f"steps {term.start} {term.last}", term
