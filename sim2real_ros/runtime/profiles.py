"""The gains and limits that belong to each policy that may take the robot.

A setpoint names its tuning, so the guard changes over on the very setpoint with which the policy
does. The name is a key of `Traits`; during a blend it is "key|former key|share".
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import ValidationError

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.config.safety_section import LimitsSection
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

# A key stays known for this many later ones, longer than any setpoint is on its way.
_KEPT = 8


def blend_name(key: str, former: str, share: float) -> str:
    return key if key == former or share >= 1 else f"{key}|{former}|{share!r}"


class ProfileRegistry:
    """`changes` are the keys of `limits` that were set while the graph ran."""

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        self._traits: dict[str, ControlProfile] = {}
        self._limits_cache: dict[str, SafetyLimits] | None = None
        self.limit_changes: dict[str, Any] = {}

    def to_json(self) -> dict[str, Any]:
        return {key: traits.to_json() for key, traits in self._traits.items()}

    def admit(self, offered: Mapping[str, Any], *in_use: str) -> None:
        """Traits that the deployment's limits do not suit stay unknown. Those `in_use` are kept."""
        for key, written in offered.items():
            if key in self._traits:
                self._traits[key] = self._traits.pop(key)
            elif (traits := self._loaded.profile.with_json(written)) and traits.key == key:
                with suppress(InputError):
                    self._limits_cache = {**(self._limits_cache or {}), key: self._derive(traits)}
                    self._traits[key] = traits
        for key in list(self._traits)[:-_KEPT]:
            if not any(key in name for name in in_use):
                del self._traits[key]
                (self._limits_cache or {}).pop(key, None)

    def with_limit_changes(self, changes: Mapping[str, Any]) -> "ProfileRegistry":
        """A copy with these changes instead. Raises InputError for those that cannot be kept."""
        other = ProfileRegistry(self._loaded)
        other._traits, other.limit_changes = dict(self._traits), dict(changes)
        other._whole("")
        return other

    def limits(self, name: str) -> SafetyLimits | None:
        """None for a name that is not known."""
        if "|" not in name:
            return self._whole(name)
        try:
            key, former_key, text = name.split("|")
            limits, former, share = self._whole(key), self._whole(former_key), float(text)
        except ValueError:
            return None
        if not (limits and former and 0 <= share <= 1):
            return None
        return replace(limits, servo=former.servo.blend_gains(limits.servo, share))

    def servo(self, name: str) -> Servo:
        """That of the deployment's policy for a name that is not known."""
        return (self.limits(name) or self._loaded.limits).servo

    def _whole(self, key: str) -> SafetyLimits | None:
        known = self._limits_cache = self._limits_cache or {}
        if key not in known and (traits := self._traits.get(key) if key else self._loaded.profile):
            known[key] = self._derive(traits)
        return known.get(key)

    def _derive(self, traits: ControlProfile) -> SafetyLimits:
        loaded = self._loaded
        usual = loaded.limits if traits is loaded.profile else loaded.limits_for(traits)
        if not self.limit_changes:
            return usual
        try:
            stated = LimitsSection.model_validate(
                loaded.deployment.limits.model_dump() | self.limit_changes
            )
        except ValidationError as error:
            raise InputError(f"a limit is not valid: {error.errors()[0]['msg']}.") from None
        limits = loaded.limits_for(traits, stated)
        # A robot that is told to slow down is still fast for a moment, and that is no fault.
        return replace(limits, overspeed=np.maximum(limits.overspeed, usual.overspeed))


# The limits that can be changed while the graph runs, and the rule against loosening them.


def limit_value(limits: SafetyLimits, key: str) -> Vector:
    """Infinity for no limit."""
    value = getattr(limits, key)
    return np.asarray(math.inf if value is None else value, float)


def first_loosened_key(
    changes: Mapping[str, Any], before: SafetyLimits, after: SafetyLimits
) -> str | None:
    """The first key that would allow more, or that asks for more than the model's limit gives."""
    for key, value in changes.items():
        old, new = limit_value(before, key), limit_value(after, key)
        asked = expand_per_joint(math.inf if value is None else value, before.joints, key, math.inf)
        if (new > old).any() or ((new == old).all() and (asked > old).any()):
            return key
    return None
