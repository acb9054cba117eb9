"""Estimates that need no simulation: the sensor noise, the efforts' meaning, and goal errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import joint_noise
from sim2real_ros.robot.signals import Vector
from sim2real_ros.tools.identify.log import MotionLog
from sim2real_ros.tools.identify.windows import MAX_DELAY_S, Window

# Reported efforts count as the servos' torques if they match the commanded torques this well.
_MIN_SIMILARITY = 0.6
_MAX_MAGNITUDE_RATIO = 4.0
# A joint gets its own first guess of strength if its efforts match this well.
_MIN_JOINT_SIMILARITY = 0.97
_MAD_TO_SIGMA = 1.4826  # from a Gaussian's median absolute deviation
_MIN_END_POINTS = 3


def sensor_noise(log: MotionLog, floating: bool) -> float:
    """Return a site's `sensor_noise`, from the position changes that velocities do not explain."""
    position, velocity = log.rows("position"), log.rows("velocity")
    expected = np.diff(log.times)[:, None] * (velocity[1:] + velocity[:-1]) / 2
    unexplained = np.diff(position, axis=0) - expected
    sigma = _MAD_TO_SIGMA * np.nanmedian(np.abs(unexplained)) / np.sqrt(2)
    return round(min(float(sigma) / joint_noise(floating)[0], 1000), 1)


@dataclass(frozen=True)
class Efforts:
    """Reported efforts that were found to be the servos' torques.

    Attributes:
        torques: The torques (samples, joints) in N m, without any gravity compensation.
        delay: The time after which they follow a command, in s.
        strengths: A first guess of each motor's strength: its torque over the commanded torque.
    """

    torques: Vector
    delay: float
    strengths: Vector


def servo_efforts(
    loaded: LoadedDeployment, log: MotionLog, windows: list[Window]
) -> Efforts | None:
    """Match the reported efforts with the commanded torques. Return None if they do not match."""
    effort, position, velocity = (log.rows(name) for name in ("effort", "position", "velocity"))
    used = np.unique([window.compared for window in windows])
    variants = [effort]
    if loaded.bundle.servo.gravity_compensation:
        # Some drivers include the gravity torque that they cancel, and some do not.
        variants.append(effort - [loaded.model.bias_torque(q, 0 * q) for q in position])
    commands, limit = log.commands, loaded.model.effort_limit
    torque_at_zero = commands.torque_at_zero

    def commanded_torque(delay: float) -> Vector:
        acting = np.maximum(np.searchsorted(log.sent, log.times[used] - delay) - 1, 0)
        spring = torque_at_zero[acting] - commands.stiffness[acting] * position[used]
        return np.clip(spring - commands.damping[acting] * velocity[used], -limit, limit)

    delays = np.arange(0.0005, MAX_DELAY_S, 0.001)
    scores = np.array([[_cosine(v[used], commanded_torque(d)) for d in delays] for v in variants])
    best = int(scores.max(axis=1).argmax())
    # Delays that differ by less than the time between two samples fit equally well.
    delay = float(np.median(delays[scores[best] == scores.max()]))
    measured, commanded = variants[best][used], commanded_torque(delay)
    ratio = np.linalg.norm(measured) / (np.linalg.norm(commanded) + 1e-9)
    plausible = 1 / _MAX_MAGNITUDE_RATIO < ratio < _MAX_MAGNITUDE_RATIO
    if not (scores.max() >= _MIN_SIMILARITY and plausible):
        return None
    ratios = np.linalg.norm(measured, axis=0) / (np.linalg.norm(commanded, axis=0) + 1e-9)
    matched = _cosine(measured, commanded, axis=0) > _MIN_JOINT_SIMILARITY
    return Efforts(variants[best], delay, np.where(matched, ratios, ratio))


def _cosine(a: Vector, b: Vector, axis: int | None = None) -> Any:
    """Return the cosine similarity of two arrays, whole or along an axis."""
    return np.sum(a * b, axis) / (np.sqrt(np.sum(a**2, axis) * np.sum(b**2, axis)) + 1e-9)


def goal_errors(end_points: Sequence[Sequence[float]], clearance: float) -> dict[str, Any]:
    """Return a site's `goal_bias` and `goal_noise`, or nothing if there are too few attempts.

    `end_points` are the tool's final positions less the goals' (m), of the successful attempts.
    """
    if len(end_points) < _MIN_END_POINTS:
        return {}
    # Where the tool sits within the clearance adds to the spread, and is no error of the goal.
    variance = np.var(end_points, axis=0, ddof=1).sum() / 2 - clearance**2 / 3
    bias, noise = -np.mean(end_points, axis=0), np.sqrt(max(variance, 0))
    clipped = np.clip([*bias, noise], -0.05, 0.05).round(5).tolist()
    return {"goal_bias": clipped[:3], "goal_noise": clipped[3]}
