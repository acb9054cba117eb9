"""What a residual's weights and experience belong to, and what has changed between two set-ups."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from sim2real_ros.core.disk import sha256
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.residual.serialisation import Arrays, bytes_to_array, take_bytes

# A set-up has a value for each key that a residual depends on, such as "robot.tool.position".
# A key at its default is absent. A long value is replaced by its hash, after `HASH_MARK`.
Setup = Mapping[str, object]
HASH_MARK = "#"
MAX_VALUE_CHARACTERS = 64  # as JSON
POLICY_PREFIX = "policy."  # of the keys that come from the bundle, which a swap replaces
# Weights may be named for a robot of the other kind, but a learner never mixes their episodes.
SIMULATED_KEY = "simulated"
# These only clip a correction. It stays within what was tried if they are lowered.
BOUND_KEYS = ("residual.max_correction", "residual.max_turn", "residual.max_effort_share")
_MAX_SETUP_BYTES = 65536
_MAX_NAMED_CHANGES = 6


@snapshot_state("provenance")
@dataclass(frozen=True)
class Provenance:
    """What weights or experience belong to.

    Attributes:
        learner: The learner's name.
        base_sha256: The hash of the base policy's model.
        setup_json: Everything else that they depend on. Empty if 0.1.0 stored them.
    """

    learner: str
    base_sha256: str
    setup_json: str = ""

    @cached_property
    def setup(self) -> Setup:
        """The set-up's values by key; empty if it is unknown."""
        setup: Setup = json.loads(self.setup_json or "{}")
        return setup

    @cached_property
    def policy_key(self) -> str:
        """Identifies the base policy: its model, and its gains, scales, terms and rate."""
        if not self.setup:
            return self.base_sha256
        policy = {key: value for key, value in self.setup.items() if key.startswith(POLICY_PREFIX)}
        return sha256(_to_json(policy | {"": self.base_sha256}).encode())[:16]

    @property
    def experience_key(self) -> str:
        """Identifies the set-ups whose episodes one learner may mix; empty if it is unknown."""
        setup = {key: value for key, value in self.setup.items() if key not in BOUND_KEYS}
        return sha256(_to_json(setup).encode())[:16] if setup else ""

    def with_setup(self, setup: Setup) -> "Provenance":
        """Return a copy with that set-up."""
        return replace(self, setup_json=_to_json(setup) if setup else "")

    def with_policy(self, base_sha256: str, policy: Setup) -> "Provenance":
        """Return a copy for another base policy. An unknown set-up stays unknown."""
        rest = {key: x for key, x in self.setup.items() if not key.startswith(POLICY_PREFIX)}
        swapped = replace(self, base_sha256=base_sha256)
        return swapped.with_setup({**rest, **policy}) if self.setup else swapped

    def require_fit(self, present: "Provenance") -> None:
        """Raise InputError, with a clause that names what changed, unless it suits `present`."""
        if self.base_sha256 != present.base_sha256:
            raise InputError("it was learned with another base policy")
        if self.learner != present.learner:
            raise InputError(f"it was learned by {self.learner}, and not by {present.learner}")
        if self.setup and present.setup and (changes := _changes(self.setup, present.setup)):
            more = len(changes) - _MAX_NAMED_CHANGES
            named = changes[:_MAX_NAMED_CHANGES] + [f"and {more} more"] * (more > 0)
            raise InputError(f"its set-up has changed: {printable('; '.join(named))}")

    def to_arrays(self) -> Arrays:
        """Return its values as named arrays of bytes."""
        parts = {"learner": self.learner.encode(), "base": bytes.fromhex(self.base_sha256)}
        if self.setup_json:
            parts["setup"] = self.setup_json.encode()
        return {name: bytes_to_array(content) for name, content in parts.items()}

    @staticmethod
    def from_arrays(arrays: Arrays) -> "Provenance":
        """Invert `to_arrays`, or raise InputError."""
        learner = take_bytes(arrays, "learner")[:200].decode(errors="replace")
        provenance = Provenance(learner, take_bytes(arrays, "base", 32).hex())
        if "setup" not in arrays:
            return provenance
        return provenance.with_setup(_parse_setup(take_bytes(arrays, "setup")))


def _to_json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _parse_setup(content: bytes) -> Setup:
    try:
        setup = json.loads(content[:_MAX_SETUP_BYTES])
    except (ValueError, RecursionError):
        setup = None
    if not isinstance(setup, dict):
        raise InputError(f"its set-up is damaged, or over {_MAX_SETUP_BYTES // 1024} KiB")
    return setup


def _changes(learned: Setup, present: Setup) -> list[str]:
    """Describe each value of `present` that weights of the `learned` set-up do not suit."""
    changes = []
    for key in sorted({*learned, *present} - {SIMULATED_KEY}):
        old, new = learned.get(key), present.get(key)
        is_lower = isinstance(old, float) and isinstance(new, float) and new < old
        if old == new or (key in BOUND_KEYS and is_lower):
            continue
        if any(isinstance(value, str) and value.startswith(HASH_MARK) for value in (old, new)):
            changes.append(f"{key} differs")
        else:
            changes.append(f"{key} was {_describe(old)} and is {_describe(new)}")
    return changes


def _describe(value: object) -> str:
    return "unset" if value is None else json.dumps(value)[:MAX_VALUE_CHARACTERS]
