"""The values of the nodes' parameters in a deployment, in a journal's events and in its snapshots.

Values are JSON: a limit is a number, a number for each joint by name, or None for no limit.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.recording.snapshot import Snapshot, stored_value
from sim2real_ros.runtime.profiles import limit_value
from sim2real_ros.safety.limits import SafetyLimits

LIMITS_PREFIX = "limits."
# The parameter behind each key of `SettingsChanged`.
_SETTING_PARAMETERS = {
    "mode": "residual.mode",
    "scale": "residual.scale",
    "search": "task.search",
    "delay": "latency.delay",
}
# For each key of `SettingsChanged`, the stored names of the class and the attribute that hold it.
_STORED_SETTINGS = {
    "mode": ("residual_settings", "mode"),
    "scale": ("residual_settings", "scale"),
    "search": ("insertion_task", "search_enabled"),
    "delay": ("delay_settings", "stated"),
}
_MAX_NAMED_JOINTS = 4


def deployed_settings(loaded: LoadedDeployment) -> dict[str, Any]:
    """Return the settings that a policy runtime starts with, by their keys in `SettingsChanged`."""
    residual = loaded.deployment.residual
    return {
        "mode": residual.mode if residual else "off",
        "scale": residual.scale if residual else 1.0,
        "search": loaded.task.search_enabled,
        "delay": loaded.deployment.latency.stated_delay,
    }


def stored_settings(snapshot: Snapshot) -> dict[str, Any]:
    """Return the settings in a snapshot of the policy. It omits some that have never changed."""
    objects = dict(snapshot)
    return {
        key: objects[name][attribute]
        for key, (name, attribute) in _STORED_SETTINGS.items()
        if name in objects
    }


def stored_limit_changes(snapshot: Snapshot) -> dict[str, Any]:
    """Return the keys of `limits` that had been set at run time, in a snapshot of the guard."""
    return dict(stored_value(dict(snapshot)["profile_registry"]["limit_changes"]))


def setting_parameters(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of a `SettingsChanged` as parameters, by name."""
    return {
        _SETTING_PARAMETERS[key]: "auto" if key == "delay" and value is None else value
        for key, value in settings.items()
    }


def limit_parameters(limits: SafetyLimits, keys: Iterable[str]) -> dict[str, Any]:
    """Return the values of some keys of the `limits` section as parameters, by name."""
    return {
        LIMITS_PREFIX + key: _as_json(limit_value(limits, key).tolist(), limits.joints)
        for key in keys
    }


def _as_json(value: Any, joints: tuple[str, ...]) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value[0], list):  # the corners of a workspace
        return value
    numbers = [_as_json(number, joints) for number in value]
    return numbers[0] if len(set(numbers)) == 1 else dict(zip(joints, numbers, strict=True))


def describe_values(old: Any, new: Any) -> tuple[str, str]:
    """Put two values of a parameter into words, with only the joints in which they differ."""
    joints = next((value for value in (old, new) if isinstance(value, dict)), {})
    differing = [joint for joint in joints if _of_joint(old, joint) != _of_joint(new, joint)]
    return _describe(old, differing), _describe(new, differing)


def describe_change(name: str, old: Any, new: Any) -> str:
    """Put a parameter's change into words, as `limits.force changed from 30 to 5`."""
    return "{} changed from {} to {}".format(name, *describe_values(old, new))


def _of_joint(value: Any, joint: str) -> Any:
    return value.get(joint) if isinstance(value, dict) else value


def _describe(value: Any, joints: list[str]) -> str:
    if isinstance(value, dict):
        parts = [f"{joint} {_describe(value.get(joint), [])}" for joint in joints]
        if len(parts) > _MAX_NAMED_JOINTS:
            parts[_MAX_NAMED_JOINTS:] = [f"and {len(parts) - _MAX_NAMED_JOINTS} more"]
        return f"({', '.join(parts)})"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    return f"{value:.4g}" if isinstance(value, int | float) else str(value)
