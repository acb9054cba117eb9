"""Estimates the simulator's state at the start of a window, from noisy and partial sensors."""

import math

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot import mjcf
from sim2real_ros.robot.base_motion import BaseMotion, BaseMotionEstimator
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.mujoco_backend.physics import MujocoPhysics
from sim2real_ros.tools.identify.log import MotionLog
from sim2real_ros.tools.identify.windows import Window

_FULL_STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
# The time constants with which the model follows the measurements. Leg odometry is the least exact.
_TIME_CONSTANT_S = 0.025
_LEG_ODOMETRY_TIME_CONSTANT_S = 0.1


class StartEstimator:
    """A state observer: simulates a window's lead-in, corrected towards each sample on the way."""

    def __init__(self, loaded: LoadedDeployment, physics: MujocoPhysics, log: MotionLog) -> None:
        self._physics = physics
        self._log = log
        self._floating = loaded.limits.floating
        self._base_cache: dict[int, BaseMotion] = {}
        if self._floating:
            self._base_qpos, self._base_qvel, _ = mjcf.base_and_floor(
                physics.model, loaded.model.joints
            )
            home = loaded.bundle.servo.home
            self._estimator = BaseMotionEstimator(loaded.model, home, math.inf, from_legs=True)

    def state(self, window: Window, controls: Vector) -> Vector:
        """Return MuJoCo's state vector. `controls` (steps, nu) begin with the lead-in."""
        physics, times = self._physics, self._log.times
        model, data, joints = physics.model, physics.data, self._log.samples[window.lead].joints
        mujoco.mj_resetData(model, data)
        physics.servos.place(data.qpos, data.qvel, joints.position, joints.velocity)
        if self._floating:
            physics.set_down(joints, self._measured_base(window.lead))
        done = 0
        for index in range(window.lead + 1, window.first + 1):
            due = round((times[index] - times[window.lead]) / model.opt.timestep)
            for control in controls[done:due]:
                data.ctrl[:] = control
                mujoco.mj_step(model, data)
            done = due
            self._correct(index, times[index] - times[index - 1])
        state = np.empty(mujoco.mj_stateSize(model, _FULL_STATE))
        mujoco.mj_getState(model, data, state, _FULL_STATE)
        return state

    def _correct(self, index: int, seconds: float) -> None:
        """Move the state towards a sample that came `seconds` after the one before."""
        data, servos, sample = self._physics.data, self._physics.servos, self._log.samples[index]
        gain = 1 - math.exp(-seconds / _TIME_CONSTANT_S)
        data.qpos[servos.angles] += gain * (sample.joints.position - data.qpos[servos.angles])
        data.qvel[servos.dofs] += gain * (sample.joints.velocity - data.qvel[servos.dofs])
        if not self._floating:
            return
        measured, rotation = self._measured_base(index), self._physics.base.rotation
        rotation = rotation @ pin.exp3(gain * pin.log3(rotation.T @ measured.rotation))
        data.qpos[self._base_qpos][3:] = np.roll(pin.Quaternion(rotation).coeffs(), 1)
        leg_gain = 1 - math.exp(-seconds / _LEG_ODOMETRY_TIME_CONSTANT_S)
        linear_gain = gain if sample.odometry else leg_gain
        twist = data.qvel[self._base_qvel]
        twist[:3] += linear_gain * (measured.rotation @ measured.linear - twist[:3])
        twist[3:] += gain * (measured.angular - twist[3:])

    def _measured_base(self, index: int) -> BaseMotion:
        sample = self._log.samples[index]
        if index not in self._base_cache and sample.imu:
            base = self._estimator.estimate(sample.joints, sample.imu, sample.odometry)
            self._base_cache[index] = base
        return self._base_cache.get(index, BaseMotion())
