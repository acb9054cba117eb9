"""The guard's states, and the only ways between them."""

from enum import Enum, auto


class State(Enum):
    STOPPED = "stopped"
    STARTING = "starting"
    ACTIVE = "active"
    FAULT = "fault"

    @property
    def enabled(self) -> bool:
        return self in (State.STARTING, State.ACTIVE)


class Event(Enum):
    ENABLE = auto()
    STARTED = auto()
    STOP = auto()
    FAULT = auto()
    RESET = auto()


_TRANSITIONS = {
    (State.STOPPED, Event.ENABLE): State.STARTING,
    (State.STARTING, Event.STARTED): State.ACTIVE,
    (State.STARTING, Event.STOP): State.STOPPED,
    (State.ACTIVE, Event.STOP): State.STOPPED,
    (State.STARTING, Event.FAULT): State.FAULT,
    (State.ACTIVE, Event.FAULT): State.FAULT,
    (State.FAULT, Event.RESET): State.STOPPED,
}


def after(state: State, event: Event) -> State:
    """An event that the table does not list changes nothing."""
    return _TRANSITIONS.get((state, event), state)
