"""Converts a snapshot from format 1 to format 2.

Format 1 nests each object where it is first met, with all of its attributes. Format 2 has a flat
list of objects (see recording/snapshot.py). Arrays and containers are stored alike in both.
"""

import re
from collections.abc import Callable
from typing import Any

from sim2real_ros.recording.migration.classes import DEFAULTS, RENAMED

Attributes = dict[str, Any]
# Each object's class name and attributes, by its number.
Objects = list[list[Any]]

# Format 1 names a fixed object by a path of attributes, after the fingerprint of a swapped-in
# policy. These are the paths in format 2: from the runtime, and from a policy.
_FIXED_IN_RUNTIME = {
    ".limits": ["limits"],
    ".guard._model": ["guard", "model"],
    ".loop.latency._timing": ["latency", "settings"],
    ".loop.crew.live.pilot._servo": ["latency", "servo"],
}
_INITIAL_POLICY = ".loop.crew.live"
_SERVOS_IN_POLICY = ("._beside.servo", ".pilot._servo")
_TERM_IN_POLICY = re.compile(r"\.pilot\.policy\.observer\.stacks\.(.*)\.terms\.(\d+)")


def migrate_snapshot(snapshot: list[Any]) -> Objects:
    """Return a snapshot of format 1 in format 2."""
    objects: Objects = []
    _flatten(snapshot, objects)
    old_names = [name for name, _ in objects]
    objects = [_rename(name, attributes) for name, attributes in objects]
    for number, name in enumerate(old_names):
        if name in _RESTRUCTURED:
            objects[number][1] |= _RESTRUCTURED[name](objects[number][1], objects)
    return objects


def _flatten(value: Any, objects: Objects) -> Any:
    """Return a value in format 2, and append the objects in it to `objects`, not yet renamed."""
    match value:
        case ["object", name, number, attributes]:
            objects.append([name, {}])
            objects[number][1] = {key: _flatten(attributes[key], objects) for key in attributes}
            return ["object", number]
        case ["again", number]:
            return ["object", number]
        case ["member", name, member]:
            return ["member", RENAMED[name], member]
        case ["fixed", place]:
            return _migrate_fixed(place)
        case ["list" | "tuple" | "set" | "frozenset" | "deque" | "dict" as tag, *parts]:
            return [tag, *(_flatten_items(part, objects) for part in parts)]
    return value


def _flatten_items(items: Any, objects: Objects) -> Any:
    return [_flatten(item, objects) for item in items] if isinstance(items, list) else items


def _migrate_fixed(place: str) -> list[Any]:
    if place in _FIXED_IN_RUNTIME:
        return ["fixed", "", _FIXED_IN_RUNTIME[place]]
    if place.startswith("."):
        origin, policy, path = "", ["slot", "policy"], place.removeprefix(_INITIAL_POLICY)
    else:
        (origin, path), policy = place.split(":", 1), []
    if path in _SERVOS_IN_POLICY:
        return ["fixed", origin, [*policy, "standby", "targets", "servo"]]
    if term := _TERM_IN_POLICY.fullmatch(path):
        stack = ["policy", "observation_builder", "stacks", term[1]]
        return ["fixed", origin, [*policy, *stack, "terms", int(term[2])]]
    # No attribute that format 2 declares refers to anything else.
    return ["fixed", origin, [path]]


def _rename(name: str, attributes: Attributes) -> list[Any]:
    new_name, *pairs = RENAMED.get(name, name).split()
    renames = dict(pair.split(":") for pair in pairs)
    # Sorted, so that `state` wins over `_state`, and a renamed attribute over one of its new name.
    old = {key.lstrip("_"): attributes[key] for key in sorted(attributes)}
    kept = {key: value for key, value in old.items() if key not in renames}
    renamed = {renames[key]: value for key, value in old.items() if key in renames}
    return [new_name, DEFAULTS.get(name, {}) | kept | renamed]


def _attributes(reference: list[Any], objects: Objects) -> Attributes:
    attributes: Attributes = objects[reference[1]][1]
    return attributes


def _add(objects: Objects, name: str, **attributes: Any) -> list[Any]:
    objects.append([name, attributes])
    return ["object", len(objects) - 1]


def _dictionary(items: Attributes) -> list[Any]:
    return ["dict", list(items), list(items.values())]


def _policy_station(station: Attributes, objects: Objects) -> Attributes:
    """The station absorbs its loop. The live policy moves to a slot, and a plain goal to a task."""
    loop = _attributes(station["loop"], objects)
    crew = _attributes(loop["swaps"], objects)
    crew["shadow_requirements"] = station["shadow"]
    crew["slot"] = _add(
        objects,
        "policy_slot",
        policy=crew["live"],
        targets=crew["sent"],
        starts=crew["starts"],
        setpoint=crew["setpoint"],
        command=crew["command"],
        # The journal took these after each event, so a snapshot never had any.
        timeouts=["list", []],
    )
    goal = {"goal": loop["goal"], "goal_at": loop["goal_at"]}
    task = loop["task"] or _add(objects, "continuous_task", **goal)
    return loop | {"slot": crew["slot"], "task": task}


def _seat(seat: Attributes, objects: Objects) -> Attributes:
    tick = _attributes(seat["tick"], objects)
    standby = _add(
        objects,
        "standby",
        targets=seat["beside"],
        start=seat["start"],
        input_number=seat["cue"],
        owed_seconds=seat["owed"],
        stepped=seat["stepped"],
        observation=tick["observation"],
        action=tick["action"],
    )
    return {"standby": standby}


def _pilot(pilot: Attributes, objects: Objects) -> Attributes:
    policy = _attributes(pilot["policy"], objects)
    return {"network": policy["network"], "observation_builder": policy["observer"]}


def _inbox(inbox: Attributes, _: Objects) -> Attributes:
    latest = {"wrench": inbox["force"], "velocity": inbox["velocity"]}
    optional = {"imu": inbox["imu"], "odometry": inbox["odometry"], "camera": inbox["frame"]}
    return {"latest": _dictionary(latest | {k: x for k, x in optional.items() if x is not None})}


# Each gives the attributes that an object gains, from its renamed attributes and all objects.
_RESTRUCTURED: dict[str, Callable[[Attributes, Objects], Attributes]] = {
    "Clamps": lambda counts, _: {"items": _dictionary(counts)},
    # Until its first joint state it had no position, and no unexplained torque: zeros.
    "ContactEstimator": lambda old, _: {"position": old.get("position", old["unexplained"])},
    "Inbox": _inbox,
    "Pilot": _pilot,
    "PolicyStation": _policy_station,
    "Seat": _seat,
}
