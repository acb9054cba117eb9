"""Finds what differs between a bundle and its trace, and the mistake that explains it."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim2real_ros.policy.actions import JointAction
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.layout_table import format_columns
from sim2real_ros.tools.check import fits, variations
from sim2real_ros.tools.check.trace_replay import Comparison, PlacedTerm, TraceReplay

_EXTRA_STEPS = 60  # causes are tried on the trace up to this far past the latest mismatch's onset
_UNEXPLAINED = "no usual mistake explains it"


@dataclass(frozen=True)
class Mismatch:
    """A term or output that differs from the trace: from which step, by how much, and why."""

    term: str
    step: int
    error: float
    cause: str

    def __str__(self) -> str:
        size = f"by up to {self.error:.3g}, from step {self.step}"
        return f"{self.term} differs {size}: {self.cause}."


def diagnose(replay: TraceReplay, tolerance: float) -> list[Mismatch]:
    """Explain the mismatches of the first stage that has any: observations, action or targets."""
    if replay.max_error <= tolerance:
        return []
    pairs = [*map(replay.compare_term, replay.terms), replay.action, replay.targets]
    onsets = [pair.first_step_over(tolerance) for pair in pairs if pair.error > tolerance]
    replay = replay.with_changes(replay.trace.first_steps(max(onsets) + _EXTRA_STEPS)) or replay
    search = _CauseSearch(replay, tolerance)
    return list(search.observations()) or list(search.network()) or list(search.targets())


class _CauseSearch:
    """Tries the usual mistakes on each stage of a replay, to see which one makes it match."""

    def __init__(self, replay: TraceReplay, tolerance: float) -> None:
        self._replay = replay
        self._tolerance = tolerance

    def observations(self) -> Iterator[Mismatch]:
        replay = self._replay
        while wrong := self._wrong_terms(replay):
            # Another order of terms can fix one of them by chance, so it must fix two.
            best = self._best_fix(replay, variations.layout_variations(replay), 1)
            best = best or self._best_fix(replay, variations.order_variations(replay, wrong), 2)
            if not best:
                break
            pair = replay.compare_term(wrong[0])
            change, replay = best
            yield self._mismatch(_label(wrong[0]), pair, f"it matches if {change}")
        for placed in wrong:
            pair = replay.compare_term(placed)
            change = next(self._term_fixes(replay, placed), "")
            cause = f"it matches if {change}" if change else self._trace_flaw(pair)
            yield self._mismatch(_label(placed), pair, cause)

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
            change = next(self._target_fixes(), None)
            cause = f"it matches if {change}" if change else _UNEXPLAINED
            yield self._mismatch("joint_targets", self._replay.targets, cause)

    def _best_fix(
        self, replay: TraceReplay, tried: Iterator[variations.Variation], min_fixed: int
    ) -> tuple[str, TraceReplay] | None:
        """Of the variations that fix `min_fixed` terms, pick that with the fewest wrong columns."""
        max_wrong = len(self._wrong_terms(replay)) - min_fixed
        best, fewest = None, np.inf
        for change, varied in tried:
            if varied and len(wrong := self._wrong_terms(varied)) <= max_wrong:
                columns = sum(placed.columns.size for placed in wrong)
                if columns < fewest:
                    best, fewest = (change, varied), columns
        return best

    def _trace_flaw(self, pair: Comparison) -> str:
        frames = pair.computed.shape[1]
        later = Comparison(pair.computed[frames:], pair.recorded[frames:])
        if len(pair.computed) > frames and later.error <= self._tolerance:
            return "only the first steps differ, so the trace probably does not begin at a reset"
        if fits.is_noise(pair):
            return "the difference is like noise: record the trace with observation noise off"
        return _UNEXPLAINED

    def _term_fixes(self, replay: TraceReplay, placed: PlacedTerm) -> Iterator[str]:
        """Yield the changes to one term that make it match, likeliest first."""
        pair, tolerance, term = replay.compare_term(placed), self._tolerance, placed.term
        if placed.group != MAIN_INPUT and not (pair.computed.any() or pair.recorded[0].any()):
            yield f"'{placed.group}' is recurrent state, fed from an output with 'state'"
        if not pair.recorded.any():
            yield "it is a constant zero, as it is in the trace"
        with_scale = []
        for change, other in variations.term_variations(replay, placed):
            if (varied := replay.with_term(placed, other)) is None:
                continue
            varied_pair = varied.compare_term(placed)
            if varied_pair.error <= tolerance:
                yield change
            elif (scale := self._fitted_scale(varied_pair, other.scale)) and "[" not in scale:
                with_scale.append(f"{change} and 'scale' is {scale}")
        if scale := self._fitted_scale(pair, term.scale):
            yield f"'scale' is {scale}"
        if (offsets := fits.offsets(pair, tolerance)) is not None:
            hint = ", as with another default_position" * term.term.startswith("joint_position")
            yield f"{fits.format_values(offsets)} is added{hint}"
        if bounds := fits.clip_range(pair, tolerance):
            yield "'clip' is [{:.4g}, {:.4g}]".format(*bounds)
        if order := fits.column_order(pair, tolerance):
            names = getattr(term, "joints", None) or replay.bundle.layout.joints
            by_joint = len(names) == len(order) and "joint" in term.term
            listing = ", ".join(names[index] if by_joint else str(index) for index in order)
            yield f"{'the joint order' if by_joint else 'the order of its values'} is {listing}"
        if steps := fits.lag(pair, tolerance):
            yield f"it is one step {'older' if steps > 0 else 'newer'}"
        yield from with_scale

    def _target_fixes(self) -> Iterator[str]:
        """Yield the changes to the action that make the joint targets match, likeliest first."""
        replay, tolerance = self._replay, self._tolerance
        actions = replay.bundle.layout.action
        for i, action in enumerate(actions):
            for change, other in variations.action_variations(action):
                varied = replay.with_changes(action=[*actions[:i], other, *actions[i + 1 :]])
                if varied and varied.targets.error <= tolerance:
                    yield f"the action's {change}"
        if scale := self._action_scale():
            yield f"the action's 'scale' is {scale}"
        if (offsets := fits.offsets(replay.targets, tolerance)) is not None:
            yield f"{fits.format_values(offsets)} is added to the action's 'offset'"
        if order := fits.column_order(replay.targets, tolerance):
            names = ", ".join(replay.driven_joints[i] for i in np.argsort(order))
            yield f"the action's joint order is {names}"

    def _action_scale(self) -> str | None:
        """Unclipped targets are linear in the scale, so two replays are enough to fit it."""
        actions = self._replay.bundle.layout.action
        if not all(isinstance(action, JointAction) for action in actions):
            return None
        zero, one = (
            self._replay.with_changes(action=[a.model_copy(update=keys) for a in actions])
            for keys in ({"scale": 0.0, "target_clip": None}, {"scale": 1.0, "target_clip": None})
        )
        if not (zero and one):
            return None
        offset = zero.targets.computed
        scaled = Comparison(one.targets.computed - offset, one.targets.recorded - offset)
        return self._fitted_scale(scaled, 1.0)

    def _fitted_scale(self, pair: Comparison, stated: Any) -> str | None:
        """Return, as text, the scale that would match in place of the `stated` one."""
        factors = fits.factors(pair, self._tolerance)
        if factors is None or (np.ndim(stated) and np.shape(stated) != factors.shape):
            return None
        return fits.format_values(factors * np.asarray(stated, dtype=float))

    def _wrong_terms(self, replay: TraceReplay) -> list[PlacedTerm]:
        return [term for term in replay.terms if replay.compare_term(term).error > self._tolerance]

    def _mismatch(self, name: str, pair: Comparison, cause: str) -> Mismatch:
        return Mismatch(name, pair.first_step_over(self._tolerance), pair.error, cause)


def _label(placed: PlacedTerm) -> str:
    array = "obs" if placed.group == MAIN_INPUT else placed.group
    return f"{placed.term.term} ({array} {format_columns(placed.columns)})"
