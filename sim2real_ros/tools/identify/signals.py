"""What can be read from a log's signals with no simulation: their noise, and their efforts' use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.sim_robot import noise_levels
from sim2real_ros.tools.identify.log import MotionLog
from sim2real_ros.tools.identify.windows import MAX_DELAY_S, Window

# Efforts are the servos' torques if they go with what was asked at least this closely, and are
# within this factor of it.
_ALIKE, _FACTOR = 0.6, 4.0
# One joint's show its own strength if they do so this closely.
_CLEAR = 0.97
_TO_SIGMA = 1.4826
_FEWEST_ENDS = 3


def sensor_noise(loaded: LoadedDeployment, log: MotionLog) -> float:
    """As a site states it. A change of position that the velocities do not explain is noise."""
    position, velocity = log.rows("position"), log.rows("velocity")
    expected = np.diff(log.times)[:, None] * (velocity[1:] + velocity[:-1]) / 2
    unexplained = np.diff(position, axis=0) - expected
    sigma = _TO_SIGMA * np.nanmedian(np.abs(unexplained)) / np.sqrt(2)
    return round(min(float(sigma) / noise_levels(loaded)[0], 1000), 1)


@dataclass(frozen=True)
class Efforts:
    """The servos' torques at each sample, and the delay (s) after which they follow a command.

    `strengths` are a first guess: each joint's torque as a share of what was asked of it.
    """

    torques: Vector
    delay: float
    strengths: Vector


def servo_efforts(
    loaded: LoadedDeployment, log: MotionLog, windows: list[Window]
) -> Efforts | None:
    """None unless the reported efforts are those torques."""
    effort, position, velocity = (log.rows(name) for name in ("effort", "position", "velocity"))
    used, choices = np.unique([each.compared for each in windows]), [effort]
    if loaded.bundle.servo.gravity_compensation:
        # Some drivers count the weight that they cancel, and some do not.
        choices.append(effort - [loaded.model.bias_torque(each, 0 * each) for each in position])
    commands, most = log.commands, loaded.model.effort_limit
    delays, pull = np.arange(0.0005, MAX_DELAY_S, 0.001), commands.torque_at_zero

    def asked(delay: float) -> Vector:
        acting = np.maximum(np.searchsorted(log.sent, log.times[used] - delay) - 1, 0)
        spring = pull[acting] - commands.stiffness[acting] * position[used]
        return np.clip(spring - commands.damping[acting] * velocity[used], -most, most)

    alike = np.array([[_alike(x[used], asked(delay)) for delay in delays] for x in choices])
    row = int(alike.max(axis=1).argmax())
    # Delays that differ by less than the time between two samples fit equally well.
    delay = float(np.median(delays[alike[row] == alike.max()]))
    given, wanted = choices[row][used], asked(delay)
    ratio = np.linalg.norm(given) / (np.linalg.norm(wanted) + 1e-9)
    if not (alike.max() >= _ALIKE and 1 / _FACTOR < ratio < _FACTOR):
        return None
    own = np.linalg.norm(given, axis=0) / (np.linalg.norm(wanted, axis=0) + 1e-9)
    return Efforts(choices[row], delay, np.where(_alike(given, wanted, 0) > _CLEAR, own, ratio))


def _alike(one: Vector, other: Vector, axis: int | None = None) -> Any:
    sizes = np.sqrt(np.sum(one**2, axis) * np.sum(other**2, axis))
    return np.sum(one * other, axis) / (sizes + 1e-9)


def goal_errors(ends: Sequence[Sequence[float]], play: float) -> dict[str, Any]:
    """The site's keys for how far the holes were from their goals, by the seated pegs' places."""
    if len(ends) < _FEWEST_ENDS:
        return {}
    # The peg's place within the play is part of their spread, and no error of the goal.
    variance = np.var(ends, axis=0, ddof=1).sum() / 2 - play**2 / 3
    bias, noise = -np.mean(ends, axis=0), np.sqrt(max(variance, 0))
    clipped = np.clip([*bias, noise], -0.05, 0.05).round(5).tolist()
    return {"goal_bias": clipped[:3], "goal_noise": clipped[3]}
