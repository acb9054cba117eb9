"""The gains and safety limits of each policy that may command the robot.

Every setpoint names its control profile, so the guard changes gains and limits on the very
setpoint on which the policy changes. The name is empty for the deployment's own policy, a
`ControlProfile.key` for a swapped-in policy, and "key|previous key|share" during a blend.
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
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

# The newest profiles are kept, which outlasts any setpoint that is still on its way.
_KEPT_PROFILES = 8


def blend_name(key: str, previous_key: str, share: float) -> str:
    """Return the profile name for gains that are `share` (0 to 1) of the way to those of `key`."""
    return key if key == previous_key or share >= 1 else f"{key}|{previous_key}|{share!r}"


@snapshot_state("profile_registry")
class ProfileRegistry:
    """Looks up the safety limits and gains for the profile name in a setpoint or command."""

    _profiles: dict[str, ControlProfile]
    _limits_cache: dict[str, SafetyLimits] | None = None
    limit_changes: dict[str, Any]  # the keys of the `limits` section that were set at run time

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        self._profiles = {}
        self.limit_changes = {}

    def to_json(self) -> dict[str, Any]:
        """Return the known profiles by key, in the form that `admit` takes."""
        return {key: profile.to_json() for key, profile in self._profiles.items()}

    def admit(self, offered: Mapping[str, Any], *in_use: str) -> None:
        """Add the profiles that suit the deployment's limits, and drop old ones not `in_use`."""
        for key, fields in offered.items():
            if key in self._profiles:
                self._profiles[key] = self._profiles.pop(key)
            elif (profile := self._loaded.profile.with_json(fields)) and profile.key == key:
                with suppress(InputError):
                    self._limits_cache = {**(self._limits_cache or {}), key: self._derive(profile)}
                    self._profiles[key] = profile
        for key in list(self._profiles)[:-_KEPT_PROFILES]:
            if not any(key in name for name in in_use):
                del self._profiles[key]
                (self._limits_cache or {}).pop(key, None)

    def with_limit_changes(self, changes: Mapping[str, Any]) -> "ProfileRegistry":
        """Return a copy with these `limit_changes`. Raise InputError if they are not valid."""
        registry = ProfileRegistry(self._loaded)
        registry._profiles = dict(self._profiles)
        registry.limit_changes = dict(changes)
        registry._limits_of_key("")
        return registry

    def limits(self, name: str) -> SafetyLimits | None:
        """Return the limits for a profile name, or None if the name is unknown."""
        if "|" not in name:
            return self._limits_of_key(name)
        try:
            key, previous_key, share_text = name.split("|")
            limits, previous = self._limits_of_key(key), self._limits_of_key(previous_key)
            share = float(share_text)
        except ValueError:
            return None
        if not (limits and previous and 0 <= share <= 1):
            return None
        return replace(limits, servo=previous.servo.blend_gains(limits.servo, share))

    def limits_or_default(self, name: str) -> SafetyLimits:
        """Return the limits for a profile name, or the deployment's if the name is unknown."""
        return self.limits(name) or self._loaded.limits

    def servo(self, name: str) -> Servo:
        """Return the gains for a profile name, or the deployment's if the name is unknown."""
        return self.limits_or_default(name).servo

    def _limits_of_key(self, key: str) -> SafetyLimits | None:
        cache = self._limits_cache = self._limits_cache or {}
        profile = self._profiles.get(key) if key else self._loaded.profile
        if profile and key not in cache:
            cache[key] = self._derive(profile)
        return cache.get(key)

    def _derive(self, profile: ControlProfile) -> SafetyLimits:
        loaded = self._loaded
        unchanged = loaded.limits if profile is loaded.profile else loaded.limits_for(profile)
        if not self.limit_changes:
            return unchanged
        stated = loaded.deployment.limits.model_dump() | self.limit_changes
        try:
            section = LimitsSection.model_validate(stated)
        except ValidationError as error:
            raise InputError(f"a limit is not valid: {error.errors()[0]['msg']}.") from None
        limits = loaded.limits_for(profile, section)
        # A robot whose speed limit is lowered is still fast for a moment, and that is no fault.
        return replace(limits, overspeed=np.maximum(limits.overspeed, unchanged.overspeed))


def limit_value(limits: SafetyLimits, key: str) -> Vector:
    """Return the value in force for a key of the `limits` section. Infinity means no limit."""
    value = getattr(limits, key)
    return np.asarray(math.inf if value is None else value, float)


def first_loosened_key(
    changes: Mapping[str, Any], before: SafetyLimits, after: SafetyLimits
) -> str | None:
    """Return the first changed key that allows more, or asks for more than the model allows."""
    for key, value in changes.items():
        old, new = limit_value(before, key), limit_value(after, key)
        asked = expand_per_joint(math.inf if value is None else value, before.joints, key, math.inf)
        if (new > old).any() or ((new == old).all() and (asked > old).any()):
            return key
    return None
