"""The policy node's ROS parameters, and what setting each of them does."""

from dataclasses import replace
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.ros import names, parameters
from sim2real_ros.ros.names import FORCE_PARAMETER, POLICY_PARAMETER, SHADOW_PARAMETER
from sim2real_ros.ros.node import BaseNode, OneShotTimer
from sim2real_ros.ros.parameters import ParameterServer, ParameterSpec, parse_number
from sim2real_ros.ros.policy.swap_service import SwapService
from sim2real_ros.runtime.events import Dispatch, SettingsChanged

_MODES = ("off", "frozen", "learn")
_SCALE_PARAMETER = "residual.scale"
_DELAY_PARAMETER = "latency.delay"
# The key in `SettingsChanged` of each parameter that the runtime itself acts on.
_SETTING_KEYS = {
    names.MODE_PARAMETER: "mode",
    _SCALE_PARAMETER: "scale",
    names.SEARCH_PARAMETER: "search",
    _DELAY_PARAMETER: "delay",
}
# The permission to force a swap expires after this time.
_FORCE_SECONDS = 60.0
_PINNED = "The deployment's release pins it. Pass 'sim2real gate' with the change, and restart."


class PolicyParameters:
    """Declares the policy node's parameters, and turns changes into swaps and runtime settings.

    Settings that are given at the start apply at once. A `policy` or `shadow` can be loaded only
    while the node runs, so `starting` is true until `load_start_policies` has ended.
    """

    def __init__(
        self,
        node: BaseNode,
        loaded: LoadedDeployment,
        service: SwapService,
        dispatch: Dispatch,
        no_predictor_reason: str | None,
    ) -> None:
        self._node = node
        self._service = service
        self._dispatch = dispatch
        specs = _parameter_specs(loaded, no_predictor_reason)
        if loaded.deployment.release:
            specs = [spec if spec.name == SHADOW_PARAMETER else _pin(spec) for spec in specs]
        self._server = ParameterServer(node, specs, self._on_change)
        self._force_expiry = OneShotTimer(node, self._clear_force)
        with parameters.start_parameter_errors():
            given = self._server.overrides()
        bundles = given.keys() & {POLICY_PARAMETER, SHADOW_PARAMETER}
        self._start_bundles = {name: given.pop(name) for name in bundles}
        self.starting = bool(bundles)
        self._dispatch_settings({spec.name: spec.value for spec in specs} | given)
        self._server.store(given)
        if given.get(FORCE_PARAMETER):
            self._force_expiry.set(_FORCE_SECONDS)

    def load_start_policies(self) -> None:
        """Begin to load the bundles given at the start. Call it once the robot and guard are up."""
        if values := self._start_bundles:
            self._start_bundles = {}

            async def load() -> None:
                await self._load_at_start(values)

            # The executor would resume a task of its own at every wait, and do nothing else.
            self._node.create_guard_condition(load, ReentrantCallbackGroup()).trigger()

    async def _load_at_start(self, values: dict[str, Any]) -> None:
        try:
            with parameters.start_parameter_errors():
                await self._on_change(values)
            self.starting = False
        except InputError as error:
            self._node.refusal = str(error)

    def values(self) -> dict[str, object]:
        """Return the parameters that differ from the deployment, for /diagnostics."""
        return self._server.values()

    def show_live_policy(self) -> None:
        """Update the `policy` parameter, which a rollback also changes."""
        self._server.store({POLICY_PARAMETER: self._service.swaps.live.name})

    async def _on_change(self, values: dict[str, Any]) -> str | None:
        """Apply the values. If that swaps the policy, return the terms of its probation."""
        swaps, live = self._service.swaps, self._service.swaps.live
        if POLICY_PARAMETER in values or SHADOW_PARAMETER in values:
            forced = values.get(FORCE_PARAMETER, self._server[FORCE_PARAMETER])
            if POLICY_PARAMETER in values:
                # Used up even by a refusal, so that it never applies to some later swap.
                values.pop(FORCE_PARAMETER, None)
                self._clear_force()
            policy = values.pop(POLICY_PARAMETER, None)
            if policy is not None:
                request = "forced swap" if forced else "swap"
                self._node.get_logger().info(printable(f"operator: {request} to {policy}"))
            await self._service.change(policy, values.get(SHADOW_PARAMETER), forced)
        self._dispatch_settings(values)
        if values.get(FORCE_PARAMETER):
            self._force_expiry.set(_FORCE_SECONDS)
        self._server.store(values | {POLICY_PARAMETER: swaps.live.name})
        return None if swaps.live is live else swaps.probation_notice

    def _clear_force(self) -> None:
        self._server.store({FORCE_PARAMETER: False})

    def _dispatch_settings(self, values: dict[str, Any]) -> None:
        settings = {key: values[name] for name, key in _SETTING_KEYS.items() if name in values}
        if settings.get("delay") == "auto":
            settings["delay"] = None
        if settings:
            self._dispatch(SettingsChanged(settings))


def _pin(spec: ParameterSpec) -> ParameterSpec:
    """Make a parameter read-only, because the deployment's release manifest fixes its value."""
    return replace(spec, read_only_reason=spec.read_only_reason or _PINNED)


def _parameter_specs(loaded: LoadedDeployment, no_predictor: str | None) -> list[ParameterSpec]:
    residual, max_delay = loaded.deployment.residual, loaded.limits.max_delay
    no_residual = None if residual else "The deployment has no residual."
    folder = "a bundle's folder below policy_dirs, from the deployment file"
    delay_limit, delays = max_delay, f"auto, or from 0 to {max_delay:g}"
    if no_predictor:
        delay_limit, delays = 0, f"auto or 0, since {no_predictor}"
    return [
        ParameterSpec(
            POLICY_PARAMETER,
            str(loaded.bundle.folder),
            "The live bundle. Setting it swaps.",
            folder,
            _parse_path,
        ),
        ParameterSpec(
            SHADOW_PARAMETER, "", "A bundle that only proposes.", f"empty, or {folder}", _parse_path
        ),
        parameters.bool_parameter(
            FORCE_PARAMETER,
            False,
            "Lets the next swap within a minute take a policy that is far from the live one.",
        ),
        ParameterSpec(
            names.MODE_PARAMETER,
            residual.mode if residual else "off",
            "off: no correction. frozen: keep the present weights. learn: try new ones.",
            f"one of {', '.join(_MODES)}",
            _parse_mode,
            read_only_reason=no_residual,
        ),
        parameters.number_parameter(
            _SCALE_PARAMETER,
            residual.scale if residual else 1,
            "The share of the residual's correction that is applied.",
            (0, 1),
            no_residual,
        ),
        parameters.bool_parameter(
            names.SEARCH_PARAMETER,
            loaded.task.search_enabled,
            "Whether a blocked part spirals to find its goal, from the next attempt on.",
            None if loaded.task.has_search else "The deployment's task has no search.",
        ),
        ParameterSpec(
            _DELAY_PARAMETER,
            loaded.deployment.latency.delay,
            "The round trip that is compensated, in s. With auto it is measured.",
            delays,
            lambda value: value if value == "auto" else parse_number(value, 0, delay_limit),
            (0, max_delay),
            dynamic_typing=True,
        ),
    ]


def _parse_path(value: Any) -> str | None:
    """Accept an integer too, since `ros2 param set` reads a folder named 2024 as a number."""
    return str(value) if type(value) in (str, int) else None


def _parse_mode(value: Any) -> str | None:
    """Accept False too, since `ros2 param set` reads a bare `off` as false."""
    if value is False:
        return "off"
    return value if isinstance(value, str) and value in _MODES else None
