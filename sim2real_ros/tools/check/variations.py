"""The usual mistakes that leave a tensor's size unchanged, each as the change that would undo it.

Every function yields pairs of a change in words, and its result.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, Literal, TypeVar, get_args, get_origin

import numpy as np
from pydantic import BaseModel, ValidationError

from sim2real_ros.policy.actions import Action
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.terms import BUILT_IN
from sim2real_ros.policy.terms.base import RotationTerm, Term
from sim2real_ros.tools.check.trace_replay import PlacedTerm, TraceReplay

Variation = tuple[str, TraceReplay | None]
_Section = TypeVar("_Section", bound=BaseModel)
_HISTORY_WORDS = {
    "order": {"oldest_first": "oldest first", "newest_first": "newest first"},
    "by": {"term": "by term", "frame": "by frame"},
    "fill": {"first": "filled with the first sample", "zeros": "filled with zeros"},
}


def layout_variations(replay: TraceReplay) -> Iterator[Variation]:
    """Vary what affects several terms at once: the history, the joint order, the IMU's order."""
    layout, trace = replay.bundle.layout, replay.trace
    if any(len(placed.columns) > 1 for placed in replay.terms):
        lengths = {len(term.columns) for term in replay.terms if term.term in layout.observations}
        for values in itertools.product(*_HISTORY_WORDS.values()):
            keys = dict(zip(_HISTORY_WORDS, values, strict=True))
            changed = [key for key in keys if keys[key] != getattr(layout.history, key)]
            if changed and (keys["by"] == "term" or len(lengths) == 1):
                words = " and ".join(_HISTORY_WORDS[key][keys[key]] for key in changed)
                history = layout.history.model_copy(update=keys)
                yield f"history is {words}", replay.with_changes(history=history)
    for key in sorted({"policy_joint_names", "joint_names"} & trace.arrays.keys(), reverse=True):
        order = [name for name in trace.names(key) if name in layout.joints]
        if order != layout.joints and sorted(order) == sorted(layout.joints):
            change = f"the joint order is that of the trace's {key}: {', '.join(order)}"
            yield change, replay.with_changes(joints=order)
            by_name = dict(zip(layout.joints, replay.bundle.servo.home.tolist(), strict=True))
            yield change, replay.with_changes(joints=order, default_position=by_name)
    if "imu_quat_wxyz" in trace.arrays:
        rolled = {"imu_quat_wxyz": np.roll(trace.rows("imu_quat_wxyz", 4), 1, axis=1)}
        change = "the trace's imu_quat_wxyz is really in the quaternion order xyzw"
        yield change, replay.with_changes(replace(trace, arrays=trace.arrays | rolled))


def order_variations(replay: TraceReplay, wrong: list[PlacedTerm]) -> Iterator[Variation]:
    """Swap two of the `wrong` terms of the main input, or move one next to another."""
    terms = replay.bundle.layout.observations
    suspects = [placed.index for placed in wrong if placed.group == MAIN_INPUT]
    for first, second in itertools.permutations(suspects, 2):
        one, other = terms[first].term, terms[second].term
        if first < second:
            swapped = list(terms)
            swapped[first], swapped[second] = terms[second], terms[first]
            change = f"the terms {one} and {other} are swapped"
            yield change, replay.with_changes(observations=swapped)
        if abs(first - second) > 1:
            moved = list(terms)
            moved.insert(second, moved.pop(first))
            side = "after" if first < second else "before"
            yield f"{one} comes just {side} {other}", replay.with_changes(observations=moved)


def term_variations(replay: TraceReplay, placed: PlacedTerm) -> Iterator[tuple[str, Term]]:
    """Vary one key of an observation term, or replace the term by another built-in one."""
    term = placed.term
    if isinstance(term, RotationTerm) and term.form in ("wxyz", "xyzw"):
        mean = replay.compare_term(placed).recorded.mean(axis=(0, 1))[-4:] / np.mean(term.scale)
        change = "the quaternion has the other sign (see 'near')"
        for near in (None, tuple(np.roll(mean, term.form == "xyzw"))):
            yield change, term.model_copy(update={"near": near})
    frame = type(term).model_fields.get("frame")
    frames = [*replay.model.frames, *([None] if frame and frame.default is None else [])]
    yield from _vary_keys(term, clip=[None], lag=[0, 1, 2], start=[0, 1], frame=frames)
    for name, kind in BUILT_IN.items():
        kept = {key: value for key, value in term if key in kind.model_fields}
        if name != term.term:
            with suppress(ValidationError):
                yield f"the term is {name}", kind.model_validate(kept | {"term": name})


def action_variations(action: Action) -> Iterator[tuple[str, Action]]:
    """Vary one key of an action."""
    return _vary_keys(action, offset=[None, 0.0], clip=[None, 1.0], target_clip=[None, "limits"])


def _vary_keys(section: _Section, **extra: list[Any]) -> Iterator[tuple[str, _Section]]:
    """Try each other value of each boolean or enumerated key, and the `extra` values by key."""
    for key, field in type(section).model_fields.items():
        forms = [field.annotation, *get_args(field.annotation)]
        choices = [word for form in forms if get_origin(form) is Literal for word in get_args(form)]
        for value in extra.get(key, [False, True] if field.annotation is bool else choices):
            if value != getattr(section, key):
                text = str(value).lower() if isinstance(value, bool) else value
                change = f"'{key}' is {'left out' if value is None else text}"
                yield change, section.model_copy(update={key: value})
