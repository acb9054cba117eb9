"""A policy's targets with the gains that they are meant for, so that two can be compared."""

from dataclasses import dataclass, replace

import numpy as np
import pinocchio as pin

from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.config.required_inputs import RequiredInputs
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.loaded_policy import ActionCorrection
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.policy.terms.clocks import read_clocks, set_clocks
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask, Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector, all_finite
from sim2real_ros.runtime.tick_result import Pilot, TickResult


@dataclass(frozen=True)
class Proposal:
    """`seconds` is the time that it covers."""

    position: Vector
    drive: Vector | None
    servo: Servo
    seconds: float

    @property
    def finite(self) -> bool:
        return all_finite(self.position) and (self.drive is None or all_finite(self.drive))

    def for_gains(self, servo: Servo, joints: JointSample) -> "Proposal":
        """Position targets that ask other gains for the same torque."""
        own, spring = self.servo, servo.active_stiffness
        if (spring == own.active_stiffness).all() and (servo.damping == own.damping).all():
            return self
        torque = own.active_stiffness * (self.position - joints.position)
        torque += (servo.damping - own.damping) * joints.velocity
        lead = np.divide(torque, spring, out=self.position - joints.position, where=spring > 0)
        return replace(self, position=joints.position + lead, servo=servo)

    def blended_with(self, other: "Proposal", share: float) -> "Proposal":
        """With gains that are blended by the same share, the torque is blended too."""
        servo = self.servo.blend_gains(other.servo, share)
        spring = servo.active_stiffness
        weight = np.divide(
            other.servo.active_stiffness, spring, out=np.ones_like(spring), where=spring > 0
        )
        drive = other.drive
        if drive is not None and self.drive is not None:
            drive = self.drive + share * (drive - self.drive)
        position = self.position + share * weight * (other.position - self.position)
        return Proposal(position, drive, servo, other.seconds)


# One policy in the robot's order of joints, whether it has the robot or only runs beside.


_ROUNDING = 1e-9


@dataclass(frozen=True)
class ShadowInput:
    """A tick as the live policy met it. `start` counts the times that it has begun afresh.

    `output` is the last of the `model` of that SHA-256, and None before its first step.
    """

    number: int
    start: int
    observation: RobotObservation
    last_sent: Proposal
    no_goal: bool
    model: str
    output: Vector | None
    clocks: dict[str, float]
    period: float
    integrating: Mask


class DeployedPolicy:
    """`origin` is the bundle's fingerprint and `tuning` the key of its traits; the deployment's
    own policy has neither. `name` is its path as the user gave it. It is `proven` once it has
    passed a probation.
    """

    def __init__(
        self,
        pilot: Pilot,
        model: RobotModel,
        joints: tuple[str, ...],
        traits: ControlProfile,
        needs: RequiredInputs,
    ) -> None:
        """`model` is the pilot's own, and `joints` is the robot's order."""
        self.pilot, self.model, self.profile, self.required_inputs = pilot, model, traits, needs
        self._reordered = model.joints != joints
        self._own = np.array([joints.index(name) for name in model.joints])
        self._robot = np.argsort(self._own)
        self.integrating = self.bundle.layout.integrating_joints[self._robot]
        self.origin = self.profile_key = ""
        self.proven = False
        self.name, self.number = str(self.bundle.folder), 0
        self.enter_standby()

    @property
    def bundle(self) -> Bundle:
        return self.pilot.policy.bundle

    @property
    def proposal(self) -> Proposal:
        position, drive = self.pilot.position, self.pilot.drive
        if self._reordered:
            position, drive = position[self._robot], _ordered(drive, self._robot)
        return Proposal(position, drive, self.profile.servo, self.profile.period)

    def shadow_input(
        self, number: int, start: int, senses: RobotObservation, before: Proposal, aimless: bool
    ) -> ShadowInput:
        """Before its step, as the live policy."""
        past, period = self.pilot.policy.observer.past, self.profile.period
        output = past.raw_actions[0] if past.step else None
        clocks = read_clocks(self.bundle.layout.terms, past, period)
        own = self.bundle.sha256, output, clocks, period, self.integrating
        return ShadowInput(number, start, senses, before, aimless, *own)

    def reset(self, position: Vector) -> None:
        self.pilot.reset(position[self._own])

    def enter_standby(self, start: int | None = None) -> None:
        """It will next run beside another: on from that `start`, or else with a fresh history."""
        self._start, self._cue, self._owed = start, -1, 0.0
        self.stepped = False
        self.tick = TickResult(JointTargets(None, self.pilot.position))
        self._beside = self.proposal

    def move_to(self, pose: pin.SE3) -> Proposal:
        self.pilot.move_to(pose)
        return self.proposal

    def move_joints(self, position: Vector) -> Proposal:
        self.pilot.move_joints(position[self._own])
        return self.proposal

    def follow(self, cue: ShadowInput) -> None:
        """Take the last tick's targets for its own: left to itself, it would drift from the robot.

        The same model gets the very output. Were that worked back through a wrong sign or scale,
        the model would repeat it, and seem to agree.
        """
        own = cue.last_sent.for_gains(self.profile.servo, cue.observation.joints)
        output = cue.output if cue.model == self.bundle.sha256 else None
        self.pilot.follow(own.position[self._own], _ordered(own.drive, self._own), output)

    def act(
        self, tick: TickResult, senses: RobotObservation, adjust: ActionCorrection | None = None
    ) -> Proposal:
        if self._reordered:
            joints, own = senses.joints, self._own
            position, velocity = joints.position[own], joints.velocity[own]
            effort = _ordered(joints.effort, own)
            joints = replace(joints, position=position, velocity=velocity, effort=effort)
            senses = replace(senses, joints=joints)
        self.pilot.act(tick, senses, adjust)
        return self.proposal

    def step_standby(self, cue: ShadowInput) -> Proposal:
        """Take the steps that its own rate has due, on from the targets that were sent.

        It runs on the live policy's ticks, which so keep their senses and their prediction.
        """
        if cue.number == self._cue:
            return self._beside
        period, waits = self.profile.period, cue.no_goal and "goal" in self.required_inputs.sources
        if waits or cue.start != self._start:
            self.reset(cue.last_sent.for_gains(self.profile.servo, cue.observation.joints).position)
            self.enter_standby(None if waits else cue.start)
        if waits:
            return self._beside
        self._cue, self._owed = cue.number, self._owed + cue.period
        steps = max(int(np.ceil(self._owed / period - _ROUNDING)), 0)
        self._owed, self.stepped = self._owed - steps * period, False
        if steps:
            if cue.output is not None:
                self.follow(cue)
            past = self.pilot.policy.observer.past
            set_clocks(self.bundle.layout.terms, past, period, cue.clocks)
            for _ in range(steps):
                proposal = self.act(self.tick, cue.observation)
            self._beside, self.stepped = replace(proposal, seconds=steps * period), True
        return self._beside


def _ordered(values: Vector | None, order: np.ndarray) -> Vector | None:
    return None if values is None else values[order]
