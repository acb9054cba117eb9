"""Simulates the windows of a motion log open-loop, and compares them with what the robot did."""

import os

import mujoco
import numpy as np
from mujoco.rollout import Rollout

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.mujoco_backend.physics import MujocoPhysics
from sim2real_ros.sim.scenes.registry import load_physics
from sim2real_ros.sim.site import Conditions
from sim2real_ros.tools.identify.log import MotionLog
from sim2real_ros.tools.identify.signals import Efforts
from sim2real_ros.tools.identify.starts import StartEstimator
from sim2real_ros.tools.identify.windows import Window

_MAX_THREADS = 8


def load_mujoco(loaded: LoadedDeployment) -> MujocoPhysics:
    """Build the world that `eval` uses, so that a fitted site means the same there.

    A scene is left out if its file is not on this machine, or if a walker's own MJCF can stand in
    for it: the recording does not say where on the terrain the robot was.
    """
    scene, robot = loaded.deployment.scene, loaded.model.file
    is_absent = scene and scene.model and not scene.model.is_file()
    if is_absent or (loaded.limits.floating and robot.is_mjcf):
        loaded = loaded.with_scene(None)
    physics = load_physics(loaded)
    if not isinstance(physics, MujocoPhysics):
        raise InputError("its task's scene does not use MuJoCo. Give a --deployment with no task.")
    return physics


class Rollouts:
    """Simulates short windows of a log from their recorded commands, under a site's conditions.

    Call `estimate_starts` before `residuals`. The efforts are compared only if `efforts` is given.
    """

    def __init__(
        self,
        loaded: LoadedDeployment,
        log: MotionLog,
        windows: list[Window],
        efforts: Efforts | None,
    ) -> None:
        self.physics = load_mujoco(loaded)
        self._log = log
        self._windows = windows
        model = self.physics.model
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        if not loaded.limits.floating:
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        self._start_estimator = StartEstimator(loaded, self.physics, log)
        compared = np.array([window.compared for window in windows])
        self._position = log.rows("position")[compared]
        self._effort = efforts.torques[compared] if efforts else None
        # The command behind each effort is fixed here. As a function of the fitted delay it would
        # be a step, on which the optimiser sticks.
        sent_at = log.times[compared] - (efforts.delay if efforts else 0.0)
        self._effort_commands = np.maximum(np.searchsorted(log.sent, sent_at) - 1, 0)
        self._start_times = log.times[[window.first for window in windows]]
        elapsed = log.times[compared] - self._start_times[:, None]
        # The simulation step nearest to each compared sample, and how much later (s) it is.
        self._steps = np.maximum(np.rint(elapsed / model.opt.timestep).astype(int), 1)
        self._overshoot = (self._steps * model.opt.timestep - elapsed)[..., None]
        threads = min(len(os.sched_getaffinity(0)), _MAX_THREADS)
        self._pool = Rollout(nthread=threads)
        self._data = [mujoco.MjData(model) for _ in range(threads)]
        self._starts: Vector = np.zeros(0)

    def estimate_starts(self, conditions: Conditions) -> None:
        """Estimate the state in which each window starts, with the model under these conditions."""
        self.physics.set_conditions(conditions)
        lead_times = self._log.times[[window.lead for window in self._windows]]
        steps = round((self._start_times - lead_times).max() / self.physics.model.opt.timestep) + 1
        controls = self._controls(lead_times - conditions.delay.command, steps)
        self._starts = np.array(list(map(self._start_estimator.state, self._windows, controls)))

    def residuals(self, conditions: Conditions) -> tuple[Vector, Vector | None]:
        """Return simulated less measured positions and efforts, each (windows, samples, joints)."""
        physics = self.physics
        physics.set_conditions(conditions)
        controls = self._controls(self._start_times - conditions.delay.command, self._steps.max())
        states, _ = self._pool.rollout(physics.model, self._data, self._starts, controls)
        states = np.concatenate([self._starts[:, None], states], axis=1)
        # A state vector holds the time, then qpos, then qvel.
        angles, speeds = 1 + physics.servos.angles, 1 + physics.model.nq + physics.servos.dofs
        rows = np.arange(len(states))[:, None]
        sampled = states[rows, self._steps]
        position = sampled[..., angles] - self._overshoot * sampled[..., speeds] - self._position
        if self._effort is None:
            return position, None
        before = states[rows, self._steps - 1]
        control = physics.controls(self._log.commands)[self._effort_commands]
        effort = physics.effort_at(control, before[..., angles], before[..., speeds])
        return position, effort - self._effort

    def _controls(self, start_times: Vector, steps: int) -> Vector:
        """Return `ctrl` (windows, steps, nu) from the commands sent from those times (s) on.

        A command that arrives within a step is blended in, so the result is continuous in delay.
        """
        sent, timestep = self._log.sent, self.physics.model.opt.timestep
        edges = start_times[:, None] + timestep * np.arange(steps + 1)
        acting = np.maximum(np.searchsorted(sent, edges, side="right") - 1, 0)
        table = self.physics.controls(self._log.commands)
        controls = table[acting[:, 1:]]
        changing = acting[:, 1:] != acting[:, :-1]
        older, newer = acting[:, :-1][changing], acting[:, 1:][changing]
        older_weight = ((sent[newer] - edges[:, :-1][changing]) / timestep)[:, None]
        controls[changing] += older_weight * (table[older] - table[newer])
        return controls
