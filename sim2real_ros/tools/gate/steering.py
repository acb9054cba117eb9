"""Gives a walker other velocity commands than its task's, since an operator can send it any.

At the task's command alone, a policy that turns or sidesteps the wrong way would pass.
"""

import math
from dataclasses import replace

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.walk import WalkSection
from sim2real_ros.tools.gate.measures import STEERED_PREFIX, VELOCITY_MEASURES

_MAX_SPEED_M_S = 0.5
_MAX_YAW_RATE_RAD_S = 0.5
_SIDEWAYS_SHARE = 0.5  # of the largest forward speed


def draw_steered_task(live: LoadedDeployment, rng: np.random.Generator) -> WalkSection | None:
    """Return the walk with a gentle random command, or None if the policy takes no such command.

    The command is within the live policy's trained ranges, and no faster than a task that moves.
    """
    task, layout = live.task, live.bundle.layout
    if not (isinstance(task, WalkSection) and layout.needs("velocity_command")):
        return None
    speed = min(math.hypot(*task.velocity[:2]) or _MAX_SPEED_M_S, _MAX_SPEED_M_S)
    command = rng.uniform(-1, 1, 3) * (speed, _SIDEWAYS_SHARE * speed, _MAX_YAW_RATE_RAD_S)
    if trained := layout.commands.velocity:
        command = trained.clamp(command)
    return task.model_copy(update={"velocity": tuple(command.tolist())})


def as_steered(trial: Trial) -> Trial:
    """Rename a trial's velocity errors, so that they are judged apart from those of the task."""
    measures = {
        STEERED_PREFIX + name if name in VELOCITY_MEASURES else name: value
        for name, value in trial.measures.items()
    }
    return replace(trial, measures=measures)
