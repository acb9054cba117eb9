"""Naming what differs between a bundle and its trace, and the likely cause."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sim2real_ros.policy.actions import JointAction
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.layout_table import format_columns
from sim2real_ros.tools.check import fits, variations
from sim2real_ros.tools.check.trace_replay import Comparison, PlacedTerm, TraceReplay

# Causes are tried on this many steps, from the start to a little past the last to begin.
_STEPS_TRIED = 60


@dataclass(frozen=True)
class Mismatch:
    term: str
    step: int
    error: float
    cause: str

    def __str__(self) -> str:
        return (
            f"{self.term} differs by up to {self.error:.3g}, from step {self.step}: {self.cause}."
        )


def diagnose(replay: TraceReplay, tolerance: float) -> list[Mismatch]:
    """Only the earliest stage that is wrong, since each stage feeds the next."""
    if replay.max_error <= tolerance:
        return []
    pairs = [*map(replay.compare_term, replay.terms), replay.action, replay.targets]
    onsets = [pair.first_step_over(tolerance) for pair in pairs if pair.error > tolerance]
    end, steps = max(onsets) + _STEPS_TRIED, replay.trace.steps
    arrays = {
        name: array[:end] if array.shape[:1] == (steps,) and array.dtype.kind in "fiub" else array
        for name, array in replay.trace.arrays.items()
    }
    doctor = _Doctor(replay.with_changes(replace(replay.trace, arrays=arrays)) or replay, tolerance)
    return list(doctor.observations()) or list(doctor.network()) or list(doctor.targets())


class _Doctor:
    def __init__(self, replay: TraceReplay, tolerance: float) -> None:
        self._replay, self._tolerance = replay, tolerance

    def observations(self) -> Iterator[Mismatch]:
        replay = self._replay
        while wrong := self._wrong(replay):
            # Another order of terms can mend one of them by chance, so it must mend two.
            found = self._best(replay, variations.layout_variations(replay), 1)
            found = found or self._best(replay, variations.order_variations(replay, wrong), 2)
            if not found:
                break
            cause, better = found
            yield self._mismatch(
                _name(wrong[0]), replay.compare_term(wrong[0]), f"it matches if {cause}"
            )
            replay = better
        for placed in wrong:
            change = next(self._term_causes(replay, placed), None)
            cause = (
                f"it matches if {change}"
                if change
                else self._flaw_of_trace(replay.compare_term(placed))
            )
            yield self._mismatch(_name(placed), replay.compare_term(placed), cause)

    def network(self) -> Iterator[Mismatch]:
        replay = self._replay
        if replay.action.error <= self._tolerance:
            return
        cause = (
            "the observations match, so the graph is another checkpoint, lacks the observation "
            "normaliser, or does not get its recurrent state; or the trace sampled its actions"
        )
        state = replay.bundle.layout.state
        for outputs in itertools.islice(itertools.permutations(state.values()), 1, 24):
            wiring = dict(zip(state, outputs, strict=True))
            varied = replay.with_changes(state=wiring)
            if varied and varied.action.error <= self._tolerance:
                cause = f"it matches if 'state' is {wiring}"
        if bounds := fits.clip_range(replay.action, self._tolerance):
            cause = "it matches if the action's 'clip' is [{:.4g}, {:.4g}]".format(*bounds)
        yield self._mismatch("action", replay.action, cause)

    def targets(self) -> Iterator[Mismatch]:
        if self._replay.targets.error > self._tolerance:
            found = next(self._target_causes(), None)
            cause = f"it matches if {found}" if found else "no usual mistake explains it"
            yield self._mismatch("joint_targets", self._replay.targets, cause)

    def _best(
        self, replay: TraceReplay, tried: Iterator[variations.Variation], least: int
    ) -> tuple[str, TraceReplay] | None:
        most_wrong = len(self._wrong(replay)) - least
        better = [
            (cause, each) for cause, each in tried if each and len(self._wrong(each)) <= most_wrong
        ]
        return min(better, key=lambda pair: self._spoilt(pair[1]), default=None)

    def _flaw_of_trace(self, pair: Comparison) -> str:
        frames = pair.computed.shape[1]
        if (
            len(pair.computed) > frames
            and Comparison(pair.computed[frames:], pair.recorded[frames:]).error <= self._tolerance
        ):
            return "only the first steps differ, so the trace probably does not begin at a reset"
        if fits.is_noise(pair):
            return "the difference is like noise: record the trace with observation noise off"
        return "no usual mistake explains it"

    def _term_causes(self, replay: TraceReplay, placed: PlacedTerm) -> Iterator[str]:
        pair, tolerance, term = replay.compare_term(placed), self._tolerance, placed.term
        if (
            placed.group != MAIN_INPUT
            and np.abs(pair.computed).max() == 0 == np.abs(pair.recorded[0]).max()
        ):
            yield f"'{placed.group}' is recurrent state, fed from an output with 'state'"
        if np.abs(pair.recorded).max() == 0:
            yield "it is a constant zero, as it is in the trace"
        near_misses = []
        for cause, other in variations.term_variations(replay, placed):
            varied = replay.with_term(placed, other)
            if varied and varied.compare_term(placed).error <= tolerance:
                yield cause
            elif (
                varied
                and (scale := self._scale(varied.compare_term(placed), other.scale))
                and "[" not in scale
            ):
                near_misses.append(f"{cause} and 'scale' is {scale}")
        if scale := self._scale(pair, term.scale):
            yield f"'scale' is {scale}"
        if (offsets := fits.offsets(pair, tolerance)) is not None:
            hint = ", as with another default_position" * term.term.startswith("joint_position")
            yield f"{fits.format_values(offsets)} is added{hint}"
        if bounds := fits.clip_range(pair, tolerance):
            yield "'clip' is [{:.4g}, {:.4g}]".format(*bounds)
        if order := fits.column_order(pair, tolerance):
            names = getattr(term, "joints", None) or replay.bundle.layout.joints
            named = len(names) == len(order) and "joint" in term.term
            listing = ", ".join(names[index] if named else str(index) for index in order)
            yield f"{'the joint order' if named else 'the order of its values'} is {listing}"
        if steps := fits.lag(pair, tolerance):
            yield f"it is one step {'older' if steps > 0 else 'newer'}"
        yield from near_misses

    def _target_causes(self) -> Iterator[str]:
        replay, tolerance = self._replay, self._tolerance
        actions = replay.bundle.layout.action
        for index, action in enumerate(actions):
            for cause, other in variations.action_variations(action):
                varied = replay.with_changes(
                    action=[*actions[:index], other, *actions[index + 1 :]]
                )
                if varied and varied.targets.error <= tolerance:
                    yield f"the action's {cause}"
        if scale := self._action_scale():
            yield f"the action's 'scale' is {scale}"
        if (offsets := fits.offsets(replay.targets, tolerance)) is not None:
            yield f"{fits.format_values(offsets)} is added to the action's 'offset'"
        if order := fits.column_order(replay.targets, tolerance):
            places = np.argsort(order)
            yield f"the action's joint order is {', '.join(replay.driven_joints[i] for i in places)}"

    def _action_scale(self) -> str | None:
        """Unclipped targets are a straight line in the scale, which two replays fix."""
        replay, actions = self._replay, self._replay.bundle.layout.action
        if not all(isinstance(each, JointAction) for each in actions):
            return None
        zero, one = (
            replay.with_changes(
                action=[a.model_copy(update={"scale": scale, "target_clip": None}) for a in actions]
            )
            for scale in (0.0, 1.0)
        )
        if not (zero and one):
            return None
        rest = zero.targets.computed
        return self._scale(
            Comparison(one.targets.computed - rest, one.targets.recorded - rest), 1.0
        )

    def _scale(self, pair: Comparison, stated: Any) -> str | None:
        factors = fits.factors(pair, self._tolerance)
        if factors is None or (np.ndim(stated) and np.shape(stated) != factors.shape):
            return None
        return fits.format_values(factors * np.asarray(stated, dtype=float))

    def _wrong(self, replay: TraceReplay) -> list[PlacedTerm]:
        return [
            placed for placed in replay.terms if replay.compare_term(placed).error > self._tolerance
        ]

    def _spoilt(self, replay: TraceReplay) -> int:
        return sum(placed.columns.size for placed in self._wrong(replay))

    def _mismatch(self, name: str, pair: Comparison, cause: str) -> Mismatch:
        return Mismatch(name, pair.first_step_over(self._tolerance), pair.error, cause)


def _name(placed: PlacedTerm) -> str:
    array = "obs" if placed.group == MAIN_INPUT else placed.group
    return f"{placed.term.term} ({array} {format_columns(placed.columns)})"
