"""A node's parameters: each declared once, and set only when the change has really been made."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor, SetParametersResult
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_parameters

from sim2real_ros.core.errors import InputError, printable, suggest


@dataclass(frozen=True)
class ParameterSpec:
    """`read` gives a value in its proper type, or None if it is not `allowed`.

    One that is `fixed` says why it cannot be changed in this deployment.
    """

    name: str
    value: Any
    description: str
    allowed: str
    parse: Callable[[Any], Any]
    bounds: tuple[float, float] | None = None
    read_only_reason: str | None = None
    dynamic_typing: bool = False


def parse_number(value: Any, lowest: float, highest: float) -> float | None:
    """Also from text, since the ros2 command does not read 1e-3 as a number."""
    try:
        read = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return None
    return read if lowest <= read <= highest else None


def number_parameter(
    name: str, value: float, description: str, span: tuple[float, float], fixed: str | None = None
) -> ParameterSpec:
    allowed = "a number from {:g} to {:g}".format(*span)
    return ParameterSpec(
        name, float(value), description, allowed, lambda x: parse_number(x, *span), span, fixed
    )


def bool_parameter(
    name: str, value: bool, description: str, fixed: str | None = None
) -> ParameterSpec:
    def read(given: Any) -> bool | None:
        return given if isinstance(given, bool) else None

    return ParameterSpec(name, value, description, "true or false", read, read_only_reason=fixed)


class ParameterServer:
    """rclpy's own services must answer at once, so the two that set are replaced by ones that wait.

    `change` is given the values of one atomic set, and makes all of them or raises InputError.
    """

    def __init__(
        self,
        node: Node,
        knobs: Sequence[ParameterSpec],
        change: Callable[[dict[str, Any]], Awaitable[None]],
    ) -> None:
        self._node, self._change = node, change
        self._knobs = {knob.name: knob for knob in knobs}
        for knob in knobs:
            node.declare_parameter(knob.name, knob.value, _descriptor(knob), ignore_override=True)
        own = {SetParameters: self._set_each, SetParametersAtomically: self._set_all}
        for service in [each for each in node.services if each.srv_type in own]:
            kind, name = service.srv_type, service.srv_name
            node.destroy_service(service)
            waiting = {"qos_profile": qos_profile_parameters}
            node.create_service(
                kind, name, own[kind], callback_group=ReentrantCallbackGroup(), **waiting
            )

    def __getitem__(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def store(self, values: Mapping[str, Any]) -> None:
        """Of changes that have been made."""
        if changed := [Parameter(k, value=v) for k, v in values.items() if v != self[k]]:
            self._node.set_parameters_atomically(changed)

    async def _set_each(self, request: Any, response: Any) -> Any:
        for message in request.parameters:
            response.results.append(await self._set([message]))
        return response

    async def _set_all(self, request: Any, response: Any) -> Any:
        response.result = await self._set(request.parameters)
        return response

    async def _set(self, messages: Sequence[Any]) -> SetParametersResult:
        try:
            pairs = [(each.name, self._read(each)) for each in messages]
            await self._change({name: value for name, value in pairs if value is not None})
        except InputError as error:
            return SetParametersResult(successful=False, reason=printable(str(error)))
        return SetParametersResult(successful=True)

    def _read(self, message: Any) -> Any:
        """None for one that cannot change and is given as it is, as by `ros2 param load`."""
        name, knob = message.name, self._knobs.get(message.name)
        if not self._node.has_parameter(name):
            raise InputError(f"there is no parameter '{name}'. {suggest(name, self._knobs)}")
        try:
            given = Parameter.from_parameter_msg(message).value
        except ValueError:
            given = None
        value = knob.parse(given) if knob else given
        if knob and value is None:
            raise InputError(f"{name} is {given!r}, but should be {knob.allowed}.")
        if knob and not knob.read_only_reason:
            return value
        if value != self[name]:
            raise InputError(
                f"{name} cannot be changed. {knob.read_only_reason if knob else ''}".strip()
            )
        return None


def _descriptor(knob: ParameterSpec) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=knob.description, dynamic_typing=knob.dynamic_typing
    )
    descriptor.additional_constraints = knob.read_only_reason or knob.allowed
    if knob.bounds:
        lowest, highest = map(float, knob.bounds)
        descriptor.floating_point_range = [FloatingPointRange(from_value=lowest, to_value=highest)]
    return descriptor
