"""ROS parameters that are validated, and take a new value only once the change has been made."""

import json
import math
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from rcl_interfaces.msg import FloatingPointRange, ParameterDescriptor, SetParametersResult
from rcl_interfaces.srv import SetParameters, SetParametersAtomically
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_parameters

from sim2real_ros.core.errors import InputError, printable, suggest
from sim2real_ros.recording.parameter_values import describe_change, describe_values


@dataclass(frozen=True)
class ParameterSpec:
    """The declaration of one ROS parameter.

    Attributes:
        name: The parameter's name.
        value: Its initial value.
        description: What it does, for `ros2 param describe`.
        allowed: A phrase that describes its valid values, such as "true or false".
        parse: Converts a requested value to the proper type, or returns None if it is not valid.
        bounds: The lowest and highest value of a number.
        read_only_reason: Why it cannot be changed in this deployment, if it cannot.
        dynamic_typing: Whether its values may have several types.
        joints: The joints' names, if it has a value for each.
    """

    name: str
    value: Any
    description: str
    allowed: str
    parse: Callable[[Any], Any]
    bounds: tuple[float, float] | None = None
    read_only_reason: str | None = None
    dynamic_typing: bool = False
    joints: Sequence[str] = ()

    def to_json(self, value: Any) -> Any:
        """Return a value for a person to read: joints by name, unless all have the same value."""
        if not self.joints:
            return value
        return value[0] if len(set(value)) == 1 else dict(zip(self.joints, value, strict=True))

    def descriptor(self) -> ParameterDescriptor:
        """Build the descriptor that the parameter is declared with."""
        descriptor = ParameterDescriptor(
            description=self.description, dynamic_typing=self.dynamic_typing
        )
        descriptor.additional_constraints = self.read_only_reason or self.allowed
        if self.bounds:
            low, high = map(float, self.bounds)
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        return descriptor


def parse_number(value: Any, lowest: float, highest: float) -> float | None:
    """Return a number within bounds, or None. Text is accepted: `ros2 param` sends 1e-3 as text."""
    try:
        number = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return None
    return number if lowest <= number <= highest else None


def number_parameter(
    name: str,
    value: float,
    description: str,
    bounds: tuple[float, float],
    read_only_reason: str | None = None,
) -> ParameterSpec:
    """Declare a floating-point parameter within inclusive bounds."""

    def parse(requested: Any) -> float | None:
        return parse_number(requested, *bounds)

    allowed = "a number from {:g} to {:g}".format(*bounds)
    return ParameterSpec(name, float(value), description, allowed, parse, bounds, read_only_reason)


def bool_parameter(
    name: str, value: bool, description: str, read_only_reason: str | None = None
) -> ParameterSpec:
    """Declare a Boolean parameter."""

    def parse(requested: Any) -> bool | None:
        return requested if isinstance(requested, bool) else None

    return ParameterSpec(name, value, description, "true or false", parse, None, read_only_reason)


@contextmanager
def start_parameter_errors() -> Iterator[None]:
    """Reword an InputError as one about the parameters that were given at the node's start."""
    try:
        yield
    except InputError as error:
        message = f"a parameter given at the start is refused: {error}"
        raise InputError(printable(message)) from None


class ParameterServer:
    """Declares a node's parameters, and answers a request to set them once the change is made.

    rclpy's own set services must answer at once, so they are replaced by coroutines. `change` gets
    the values of one atomic request, and applies all of them or raises InputError. It may return a
    note for the answer. Every change and every refusal is logged.

    Attributes:
        changed: For each parameter that differs from the deployment, its `value`, the value in the
            `deployment`, and a `text` that gives both.
    """

    def __init__(
        self,
        node: Node,
        specs: Sequence[ParameterSpec],
        change: Callable[[dict[str, Any]], Awaitable[str | None]],
    ) -> None:
        self._node = node
        self._change = change
        self._specs = {spec.name: spec for spec in specs}
        self.changed: dict[str, dict[str, Any]] = {}
        for spec in specs:
            node.declare_parameter(spec.name, spec.value, spec.descriptor(), ignore_override=True)
        handlers = {SetParameters: self._set_each, SetParametersAtomically: self._set_atomically}
        for service in [service for service in node.services if service.srv_type in handlers]:
            kind, name = service.srv_type, service.srv_name
            node.destroy_service(service)
            group = ReentrantCallbackGroup()
            node.create_service(
                kind, name, handlers[kind], callback_group=group, qos_profile=qos_profile_parameters
            )

    def __getitem__(self, name: str) -> Any:
        return self._node.get_parameter(name).value

    def overrides(self) -> dict[str, Any]:
        """Return the values given at the node's start that differ from the initial ones.

        They come from `--ros-args -p`, a parameter file or a launch file. Those may be meant for
        every node, so an unknown name is refused only if it is in one of this node's own groups,
        such as `limits`.

        Raises:
            InputError: A name or a value is not valid.
        """
        groups = {name.partition(".")[0] for name in self._specs}
        # rclpy has no public way to list them.
        given: dict[str, Parameter] = self._node._parameter_overrides
        ours = [given[name] for name in given if name.partition(".")[0] in groups]
        values = {parameter.name: self._parse(parameter.to_parameter_msg()) for parameter in ours}
        return {name: new for name, new in values.items() if new is not None and new != self[name]}

    def store(self, values: Mapping[str, Any]) -> None:
        """Update the parameters to values that are already in effect."""
        changes = {name: new for name, new in values.items() if new != self[name]}
        for name, new in changes.items():
            self._note_change(self._specs[name], new)
        if changes:
            changed = [Parameter(name, value=new) for name, new in changes.items()]
            self._node.set_parameters_atomically(changed)

    def to_json(self) -> dict[str, Any]:
        """Return every parameter's value by name, as `ParameterSpec.to_json` gives it."""
        return {name: spec.to_json(self[name]) for name, spec in self._specs.items()}

    def values(self) -> dict[str, object]:
        """Return the parameters that differ from the deployment, for /diagnostics."""
        return {"changed_parameters": json.dumps(self.changed)} if self.changed else {}

    def _note_change(self, spec: ParameterSpec, value: Any) -> None:
        deployed, old, new = map(spec.to_json, (spec.value, self[spec.name], value))
        change = describe_change(spec.name, *("none" if x == "" else x for x in (old, new)))
        self._node.get_logger().info(printable(f"parameter: {change}"))
        self.changed.pop(spec.name, None)
        if new != deployed:
            now, stated = describe_values(new, deployed)
            text = f"{spec.name} is {now}, and {stated or 'none'} in the deployment"
            self.changed[spec.name] = {"value": new, "deployment": deployed, "text": text}

    async def _set_each(self, request: Any, response: Any) -> Any:
        for message in request.parameters:
            response.results.append(await self._set([message]))
        return response

    async def _set_atomically(self, request: Any, response: Any) -> Any:
        response.result = await self._set(request.parameters)
        return response

    async def _set(self, messages: Sequence[Any]) -> SetParametersResult:
        try:
            pairs = [(message.name, self._parse(message)) for message in messages]
            note = await self._change({name: value for name, value in pairs if value is not None})
        except InputError as error:
            names = ", ".join(message.name for message in messages)
            self._node.get_logger().warning(printable(f"parameter: {names} not set: {error}"))
            return SetParametersResult(successful=False, reason=printable(str(error)))
        return SetParametersResult(successful=True, reason=printable(note or ""))

    def _parse(self, message: Any) -> Any:
        """Return the requested value; None if it restates a read-only one, as `param load` does."""
        name, spec = message.name, self._specs.get(message.name)
        if not self._node.has_parameter(name):
            raise InputError(f"there is no parameter '{name}'. {suggest(name, self._specs)}")
        try:
            requested = Parameter.from_parameter_msg(message).value
        except ValueError:
            requested = None
        value = spec.parse(requested) if spec else requested
        if spec and value is None:
            raise InputError(f"{name} is {requested!r}, but should be {spec.allowed}.")
        if spec and not spec.read_only_reason:
            return value
        if value != self[name]:
            reason = spec.read_only_reason if spec else ""
            raise InputError(f"{name} cannot be changed. {reason}".strip())
        return None
