"""One walk: the robot must stay up."""

import math

import numpy as np

from sim2real_ros.sim.floating_base import FloatingBase
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.sections import WalkSection

# Fallen: tilted further than this (rad), or lower than this share of its standing height.
_FALLEN_TILT, _FALLEN_HEIGHT = math.radians(60), 0.45
_START_SPREAD = 0.05
# The velocity error is counted from this time (s) on, or from half-way in a shorter walk.
_GETTING_GOING = 2.0


def walk(run: LockstepRunner, walker: FloatingBase, task: WalkSection) -> Trial:
    cell, layout, home = run.robot, run.loaded.bundle.layout, run.loaded.bundle.servo.home
    start = home + cell.draws.uniform(-_START_SPREAD, _START_SPREAD, len(home))
    walker.stand(start, yaw=cell.draws.uniform(-math.pi, math.pi))
    wanted = np.array(task.velocity[:2]) * layout.needs("velocity_command")
    errors: dict[str, list[float]] = {"velocity_rmse": []}
    errors |= {"joint_rmse": []} if layout.reference else {}
    fault, began, fallen = run.start(), cell.time, False
    while not (fault or fallen) and cell.time - began < task.seconds:
        if run.step():
            base = walker.base
            tipped = base.rotation[2, 2] < math.cos(_FALLEN_TILT)
            fallen = tipped or walker.height < _FALLEN_HEIGHT * walker.standing_height
            if cell.time - began >= min(_GETTING_GOING, task.seconds / 2):
                errors["velocity_rmse"].append(np.sum((base.linear[:2] - wanted) ** 2))
            if layout.reference:
                past = run.policy.swaps.live.pilot.policy.observer.past
                reference = past.outputs[layout.reference]
                errors["joint_rmse"].append(
                    float(np.mean((walker.position - reference.ravel()) ** 2))
                )
        fault = run.fault
    success = not (fault or fallen)
    measures = {
        name: math.sqrt(np.mean(squares)) if success and squares else None
        for name, squares in errors.items()
    }
    return Trial(success, cell.time - began, measures, fault)
