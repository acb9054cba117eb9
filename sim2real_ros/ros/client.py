"""A short-lived node through which a terminal, or the demo, talks to a running graph."""

import math
import os
import time
from collections.abc import Callable
from typing import Any

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from rcl_interfaces.srv import SetParametersAtomically
from rclpy.parameter import Parameter
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger

from sim2real_ros.ros import topics
from sim2real_ros.ros.dds import use_shipped_profile
from sim2real_ros.ros.executor import SweepingExecutor
from sim2real_ros.ros.topics import SENSOR, STATE, Topic

# An answer is lost if it is sent before discovery has finished both ways, so requests repeat.
_RETRY_SECONDS = 1.0
# Discovery can take one whole period of announcements, which is 3 s in Fast DDS.
_DISCOVERY_SECONDS = 4.0
_UNANSWERED = (False, "the policy node did not answer")


class GraphClient:
    """A context manager."""

    def __init__(self, namespace: str, name: str | None = None) -> None:
        use_shipped_profile()
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        name = name or f"remote_{os.getpid()}"
        self.node = rclpy.create_node(
            name, context=self._context, namespace=namespace, start_parameter_services=False
        )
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
        return self.node.create_subscription(topic.type, topic.name, callback, topic.qos, raw=raw)

    def advertise(self, topic: Topic) -> Any:
        return self.node.create_publisher(topic.type, topic.name, topic.qos)

    def wait(self, condition: Callable[[], object], seconds: float) -> bool:
        """Take messages until the condition holds; False if the time runs out first."""
        deadline = time.monotonic() + seconds
        while not condition():
            if time.monotonic() >= deadline:
                return False
            self.executor.spin_once(timeout_sec=0.02)
        return True

    def spin(self, seconds: float) -> None:
        """Cheaper than `wait`, for a caller that has a timer running."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            self.executor.spin_once()

    def call_guard(self, verb: str, seconds: float) -> tuple[bool, str] | None:
        """Whether it agreed, with its new state or its reason; None if it did not answer."""
        states: list[str] = []
        watch = self.subscribe(STATE, lambda message: states.append(message.data))

        def took_effect() -> bool:
            # Repeating an enable that was obeyed could undo someone's stop.
            return verb == "enable" and not {"starting", "active"}.isdisjoint(states)

        answer = self.call(Trigger, f"guard/{verb}", Trigger.Request(), seconds, took_effect)
        self.node.destroy_subscription(watch)
        if answer is None:
            return (True, states[-1]) if took_effect() else None
        return answer.success, answer.message

    def request_snapshot(self, seconds: float) -> tuple[bool, str] | None:
        """Whether it wrote a snapshot, with its folder or the reason; None if it did not answer."""
        # Never repeated: each would be an incident, which no quota removes.
        name, deadline = "recorder/snapshot", time.monotonic() + seconds
        if not self.wait(self._client(Trigger, name).service_is_ready, seconds):
            return None
        answer = self._call_once(name, Trigger.Request(), deadline - time.monotonic())
        return answer and (answer.success, answer.message)

    def set_policy_parameters(self, values: dict[str, Any], seconds: float) -> str | None:
        """None once they are set; otherwise why not."""
        success, reason = self.set_parameters("policy", values, seconds) or _UNANSWERED
        return None if success else reason

    def set_parameters(
        self, node: str, values: dict[str, Any], seconds: float, patience: float | None = None
    ) -> tuple[bool, str] | None:
        """Atomically. None if the node is not found in `seconds`, or is then silent for `patience`.

        A swap must not be asked for twice, so an empty request first proves the connection.
        """
        kind, name = SetParametersAtomically, f"{node}/set_parameters_atomically"
        parameters = [Parameter(key, value=v).to_parameter_msg() for key, v in values.items()]
        if self.call(kind, name, kind.Request(), seconds) is None:
            return None
        answer = self._call_once(name, kind.Request(parameters=parameters), patience or seconds)
        return answer and (answer.result.successful, answer.result.reason)

    def roll_back(self, seconds: float, patience: float) -> tuple[bool, str] | None:
        """Never repeated, since a second rollback would undo the first."""
        client = self._client(Trigger, "policy/rollback")
        if not (
            self.set_parameters("policy", {}, seconds)
            and self.wait(client.service_is_ready, seconds)
        ):
            return None
        answer = self._call_once("policy/rollback", Trigger.Request(), patience)
        return answer and (answer.success, answer.message)

    def receives_joint_states(self, topic: str) -> bool:
        """Judged by messages: a killed publisher stays in the graph for 20 s."""
        heard: list[JointState] = []
        self.subscribe(Topic(topic, JointState, SENSOR), heard.append)
        return self.wait(lambda: heard, _DISCOVERY_SECONDS)

    def _client(self, service: Any, name: str) -> Any:
        if name not in self._clients:
            self._clients[name] = self.node.create_client(service, name)
        return self._clients[name]

    def _call_once(self, name: str, request: Any, seconds: float) -> Any:
        client = self._clients[name]
        answer = client.call_async(request)
        self.wait(lambda: answer.done() or not client.service_is_ready(), seconds)
        return answer.result() if answer.done() else None

    def call(
        self, service: Any, name: str, request: Any, seconds: float, moot: Callable[[], bool] = bool
    ) -> Any:
        """Repeated until it is answered, or is `moot`; None if it never is."""
        client, deadline = self._client(service, name), time.monotonic() + seconds
        answers: list[Any] = []
        while time.monotonic() < deadline:
            if self.wait(client.service_is_ready, deadline - time.monotonic()):
                answers.append(client.call_async(request))
                if self.wait(lambda: any(each.done() for each in answers), _RETRY_SECONDS):
                    return next(each for each in answers if each.done()).result()
                if moot():
                    break
        return None


# What the nodes of one graph last said of themselves.


_LEVELS = {DiagnosticStatus.OK: "ok", DiagnosticStatus.WARN: "warning"}
# These are paths, even if they look like numbers.
_TEXTS = ("policy", "previous", "shadow")


class StatusMonitor:
    def __init__(self, remote: GraphClient) -> None:
        self._namespace = remote.node.get_namespace().rstrip("/")
        self._heard: dict[str, tuple[float, DiagnosticStatus]] = {}
        self.state: str | None = None
        remote.subscribe(topics.DIAGNOSTICS, self._on_diagnostics)
        remote.subscribe(topics.STATE, self._on_state)

    def nodes(self) -> dict[str, dict[str, Any]]:
        return {
            name: {
                "level": _LEVELS.get(status.level, "error"),
                "message": status.message,
                "age_s": round(time.monotonic() - heard_at, 2),
                "values": {
                    x.key: x.value if x.key in _TEXTS else _read(x.value) for x in status.values
                },
            }
            for name, (heard_at, status) in self._heard.items()
        }

    def _on_state(self, message: String) -> None:
        self.state = message.data

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            namespace, named, name = status.name.rpartition("/")
            if named and namespace == self._namespace:
                self._heard[name] = time.monotonic(), status


def _read(text: str) -> str | float:
    try:
        value = int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text
    return value if math.isfinite(value) else text
