"""How far a policy that runs beside the live one is from it."""

import numpy as np

from sim2real_ros.control.swapping.seat import Cue, Proposal
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.limits import SafetyLimits

# A difference of speed counts as the way (rad) that it would make in this time, in s.
_HORIZON = 0.15


def difference(
    limits: SafetyLimits, integrating: Mask, cue: Cue, live: Proposal, other: Proposal
) -> Vector:
    """For each joint, in rad; an effort as a share of its limit. A gripper does not count.

    Targets that are `integrating` stay near each other on any one tick, so their speeds are used.
    """
    measured, by = cue.senses.joints.position, limits.servo.by
    before, own = (each.under(live.spring, measured).position for each in (cue.before, other))
    speeds = (own - before) / other.seconds - (live.position - before) / live.seconds
    # With other gains, it is near if either its targets or its torques are.
    alike = (live.position, live.under(other.spring, measured).position)
    offsets = np.abs(other.position - np.array(alike)).min(axis=0)
    apart = np.where(integrating, _HORIZON * speeds, offsets)
    if live.drive is not None and other.drive is not None:
        unit = np.where(by["effort"], 1 / limits.effort, _HORIZON)
        apart = np.where(by["position"], apart, unit * (other.drive - live.drive))
    return np.abs(apart) * ~(limits.grips | by["passive"])
