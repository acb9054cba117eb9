"""A policy's targets with the gains that they are meant for, so that two can be compared."""

from dataclasses import dataclass, replace

import numpy as np

from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector, all_finite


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

    def under(self, servo: Servo, joints: JointSample) -> "Proposal":
        """Position targets that ask other gains for the same torque."""
        own, spring = self.servo, servo.spring
        if (spring == own.spring).all() and (servo.damping == own.damping).all():
            return self
        torque = own.spring * (self.position - joints.position)
        torque += (servo.damping - own.damping) * joints.velocity
        lead = np.divide(torque, spring, out=self.position - joints.position, where=spring > 0)
        return replace(self, position=joints.position + lead, servo=servo)

    def toward(self, other: "Proposal", share: float) -> "Proposal":
        """With gains that are blended by the same share, the torque is blended too."""
        servo = self.servo.toward(other.servo, share)
        spring = servo.spring
        weight = np.divide(other.servo.spring, spring, out=np.ones_like(spring), where=spring > 0)
        drive = other.drive
        if drive is not None and self.drive is not None:
            drive = self.drive + share * (drive - self.drive)
        position = self.position + share * weight * (other.position - self.position)
        return Proposal(position, drive, servo, other.seconds)
