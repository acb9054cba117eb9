"""How far a policy that runs beside the live one is from it."""

from typing import Any

import numpy as np

from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime.deployed_policy import DeployedPolicy, Proposal, ShadowInput
from sim2real_ros.safety.limits import SafetyLimits

# A difference of speed counts as the way (rad) that it would make in this time, in s.
_HORIZON = 0.15
_LIMP = 1e-9


def target_difference(
    limits: SafetyLimits, cue: ShadowInput, live: Proposal, seat: DeployedPolicy, other: Proposal
) -> Vector:
    """For each joint, in rad; an effort as a share of its limit. A gripper does not count.

    With other gains it is the difference of the torques, over the lower stiffness. Targets that
    move by steps from the last one stay near each other on any one tick, so their speeds are used.
    """
    joints, by = cue.observation.joints, limits.servo.mode_masks
    before, own = (each.for_gains(live.servo, joints).position for each in (cue.last_sent, other))
    speeds = (own - before) / other.seconds - (live.position - before) / live.seconds
    stiffer = np.maximum(
        live.servo.active_stiffness / np.maximum(other.servo.active_stiffness, _LIMP), 1
    )
    integrating = cue.integrating | seat.integrating
    apart = np.where(integrating, _HORIZON * speeds * seat.stepped, stiffer * (own - live.position))
    if live.drive is not None and other.drive is not None:
        unit = np.where(by["effort"], 1 / limits.effort, _HORIZON)
        apart = np.where(by["position"], apart, unit * (other.drive - live.drive))
    return np.abs(apart) * ~(limits.grips | by["passive"])


# A policy that only proposes. Nothing of it reaches the robot or the live policy.


def step_shadow(
    seat: DeployedPolicy, limits: SafetyLimits, cue: ShadowInput, live: Proposal
) -> dict[str, Any] | None:
    """What it would have sent, and how far that is from `live`. None if that is not finite."""
    try:
        proposal = seat.step_standby(cue)
    except Exception as error:  # A plug-in's term may raise anything.
        seat.enter_standby()
        return {"problem": f"it failed on the robot's inputs ({error})"}
    if not proposal.finite:
        seat.enter_standby()
        return {"problem": "its output is not finite"}
    if not live.finite:
        return None
    apart = target_difference(limits, cue, live, seat, proposal)
    return {
        "difference": float(apart.max()),
        "joint": limits.joints[apart.argmax()],
        "targets": limits.servo.commanded_values(proposal.position, proposal.drive).tolist(),
    }
