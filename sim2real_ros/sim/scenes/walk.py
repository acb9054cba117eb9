"""The scene of the `walk` task."""

import math
from typing import cast

import numpy as np
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.sim.scenes.base import Scene, Simulation
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.walk import WalkSection

_FALLEN_TILT_RAD = math.radians(60)
_FALLEN_HEIGHT_FRACTION = 0.45  # of the standing height
_START_SPREAD_RAD = 0.05
# The velocity error counts from this time on, or from half-way through a shorter walk.
_SETTLING_S = 2.0


class WalkScene(Scene):
    """A legged robot on a flat floor, which starts at a random heading and must stay up.

    A trial measures the RMS error of the base's horizontal velocity (m/s). For a policy that
    outputs a reference motion, it also measures the joints' RMS error from that motion (rad).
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
        commanded = np.array(task.velocity[:2]) * layout.needs("velocity_command")
        squared_errors: dict[str, list[float]] = {"velocity_rmse": []}
        if layout.reference:
            squared_errors["joint_rmse"] = []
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
                    velocity_error = base.linear[:2] - commanded
                    squared_errors["velocity_rmse"].append(np.sum(velocity_error**2))
                if layout.reference:
                    outputs = run.policy.live_policy.policy.observation_builder.past.outputs
                    joint_error = physics.position - outputs[layout.reference].ravel()
                    squared_errors["joint_rmse"].append(float(np.mean(joint_error**2)))
            fault = run.fault
        success = not (fault or fallen)
        measures = {
            name: math.sqrt(np.mean(squares)) if success and squares else None
            for name, squares in squared_errors.items()
        }
        return Trial(success, robot.time - began, measures, fault)
