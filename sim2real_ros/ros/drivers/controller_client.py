"""Asks one ros2_control controller for its parameters and its state, and never waits.

A controller has no lifecycle services. It announces each change of state on `~/transition_event`,
and only its manager can say what the state is now: through `list_controllers`, which needs
controller_manager_msgs, or from Jazzy on in /diagnostics.
"""

import math
import time
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.msg import TransitionEvent
from rcl_interfaces.srv import GetParameters
from rclpy.node import Node
from rclpy.parameter import parameter_value_to_python
from rclpy.serialization import deserialize_message
from rclpy.type_support import check_for_type_support

from sim2real_ros.ros.drivers.controller_checks import PARAMETERS
from sim2real_ros.ros.topics import DIAGNOSTICS, STREAM, Topic

# Takes a topic and a callback, and the keyword `raw`.
Subscribe = Callable[..., Any]
ACTIVE = "active"
# The state of an active controller that takes its commands from another controller.
CHAINED = "chained"
# Discovery can take one whole announcement period, which is 3 s in Fast DDS.
DISCOVERY_SECONDS = 4.0
# A response is lost if it is sent before discovery has finished both ways, so requests repeat.
_REPEAT_SECONDS = 1.0
# For this long after a transition event, a manager's report may be from before it.
_REPORT_AGE_SECONDS = 2.0
_LIST_TYPE = "controller_manager_msgs/srv/ListControllers"
_ACTIVITY = b"Controllers Activity"


@cache
def load_interfaces() -> Any:
    """Load the type supports, and return ListControllers, or None if it is not installed.

    Call this at start-up, since loading would stall a running guard.
    """
    check_for_type_support(TransitionEvent)
    if not find_spec("controller_manager_msgs"):
        return None
    service = import_module("controller_manager_msgs.srv").ListControllers
    check_for_type_support(service)
    return service


class ControllerClient:
    """What is known of the controller whose node has the fully qualified name `path`.

    Attributes:
        state: Its lifecycle state, such as "active", or `CHAINED`. None while it is unknown.
        parameters: Its answer for each of `PARAMETERS` so far; None if it has no such parameter.
    """

    def __init__(
        self, node: Node, subscribe: Subscribe, path: str, on_state: Callable[[], object]
    ) -> None:
        """`on_state` is called whenever the state is heard."""
        self.path = path
        self._node = node
        self._subscribe = subscribe
        self._on_state = on_state
        self._namespace, _, self._name = path.rpartition("/")
        self._parameter_client: Any = node.create_client(GetParameters, f"{path}/get_parameters")
        self._manager_client: Any = None
        self._diagnostics: Any = None
        self._trusts_diagnostics = False
        self._requests: dict[Any, Any] = {}  # the client of each future
        self._events = Topic(f"{path}/transition_event", TransitionEvent, STREAM)
        subscribe(self._events, self._on_transition)
        self.restart()

    def restart(self) -> None:
        """Forget every answer, as the controller has been loaded anew."""
        self.state: str | None = None
        self.parameters: dict[str, Any] = {}
        self._found_at = time.monotonic()
        self._asked_at = self._transition_at = -math.inf
        self._drop_requests()

    @property
    def is_managed(self) -> bool:
        """Whether it has a lifecycle, as every controller of ros2_control has."""
        return bool(self._node.count_publishers(self._events.name))

    @property
    def answered(self) -> bool:
        """Whether it has said all that it can be asked."""
        discovering = time.monotonic() - self._found_at < DISCOVERY_SECONDS
        if len(self.parameters) < len(PARAMETERS) and (
            discovering or self._parameter_client.service_is_ready()
        ):
            return False
        if self.state is not None or not self.is_managed:
            return True
        return not (discovering or self._manager_is_ready())

    def ask(self) -> None:
        """Send whatever requests are due. Call this several times a second."""
        now = time.monotonic()
        if self._requests and now - self._asked_at < _REPEAT_SECONDS:
            return
        self._drop_requests()
        self._asked_at = now
        if self._parameter_client.service_is_ready():
            # One request each, since an undeclared name would empty the whole response.
            for name in set(PARAMETERS) - self.parameters.keys():
                self._request_parameter(name)
        if self.state != ACTIVE or now - self._transition_at < 2 * _REPORT_AGE_SECONDS:
            self._ask_manager()

    def _request_parameter(self, name: str) -> None:
        def on_response(response: Any) -> None:
            self.parameters[name] = next(map(parameter_value_to_python, response.values), None)

        self._call(self._parameter_client, GetParameters.Request(names=[name]), on_response)

    def _ask_manager(self) -> None:
        if not self.is_managed:
            return
        if not self._manager_client:
            self._find_manager()
        if self._manager_is_ready():
            request = self._manager_client.srv_type.Request()
            self._call(self._manager_client, request, self._on_controller_list)

    def _find_manager(self) -> None:
        """Create a client of its manager's `list_controllers`, or else listen to /diagnostics."""
        graph = self._node.get_service_names_and_types()
        services = [name for name, types in graph if _LIST_TYPE in types]
        own = [name for name in services if name.rsplit("/", 2)[0] == self._namespace]
        if len(own) == 1 and (service := load_interfaces()):
            self._manager_client = self._node.create_client(service, own[0])
        # A status names no namespace, so that of another manager could not be told from this one's.
        self._trusts_diagnostics = len(services) <= 1 and not self._manager_client
        if self._trusts_diagnostics and not self._diagnostics:
            self._diagnostics = self._subscribe(DIAGNOSTICS, self._on_diagnostics, raw=True)

    def _manager_is_ready(self) -> bool:
        return bool(self._manager_client and self._manager_client.service_is_ready())

    def _call(self, client: Any, request: Any, on_response: Callable[[Any], object]) -> None:
        def on_done(future: Any) -> None:
            if self._requests.pop(future, None):
                on_response(future.result())

        future = client.call_async(request)
        self._requests[future] = client
        future.add_done_callback(on_done)

    def _drop_requests(self) -> None:
        while self._requests:
            future, client = self._requests.popitem()
            client.remove_pending_request(future)

    def _on_transition(self, event: TransitionEvent) -> None:
        self._transition_at = time.monotonic()
        self.state = event.goal_state.label
        self._on_state()

    def _on_controller_list(self, response: Any) -> None:
        for controller in response.controller:
            if controller.name == self._name:
                self._on_report(CHAINED if controller.is_chained else controller.state)

    def _on_diagnostics(self, content: bytes) -> None:
        if self.state == ACTIVE or not self._trusts_diagnostics or _ACTIVITY not in content:
            return
        for status in deserialize_message(content, DiagnosticArray).status:
            for entry in status.values if status.name.encode().endswith(_ACTIVITY) else []:
                if entry.key == f"{self._name}.state":
                    self._on_report(entry.value)

    def _on_report(self, state: str) -> None:
        if time.monotonic() - self._transition_at > _REPORT_AGE_SECONDS:
            self.state = state
            self._on_state()
