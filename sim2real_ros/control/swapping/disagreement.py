"""How far a policy that runs beside the live one is from it."""

import numpy as np

from sim2real_ros.control.swapping.proposal import Proposal
from sim2real_ros.control.swapping.seat import Cue, Seat
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

# A difference of speed counts as the way (rad) that it would make in this time, in s.
_HORIZON = 0.15
_LIMP = 1e-9


def difference(
    limits: SafetyLimits, cue: Cue, live: Proposal, seat: Seat, other: Proposal
) -> Vector:
    """For each joint, in rad; an effort as a share of its limit. A gripper does not count.

    With other gains it is the difference of the torques, over the lower stiffness. Targets that
    move by steps from the last one stay near each other on any one tick, so their speeds are used.
    """
    joints, by = cue.senses.joints, limits.servo.by
    before, own = (each.under(live.servo, joints).position for each in (cue.before, other))
    speeds = (own - before) / other.seconds - (live.position - before) / live.seconds
    stiffer = np.maximum(live.servo.spring / np.maximum(other.servo.spring, _LIMP), 1)
    integrating = cue.integrating | seat.integrating
    apart = np.where(integrating, _HORIZON * speeds * seat.stepped, stiffer * (own - live.position))
    if live.drive is not None and other.drive is not None:
        unit = np.where(by["effort"], 1 / limits.effort, _HORIZON)
        apart = np.where(by["position"], apart, unit * (other.drive - live.drive))
    return np.abs(apart) * ~(limits.grips | by["passive"])
