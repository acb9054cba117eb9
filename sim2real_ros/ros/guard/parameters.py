"""The limits that the guard takes as parameters. A 0 stands for no limit."""

import array
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from rclpy.node import Node

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.parameters import (
    ParameterServer,
    ParameterSpec,
    number_parameter,
    parse_number,
)

_LARGEST = 1e6
_RULE = "It cannot be loosened while the robot is enabled."


class GuardParameters:
    def __init__(
        self, node: Node, loaded: LoadedDeployment, tell: Callable[[dict[str, Any]], str | None]
    ) -> None:
        """`tell` is given the changed keys of `limits`, and gives the guard's refusal."""
        self._loaded, self._tell = loaded, tell
        limits, model = loaded.limits, loaded.model
        self._ceilings = {"velocity": model.velocity_limit, "effort": model.effort_limit}
        self._stated = {key: getattr(limits, key) for key in self._ceilings}
        unfelt = None if limits.force else "State limits.force in the deployment first."
        force = f"The ceiling on contact force, in N. {_RULE}"
        speed = f"The tool's top speed, in m/s; 0 for none. {_RULE}"
        tilt = f"How far a walker's base may lean, in rad. {_RULE}"
        knobs = [
            self._per_joint("velocity", "Each joint's top speed, in rad/s"),
            self._per_joint("effort", "Each joint's largest effort, in N m"),
            number_parameter("limits.tool_speed", limits.tool_speed or 0, speed, (0, _LARGEST)),
            number_parameter("limits.force", limits.force or 0, force, (0, _LARGEST), unfelt),
            number_parameter("limits.tilt", min(limits.tilt, math.pi), tilt, (0, math.pi)),
        ]
        self._parameters = ParameterServer(node, knobs, self._change)

    def _per_joint(self, key: str, description: str) -> ParameterSpec:
        joints = self._loaded.model.joints

        def read(given: Any) -> list[float] | None:
            listed = isinstance(given, list | tuple | array.array)
            values = [
                parse_number(each, 0, _LARGEST)
                for each in (given if listed else [given] * len(joints))
            ]
            valid = [each for each in values if each is not None]
            return valid if len(valid) == len(values) == len(joints) else None

        allowed = f"a number, or one for each of {', '.join(joints)}"
        description = f"{description}, within the model's own; 0 for none. {_RULE}"
        return ParameterSpec(
            f"limits.{key}", self._shown(key, self._stated[key]), description, allowed, read
        )

    def _shown(self, key: str, stated: Any) -> list[float]:
        return np.nan_to_num(np.minimum(stated, self._ceilings[key]), posinf=0.0).tolist()

    async def _change(self, values: dict[str, Any]) -> None:
        values = {k: v for k, v in values.items() if np.any(np.array(v) != self._parameters[k])}
        changes: dict[str, Any] = {}
        for name, value in values.items():
            key = name.removeprefix("limits.")
            if key in self._ceilings:
                pairs = zip(self._loaded.model.joints, value, strict=True)
                changes[key] = {joint: limit for joint, limit in pairs if limit}
                values[name] = self._shown(key, [limit or math.inf for limit in value])
                self._require_speeds(key, values[name])
            elif value or key == "tool_speed":
                changes[key] = value or None
            else:
                raise InputError(f"{name} cannot be 0. Give a limit above it.")
        if changes and (refusal := self._tell(changes)):
            raise InputError(refusal)
        self._parameters.store(values)

    def _require_speeds(self, key: str, limits: list[float]) -> None:
        moving = ~self._loaded.bundle.servo.mode_masks["passive"]
        if key == "velocity" and not np.array(limits)[moving].all():
            raise InputError("limits.velocity cannot be 0 where the model has no speed limit.")
