"""Why the running robot cannot give a newcomer what it needs."""

from typing import TYPE_CHECKING

from sim2real_ros.robot.joint_mapping import JointStateAssembler
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.safety.self_test import MAX_SOURCE_PERIODS
from sim2real_ros.safety.states import GuardState

if TYPE_CHECKING:
    from sim2real_ros.runtime.policy_runtime import PolicyLoop


def unmet_requirement(
    seat: DeployedPolicy, loop: "PolicyLoop", assembler: JointStateAssembler, now: float
) -> str | None:
    interval, period = loop.latency.clock.interval, seat.profile.period
    if not (interval or loop.guard_state.enabled):
        # No driver is up yet, and the guard's self-test will have the last word.
        return None
    if period < loop.swaps.period and interval > MAX_SOURCE_PERIODS * period:
        return (
            f"it runs at {1 / period:g} Hz, and joint states come at {1 / interval:.0f} Hz. "
            "Publish them faster"
        )
    if absent := assembler.unreported_field(seat.required_inputs.fields):
        return "it observes the {} of '{}', which the driver does not report".format(*absent)
    for source in loop.lacking(seat.required_inputs, now):
        if loop.guard_state.enabled or source not in loop.swaps.live.required_inputs.sources:
            topic = seat.required_inputs.sources[source]
            return f"it needs the {source}, and nothing usable comes on {topic}. Publish that"
    if (
        loop.guard_state in (GuardState.STANDING, GuardState.BALANCING)
        and not seat.profile.takes_velocity
    ):
        return "it takes no command to stand, and the robot was told to stop. Halt it first"
    return None
