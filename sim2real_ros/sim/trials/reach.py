"""One reach, from the default pose: the tool must end at its goal."""

from dataclasses import replace

import numpy as np

from sim2real_ros.analysis.statistics import Trial
from sim2real_ros.control.setup import Setup
from sim2real_ros.control.tasks import ReachTask
from sim2real_ros.errors import InputError
from sim2real_ros.robot.model import as_goal, as_pose
from sim2real_ros.robot.signals import Goal
from sim2real_ros.sim.cell import Cell
from sim2real_ros.sim.lockstep import Lockstep

_ARRIVED = 0.02
_SECONDS = 4.0
# The error is the mean over this long (s) at the end, or over the last quarter of a shorter reach.
_ENDING = 1.0
# With no ranges to draw from, a goal is the tool's pose with each joint this near (rad) home.
_NEARBY = 0.4
_DRAWS = 200


def reach_seconds(setup: Setup, task: ReachTask) -> float:
    trained = setup.bundle.layout.commands.pose
    return task.seconds or (trained.seconds if trained else _SECONDS)


def draw_goal(setup: Setup, task: ReachTask, cell: Cell, number: int) -> tuple[Goal, Goal]:
    """The true goal in the root frame, and the one that the cell gives the runtime."""
    if "goal" not in setup.sources:
        raise InputError(f"{setup.path}: its policy observes no goal, so it cannot reach for one.")
    for _ in range(_DRAWS):
        try:
            truth = setup.model.rooted(_candidate(setup, task, cell.draws, number))
        except InputError as error:
            raise InputError(f"{setup.path}: a goal of its task is refused, as {error}") from None
        seen = cell.estimate(as_pose(truth))
        if setup.limits.beyond_workspace(seen.position) == 0:
            side = np.copysign(1, seen.quaternion_xyzw @ truth.quaternion_xyzw)
            return truth, replace(seen, quaternion_xyzw=side * seen.quaternion_xyzw)
    raise InputError(
        f"{setup.path}: its goals lie outside limits.workspace. Give task.goals in it."
    )


def _candidate(setup: Setup, task: ReachTask, rng: np.random.Generator, number: int) -> Goal:
    trained, home = setup.bundle.layout.commands.pose, setup.bundle.servo.home
    if task.goals:
        pose = np.array(task.goals[number % len(task.goals)])
        return Goal(
            pose[:3], np.roll(pose[3:], -1), task.frame or (trained.frame if trained else "")
        )
    if trained and (drawn := trained.draw(rng)):
        return drawn
    nearby = home + rng.uniform(-_NEARBY, _NEARBY, len(home))
    return as_goal(
        setup.model.tool_pose(np.clip(nearby, setup.limits.lower, setup.limits.upper)),
        setup.model.root,
    )


def reach(run: Lockstep, task: ReachTask, number: int) -> Trial:
    """Its cycle is the time from which the tool stays at the goal."""
    setup, cell = run.setup, run.cell
    truth, seen = draw_goal(setup, task, cell, number)
    seconds = reach_seconds(setup, task)
    fault, began = run.start(), cell.time
    run.offer(seen)

    def error() -> float:
        return float(np.linalg.norm(cell.plant.tool_position - truth.position))

    errors = {0.0: error()}
    while not fault and cell.time - began < seconds:
        if run.step():
            errors[cell.time - began] = error()
        fault = run.fault
    ending = [each for time, each in errors.items() if time >= seconds - min(_ENDING, seconds / 4)]
    final = float(np.mean(ending)) if ending and not fault else error()
    cycle = max((time for time, each in errors.items() if each > _ARRIVED), default=0.0)
    return Trial(final <= _ARRIVED and not fault, cycle, {"error_m": final}, fault)
