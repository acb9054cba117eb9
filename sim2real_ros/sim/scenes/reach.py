"""One reach, from the default pose: the tool must end at its goal."""

import numpy as np

from sim2real_ros.sim.lockstep import RESET_TIMEOUT_S, LockstepRunner
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.sections import ARRIVAL_DISTANCE

# The error is the mean over this long (s) at the end, or over the last quarter of a shorter reach.
_ENDING = 1.0


def reach(run: LockstepRunner, number: int) -> Trial:
    """Its cycle is the time from which the tool stays at the goal."""
    cell, attendant, routine = run.robot, run.scene, run.policy.task
    attendant.first_trial, seconds = number, run.loaded.attempt_seconds
    seen, fault = attendant.goal(1), run.start()
    deadline = cell.time + RESET_TIMEOUT_S
    while routine and not (routine.busy or fault):
        run.step()
        fault = run.fault or ("no_attempt" if cell.time > deadline else None)
    if routine is None:
        run.offer(seen)
    began, errors = cell.time, {0.0: attendant.error}
    while not fault and (routine.busy if routine else cell.time - began < seconds):
        if run.step():
            errors[cell.time - began] = attendant.error
        fault = run.fault
    ending = [each for time, each in errors.items() if time >= seconds - min(_ENDING, seconds / 4)]
    final = float(np.mean(ending)) if ending and not fault else attendant.error
    cycle = max((time for time, each in errors.items() if each > ARRIVAL_DISTANCE), default=0.0)
    end = None if fault else attendant.miss.tolist()
    return Trial(final <= ARRIVAL_DISTANCE and not fault, cycle, {"error_m": final}, fault, end)
