"""What every node shares: its timers, its subscriptions and its line on /diagnostics."""

import time
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from inspect import Signature
from typing import Any

from diagnostic_msgs.msg import DiagnosticStatus
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from sim2real_ros.ros import topics
from sim2real_ros.ros.cdr import write_diagnostics
from sim2real_ros.ros.dds import enlarge_socket_buffers
from sim2real_ros.ros.executor import UrgentEntities
from sim2real_ros.ros.names import NAMESPACE
from sim2real_ros.ros.sim_time import SimTime
from sim2real_ros.ros.topics import Topic

# rclpy's default handlers of QoS events are left out, since they double the cost of every wake-up.
# Their module was renamed after Humble.
events = import_module(
    "rclpy.event_handler" if find_spec("rclpy.event_handler") else "rclpy.qos_event"
)

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
_SWEEP_SECONDS = 0.1
# A simulator whose clock stands for longer (s) is reported.
_CLOCK_SECONDS = 5.0
Status = tuple[bytes, str, Mapping[str, object]]


class BaseNode(Node):  # type: ignore[misc]
    """A node that `sweeps` answers at once only to what it has made `urgent`, and to its alarms and
    quick timers. It turns to the rest at each `sweep`, and else within `_SWEEP_SECONDS`.
    """

    sweeps = False
    # The deployment's cores for control.
    cores: list[int] | None = None

    def __init__(self, name: str, parameters: bool = True) -> None:
        """Services for `parameters` add to the cost of every wake-up."""
        super().__init__(name, namespace=NAMESPACE, start_parameter_services=parameters)
        enlarge_socket_buffers()
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)
        self.urgent = UrgentEntities(self)
        # The time that its station is told.
        self.now: Callable[[], float] = time.monotonic
        if self.sweeps:
            self._sweeper = self.every(_SWEEP_SECONDS, self.sweep, urgent=True)
        self._diagnostics = self.advertise(topics.DIAGNOSTICS)
        self.every(1.0, self.publish_status)

    def status(self) -> Status:
        """The level, the summary and the values that go to /diagnostics."""
        raise NotImplementedError

    def may_exit(self) -> bool:
        """Asked again and again after the signal to end. It goes on taking messages meanwhile."""
        return True

    def close(self) -> None:
        """Runs on every exit but SIGKILL, while messages can still be sent."""

    def recover(self) -> None:
        """Runs while an exception from a callback is being handled. By default the node ends."""
        raise

    def follow_sim_time(self, patience: float) -> None:
        """Before any other subscription, so that the clock is read ahead of what it times."""
        if not self.get_parameter("use_sim_time").value:
            return
        simulated = SimTime(patience, time.monotonic())
        self.now = simulated.now

        def hear(message: Any) -> None:
            simulated.on_clock(message.clock.sec + message.clock.nanosec / 1e9, time.monotonic())

        def mind() -> None:
            if simulated.seconds_stalled(time.monotonic()) > _CLOCK_SECONDS:
                words = "use_sim_time is set, but /clock stands still. The wall's time is used."
                self.get_logger().warning(words, throttle_duration_sec=15)

        self.subscribe(topics.CLOCK, hear)
        self.every(1.0, mind)

    def destroy_subscription(self, subscription: Any) -> bool:
        self.urgent.remove(subscription)
        return super().destroy_subscription(subscription)

    def warn(self, words: str) -> None:
        self.get_logger().warning(words)

    def sweep_if_due(self) -> None:
        """Just after a tick, so that the timer's own sweep falls into none."""
        if (self._sweeper.time_until_next_call() or 0) < 0.55e9 * _SWEEP_SECONDS:
            self.sweep()

    def sweep(self) -> None:
        self._sweeper.reset()
        self.executor.sweep()

    def every(self, seconds: float, callback: Callable[[], object], urgent: bool = False) -> Any:
        """A timer that neither a step of the wall clock nor `use_sim_time` can stall."""

        def ring() -> None:
            callback()

        # Kilted works out the signature anew at every call, which costs more than most callbacks.
        ring.__signature__ = Signature()  # type: ignore[attr-defined]
        timer = self.create_timer(seconds, ring, clock=self._steady)
        self.urgent.timers += (timer,) * (urgent or seconds < _SWEEP_SECONDS)
        return timer

    def advertise(self, topic: Topic) -> Any:
        quiet = events.PublisherEventCallbacks(use_default_callbacks=False)
        return self.create_publisher(topic.type, topic.name, topic.qos, event_callbacks=quiet)

    def subscribe(
        self,
        topic: Topic,
        callback: Callable[[Any], object],
        raw: bool = False,
        urgent: bool = True,
    ) -> Any:
        def take(message: Any) -> None:
            # Others may be waiting behind it.
            self.executor.sweep()
            callback(message)

        quiet = events.SubscriptionEventCallbacks(use_default_callbacks=False)
        made = self.create_subscription(
            topic.type,
            topic.name,
            callback if urgent or topic.qos.depth == 1 else take,
            topic.qos,
            raw=raw,
            event_callbacks=quiet,
        )
        self.urgent.subscriptions += (made,) * urgent
        return made

    def publish_status(self) -> None:
        level, summary, values = self.status()
        name = self.get_fully_qualified_name()
        self._diagnostics.publish(write_diagnostics(time.time_ns(), level, name, summary, values))


class OneShotTimer:
    """Calls back once, at a time that can be put off."""

    def __init__(self, node: BaseNode, callback: Callable[[], object]) -> None:
        self._callback = callback
        self._timer = node.every(1.0, self._ring, urgent=True)
        self.set(None)

    def set(self, seconds: float | None) -> None:
        """From now; None calls it off."""
        if seconds is None:
            self._timer.cancel()
        else:
            self._timer.timer_period_ns = round(seconds * 1e9)
            self._timer.reset()

    def _ring(self) -> None:
        self.set(None)
        self._callback()
