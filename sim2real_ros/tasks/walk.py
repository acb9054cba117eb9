"""The `walk` task."""

from typing import Literal

from typing_extensions import override

from sim2real_ros.core.schema import Triple
from sim2real_ros.tasks.section import Seconds, TaskSection


class WalkSection(TaskSection):
    """A legged robot walks at `velocity` for `seconds`, unless a velocity command arrives.

    `velocity` is forward and left in m/s and yaw in rad/s, in the base's frame. It moves a real
    robot only if the deployment sets `inputs.scripted`.
    """

    kind: Literal["walk"]
    velocity: Triple = (0.5, 0.0, 0.0)
    seconds: Seconds = 20.0

    base = "floating"

    @property
    @override
    def default_velocity(self) -> Triple:
        return self.velocity
