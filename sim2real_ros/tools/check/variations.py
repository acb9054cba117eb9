"""The mistakes that keep a tensor's size, each as the change that would undo it."""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ValidationError

from sim2real_ros.policy.actions import Action
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.terms import BUILT_IN
from sim2real_ros.policy.terms.base import RotationTerm, Term
from sim2real_ros.tools.check.trace_replay import PlacedTerm, TraceReplay

Variation = tuple[str, TraceReplay | None]
_HISTORY_WORDS = {
    "order": {"oldest_first": "oldest first", "newest_first": "newest first"},
    "by": {"term": "by term", "frame": "by frame"},
    "fill": {"first": "filled with the first sample", "zeros": "filled with zeros"},
}


def layout_variations(replay: TraceReplay) -> Iterator[Variation]:
    """Those that spoil several terms at once."""
    layout, trace = replay.bundle.layout, replay.trace
    if any(len(placed.columns) > 1 for placed in replay.terms):
        for values in itertools.product(*_HISTORY_WORDS.values()):
            stated = dict(zip(_HISTORY_WORDS, values, strict=True))
            words = [
                _HISTORY_WORDS[k][v] for k, v in stated.items() if v != getattr(layout.history, k)
            ]
            lengths = {
                len(placed.columns) for placed in replay.terms if placed.term in layout.observations
            }
            if words and (stated["by"] == "term" or len(lengths) == 1):
                history = layout.history.model_copy(update=stated)
                yield f"history is {' and '.join(words)}", replay.with_changes(history=history)
    for key in sorted({"policy_joint_names", "joint_names"} & trace.arrays.keys(), reverse=True):
        order = [name for name in trace.names(key) if name in layout.joints]
        if order != layout.joints and sorted(order) == sorted(layout.joints):
            cause = f"the joint order is that of the trace's {key}: {', '.join(order)}"
            yield cause, replay.with_changes(joints=order)
            by_name = dict(zip(layout.joints, replay.bundle.servo.home.tolist(), strict=True))
            yield cause, replay.with_changes(joints=order, default_position=by_name)
    if "imu_quat_wxyz" in trace.arrays:
        turned = {"imu_quat_wxyz": np.roll(trace.rows("imu_quat_wxyz", 4), 1, axis=1)}
        cause = "the trace's imu_quat_wxyz is really in the quaternion order xyzw"
        yield cause, replay.with_changes(replace(trace, arrays=trace.arrays | turned))


def order_variations(replay: TraceReplay, wrong: list[PlacedTerm]) -> Iterator[Variation]:
    terms = replay.bundle.layout.observations
    suspects = [placed.index for placed in wrong if placed.group == MAIN_INPUT]
    for first, second in itertools.permutations(suspects, 2):
        moved, swapped = list(terms), list(terms)
        moved.insert(second, moved.pop(first))
        swapped[first], swapped[second] = terms[second], terms[first]
        one, other = terms[first].term, terms[second].term
        if first < second:
            yield (
                f"the terms {one} and {other} are swapped",
                replay.with_changes(observations=swapped),
            )
        if abs(first - second) > 1:
            side = "after" if first < second else "before"
            yield f"{one} comes just {side} {other}", replay.with_changes(observations=moved)


def term_variations(replay: TraceReplay, placed: PlacedTerm) -> Iterator[tuple[str, Term]]:
    term = placed.term
    if isinstance(term, RotationTerm) and term.form in ("wxyz", "xyzw"):
        side = replay.compare_term(placed).recorded.mean(axis=(0, 1))[-4:] / np.mean(term.scale)
        for near in (None, tuple(np.roll(side, term.form == "xyzw"))):
            cause = "the quaternion has the other sign (see 'near')"
            yield cause, term.model_copy(update={"near": near})
    fields = type(term).model_fields
    options: dict[str, Any] = _choices(term) | {
        "clip": [None],
        "lag": [0, 1, 2],
        "start": [0, 1],
    }
    options["frame"] = [
        *replay.model.frames,
        *([None] if "frame" in fields and fields["frame"].default is None else []),
    ]
    for key, values in options.items():
        for value in values if key in fields else []:
            if value != getattr(term, key):
                yield _setting(key, value), term.model_copy(update={key: value})
    for name, kind in BUILT_IN.items():
        kept = {key: value for key, value in term if key in kind.model_fields}
        if name != term.term:
            with suppress(ValidationError):
                yield f"the term is {name}", kind.model_validate(kept | {"term": name})


def action_variations(action: Action) -> Iterator[tuple[str, Action]]:
    options: dict[str, Any] = _choices(action) | {"offset": [None, 0.0]}
    options |= {"clip": [None, 1.0], "target_clip": [None, "limits"]}
    for key, values in options.items():
        for value in values if key in type(action).model_fields else []:
            if value != getattr(action, key):
                yield _setting(key, value), action.model_copy(update={key: value})


def _choices(section: BaseModel) -> dict[str, list[Any]]:
    """The values of each key that has only a few."""
    choices: dict[str, list[Any]] = {}
    for key, field in type(section).model_fields.items():
        forms = [field.annotation, *get_args(field.annotation)]
        words = [word for form in forms if get_origin(form) is Literal for word in get_args(form)]
        choices[key] = [False, True] if field.annotation is bool else words
    return choices


def _setting(key: str, value: Any) -> str:
    if value is None:
        return f"'{key}' is left out"
    return f"'{key}' is {str(value).lower() if isinstance(value, bool) else value}"
