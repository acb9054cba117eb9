"""The guard's states, and the transitions between them."""

from enum import Enum, auto

from sim2real_ros.core.state import snapshot_state


@snapshot_state("guard_state")
class GuardState(Enum):
    """The state of the guard, which decides who commands the robot."""

    STOPPED = "stopped"
    STARTING = "starting"  # the ramp to the default pose, and the delay probe
    ACTIVE = "active"  # the policy runs
    STANDING = "standing"  # a walker's policy brings it to a stand before the stop
    BALANCING = "balancing"  # a stopped biped's policy keeps it up
    FAULT = "fault"

    @staticmethod
    def from_name(name: str) -> "GuardState":
        """Return the state with this value, or `FAULT` if there is none."""
        return next((state for state in GuardState if state.value == name), GuardState.FAULT)

    @property
    def enabled(self) -> bool:
        """Whether the start ramp or the policy commands the robot."""
        return self not in (GuardState.STOPPED, GuardState.FAULT)

    @property
    def policy_in_control(self) -> bool:
        """Whether the policy's setpoints are followed."""
        return self in (GuardState.ACTIVE, GuardState.STANDING, GuardState.BALANCING)

    @property
    def public_name(self) -> str:
        """The name on the public state topic: stopped, starting, active or fault."""
        return {"standing": "active", "balancing": "stopped"}.get(self.value, self.value)


class Trigger(Enum):
    """A cause for the guard to change its state."""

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


def next_state(state: GuardState, trigger: Trigger) -> GuardState:
    """Return the state after a trigger. A pair that the table does not list changes nothing."""
    return _TRANSITIONS.get((state, trigger), state)
