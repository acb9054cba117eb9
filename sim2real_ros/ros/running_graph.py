"""Operating a running graph, for the commands and for scripts.

Importing rclpy takes longer than a stop may, so it is imported only by a request that needs it.
`stop` and `halt` do not, if the guard is on this machine. `enable` does, so it notes the guard's
count of stops first, and gives way to any later stop.
"""

import os
import sys
import time
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.ros import names
from sim2real_ros.ros.graph_status import summarise_status
from sim2real_ros.ros.isolation import configured_domain
from sim2real_ros.ros.local_stop import request_stop, stop_count

if TYPE_CHECKING:
    from sim2real_ros.ros.client import Answer, GraphClient

TIMEOUT_SECONDS = 10
SNAPSHOT_TIMEOUT_SECONDS = 45
# The policy node has its own time limit on each step of a swap, and always answers.
_SWAP_TIMEOUT_SECONDS = 86400.0
_ROLLBACK_TIMEOUT_SECONDS = 60.0
# Each node publishes its status once a second, so this is long enough to receive all of them.
_COLLECT_SECONDS = 1.5
_REFRESH_SECONDS = 0.5
_STATES = ("stopped", "starting", "active", "fault")
_OVERTAKEN = "A stop came after this enable was entered, so the robot is stopped. Enable it again."
_STATE_UNKNOWN = ", so the robot's state is unknown"
_POLICY_UNKNOWN = ", so see 'sim2real status' for the live policy"


class GraphError(Exception):
    """A running graph did not do what was asked. The message says why."""


class RefusedError(GraphError):
    """A node refused the request."""


class NoAnswerError(GraphError):
    """No answer came in time. The request may still have been carried out."""


class RunningGraph:
    """A connection to a running graph. Use it as a context manager, or `close` it.

    It has a ROS context of its own. Each method blocks, and raises GraphError if it fails. Use it
    from one thread, except for `stop` and `halt`, which any thread may call at any time.

    Args:
        namespace: The graph's namespace.
        timeout: How long (s) to wait for a node to answer.
    """

    def __init__(self, namespace: str = names.NAMESPACE, timeout: float = TIMEOUT_SECONDS) -> None:
        configured_domain()
        if not timeout > 0:
            raise InputError(f"the timeout is {timeout}. Give a number of seconds above 0.")
        self._namespace = names.absolute_namespace(namespace)
        self._timeout = timeout
        self._connection = ExitStack()

    def __enter__(self) -> "RunningGraph":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the connection. The robot goes on as it is."""
        self._connection.close()
        vars(self).pop("_client", None)

    def status(self) -> dict[str, Any]:
        """Return what `sim2real status --json` prints."""
        with closing(self.watch()) as statuses:
            return next(statuses)

    def watch(self) -> Generator[dict[str, Any], None, None]:
        """Yield the status twice a second."""
        from sim2real_ros.ros.client import StatusMonitor

        client = self._client
        with closing(StatusMonitor(client)) as monitor:
            if not client.wait(monitor.nodes, self._timeout):
                raise self._no_answer("graph")
            client.wait(lambda: {"guard", "policy"} <= monitor.nodes().keys(), self._timeout / 2)
            client.wait(lambda: False, _COLLECT_SECONDS)
            while True:
                status = summarise_status(monitor.state, monitor.nodes(), self._namespace)
                yield status | {"time": round(time.time(), 3)}
                client.wait(lambda: False, _REFRESH_SECONDS)

    def wait_for(self, state: str, timeout: float = 60.0) -> None:
        """Wait until the guard is in this state. Raise GraphError on a fault or after `timeout`."""
        from sim2real_ros.ros.client import StatusMonitor

        if state not in _STATES:
            raise InputError(f"there is no state '{state}'. {suggest(state, _STATES)}")
        with closing(StatusMonitor(self._client)) as monitor:
            self._client.wait(lambda: monitor.state in (state, "fault"), timeout)
        if monitor.state is None:
            raise self._no_answer("guard", _STATE_UNKNOWN)
        if monitor.state == "fault" and state != "fault":
            fault = self.status()["fault"]
            raise GraphError(f"The robot has faulted: {fault['cause'] if fault else 'since reset'}")
        if monitor.state != state:
            raise GraphError(f"The robot is {monitor.state}, and not {state}, after {timeout:g} s.")

    def enable(self) -> str:
        """Let the robot move, if the self-test passes. Return the guard's state, as all four do."""
        answer = None
        with suppress(TimeoutError):
            answer = self._enable_unless_stopped()
        return self._check(answer, "guard", _STATE_UNKNOWN)

    def stop(self) -> str:
        """Stop the robot and hold it; a walker first comes to a stand. This is no e-stop."""
        return self._stop("stop")

    def halt(self) -> str:
        """Stop without waiting for a walker to stand."""
        return self._stop("halt")

    def reset(self) -> str:
        """Clear a fault whose cause is gone. The robot stays stopped."""
        return self._check(self._client.call_guard("reset", self._timeout), "guard", _STATE_UNKNOWN)

    def swap(self, bundle: str | Path, force: bool = False) -> str:
        """Make a bundle the live policy, with `force` even if it is far from the present one."""
        name = _bundle_parameter(bundle)
        values = {names.POLICY_PARAMETER: name, names.FORCE_PARAMETER: force}
        probation = self._set_policy_values(values)
        return f"{name} is live. {probation}".strip()

    def shadow(self, bundle: str | Path | None) -> str:
        """Run a bundle beside the live policy, with no control. None ends the shadow."""
        name = _bundle_parameter(bundle or "")
        self._set_policy_values({names.SHADOW_PARAMETER: name})
        return f"{name} is the shadow." if name else "There is no shadow now."

    def roll_back(self) -> str:
        """Go back to the previous policy."""
        answer = self._client.roll_back(self._timeout, _ROLLBACK_TIMEOUT_SECONDS)
        return self._check(answer, "policy node", _POLICY_UNKNOWN)

    def parameters(self) -> dict[str, Any]:
        """Return the parameters of the guard and the policy node, by name."""
        parameters: dict[str, Any] = {}
        for node in ("guard", "policy"):
            if (values := self._client.get_parameters(node, self._timeout)) is None:
                raise self._no_answer(f"{node} node")
            parameters |= values
        return parameters

    def set_parameter(self, name: str, value: Any) -> None:
        """Set one parameter, on whichever node has it."""
        if name.startswith("limits."):
            self._check(self._client.set_parameters("guard", {name: value}, self._timeout), "guard")
        else:
            self._set_policy_values({name: value})

    def snapshot(self, timeout: float = SNAPSHOT_TIMEOUT_SECONDS) -> Path:
        """Write an incident of the seconds around now, and return its folder once it is whole."""
        return Path(self._check(self._client.request_snapshot(timeout), "recorder"))

    def new_history(self) -> str:
        """Let the next episodes define the robot's usual performance."""
        return self._check(self._client.request_new_history(self._timeout), "recorder")

    @cached_property
    def _client(self) -> "GraphClient":
        return self._connection.enter_context(self._connect())

    def _connect(self) -> "GraphClient":
        from sim2real_ros.ros.client import GraphClient

        return GraphClient(self._namespace)

    def _set_policy_values(self, values: dict[str, Any]) -> str:
        loads = values.keys() & {names.POLICY_PARAMETER, names.SHADOW_PARAMETER}
        seconds = _SWAP_TIMEOUT_SECONDS if loads else self._timeout
        answer = self._client.set_parameters("policy", values, self._timeout, seconds)
        return self._check(answer, "policy node", _POLICY_UNKNOWN if loads else "")

    def _enable_unless_stopped(self) -> "Answer":
        count = stop_count(self._namespace, self._timeout)

        def overtaken() -> bool:
            return stop_count(self._namespace, self._timeout) != count

        answer = self._client.call_guard("enable", self._timeout, overtaken)
        if not overtaken():
            return answer
        # DDS may have held the enable back until after that stop.
        return (False, _OVERTAKEN) if request_stop("stop", self._namespace, self._timeout) else None

    def _stop(self, verb: str) -> str:
        """Never use `_client`, on which another thread may be waiting."""
        try:
            local = request_stop(verb, self._namespace, self._timeout)
        except TimeoutError:
            raise self._no_answer("guard", _STATE_UNKNOWN) from None
        if local is None:
            with self._connect() as client:
                return self._check(client.call_guard(verb, self._timeout), "guard", _STATE_UNKNOWN)
        if local.simulated and os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") != "LOCALHOST":
            print(self._stop_other_machines(verb), file=sys.stderr)
        return self._check((local.success, local.message), "guard")

    def _stop_other_machines(self, verb: str) -> str:
        """Pass a stop on to any real guard with a local simulator's namespace. Return a note."""
        note = "This answer is from the simulated robot on this machine."
        try:
            connection = self._connect()
        except ImportError:
            return f"{note} No robot on another was asked, since ROS 2 is not sourced."
        with connection as client:
            client.stop_every_guard(verb)
        others = f"The {verb} also went to any guard that was found on another; check its robot."
        return f"{note} {others}"

    def _check(self, answer: "Answer", node: str, consequence: str = "") -> str:
        """Return the message of an answer, and raise GraphError unless it is a success."""
        if answer is None:
            raise self._no_answer(node, consequence)
        success, message = answer
        if not success:
            raise RefusedError(message)
        return message

    def _no_answer(self, node: str, consequence: str = "") -> NoAnswerError:
        return NoAnswerError(describe_silence(node, self._namespace, consequence))


def describe_silence(node: str, namespace: str, consequence: str = "") -> str:
    """Return the message for a node of a running graph that did not answer."""
    return (
        f"No {node} answered in {namespace} on ROS_DOMAIN_ID {configured_domain() or 0}"
        f"{consequence}. Use the command that the graph printed when it started. "
        "A graph on another machine needs allow_remote: true in its deployment."
    )


def _bundle_parameter(bundle: str | Path) -> str:
    """Make a folder that exists here absolute, since the node has another working directory."""
    name = str(bundle)
    if not name.isprintable():
        raise InputError(f"{name!r} has characters that no parameter can hold. Rename it.")
    try:
        return str(Path(name).absolute()) if name and Path(name).is_dir() else name
    except OSError:
        return name
