"""How high a walker's lowest foot is in a MuJoCo model, quickly enough for every tick."""

import math
from collections.abc import Callable
from functools import partial

import mujoco
import numpy as np
from mujoco.rollout import Rollout

from sim2real_ros.latency.predictor import MotionState
from sim2real_ros.robot import mjcf
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_scene import build_open_scene
from sim2real_ros.robot.mujoco_servos import Servos
from sim2real_ros.robot.poses import matrix_to_wxyz, quaternion_to_matrix
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector


class FootHeight:
    """The height of each ball of `Feet` is linear in its body's place and rotation."""

    def __init__(self, model: mujoco.MjModel, robot: RobotModel, home: Vector) -> None:
        self._model, self._data = model, mujoco.MjData(model)
        data = self._data
        self._qpos, self._heights, self._turns = data.qpos, data.xpos[:, 2], data.xmat.ravel()
        data.qpos[mjcf.base_and_floor(model)[0]] = [0, 0, 0, 1, 0, 0, 0]
        data.qpos[Servos(model, robot).angles] = home
        mujoco.mj_kinematics(model, data)
        bodies, weights, radii = [], [], []
        for link, balls in Feet(robot, home).sole_spheres(JointSample(0, home, 0 * home)).items():
            joint = robot.parent_joint(link)[0]
            body = model.joint(joint).bodyid[0] if joint else mjcf.floating_base(model)
            own = np.zeros((len(balls), model.nbody, 9))
            own[:, body, 6:] = (balls[:, :3] - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
            bodies += [body] * len(balls)
            weights.append(own.reshape(len(balls), -1))
            radii.append(balls[:, 3])
        self._bodies = np.array(bodies)
        self._weights, self._radii = np.concatenate(weights), np.concatenate(radii)

    def lowest(self, qpos: Vector) -> float:
        self._qpos[:] = qpos
        mujoco.mj_kinematics(self._model, self._data)
        centres = self._heights.take(self._bodies) + self._weights.dot(self._turns)
        return min((centres - self._radii).tolist())


# The nominal motion of a robot with a floating base, through MuJoCo, on a level floor.


_STATE = int(mujoco.mjtState.mjSTATE_FULLPHYSICS)
# Each roll starts at this time. A model that blows up starts again at zero, or stands still.
_START = 10.0
# Each tick, leg odometry corrects this share of the model's own velocity. It means nothing in the
# air, so it counts for e times less with each of these heights (m) of the lowest foot.
_LEG_SHARE, _AIRBORNE = 0.3, 0.005
# The first roll starts this far (m) above the floor. Exactly on it, rounding would decide whether
# a foot touches, and another processor would not replay the run.
_CLEARANCE = 1e-9


class WalkerDynamics:
    """A state is MuJoCo's: the time, then the positions, then the velocities."""

    # Over less than 12 ms, the jolt of setting a noisy pose on the floor outweighs what is gained.
    longest_step, shortest_delay, negligible_error = 0.004, 0.012, 0.01
    starts_at_rest = False

    def __init__(self, robot: RobotModel, servo: Servo, has_odometry: bool) -> None:
        self._has_odometry, self.servo = has_odometry, servo
        model, _ = build_open_scene(robot, servo, True, self.longest_step)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        self._model, self._data, self._options = model, mujoco.MjData(model), model.opt
        self._rollout, self._soles = Rollout(), FootHeight(model, robot, servo.home)
        self._servos = servos = Servos(model, robot)
        self._strength = strength = np.array(robot.file.strengths(robot.joints))
        model.actuator_forcerange[servos.actuators] *= strength[:, None]
        self._to_controls = strength[:, None] * np.eye(model.nu)[servos.actuators]
        self._rest = np.empty(mujoco.mj_stateSize(model, _STATE))
        mujoco.mj_getState(model, self._data, self._rest, _STATE)
        pose, twist, self._floor = mjcf.base_and_floor(model)
        self._positions, self._pose, self._twist = (
            model.nq,
            1 + pose.start,
            1 + model.nq + twist.start,
        )
        self._angles, self._speeds = 1 + servos.angles, 1 + model.nq + servos.dofs
        self._gains_cache: Servo | None = None
        self._steps_cache: Callable[[], object] | None = None
        self.reset()

    def reset(self) -> None:
        # The last roll's states, when the first of them was, and the time between two.
        self._path: Vector | None = None
        self._path_from = self._path_step = 0.0

    def rollout(self, body: MotionState, times: Vector, pulls: Vector) -> MotionState | None:
        if self._gains_cache is not self.servo:
            self._gains_cache = servo = self.servo
            self._servos.set_gains(
                self._strength * servo.active_stiffness, self._strength * servo.damping
            )
        begin, first = times[:2].tolist()
        start, steps = self._start(body, begin), len(pulls)
        self._options.timestep = step = first - begin
        controls, path = pulls.dot(self._to_controls), np.empty((1, steps, len(start)))
        given = [self._model], [self._data], start[None], controls[None]
        self._steps_cache = partial(
            self._rollout.rollout, *given, skip_checks=True, nstep=steps, state=path
        )
        self._steps_cache()
        end = path[0, -1]
        if not abs(end.item(0) - _START - steps * step) < step / 2:
            self.reset()
            return None
        self._path, self._path_from, self._path_step = path[0], first, step
        joints = body.joints
        position, velocity = end.take(self._angles), end.take(self._speeds)
        return MotionState(
            JointSample(joints.stamp, position, velocity, joints.effort, joints.age),
            self._base(end),
        )

    @property
    def last_physics_call(self) -> Callable[[], object] | None:
        """For timing: MuJoCo's own part of the last roll, once more."""
        return self._steps_cache

    def _start(self, body: MotionState, time: float) -> Vector:
        """What no sensor gives comes from the last roll: how far the lowest foot is in or above
        the floor, and the joints that the policy does not name.
        """
        base, pose, twist = body.base, self._pose, self._twist
        state, lowest, linear = self._rest.copy(), self._floor + _CLEARANCE, base.linear
        qpos = state[1 : 1 + self._positions]
        if self._path is not None:
            nearest = round((time - self._path_from) / self._path_step)
            state[:] = self._path[min(max(nearest, 0), len(self._path) - 1)]
            lowest = self._soles.lowest(qpos)
            if not self._has_odometry:
                trust = _LEG_SHARE * math.exp(-max(lowest - self._floor, 0) / _AIRBORNE)
                linear = trust * linear + (1 - trust) * self._base(state).linear
        state[0], state[pose : pose + 7] = _START, (0, 0, 0, *matrix_to_wxyz(base.rotation))
        state[twist : twist + 3] = base.rotation.dot(linear)
        state[twist + 3 : twist + 6] = base.angular
        state[self._angles], state[self._speeds] = body.joints.position, body.joints.velocity
        state[pose + 2] = lowest - self._soles.lowest(qpos)
        return state

    def _base(self, state: Vector) -> BaseMotion:
        w, x, y, z = state[self._pose + 3 : self._pose + 7].tolist()
        rotation, twist = (
            quaternion_to_matrix(x, y, z, w),
            state[self._twist : self._twist + 6].copy(),
        )
        twist[:3] = twist[:3].dot(rotation)
        return BaseMotion(rotation, twist)
