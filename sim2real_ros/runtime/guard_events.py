"""The events that only the guard receives. Those that pass between runtimes are in events.py."""

from collections.abc import Mapping
from typing import Any

from sim2real_ros.runtime.events import Event


class Poll(Event, kind="poll"):
    """A timer has fired: check the deadlines, and send what is due. The watchdog takes it too."""


class Interpolate(Event, kind="interpolate"):
    """The timer of `control.rate` has fired: send a command between two setpoints."""


class Enable(Event, kind="enable"):
    """The operator, or autostart, asks to start the robot."""


class Stop(Event, kind="stop"):
    """The operator asks for an ordinary stop, in which a walker first comes to a stand."""


class Halt(Event, kind="halt"):
    """The operator asks to take the robot from the policy at once."""


class Reset(Event, kind="reset"):
    """The operator asks to clear the latched fault."""


class Shutdown(Event, kind="shutdown"):
    """The guard's process is ending. It is repeated until the robot's stop has been sent."""


class GuardError(Event, kind="error"):
    """A callback of the guard raised an exception."""


class GuardStalled(Event, kind="stalled"):
    """The guard's process did not run for a while, and is running again."""

    since: float  # s, on the runtime's clock
    heartbeat_age: float  # s since the guard last sent a heartbeat


class EstopSignal(Event, kind="estop"):
    """A message on one of the emergency stop topics."""

    topic: str
    pressed: bool


class EstopLost(Event, kind="estop_lost"):
    """One of `inputs.estop` has lost its publisher, or at the start is yet to be heard."""

    topic: str


class ControllerReported(Event, kind="controller"):
    """The controller behind a command topic has become active, or is inactive or gone."""

    topic: str
    active: bool


class DeadmanSignal(Event, kind="deadman"):
    """A message on the dead-man switch's topic."""

    held: bool


class SecondWriter(Event, kind="second_writer"):
    """Another program has published a command on this topic of the robot."""

    topic: str


class LimitsChanged(Event, kind="limits"):
    """New values for some keys of the deployment's `limits`, set through ROS parameters."""

    changes: Mapping[str, Any]


class ReleaseChecked(Event, kind="release"):
    """The parts that differ from the release manifest. None if the deployment has no manifest."""

    differences: list[str] | None


# The operator's requests, by the name of their service.
REQUESTS: dict[str, Event] = {event.kind: event for event in (Enable(), Stop(), Halt(), Reset())}
