"""Compares the states of two runtimes, and a recording's snapshots with its replay."""

import importlib
from collections import deque
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cached_property

import numpy as np
import pinocchio as pin
from helpers import ROOT

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.state import STATE_CLASSES
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.runtime.events import EVENT_TYPES
from sim2real_ros.tools.replay.comparison import TOLERANCE
from sim2real_ros.tools.replay.replayer import Replayer

# Where a replayed runtime differs from the live one by design.
_NOT_REPLAYED = (
    # The journal does not store a command's damping, which the policy never reads.
    "runtime.slot.command.damping",
    # Only a replay sets this, to time out where the live inference did.
    ".network.overdue_run",
    # This is an output of the last event.
    "runtime (undeclared).side_events",
)


def declared_state(part):
    """Return a marked object's declared attributes, without its caches."""
    names = STATE_CLASSES[type(part)].attributes.values()
    state = {name: getattr(part, name) for name in names if not name.endswith("_cache")}
    return state | ({"items": dict(part)} if isinstance(part, dict) else {})


def undeclared_state(part):
    """Return the attributes of a marked object that snapshots do not store."""
    declared = STATE_CLASSES[type(part)].attributes.values()
    return {
        name: value
        for name, value in getattr(part, "__dict__", {}).items()
        if name not in declared and not isinstance(getattr(type(part), name, 0), cached_property)
    }


class StateComparison:
    """Lists the paths at which two runtimes differ, in values or in which parts they share.

    Undeclared attributes count too: a restored runtime has a fresh runtime's, so a difference there
    is state that snapshots miss. Unmarked objects, such as models, are compared only by class.
    With no `tolerance`, numbers must be equal bit for bit, and arrays have the same memory order.
    `skipped` has the stored names of the attributes to leave out, by their class's stored name.
    """

    def __init__(self, tolerance=0.0, skipped=None):
        self._tolerance, self._twins, self._reverse_twins = tolerance, {}, {}
        self._skipped = skipped or {}

    def differences(self, first, second, path="runtime"):
        """Yield a line for each difference."""
        kind = type(first)
        # Whether arithmetic gives a float or a float64 depends on NumPy's version.
        both_floats = self._tolerance and isinstance(first, float) and isinstance(second, float)
        if kind is not type(second) and not both_floats:
            yield f"{path}: a {kind.__name__}, and a {type(second).__name__}"
        elif kind in STATE_CLASSES and not isinstance(first, Enum):
            yield from self._of_objects(first, second, path)
        elif isinstance(first, dict):
            if first.keys() != second.keys():
                yield f"{path}: has {list(first)}, and {list(second)}"
            for key in (key for key in first if key in second):
                yield from self.differences(first[key], second[key], f"{path}.{key}")
        elif isinstance(first, list | tuple | deque):
            shapes = [{"length": len(x), "max": getattr(x, "maxlen", 0)} for x in (first, second)]
            yield from self.differences(*shapes, path)
            for index, pair in enumerate(zip(first, second, strict=False)):
                yield from self.differences(*pair, f"{path}.{index}")
        elif not self._equal(first, second):
            yield f"{path}: {first!r:.200}, and {second!r:.200}"

    def _of_objects(self, first, second, path):
        frozen = is_dataclass(first) and first.__dataclass_params__.frozen
        if not (frozen or isinstance(first, tuple)):
            if id(first) in self._twins or id(second) in self._reverse_twins:
                if self._twins.get(id(first)) is not second:
                    yield f"{path}: is shared in only one"
                return
            self._twins[id(first)], self._reverse_twins[id(second)] = second, first
        skipped = self._skipped.get(STATE_CLASSES[type(first)].name, ())
        declared = (
            {name: x for name, x in declared_state(part).items() if name.lstrip("_") not in skipped}
            for part in (first, second)
        )
        yield from self.differences(*declared, path)
        undeclared = undeclared_state(first), undeclared_state(second)
        yield from self.differences(*undeclared, f"{path} (undeclared)")

    def _equal(self, first, second):
        if isinstance(first, pin.SE3):
            return self._equal(first.homogeneous, second.homogeneous)
        if isinstance(first, np.random.Generator):
            return first.bit_generator.state == second.bit_generator.state
        if isinstance(first, np.ndarray | np.generic | float):
            first, second = np.asarray(first), np.asarray(second)
            if (first.dtype, first.shape) != (second.dtype, second.shape):
                return False
            if self._tolerance:
                return np.allclose(first, second, self._tolerance, self._tolerance, equal_nan=True)
            same_order = np.isfortran(first) == np.isfortran(second)
            return same_order and first.tobytes() == second.tobytes()
        if isinstance(first, int | str | bytes | set | frozenset | Enum):
            return first == second
        return True


def assert_snapshots_match_the_replay(run, skipped=None, corrected=()):
    """Check that each stored snapshot is the state that replaying its journal has reached.

    This is exact, unless the recording is from other libraries or another processor. Return the
    number of snapshots. `skipped` is as for `StateComparison`. `corrected` has the numbers of the
    policy's pages at which today's release is meant to be in another state.
    """
    recording = find_recording(run)
    results = _compare_snapshots(recording, "policy", skipped, corrected)
    results += _compare_snapshots(recording, "guard", skipped, ())
    lines = [line for differences in results for line in differences]
    assert not lines, "\n".join(lines[:10])
    return len(results)


def has_same_libraries(recording):
    """Whether a recording is from this processor and these libraries, whatever its release."""
    return recording.version_differences.keys() <= {"sim2real_ros"}


def _compare_snapshots(recording, node, skipped, corrected):
    tolerance = 0.0 if has_same_libraries(recording) else TOLERANCE
    loaded, results = load_deployment(recording.deployment), []
    replayer = Replayer(recording, loaded, node)
    # A codec of its own, so that the two runtimes share no undeclared attribute.
    codec = Replayer(recording, loaded, node).snapshots

    def compare(page):
        if page.number in corrected:
            replayer.restore(page)
            return
        lines = StateComparison(tolerance, skipped).differences(
            codec.restore(page.snapshot), replayer.runtime
        )
        lines = [line for line in lines if not line.split(":")[0].endswith(_NOT_REPLAYED)]
        results.append([f"{node} page {page.number}, {line}" for line in lines])
        if tolerance or corrected:
            replayer.restore(page)

    replayer.on_snapshot = compare
    deque(replayer.steps(), maxlen=0)
    assert replayer.gaps == []
    return results


def built_in_state_classes():
    """Return every class that the package marks, with how it is stored."""
    for path in (ROOT / "sim2real_ros").rglob("*.py"):
        if "@snapshot_state(" in path.read_text():
            importlib.import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
    marked = STATE_CLASSES.items()
    return {kind: how for kind, how in marked if kind.__module__.startswith("sim2real_ros.")}


def describe_stored_state():
    """Return the names that the journal format consists of, as `state.json` pins them."""
    classes = {
        how.name: sorted(kind.__members__ if issubclass(kind, Enum) else how.attributes)
        for kind, how in built_in_state_classes().items()
    }
    events = {kind: [field.name for field in fields(event)] for kind, event in EVENT_TYPES.items()}
    return {"classes": classes, "events": events}
