"""Measures how much a policy's setpoints shake from one tick to the next."""

import math

import numpy as np

from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.runtime.tick_result import TickResult


class JitterMeter:
    """Collects the setpoints of the ticks on which the policy ran, and measures their jitter."""

    def __init__(self) -> None:
        self._setpoints: list[JointTargets] = []

    def add(self, tick: TickResult) -> None:
        """Note a tick."""
        if tick.action is not None:
            self._setpoints.append(tick.setpoint)

    def clear(self) -> None:
        """Forget the ticks so far."""
        self._setpoints.clear()

    def measures(self) -> dict[str, float]:
        """Return the jitter of the ticks so far, if there were enough ticks to show any.

        `target_jitter_rad` is of the position targets. `drive_jitter` is of the velocity (rad/s)
        or effort (N m) targets, if the policy has any.
        """
        setpoints = self._setpoints
        if len(setpoints) < 3:
            return {}
        measures = {"target_jitter_rad": jitter([setpoint.position for setpoint in setpoints])}
        if any(setpoint.drive is not None for setpoint in setpoints):
            measures["drive_jitter"] = jitter([setpoint.drive_or_zero for setpoint in setpoints])
        return {name: value for name, value in measures.items() if math.isfinite(value)}


def jitter(targets: list[Vector]) -> float:
    """Return the RMS size of the steps that the next step reverses, over all ticks and joints.

    Targets that alternate by plus and minus `a` give `2 a`. Motion in one direction gives zero,
    however fast it is, so a quicker policy does not count as a rougher one.
    """
    steps = np.diff(targets, axis=0)
    reversals = np.maximum(-steps[1:] * steps[:-1], 0)
    return math.sqrt(reversals.mean())
