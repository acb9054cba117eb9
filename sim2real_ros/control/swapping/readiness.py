"""Why the running robot cannot give a newcomer what it needs."""

from sim2real_ros.control.swapping.seat import Seat
from sim2real_ros.control.tick import PolicyLoop
from sim2real_ros.robot.wiring import JointAssembler
from sim2real_ros.safety.machine import State
from sim2real_ros.safety.self_test import SLOWEST_SOURCE


def unmet_need(seat: Seat, loop: PolicyLoop, assembler: JointAssembler, now: float) -> str | None:
    interval, period = loop.latency.clock.interval, seat.traits.period
    if not (interval or loop.state.enabled):
        # No driver is up yet, and the guard's self-test will have the last word.
        return None
    if period < loop.crew.period and interval > SLOWEST_SOURCE * period:
        return (
            f"it runs at {1 / period:g} Hz, and joint states come at {1 / interval:.0f} Hz. "
            "Publish them faster"
        )
    if absent := assembler.unreported(seat.needs.fields):
        return "it observes the {} of '{}', which the driver does not report".format(*absent)
    for source in loop.lacking(seat.needs, now):
        if loop.state.enabled or source not in loop.crew.live.needs.sources:
            topic = seat.needs.sources[source]
            return f"it needs the {source}, and nothing usable comes on {topic}. Publish that"
    if loop.state in (State.STANDING, State.BALANCING) and not seat.traits.steered:
        return "it takes no command to stand, and the robot was told to stop. Halt it first"
    return None
