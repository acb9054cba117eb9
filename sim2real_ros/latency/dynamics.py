"""What a predictor asks of a robot's nominal model."""

from dataclasses import dataclass, field
from typing import Protocol

from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector


@dataclass(frozen=True)
class Body:
    """The robot at one moment. `force` (3,) is what its tool feels, in N and in the tool's axes."""

    joints: JointSample
    base: BaseMotion = field(default_factory=BaseMotion)
    force: Vector | None = None


class Dynamics(Protocol):
    """A delay under `shortest` (s) is not worth predicting, and an error of the joints under
    `negligible` (rad) is no sign of a bad model.
    """

    longest_step: float
    shortest: float
    negligible: float
    starts_at_rest: bool
    servo: Servo

    def reset(self) -> None:
        """Forget what earlier calls have shown."""

    def roll(self, body: Body, times: Vector, pulls: Vector) -> Body | None:
        """From the first of the evenly spaced `times` to the last, with a row of `pulls` between
        each two. None if the model breaks down.
        """
