"""The scene of the `walk` task."""

import math
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.scenes.base import Scene, Simulation
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.walk import WalkSection

_FALLEN_TILT_RAD = math.radians(60)
_FALLEN_HEIGHT_FRACTION = 0.45  # of the standing height
_START_SPREAD_RAD = 0.05
# The velocity error counts from this time on, or from half-way through a shorter walk.
_SETTLING_S = 2.0


class WalkScene(Scene):
    """A legged robot that must stay up: on a floor at a random heading, or as its `scene` says.

    A trial that stays up measures how well the base followed the velocity command, and with what
    effort. For a policy that outputs a reference motion, it also measures the joints' error.
    """

    @override
    def check(self) -> None:
        try:
            self.command_bounds.require_velocity(cast(WalkSection, self.loaded.task).velocity)
        except InputError as error:
            raise InputError(f"{self.loaded.path}: task.velocity is refused, as {error}") from None

    @override
    def run_trial(self, run: Simulation, until: float = math.inf) -> Trial:
        self.check()
        robot, physics, task = self.robot, self.physics, cast(WalkSection, self.loaded.task)
        layout, home = self.loaded.bundle.layout, self.loaded.bundle.servo.home
        start = home + robot.rng.uniform(-_START_SPREAD_RAD, _START_SPREAD_RAD, len(home))
        physics.stand(start, yaw=robot.rng.uniform(-math.pi, math.pi))
        commanded = np.array(task.velocity) * layout.needs("velocity_command")
        velocity_errors, efforts, joint_errors = [], [], []
        fault = run.start()
        began = robot.time
        fallen = False
        while not (fault or fallen) and robot.time - began < task.seconds:
            if run.step():
                base = physics.base
                tipped = base.rotation[2, 2] < math.cos(_FALLEN_TILT_RAD)
                low = physics.height < _FALLEN_HEIGHT_FRACTION * physics.standing_height
                fallen = tipped or low
                if robot.time - began >= min(_SETTLING_S, task.seconds / 2):
                    velocity_errors.append(np.append(base.linear[:2], base.angular[2]) - commanded)
                    efforts.append(physics.effort)
                if layout.reference:
                    outputs = run.policy.live_policy.policy.observation_builder.past.outputs
                    joint_errors.append(physics.position - outputs[layout.reference].ravel())
            fault = run.fault
        success = not (fault or fallen)
        measures: dict[str, float | None] = {"velocity_rmse": None}
        if success and velocity_errors:
            measures |= _velocity_measures(np.array(velocity_errors))
            measures["effort_rms_nm"] = _rms(efforts)
        if layout.reference:
            measures["joint_rmse"] = _rms(joint_errors) if success and joint_errors else None
        return Trial(success and self._success_check.met, robot.time - began, measures, fault)


def _velocity_measures(errors: Vector) -> dict[str, float]:
    """Summarise the errors (ticks, 3) of forward and leftward speed (m/s) and yaw rate (rad/s).

    The gait's sway averages out of the drifts, so they show a steady error that the RMSE hides.
    """
    forward, left, yaw = errors.mean(axis=0)
    return {
        "velocity_rmse": _rms(np.linalg.norm(errors[:, :2], axis=1)),
        "drift_m_s": math.hypot(forward, left),
        "yaw_drift_rad_s": abs(float(yaw)),
    }


def _rms(values: ArrayLike) -> float:
    return math.sqrt(np.mean(np.square(values)))
