"""Terms that measure nothing: the velocity command, clocks and constants."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

import numpy as np
from pydantic import Field

from sim2real_ros.core.schema import Count, NonNegative, Number, Positive
from sim2real_ros.policy.situation import PolicyHistory, Situation
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.robot.signals import Vector


class VelocityCommand(Term):
    needs = ("velocity_command",)

    def raw(self, situation: Situation) -> Vector:
        return situation.senses.velocity_command


class GaitClock(Term):
    """`phases` are shares of a cycle. While the command is under `threshold`, `standing` applies:
    the clock runs on, freezes, reads zero, or puts every phase at the given share.
    """

    period: Positive
    phases: list[Number] = Field(default_factory=lambda: [0.0], min_length=1)
    order: Literal["sin_cos", "cos_sin"] = "sin_cos"
    grouped: Literal["by_phase", "by_function"] = "by_phase"
    standing: Literal["run", "freeze", "zeros"] | Number = "run"
    threshold: NonNegative = 0.01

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
    """Counts ticks from `start`, and stays at `last` once it is there."""

    start: Count = 0
    last: Count | None = None

    def raw(self, situation: Situation) -> Vector:
        count = self.start + situation.past.step
        return np.array([float(count if self.last is None else min(count, self.last))])


class FirstStep(Term):
    def raw(self, situation: Situation) -> Vector:
        return np.array([float(situation.past.step == 0)])


class Constant(Term):
    values: list[Number] = Field(min_length=1)

    def raw(self, situation: Situation) -> Vector:
        return np.array(self.values)


def read_clocks(terms: Iterable[Term], past: PolicyHistory, period: float) -> dict[str, float]:
    """How long (s) each clock has run, under a name that the same clock has in any policy."""
    ticks = {
        name: past.step if isinstance(term, StepCount) else past.memory(term).get("ticks", 0)
        for name, term in _clocks(terms)
    }
    return {name: count * period for name, count in ticks.items()}


def set_clocks(
    terms: Iterable[Term], past: PolicyHistory, period: float, read: Mapping[str, float]
) -> None:
    """So that a gait or a motion goes on in step under another policy."""
    for name, term in _clocks(terms):
        if name in read and isinstance(term, StepCount):
            past.step = round(read[name] / period)
        elif name in read:
            past.memory(term)["ticks"] = round(read[name] / period, 6)


def _clocks(terms: Iterable[Term]) -> Iterator[tuple[str, Term]]:
    for term in terms:
        if isinstance(term, GaitClock):
            yield f"gait {term.period}", term
        elif isinstance(term, StepCount):
            yield f"steps {term.start} {term.last}", term
