"""Runs a policy beside the live policy on the same inputs, and measures how far the two differ.

A candidate, the previous policy and the user's shadow policy all run this way. None of their
targets reach the robot from here.
"""

from typing import Any, NamedTuple

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.terms.clocks import read_clocks, set_clocks
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime.deployed_policy import DeployedPolicy, PolicySlot, Proposal
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.tasks.task import RunPolicy

# A difference in speed counts as the distance that it would cover in this time.
_HORIZON_SECONDS = 0.15
_MIN_STIFFNESS = 1e-9  # N m/rad; avoids a division by zero
_ROUNDING = 1e-9


@snapshot_state("shadow_input")
class ShadowInput(NamedTuple):
    """The live policy's inputs and state just before one tick, for a standby policy to step on."""

    number: int  # counts the ticks that had standby policies
    start: int  # `PolicySlot.starts`
    observation: RobotObservation
    last_sent: Proposal  # the targets of the tick before
    no_goal: bool
    model_sha256: str  # of the live policy's model
    output: Vector | None  # that model's last output; None before its first step
    clocks: dict[str, float]  # the state of its gait and phase terms
    period: float  # s
    integrating: Mask  # its joints whose targets are increments


def capture_shadow_input(number: int, slot: PolicySlot, request: RunPolicy) -> ShadowInput:
    """Capture the live policy's inputs and state. Call this before its step."""
    live = slot.policy
    history, period = live.policy.observation_builder.past, live.profile.period
    return ShadowInput(
        number,
        slot.starts,
        request.observation,
        slot.targets,
        request.no_goal,
        live.bundle.sha256,
        history.raw_actions[0] if history.step else None,
        read_clocks(live.bundle.layout.terms, history, period),
        period,
        live.integrating,
    )


def follow_sent_targets(policy: DeployedPolicy, tick: ShadowInput) -> None:
    """Make the targets that were sent the policy's last action, so that it does not drift away.

    A policy with the same model gets the live policy's raw output. If that were computed back from
    the targets through a wrong sign or scale, the model would repeat it and seem to agree.
    """
    if tick.output is not None:
        sent = tick.last_sent.for_gains(policy.profile.servo, tick.observation.joints)
        policy.follow(sent, tick.output if tick.model_sha256 == policy.bundle.sha256 else None)


def step_standby(policy: DeployedPolicy, tick: ShadowInput) -> Proposal:
    """Take as many steps as the policy's own rate has due on this tick, and return its targets.

    It runs on the live policy's ticks, so that both see the same observation and prediction. A
    second call for the same tick takes no further step.
    """
    if tick.number == policy.standby.input_number:
        return policy.standby.targets
    awaits_goal = tick.no_goal and GOAL in policy.required_inputs.sources
    if awaits_goal or tick.start != policy.standby.start:
        sent = tick.last_sent.for_gains(policy.profile.servo, tick.observation.joints)
        policy.reset(sent.position)
        policy.enter_standby(None if awaits_goal else tick.start)
    standby, period = policy.standby, policy.profile.period
    if awaits_goal:
        return standby.targets
    standby.input_number = tick.number
    standby.owed_seconds += tick.period
    steps = max(int(np.ceil(standby.owed_seconds / period - _ROUNDING)), 0)
    standby.owed_seconds -= steps * period
    standby.stepped = False
    if steps:
        follow_sent_targets(policy, tick)
        history = policy.policy.observation_builder.past
        set_clocks(policy.bundle.layout.terms, history, period, tick.clocks)
        for _ in range(steps):
            targets, standby.observation, standby.action = policy.step(tick.observation)
        standby.targets = targets._replace(seconds=steps * period)
        standby.stepped = True
    return standby.targets


def target_difference(
    policy: DeployedPolicy, limits: SafetyLimits, tick: ShadowInput, live: Proposal
) -> Vector:
    """Return how far a standby policy's targets are from the `live` targets, for each joint.

    Positions are in rad, and an effort is a fraction of its limit. Grippers and passive joints give
    zero. With different gains it is the difference in torque, over the lower stiffness. Targets
    that are increments stay close on any one tick, so their speeds are compared instead.
    """
    other, joints, modes = policy.standby.targets, tick.observation.joints, limits.servo.mode_masks
    before = tick.last_sent.for_gains(live.servo, joints).position
    position = other.for_gains(live.servo, joints).position
    speed = (position - before) / other.seconds - (live.position - before) / live.seconds
    ratio = live.servo.active_stiffness / np.maximum(other.servo.active_stiffness, _MIN_STIFFNESS)
    difference = np.where(
        tick.integrating | policy.integrating,
        _HORIZON_SECONDS * speed * policy.standby.stepped,
        np.maximum(ratio, 1) * (position - live.position),
    )
    if live.drive is not None and other.drive is not None:
        unit = np.where(modes["effort"], 1 / limits.effort, _HORIZON_SECONDS)
        difference = np.where(modes["position"], difference, unit * (other.drive - live.drive))
    return np.abs(difference) * ~(limits.grips | modes["passive"])


def step_shadow(
    policy: DeployedPolicy, limits: SafetyLimits, tick: ShadowInput, live: Proposal
) -> dict[str, Any] | None:
    """Step the user's shadow policy, and report its targets and their distance from `live`.

    Returns:
        The JSON fields for the shadow topic, or None if the live targets are not finite.
    """
    try:
        targets = step_standby(policy, tick)
    except Exception as error:  # A plug-in's term may raise anything.
        policy.enter_standby()
        return {"problem": f"it failed on the robot's inputs ({error})"}
    if not targets.finite:
        policy.enter_standby()
        return {"problem": "its output is not finite"}
    if not live.finite:
        return None
    difference = target_difference(policy, limits, tick, live)
    return {
        "difference": float(difference.max()),
        "joint": limits.joints[difference.argmax()],
        "targets": limits.servo.commanded_values(targets.position, targets.drive).tolist(),
    }
