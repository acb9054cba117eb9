"""The guard's states, and the only ways between them."""

from enum import Enum, auto


class State(Enum):
    """A walker is `standing` on its way to a stop. A stopped biped is still `balancing`."""

    STOPPED = "stopped"
    STARTING = "starting"
    ACTIVE = "active"
    STANDING = "standing"
    BALANCING = "balancing"
    FAULT = "fault"

    @staticmethod
    def named(name: str) -> "State":
        """A name that is not known is a fault."""
        return next((state for state in State if state.value == name), State.FAULT)

    @property
    def enabled(self) -> bool:
        return self not in (State.STOPPED, State.FAULT)

    @property
    def piloted(self) -> bool:
        """Whether the policy has the robot."""
        return self in (State.ACTIVE, State.STANDING, State.BALANCING)

    @property
    def public(self) -> str:
        """One of the four names that other programs know."""
        return {State.STANDING: State.ACTIVE, State.BALANCING: State.STOPPED}.get(self, self).value


class Event(Enum):
    ENABLE = auto()
    STARTED = auto()
    STAND = auto()
    BALANCE = auto()
    HALT = auto()
    FAULT = auto()
    RESET = auto()


_TRANSITIONS = {
    (State.STOPPED, Event.ENABLE): State.STARTING,
    (State.STARTING, Event.STARTED): State.ACTIVE,
    (State.ACTIVE, Event.STAND): State.STANDING,
    (State.STANDING, Event.BALANCE): State.BALANCING,
    (State.STANDING, Event.ENABLE): State.ACTIVE,
    (State.BALANCING, Event.ENABLE): State.ACTIVE,
    **{(state, Event.HALT): State.STOPPED for state in State if state.enabled},
    # From `stopped` too, while the robot is still braking.
    **{(state, Event.FAULT): State.FAULT for state in State},
    (State.FAULT, Event.RESET): State.STOPPED,
}


def after(state: State, event: Event) -> State:
    """An event that the table does not list changes nothing."""
    return _TRANSITIONS.get((state, event), state)
