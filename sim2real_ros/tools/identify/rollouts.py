"""Windows of a log, simulated open-loop under some conditions, beside what the robot did."""

import os

import mujoco
import numpy as np
from mujoco.rollout import Rollout

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.mujoco_servos import Servos
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.sim_robot import build_plant
from sim2real_ros.sim.site import Conditions
from sim2real_ros.tools.identify.log import MotionLog
from sim2real_ros.tools.identify.signals import Efforts
from sim2real_ros.tools.identify.starts import StartEstimator
from sim2real_ros.tools.identify.windows import Window

_MOST_THREADS = 8


class Rollouts:
    """In the simulator that `eval` uses, so that the site means the same there.

    Results are (windows, samples, joints). Call `settle` before the first.
    """

    def __init__(
        self,
        loaded: LoadedDeployment,
        log: MotionLog,
        windows: list[Window],
        effort: Efforts | None,
    ) -> None:
        self.physics = plant = build_plant(loaded)
        model, self._log, self._windows = plant.model, log, windows
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        if not loaded.limits.floating:
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        self._servos, self._starts = Servos(model, loaded.model), StartEstimator(loaded, plant, log)
        compared = np.array([each.compared for each in windows])
        self._position = log.rows("position")[compared]
        self._effort = None if effort is None else effort.torques[compared]
        # Which command an effort shows is a step in the delay, on which the optimiser would stick.
        shown = log.times[compared] - (effort.delay if effort else 0.0)
        self._shown = np.maximum(np.searchsorted(log.sent, shown) - 1, 0)
        self._begins = log.times[[each.first for each in windows]]
        elapsed = log.times[compared] - self._begins[:, None]
        self._steps = np.maximum(np.rint(elapsed / model.opt.timestep).astype(int), 1)
        self._overshoot = (self._steps * model.opt.timestep - elapsed)[..., None]
        threads = min(len(os.sched_getaffinity(0)), _MOST_THREADS)
        self._pool = Rollout(nthread=threads)
        self._data = [mujoco.MjData(model) for _ in range(threads)]
        self._states: Vector = np.zeros(0)

    def estimate_starts(self, conditions: Conditions) -> None:
        """Find where each window begins, by the model that these conditions make."""
        self.physics.set_conditions(conditions)
        times, windows = self._log.times, self._windows
        leads = times[[each.lead for each in windows]]
        steps = round((self._begins - leads).max() / self.physics.model.opt.timestep) + 1
        controls = self._controls(leads - conditions.delay.command, steps)
        self._states = np.array(list(map(self._starts.state, windows, controls)))

    def residuals(self, conditions: Conditions) -> tuple[Vector, Vector | None]:
        """Simulated less measured: of the positions, and of the efforts if there are any."""
        plant, servos = self.physics, self._servos
        plant.set_conditions(conditions)
        controls = self._controls(self._begins - conditions.delay.command, self._steps.max())
        states, _ = self._pool.rollout(plant.model, self._data, self._states, controls)
        states = np.concatenate([self._states[:, None], states], axis=1)
        rows, angles = np.arange(len(states))[:, None], 1 + servos.angles
        speeds = 1 + plant.model.nq + servos.dofs
        now = states[rows, self._steps]
        position = now[..., angles] - self._overshoot * now[..., speeds] - self._position
        if self._effort is None:
            return position, None
        before, control = (
            states[rows, self._steps - 1],
            plant.controls(self._log.commands)[self._shown],
        )
        effort = plant.effort_at(control, before[..., angles], before[..., speeds])
        return position, effort - self._effort

    def _controls(self, begins: Vector, steps: int) -> Vector:
        """A command that arrives within a step has its share of it, so the delay is continuous."""
        sent, timestep = self._log.sent, self.physics.model.opt.timestep
        edges = begins[:, None] + timestep * np.arange(steps + 1)
        acting = np.maximum(np.searchsorted(sent, edges, side="right") - 1, 0)
        table = self.physics.controls(self._log.commands)
        controls = table[acting[:, 1:]]
        changing = acting[:, 1:] != acting[:, :-1]
        older, newer = acting[:, :-1][changing], acting[:, 1:][changing]
        share = ((sent[newer] - edges[:, :-1][changing]) / timestep)[:, None]
        controls[changing] += share * (table[older] - table[newer])
        return controls
