"""The limits that can be changed at run time, as ROS parameters of the guard. 0 means no limit."""

import array
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.recording.limits_store import Limit, LimitsStore
from sim2real_ros.recording.parameter_values import describe_values
from sim2real_ros.ros import parameters
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.parameters import ParameterSpec, number_parameter, parse_number
from sim2real_ros.runtime.events import Event
from sim2real_ros.runtime.guard_events import LimitsChanged

_BOUNDS = (0, 1e6)
_RULE = "It cannot be loosened while the robot is enabled."


class GuardParameters:
    """Declares the `limits.*` parameters, and passes each change to the guard.

    `submit` takes the change as an event, and returns the guard's refusal, if any. `store` is the
    file by which a restart knows which limits were tighter in the last run.
    """

    def __init__(
        self,
        node: BaseNode,
        loaded: LoadedDeployment,
        submit: Callable[[Event], str | None],
        store: Path,
    ) -> None:
        limits, model = loaded.limits, loaded.model
        self._node = node
        self._deployment = loaded.path
        self._limits = limits
        self._submit = submit
        self._model_limits = {"velocity": model.velocity_limit, "effort": model.effort_limit}
        read_only = None if limits.force else "State limits.force in the deployment first."
        force = f"The ceiling on contact force, in N. {_RULE}"
        speed = f"The tool's top speed, in m/s; 0 for none. {_RULE}"
        tilt = f"How far a walker's base may lean, in rad. {_RULE}"
        specs = [
            self._per_joint("velocity", "Each joint's top speed, in rad/s"),
            self._per_joint("effort", "Each joint's largest effort, in N m"),
            number_parameter("limits.tool_speed", limits.tool_speed or 0, speed, _BOUNDS),
            number_parameter("limits.force", limits.force or 0, force, _BOUNDS, read_only),
            number_parameter("limits.tilt", min(limits.tilt, math.pi), tilt, (0, math.pi)),
        ]
        self._parameters = parameters.ParameterServer(node, specs, self._on_change)
        self._store = LimitsStore(store, node.warn)

    def apply_start_values(self) -> None:
        """Apply the limits that were given at the start, and log any that the restart undid."""
        with parameters.start_parameter_errors():
            given = self._change(self._parameters.overrides())
        self._store.on_start(self._parameters.to_json(), given)
        for undone in self._undone().values():
            self._node.warn(printable(undone["text"]))

    def values(self) -> dict[str, object]:
        """Return the changed limits and those that the restart undid, for /diagnostics."""
        undone = self._undone()
        return self._parameters.values() | ({"undone_limits": json.dumps(undone)} if undone else {})

    def describe_changes(self) -> str:
        """Return a sentence on the limits that differ from the deployment, if any do."""
        texts = [change["text"] for change in self._parameters.changed.values()]
        return f" Set by parameter: {'; '.join(texts)}." if texts else ""

    def on_enabled(self) -> None:
        """Note that the robot has been enabled under the present limits."""
        self._store.on_enabled()

    def close(self) -> None:
        """Wait until the limits are stored."""
        self._store.close()

    def _undone(self) -> dict[str, dict[str, Any]]:
        in_force = self._parameters.to_json() if self._store.undone else {}
        return {
            name: self._describe_undone(name, before, in_force[name])
            for name, before in self._store.undone.items()
        }

    def _describe_undone(self, name: str, before: Limit, now: Limit) -> dict[str, Any]:
        was, is_now = describe_values(before, now or "no limit")
        argument = f'"{list(before.values())}"' if isinstance(before, dict) else before
        text = (
            f"The restart undid a tightened limit: {name} was {was}, and is now {is_now}. "
            f"To keep it, state it in {self._deployment}. For this run alone: "
            f"ros2 param set {self._node.get_fully_qualified_name()} {name} {argument}"
        )
        return {"before": before, "value": now, "text": text}

    def _per_joint(self, key: str, description: str) -> ParameterSpec:
        joints = self._limits.joints

        def read(given: Any) -> list[float] | None:
            listed = isinstance(given, list | tuple | array.array)
            items = given if listed else [given] * len(joints)
            values = [parse_number(item, *_BOUNDS) for item in items]
            valid = [value for value in values if value is not None]
            return valid if len(valid) == len(values) == len(joints) else None

        allowed = f"a number, or one for each of {', '.join(joints)}"
        description = f"{description}, within the model's own; 0 for none. {_RULE}"
        initial = self._effective(key, getattr(self._limits, key))
        return ParameterSpec(f"limits.{key}", initial, description, allowed, read, joints=joints)

    def _effective(self, key: str, stated: Any) -> list[float]:
        """Return per-joint limits as the parameter shows them: within the model's, 0 for none."""
        return np.nan_to_num(np.minimum(stated, self._model_limits[key]), posinf=0.0).tolist()

    async def _on_change(self, values: dict[str, Any]) -> None:
        self._store.on_set(self._change(values))

    def _change(self, values: dict[str, Any]) -> dict[str, Limit]:
        """Apply the requested values, and return the limits that have been set."""
        values = {k: v for k, v in values.items() if np.any(np.array(v) != self._parameters[k])}
        changes: dict[str, Any] = {}
        for name, value in values.items():
            key = name.removeprefix("limits.")
            if key in self._model_limits:
                pairs = zip(self._limits.joints, value, strict=True)
                changes[key] = {joint: limit for joint, limit in pairs if limit}
                values[name] = self._effective(key, [limit or math.inf for limit in value])
                if key == "velocity":
                    self._require_speed_limits(values[name])
            elif value or key == "tool_speed":
                changes[key] = value or None
            else:
                raise InputError(f"{name} cannot be 0. Give a limit above it.")
        if changes and (refusal := self._submit(LimitsChanged(changes))):
            raise InputError(refusal)
        self._parameters.store(values)
        return {name: limit for name, limit in self._parameters.to_json().items() if name in values}

    def _require_speed_limits(self, limits: list[float]) -> None:
        moving = ~self._limits.servo.mode_masks["passive"]
        if not np.array(limits)[moving].all():
            raise InputError("limits.velocity cannot be 0 where the model has no speed limit.")
