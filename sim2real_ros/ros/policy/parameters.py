"""The policy node's parameters, and what setting them does."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.ros.names import (
    FORCE_PARAMETER,
    MODE_PARAMETER,
    POLICY_PARAMETER,
    SEARCH_PARAMETER,
    SHADOW_PARAMETER,
)
from sim2real_ros.ros.node import BaseNode, OneShotTimer
from sim2real_ros.ros.parameters import (
    ParameterServer,
    ParameterSpec,
    bool_parameter,
    number_parameter,
    parse_number,
)
from sim2real_ros.ros.policy.swap_service import SwapService

_MODES = ("off", "frozen", "learn")
_SCALE, _DELAY = "residual.scale", "latency.delay"
_FORCE_SECONDS = 60.0
_PINNED = "The deployment's release pins it. Pass 'sim2real gate' with the change, and restart."
_SETTINGS = {MODE_PARAMETER: "mode", _SCALE: "scale", SEARCH_PARAMETER: "search", _DELAY: "delay"}


class PolicyParameters:
    def __init__(
        self,
        node: BaseNode,
        loaded: LoadedDeployment,
        swapper: SwapService,
        tell: Callable[[str, Any], object],
        obstacle: str | None,
    ) -> None:
        """`tell` passes an event to the station. `obstacle` says why it has no predictor."""
        self._swapper, self._tell = swapper, tell
        knobs = _knobs(loaded, obstacle)
        if loaded.deployment.release:
            knobs = [
                x
                if x.name == SHADOW_PARAMETER
                else replace(x, read_only_reason=x.read_only_reason or _PINNED)
                for x in knobs
            ]
        self.values = ParameterServer(node, knobs, self._change)
        self._force_lapses = OneShotTimer(node, lambda: self.values.store({FORCE_PARAMETER: False}))
        self._settle({knob.name: knob.value for knob in knobs})

    async def _change(self, values: dict[str, Any]) -> None:
        if POLICY_PARAMETER in values or SHADOW_PARAMETER in values:
            forced = values.get(FORCE_PARAMETER, self.values[FORCE_PARAMETER])
            if POLICY_PARAMETER in values:
                # Spent even by a refusal, so that it never waits for some later swap.
                values.pop(FORCE_PARAMETER, None)
                self.values.store({FORCE_PARAMETER: False})
            await self._swapper.change(
                values.pop(POLICY_PARAMETER, None), values.get(SHADOW_PARAMETER), forced
            )
        self._settle(values)
        if values.get(FORCE_PARAMETER):
            self._force_lapses.set(_FORCE_SECONDS)
        self.values.store(values | {POLICY_PARAMETER: self._swapper.live_name})

    def _settle(self, values: dict[str, Any]) -> None:
        changed = {key: values[name] for name, key in _SETTINGS.items() if name in values}
        if changed:
            self._tell("settings", {k: None if v == "auto" else v for k, v in changed.items()})


def _knobs(loaded: LoadedDeployment, obstacle: str | None) -> list[ParameterSpec]:
    deployment, longest = loaded.deployment, loaded.limits.max_delay
    residual, task = deployment.residual, deployment.insertion
    no_residual = None if residual else "The deployment has no residual."
    place = "a bundle's folder below policy_dirs, from the deployment file"

    def delay(given: Any) -> str | float | None:
        return given if given == "auto" else parse_number(given, 0, 0 if obstacle else longest)

    return [
        ParameterSpec(
            POLICY_PARAMETER,
            str(loaded.bundle.folder),
            "The live bundle. Setting it swaps.",
            place,
            _path,
        ),
        ParameterSpec(
            SHADOW_PARAMETER, "", "A bundle that only proposes.", f"empty, or {place}", _path
        ),
        bool_parameter(
            FORCE_PARAMETER,
            False,
            "Lets the next swap within a minute take a policy that is far from the live one.",
        ),
        ParameterSpec(
            MODE_PARAMETER,
            residual.mode if residual else "off",
            "off: no correction. frozen: keep the present weights. learn: try new ones.",
            f"one of {', '.join(_MODES)}",
            _mode,
            read_only_reason=no_residual,
        ),
        number_parameter(
            _SCALE,
            residual.scale if residual else 1,
            "The share of the residual's correction that is applied.",
            (0, 1),
            no_residual,
        ),
        bool_parameter(
            SEARCH_PARAMETER,
            bool(task and task.search),
            "Whether a blocked peg spirals to find the hole, from the next attempt on.",
            None if task else "The deployment has no insertion.",
        ),
        ParameterSpec(
            _DELAY,
            deployment.latency.delay,
            "The round trip that is compensated, in s. With auto it is measured.",
            f"auto or 0, since {obstacle}" if obstacle else f"auto, or from 0 to {longest:g}",
            delay,
            (0, longest),
            dynamic_typing=True,
        ),
    ]


def _path(given: Any) -> str | None:
    """The ros2 command reads a folder named 2024 as a number."""
    return str(given) if type(given) in (str, int) else None


def _mode(given: Any) -> str | None:
    """It reads a bare `off` as false."""
    return (
        "off" if given is False else given if isinstance(given, str) and given in _MODES else None
    )
