"""The base class of every node: its timers, subscriptions and status on /diagnostics."""

import time
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from inspect import Signature
from typing import Any, ClassVar

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from sim2real_ros.ros import topics
from sim2real_ros.ros.cdr import write_diagnostics
from sim2real_ros.ros.dds import enlarge_socket_buffers
from sim2real_ros.ros.executor import UrgentEntities
from sim2real_ros.ros.local_only import drop_remote_packets, socket_ids
from sim2real_ros.ros.names import NAMESPACE
from sim2real_ros.ros.sim_time import SimTime
from sim2real_ros.ros.topics import Topic

# This module was renamed after Humble.
qos_events = import_module(
    "rclpy.event_handler" if find_spec("rclpy.event_handler") else "rclpy.qos_event"
)

OK = DiagnosticStatus.OK
WARN = DiagnosticStatus.WARN
ERROR = DiagnosticStatus.ERROR
# A diagnostic level, a one-line summary, and named values.
Status = tuple[bytes, str, Mapping[str, object]]
_SWEEP_SECONDS = 0.1
# Just after a tick, a sweep that is due within this time runs early.
_EARLY_SWEEP_NANOSECONDS = 0.55e9 * _SWEEP_SECONDS
_CLOCK_WARNING_SECONDS = 5.0


class BaseNode(Node):  # type: ignore[misc]
    """An rclpy node with cheap wake-ups, steady timers, and a status that it reports every second.

    Each entity that an executor waits on slows every wake-up. A node that sets `sweeps` therefore
    waits only on its urgent subscriptions, services and timers. It handles all the others in a
    "sweep", one pass over everything, which runs at least every 0.1 s. Publishers and subscriptions
    omit rclpy's default QoS event handlers, which would double the cost of a wake-up.

    Attributes:
        sweeps: Whether work that is not urgent waits for a sweep.
        local_only: Whether this process's nodes take no packets from other machines.
        cores: The CPU cores that the deployment reserves for control, if any.
        refusal: Set it to end the node over bad input that it finds only while it runs.
        urgent: The entities that the executor always waits on.
        sweep_callbacks: Called at each sweep, for work that no ROS entity signals.
        now: The clock (s) for the node's runtime: monotonic, or simulated under `use_sim_time`.
    """

    sweeps = False
    local_only: ClassVar[bool] = False
    cores: list[int] | None = None
    refusal: str | None = None

    def __init__(self, name: str, parameters: bool = True) -> None:
        """Set `parameters` to false to omit the parameter services, and their cost."""
        sockets_before_dds = socket_ids()
        super().__init__(name, namespace=NAMESPACE, start_parameter_services=parameters)
        if self.local_only:
            drop_remote_packets(sockets_before_dds)
        enlarge_socket_buffers()
        self._steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        self.urgent = UrgentEntities(self)
        self.sweep_callbacks: list[Callable[[], object]] = []
        self.now: Callable[[], float] = time.monotonic
        if self.sweeps:
            self._sweep_timer = self.every(_SWEEP_SECONDS, self.sweep, urgent=True)
        self._diagnostics = self.advertise(topics.DIAGNOSTICS)
        self.every(1.0, self.publish_status)

    def status(self) -> Status:
        """Return the level, summary and values for /diagnostics."""
        raise NotImplementedError

    def may_exit(self) -> bool:
        """Whether the node may end. After a stop signal it keeps spinning until this is true."""
        return True

    def close(self) -> None:
        """Finish up, on every exit but SIGKILL, while messages can still be sent."""

    def on_suspend(self) -> None:
        """React to Ctrl-Z, or a suspended launcher. The node itself keeps running."""

    def recover(self) -> None:
        """Handle the exception that a callback has just raised. By default the node ends."""
        raise

    def follow_sim_time(self, max_pause: float) -> None:
        """Make `now` follow /clock, if `use_sim_time` is set; see `SimTime` for `max_pause` (s).

        Call this before subscribing to anything else, so that /clock is read ahead of the
        messages that it times.
        """
        if not self.get_parameter("use_sim_time").value:
            return
        sim_time = SimTime(max_pause, time.monotonic())
        self.now = sim_time.now

        def on_clock(message: Any) -> None:
            sim_time.on_clock(message.clock.sec + message.clock.nanosec / 1e9, time.monotonic())

        def warn_if_stalled() -> None:
            if sim_time.seconds_stalled(time.monotonic()) > _CLOCK_WARNING_SECONDS:
                warning = "use_sim_time is set, but /clock stands still. Wall time is used."
                self.get_logger().warning(warning, throttle_duration_sec=15)

        self.subscribe(topics.CLOCK, on_clock)
        self.every(1.0, warn_if_stalled)

    def destroy_subscription(self, subscription: Any) -> bool:
        """Destroy a subscription, and stop waiting on it."""
        self.urgent.remove(subscription)
        return super().destroy_subscription(subscription)

    def warn(self, message: str) -> None:
        """Log a warning."""
        self.get_logger().warning(message)

    def sweep_if_due(self) -> None:
        """Sweep now if a sweep is nearly due. Call it after a tick, so that none delays a tick."""
        if (self._sweep_timer.time_until_next_call() or 0) < _EARLY_SWEEP_NANOSECONDS:
            self.sweep()

    def sweep(self) -> None:
        """Make the executor's next wait include the entities that are not urgent."""
        self._sweep_timer.reset()
        self.executor.sweep()
        for callback in self.sweep_callbacks:
            callback()

    def after(self, seconds: float, callback: Callable[[], object]) -> None:
        """Call the callback once, this long from now. The timer costs nothing afterwards."""

        def fire() -> None:
            self.urgent.remove(timer)
            self.destroy_timer(timer)
            callback()

        timer = self.every(seconds, fire, urgent=True)

    def every(self, seconds: float, callback: Callable[[], object], urgent: bool = False) -> Any:
        """Create a timer that neither a step of the wall clock nor `use_sim_time` can stall.

        A timer with a period shorter than that of the sweeps is always urgent.
        """

        def on_timer() -> None:
            callback()

        # Kilted inspects the signature at every call, which costs more than most callbacks do.
        on_timer.__signature__ = Signature()  # type: ignore[attr-defined]
        timer = self.create_timer(seconds, on_timer, clock=self._steady_clock)
        if urgent or seconds < _SWEEP_SECONDS:
            self.urgent.timers += (timer,)
        return timer

    def advertise(self, topic: Topic) -> Any:
        """Create a publisher."""
        no_events = qos_events.PublisherEventCallbacks(use_default_callbacks=False)
        return self.create_publisher(topic.type, topic.name, topic.qos, event_callbacks=no_events)

    def subscribe(
        self,
        topic: Topic,
        callback: Callable[[Any], object],
        raw: bool = False,
        urgent: bool = True,
    ) -> Any:
        """Create a subscription. If `raw`, the callback gets each message's serialised bytes."""

        def drain_queue(message: Any) -> None:
            # A sweep takes one message, and more may be queued behind it.
            self.executor.sweep()
            callback(message)

        subscription = self.create_subscription(
            topic.type,
            topic.name,
            callback if urgent or topic.qos.depth == 1 else drain_queue,
            topic.qos,
            raw=raw,
            event_callbacks=qos_events.SubscriptionEventCallbacks(use_default_callbacks=False),
        )
        if urgent:
            self.urgent.subscriptions += (subscription,)
        return subscription

    def publish_status(self) -> None:
        """Publish `status` on /diagnostics."""
        level, summary, values = self.status()
        name = self.get_fully_qualified_name()
        self._diagnostics.publish(write_diagnostics(time.time_ns(), level, name, summary, values))


class OneShotTimer:
    """An urgent timer that fires once each time that it is set."""

    def __init__(self, node: BaseNode, callback: Callable[[], object]) -> None:
        self._callback = callback
        self._timer = node.every(1.0, self._fire, urgent=True)
        self.set(None)

    def set(self, seconds: float | None) -> None:
        """Fire this long from now, in place of any earlier setting. None cancels the timer."""
        if seconds is None:
            self._timer.cancel()
        else:
            self._timer.timer_period_ns = round(seconds * 1e9)
            self._timer.reset()

    def _fire(self) -> None:
        self.set(None)
        self._callback()
