"""The state in which a window begins. No sensor gives all of it, and each is noisy."""

import math

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot import mjcf
from sim2real_ros.robot.base_motion import BaseMotion, BaseMotionEstimator
from sim2real_ros.robot.mujoco_servos import Servos
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.floating_base import FloatingBase
from sim2real_ros.sim.mujoco_physics import MujocoPhysics
from sim2real_ros.tools.identify.log import MotionLog, Sample
from sim2real_ros.tools.identify.windows import Window

STATE = mujoco.mjtState.mjSTATE_FULLPHYSICS
# The model is drawn to the measurements with this time constant, in s. Legs are a poor odometer.
_FOLLOWING, _FOLLOWING_LEGS = 0.025, 0.1


class StartEstimator:
    """The model runs through the window's lead, and is drawn towards each sample on the way."""

    def __init__(self, loaded: LoadedDeployment, plant: MujocoPhysics, log: MotionLog) -> None:
        self._plant, self._log, self._servos = plant, log, Servos(plant.model, loaded.model)
        self._bases: dict[int, BaseMotion] = {}
        if loaded.limits.floating:
            self._pose, self._twist, _ = mjcf.base_and_floor(plant.model)
            home = loaded.bundle.servo.home
            self._estimator = BaseMotionEstimator(loaded.model, home, math.inf, from_legs=True)

    def state(self, window: Window, controls: Vector) -> Vector:
        """`controls` has a row for each of MuJoCo's steps from the lead's beginning."""
        plant, times = self._plant, self._log.times
        model, data, joints = plant.model, plant.data, self._log.samples[window.lead].joints
        mujoco.mj_resetData(model, data)
        data.qpos[self._servos.angles] = joints.position
        data.qvel[self._servos.dofs] = joints.velocity
        if isinstance(plant, FloatingBase):
            plant.set_down(joints, self._base(window.lead))
        done = 0
        for index in range(window.lead + 1, window.first + 1):
            due = round((times[index] - times[window.lead]) / model.opt.timestep)
            for control in controls[done:due]:
                data.ctrl[:] = control
                mujoco.mj_step(model, data)
            done = due
            self._draw_towards(index, times[index] - times[index - 1])
        state = np.empty(mujoco.mj_stateSize(model, STATE))
        mujoco.mj_getState(model, data, state, STATE)
        return state

    def _draw_towards(self, index: int, seconds: float) -> None:
        data, servos, sample = self._plant.data, self._servos, self._log.samples[index]
        share = 1 - math.exp(-seconds / _FOLLOWING)
        data.qpos[servos.angles] += share * (sample.joints.position - data.qpos[servos.angles])
        data.qvel[servos.dofs] += share * (sample.joints.velocity - data.qvel[servos.dofs])
        if not isinstance(self._plant, FloatingBase):
            return
        seen, own = self._base(index), self._plant.base
        rotation = own.rotation @ pin.exp3(share * pin.log3(own.rotation.T @ seen.rotation))
        data.qpos[self._pose][3:] = np.roll(pin.Quaternion(rotation).coeffs(), 1)
        linear_share = share if sample.odometry else 1 - math.exp(-seconds / _FOLLOWING_LEGS)
        twist = data.qvel[self._twist]
        twist[:3] += linear_share * (seen.rotation @ seen.linear - twist[:3])
        twist[3:] += share * (seen.angular - twist[3:])

    def _base(self, index: int) -> BaseMotion:
        sample: Sample = self._log.samples[index]
        if index not in self._bases and sample.imu:
            self._bases[index] = self._estimator.estimate(
                sample.joints, sample.imu, sample.odometry
            )
        return self._bases.get(index, BaseMotion())
