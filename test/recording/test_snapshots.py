"""Snapshots: the codec, and the rules that keep declared state complete and stable."""

import ast
import inspect
import json
import textwrap
from collections import Counter, deque
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pinocchio as pin
import pytest
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from states import StateComparison, built_in_state_classes, describe_stored_state

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.recording.journal import JOURNAL_FORMAT
from sim2real_ros.recording.migration import format_3, format_4
from sim2real_ros.recording.migration.classes import RENAMED
from sim2real_ros.recording.snapshot import SnapshotCodec, SnapshotError
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.runtime.policy_runtime import PolicyRuntime


class Model:
    """An unmarked object, as a robot model is."""


@snapshot_state("test.mode")
class Mode(Enum):
    FAST = 1


@snapshot_state("test.pair")
class Pair(NamedTuple):
    first: object
    second: object


@snapshot_state("test.gain", immutable=True)
@dataclass(frozen=True)
class Gain:
    value: float

    @cached_property
    def doubled(self):
        return 2 * self.value


@snapshot_state("test.part", loaded_from="origin")
class Part:
    origin: str
    model: Model
    _value: object = None
    result_cache: object = None

    def __init__(self, origin=""):
        self.origin, self.model = origin, Model()
        self.setting = f"setting of {origin!r}"


@snapshot_state("test.root")
class Root:
    part: Part
    gain: Gain
    other: object = None

    def __init__(self, gain=1.0):
        self.part, self.gain = Part(), Gain(gain)
        self.limit = 10 * gain


def round_trip(live, codec=None, fresh=None):
    """Take a snapshot of `live`, pass it through JSON, and restore it onto a fresh Root."""
    snapshot = json.loads(json.dumps((codec or SnapshotCodec(live)).take(live)))
    return SnapshotCodec(fresh or Root(), Part).restore(snapshot)


@pytest.mark.parametrize(
    "value",
    [
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.arange(6, dtype=np.uint8).reshape(3, 2),
        [np.float32(0.1), np.bool_(True), float("inf"), float("nan"), b"\0\xff", None],
        [0.1 * n for n in range(9)],
        deque([np.full(3, float(n)) for n in range(6)], maxlen=8),
        {("object", 0): {"fixed"}, 2: frozenset([1]), "counts": Counter(a=2)},
        Pair(Mode.FAST, pin.SE3.Random()),
        np.random.default_rng(5),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_is_restored_exactly(value):
    live = Root()
    live.part._value = value
    assert list(StateComparison().differences(live, round_trip(live))) == []


def test_shared_objects_and_cycles_stay_shared():
    live = Root()
    live.other, live.part._value = Pair(live.part, [live.part]), live
    restored = round_trip(live)
    assert restored.other.first is restored.other.second[0] is restored.part
    assert restored.part._value is restored


def test_fixed_parts_come_from_the_fresh_runtime_and_caches_are_emptied():
    live, fresh = Root(), Root(gain=3.0)
    codec = SnapshotCodec(live)
    live.other, live.part.result_cache = live.part.model, 5
    restored = round_trip(live, codec, fresh)
    assert (restored.limit, restored.part.result_cache) == (30, None)
    assert restored.gain is fresh.gain
    assert restored.other is restored.part.model is fresh.part.model


def test_a_replaced_immutable_is_stored_whole_and_takes_no_cached_value_from_the_fresh_one():
    live, fresh = Root(), Root()
    codec = SnapshotCodec(live)
    live.gain = Gain(4.0)
    assert fresh.gain.doubled == 2
    assert round_trip(live, codec, fresh).gain.doubled == 8


def test_a_loaded_part_gets_its_own_fixed_attributes_wherever_it_has_moved():
    live, swapped_in = Root(), Part("abc")
    codec = SnapshotCodec(live)
    codec.register_policy("abc", swapped_in)
    live.part, live.other = swapped_in, live.part
    restored = round_trip(live, codec)
    assert (restored.part.setting, restored.other.setting) == ("setting of 'abc'", "setting of ''")
    assert restored.part.model is not restored.other.model


def test_a_stored_object_must_have_every_declared_attribute_and_can_set_no_other():
    codec = SnapshotCodec(Root())
    snapshot = SnapshotCodec(live := Root()).take(live)
    snapshot[0][1] |= {"limit": -1, "__class__": None}
    assert codec.restore(snapshot).limit == 10
    del snapshot[1][1]["value"]
    with pytest.raises(SnapshotError, match=r"a test\.part has no value"):
        codec.restore(snapshot)


@pytest.mark.parametrize(
    "value",
    [
        ["fixed", "", ["__class__"]],
        ["fixed", "", ["part"]],
        ["member", "test.mode", "__init__"],
        ["member", "os.system", "x"],
        ["array", "|O", [1], "C", "AAAAAAAAAAA="],
        ["object", 99],
        ["eval", []],
    ],
    ids=str,
)
def test_a_reference_to_anything_but_declared_data_is_refused(value):
    snapshot = SnapshotCodec(live := Root()).take(live)
    snapshot[0][1]["other"] = value
    with pytest.raises(SnapshotError):
        SnapshotCodec(Root()).restore(snapshot)


JSON = st.recursive(
    st.sampled_from(["object", "array", "fixed", "member", "guard", "|O", "os.system", 0, 1, None]),
    lambda inner: st.lists(inner, max_size=5) | st.dictionaries(st.just("__class__"), inner),
)


@given(garbage=JSON, whole=st.booleans())
def test_a_garbled_snapshot_is_refused_or_gives_plain_data(loaded, garbage, whole):
    codec = SnapshotCodec(fresh := GuardRuntime(loaded))
    snapshot = codec.take(fresh)
    snapshot[0][1]["profile"] = garbage
    try:
        restored = codec.restore(garbage if whole else snapshot)
    except SnapshotError:
        return
    assert type(restored) is GuardRuntime
    assert not callable(restored._profile)


def test_a_snapshot_of_another_node_is_refused(loaded):
    snapshot = SnapshotCodec(guard := GuardRuntime(loaded)).take(guard)
    with pytest.raises(SnapshotError):
        SnapshotCodec(PolicyRuntime(loaded)).restore(snapshot)


def test_a_value_that_cannot_be_stored_is_named(loaded):
    runtime = PolicyRuntime(loaded)
    codec = SnapshotCodec(runtime)
    history = runtime.live_policy.policy.observation_builder.past
    history.term_memories.append((None, {"deployment": replace(loaded)}))
    with pytest.raises(SnapshotError, match="a LoadedDeployment is not a number"):
        codec.take(runtime)


def test_the_comparison_of_states_finds_a_change_of_an_undeclared_attribute():
    """The tests of recordings rely on this to find state that snapshots miss."""
    live = Root()
    live.limit += 1
    differences = StateComparison().differences(live, round_trip(live))
    assert list(differences) == ["runtime (undeclared).limit: 11.0, and 10.0"]


def attributes_set_after_construction(kind):
    """Return the attributes that a class assigns on `self` outside its constructor."""
    methods = [
        method
        for base in kind.__mro__
        if base.__module__.startswith("sim2real_ros.")
        for method in ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body
        if getattr(method, "name", None) not in ("__init__", "__post_init__")
    ]
    return {
        node.attr
        for method in methods
        for node in ast.walk(method)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        if getattr(node.value, "id", None) == "self"
    }


def test_a_stateful_class_declares_every_attribute_that_it_reassigns():
    undeclared = {
        f"{kind.__name__}.{name}"
        for kind, marked in built_in_state_classes().items()
        for name in attributes_set_after_construction(kind) - set(marked.attributes.values())
    }
    # The events that occurred inside the last one are an output, and the journal has them.
    assert undeclared == {"PolicyRuntime.side_events"}


def test_no_two_stateful_classes_share_a_name():
    names = [marked.name for marked in built_in_state_classes().values()]
    assert len(names) == len(set(names)) > 50


def pinned_state(format_number):
    return json.loads((ROOT / "test/formats" / str(format_number) / "state.json").read_text())


@pytest.mark.parametrize("group", ["classes", "events"])
def test_stored_classes_and_events_change_only_with_a_new_format(group):
    pinned, current = pinned_state(JOURNAL_FORMAT)[group], describe_stored_state()[group]
    changed = {name: current.get(name) for name in pinned if current.get(name) != pinned[name]}
    assert changed == {}, "this needs a new journal format; see test/formats/README.md"
    added = {name: current[name] for name in current.keys() - pinned.keys()}
    assert added == {}, "add these to state.json; see test/formats/README.md"


@pytest.mark.parametrize(("number", "migration"), [(3, format_3), (4, format_4)])
def test_a_migration_adds_exactly_the_attributes_that_its_format_adds(number, migration):
    old, new = pinned_state(number - 1)["classes"], pinned_state(number)["classes"]
    added = {name: set(new[name]) - set(old[name]) for name in old if name != "fault_reason"}
    assert {name: set(keys) for name, keys in migration.ADDED.items()} == {
        name: keys for name, keys in added.items() if keys
    }
    dropped = {name: keys for name in old if (keys := set(old[name]) - set(new[name]))}
    assert dropped == getattr(migration, "DROPPED", {})


def test_the_migration_names_only_what_format_2_stores():
    """This also covers the classes of which the samples happen to have no instance."""
    stored = pinned_state(2)["classes"]
    for name, *renames in map(str.split, RENAMED.values()):
        assert {rename.split(":")[1] for rename in renames} <= set(stored[name]), name
