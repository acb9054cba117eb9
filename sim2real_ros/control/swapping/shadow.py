"""A policy that only proposes. Nothing of it reaches the robot or the live policy."""

from typing import Any

from sim2real_ros.control.swapping.disagreement import difference
from sim2real_ros.control.swapping.proposal import Proposal
from sim2real_ros.control.swapping.seat import Cue, Seat
from sim2real_ros.safety.limits import SafetyLimits


def shadow_step(
    seat: Seat, limits: SafetyLimits, cue: Cue, live: Proposal
) -> dict[str, Any] | None:
    """What it would have sent, and how far that is from `live`. None if that is not finite."""
    try:
        proposal = seat.keep_up(cue)
    except Exception as error:  # A plug-in's term may raise anything.
        seat.rest()
        return {"problem": f"it failed on the robot's inputs ({error})"}
    if not proposal.finite:
        seat.rest()
        return {"problem": "its output is not finite"}
    if not live.finite:
        return None
    apart = difference(limits, cue, live, seat, proposal)
    return {
        "difference": float(apart.max()),
        "joint": limits.joints[apart.argmax()],
        "targets": limits.servo.demand(proposal.position, proposal.drive).tolist(),
    }
