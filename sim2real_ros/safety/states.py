"""The guard's states, and the only ways between them."""

from enum import Enum, auto


class GuardState(Enum):
    """A walker is `standing` on its way to a stop. A stopped biped is still `balancing`."""

    STOPPED = "stopped"
    STARTING = "starting"
    ACTIVE = "active"
    STANDING = "standing"
    BALANCING = "balancing"
    FAULT = "fault"

    @staticmethod
    def from_name(name: str) -> "GuardState":
        """A name that is not known is a fault."""
        return next((state for state in GuardState if state.value == name), GuardState.FAULT)

    @property
    def enabled(self) -> bool:
        return self not in (GuardState.STOPPED, GuardState.FAULT)

    @property
    def policy_in_control(self) -> bool:
        """Whether the policy has the robot."""
        return self in (GuardState.ACTIVE, GuardState.STANDING, GuardState.BALANCING)

    @property
    def public_name(self) -> str:
        """One of the four names that other programs know."""
        return {
            GuardState.STANDING: GuardState.ACTIVE,
            GuardState.BALANCING: GuardState.STOPPED,
        }.get(self, self).value


class Trigger(Enum):
    ENABLE = auto()
    STARTED = auto()
    STAND = auto()
    BALANCE = auto()
    HALT = auto()
    FAULT = auto()
    RESET = auto()


_TRANSITIONS = {
    (GuardState.STOPPED, Trigger.ENABLE): GuardState.STARTING,
    (GuardState.STARTING, Trigger.STARTED): GuardState.ACTIVE,
    (GuardState.ACTIVE, Trigger.STAND): GuardState.STANDING,
    (GuardState.STANDING, Trigger.BALANCE): GuardState.BALANCING,
    (GuardState.STANDING, Trigger.ENABLE): GuardState.ACTIVE,
    (GuardState.BALANCING, Trigger.ENABLE): GuardState.ACTIVE,
    **{(state, Trigger.HALT): GuardState.STOPPED for state in GuardState if state.enabled},
    # From `stopped` too, while the robot is still braking.
    **{(state, Trigger.FAULT): GuardState.FAULT for state in GuardState},
    (GuardState.FAULT, Trigger.RESET): GuardState.STOPPED,
}


def next_state(state: GuardState, event: Trigger) -> GuardState:
    """An event that the table does not list changes nothing."""
    return _TRANSITIONS.get((state, event), state)
