"""All that a learner is told: what the camera saw from where, and where a success ended."""

from dataclasses import dataclass

import numpy as np

from sim2real_ros.residual.packets import pack, take, unpack
from sim2real_ros.residual.view import SIDE
from sim2real_ros.robot.signals import Pixels, Vector


@dataclass(frozen=True)
class Sighting:
    """`tool` is the tool's (4, 4) pose from the encoders, in the frame of the part's estimate."""

    attempt: int
    view: Pixels
    tool: Vector


@dataclass(frozen=True)
class Arrival:
    """The tool's (3,) position at the end of a successful attempt, in that same frame."""

    attempt: int
    position: Vector


Experience = Sighting | Arrival


def encode(experience: Experience) -> bytes:
    return pack(vars(experience) | {"attempt": np.array([experience.attempt])})


def decode(content: bytes) -> Experience:
    arrays = unpack(content)
    attempt = int(take(arrays, "attempt", (1,), np.int64)[0])
    if "view" not in arrays:
        return Arrival(attempt, take(arrays, "position", (3,), np.float64))
    view = take(arrays, "view", (SIDE, SIDE), np.uint8)
    return Sighting(attempt, view, take(arrays, "tool", (4, 4), np.float64))
