"""A short-lived node through which a command, the demo or a test talks to a running graph."""

import itertools
import math
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.srv import GetParameters, ListParameters, SetParametersAtomically
from rclpy.parameter import Parameter, parameter_value_to_python
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger

from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.dds import use_shipped_profile
from sim2real_ros.ros.executor import SweepingExecutor
from sim2real_ros.ros.local_only import (
    drop_remote_packets,
    local_discovery_environment,
    require_local_middleware,
    socket_ids,
)
from sim2real_ros.ros.topics import DIAGNOSTICS, SENSOR, STATE, Topic

# A service's success and its message; None if it did not answer.
Answer = tuple[bool, str] | None
# A response is lost if it is sent before discovery has finished both ways, so requests repeat.
_RETRY_SECONDS = 1.0
# Discovery can take one whole announcement period, which is 3 s in Fast DDS.
_DISCOVERY_SECONDS = 4.0
_REPEAT_SECONDS = 0.25  # between two stops to guards that may still be found
_LEVEL_NAMES = {DiagnosticStatus.OK: "ok", DiagnosticStatus.WARN: "warning"}
# These diagnostic values are paths, even if they look like numbers.
_PATH_KEYS = ("policy", "previous", "shadow")
# Every rclpy node has these parameters.
_RCLPY_PARAMETERS = ("use_sim_time", "start_type_description_service")
_client_numbers = itertools.count(1)


class GraphClient:
    """A node with its own ROS context and blocking calls, used as a context manager.

    Its callbacks run only inside `wait`, `spin` and the service calls. Each `seconds` is a timeout.
    If `local_only`, it sees only this machine, as the nodes do without `allow_remote`.
    """

    def __init__(self, namespace: str, name: str | None = None, local_only: bool = False) -> None:
        if local_only:
            require_local_middleware()
            os.environ.update(local_discovery_environment())
        sockets_before_dds = socket_ids()
        use_shipped_profile()
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        name = name or f"remote_{os.getpid()}_{next(_client_numbers)}"
        self.node = rclpy.create_node(
            name, context=self._context, namespace=namespace, start_parameter_services=False
        )
        if local_only:
            drop_remote_packets(sockets_before_dds)
        self.executor = SweepingExecutor(None, self._context)
        self.executor.add_node(self.node)
        self._clients: dict[str, Any] = {}

    def __enter__(self) -> "GraphClient":
        return self

    def __exit__(self, *_: object) -> None:
        self.executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown(context=self._context)

    def subscribe(self, topic: Topic, callback: Callable[[Any], object], raw: bool = False) -> Any:
        """Create a subscription. If `raw`, the callback gets each message's serialised bytes."""
        return self.node.create_subscription(topic.type, topic.name, callback, topic.qos, raw=raw)

    def advertise(self, topic: Topic) -> Any:
        """Create a publisher."""
        return self.node.create_publisher(topic.type, topic.name, topic.qos)

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        """Run callbacks until the condition holds. Return False if the time runs out first."""
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() >= deadline:
                return False
            self.executor.spin_once(timeout_sec=0.02)
        return True

    def spin(self, seconds: float) -> None:
        """Run callbacks for this long. Cheaper than `wait`, but the node needs a running timer."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.executor.spin_once()

    def call_guard(
        self, verb: str, seconds: float, cancelled: Callable[[], bool] = lambda: False
    ) -> Answer:
        """Call one of the guard's services. The message is its new state, or why it refused.

        Nothing more is sent once `cancelled()`, which is asked just before each attempt.
        """
        states: list[str] = []
        subscription = self.subscribe(STATE, lambda message: states.append(message.data))

        def took_effect() -> bool:
            # Repeating an enable that was obeyed could undo someone's stop.
            return verb == "enable" and not {"starting", "active"}.isdisjoint(states)

        name = f"guard/{verb}"
        response = self.call(Trigger, name, Trigger.Request(), seconds, took_effect, cancelled)
        self.node.destroy_subscription(subscription)
        if response is None:
            return (True, states[-1]) if took_effect() else None
        return response.success, response.message

    def stop_every_guard(self, verb: str) -> None:
        """Send `stop` or `halt` to every guard in the namespace, not just the first to be found.

        The request is repeated for as long as discovery can take.
        """
        client = self._client(Trigger, f"guard/{verb}")
        for _ in range(math.ceil(_DISCOVERY_SECONDS / _REPEAT_SECONDS) + 1):
            client.call_async(Trigger.Request())
            self.wait(lambda: False, _REPEAT_SECONDS)

    def request_snapshot(self, seconds: float) -> Answer:
        """Ask the recorder for an incident. The message is its folder, or why it failed."""
        # Never repeated: each request writes an incident, which no quota removes.
        deadline = time.monotonic() + seconds
        client = self._client(Trigger, "recorder/snapshot")
        if not self.wait(client.service_is_ready, seconds):
            return None
        response = self._call_once(client, Trigger.Request(), deadline - time.monotonic())
        return response and (response.success, response.message)

    def request_new_history(self, seconds: float) -> Answer:
        """Ask the recorder to forget the robot's usual performance."""
        response = self.call(Trigger, "recorder/new_history", Trigger.Request(), seconds)
        return response and (response.success, response.message)

    def get_parameters(self, node: str, seconds: float) -> dict[str, Any] | None:
        """Return a node's own parameters by name, or None if it does not answer."""
        request = ListParameters.Request()
        if not (listed := self.call(ListParameters, f"{node}/list_parameters", request, seconds)):
            return None
        names = [name for name in listed.result.names if name not in _RCLPY_PARAMETERS]
        request = GetParameters.Request(names=names)
        if not (response := self.call(GetParameters, f"{node}/get_parameters", request, seconds)):
            return None
        return dict(zip(names, map(parameter_value_to_python, response.values), strict=True))

    def set_policy_parameters(self, values: dict[str, Any], seconds: float) -> str | None:
        """Set the policy node's parameters atomically. Return None, or why they were not set."""
        answer = self.set_parameters("policy", values, seconds)
        success, reason = answer or (False, "the policy node did not answer")
        return None if success else reason

    def set_parameters(
        self, node: str, values: dict[str, Any], seconds: float, answer_seconds: float | None = None
    ) -> Answer:
        """Set a node's parameters atomically, allowing `seconds` to find the node.

        A swap must not be requested twice, so an empty request first proves the connection.
        """
        parameters = [_parameter_message(key, value) for key, value in values.items()]
        service, name = SetParametersAtomically, f"{node}/set_parameters_atomically"
        if self.call(service, name, service.Request(), seconds) is None:
            return None
        request = service.Request(parameters=parameters)
        response = self._call_once(self._clients[name], request, answer_seconds or seconds)
        return response and (response.result.successful, response.result.reason)

    def roll_back(self, seconds: float, answer_seconds: float) -> Answer:
        """Return to the previous policy. Never repeated: a second rollback would undo the first."""
        client = self._client(Trigger, "policy/rollback")
        connected = self.set_parameters("policy", {}, seconds)
        if not (connected and self.wait(client.service_is_ready, seconds)):
            return None
        response = self._call_once(client, Trigger.Request(), answer_seconds)
        return response and (response.success, response.message)

    def receives_joint_states(self, topic: str) -> bool:
        """Whether a message arrives on the topic. A killed publisher stays listed for 20 s."""
        messages: list[JointState] = []
        self.subscribe(Topic(topic, JointState, SENSOR), messages.append)
        return self.wait(lambda: messages, _DISCOVERY_SECONDS)

    def call(
        self,
        service: Any,
        name: str,
        request: Any,
        seconds: float,
        give_up: Callable[[], bool] = lambda: False,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> Any:
        """Repeat a request until it is answered. Return the response, or None.

        `cancelled()` ends this before an attempt, and `give_up()` after one with no answer.
        """
        client = self._client(service, name)
        deadline = time.monotonic() + seconds
        futures: list[Any] = []
        while time.monotonic() < deadline:
            if self.wait(client.service_is_ready, deadline - time.monotonic()):
                if cancelled():
                    break
                futures.append(client.call_async(request))
                if self.wait(lambda: any(future.done() for future in futures), _RETRY_SECONDS):
                    return next(future for future in futures if future.done()).result()
                if give_up():
                    break
        return None

    def _client(self, service: Any, name: str) -> Any:
        if name not in self._clients:
            self._clients[name] = self.node.create_client(service, name)
        return self._clients[name]

    def _call_once(self, client: Any, request: Any, seconds: float) -> Any:
        future = client.call_async(request)
        self.wait(lambda: future.done() or not client.service_is_ready(), seconds)
        return future.result() if future.done() else None


class StatusMonitor:
    """Collects the guard's `state` and the latest diagnostics of each node in one namespace."""

    def __init__(self, client: GraphClient) -> None:
        self._namespace = client.node.get_namespace().rstrip("/")
        self._latest: dict[str, tuple[float, DiagnosticStatus]] = {}
        self.state: str | None = None
        self._node = client.node
        self._subscriptions = [
            client.subscribe(DIAGNOSTICS, self._on_diagnostics),
            client.subscribe(STATE, self._on_state),
        ]

    def close(self) -> None:
        """Stop collecting."""
        for subscription in self._subscriptions:
            self._node.destroy_subscription(subscription)

    def nodes(self) -> dict[str, dict[str, Any]]:
        """Return each node's `level`, `message`, `age_s` and `values`, by the node's name."""
        return {
            name: {
                "level": _LEVEL_NAMES.get(status.level, "error"),
                "message": status.message,
                "age_s": round(time.monotonic() - received_at, 2),
                "values": {pair.key: _parse_value(pair.key, pair.value) for pair in status.values},
            }
            for name, (received_at, status) in self._latest.items()
        }

    def _on_state(self, message: String) -> None:
        self.state = message.data

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            namespace, slash, name = status.name.rpartition("/")
            if slash and namespace == self._namespace:
                self._latest[name] = time.monotonic(), status


def _parameter_message(name: str, value: Any) -> Any:
    """Build a parameter's message. A path becomes text, and NumPy's values become Python's."""
    try:
        plain = str(value) if isinstance(value, os.PathLike) else np.asarray(value).tolist()
        return Parameter(name, value=plain).to_parameter_msg()
    except (TypeError, ValueError, OverflowError, AssertionError):
        allowed = "a number, a list of numbers, true or false, or text"
        raise InputError(f"{name} cannot be {value!r}. Give {allowed}.") from None


def _parse_value(key: str, text: str) -> str | float:
    """Return a diagnostic value as a number if it is a finite one, and otherwise as text."""
    try:
        number = int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
    return number if math.isfinite(number) and key not in _PATH_KEYS else text
