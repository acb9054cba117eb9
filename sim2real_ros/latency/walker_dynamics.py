"""The nominal dynamics of a robot with a floating base on a level floor, simulated in MuJoCo."""

import math
from collections.abc import Callable
from functools import partial

import mujoco
import numpy as np
from mujoco.rollout import Rollout
from typing_extensions import override

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.predictor import MAX_STEP_SECONDS, Dynamics, MotionState
from sim2real_ros.robot import mjcf
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_scene import build_open_scene, robot_bodies
from sim2real_ros.robot.mujoco_servos import Servos
from sim2real_ros.robot.poses import matrix_to_wxyz, quaternion_to_matrix
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector

_FULL_STATE = int(mujoco.mjtState.mjSTATE_FULLPHYSICS)  # the time, then qpos, then qvel
_START_SECONDS = 10.0  # not zero, since MuJoCo resets or stops its clock when it diverges
_LEG_ODOMETRY_GAIN = 0.3  # the share of the model's velocity that leg odometry replaces each tick
_AIRBORNE_METRES = 0.005  # that gain falls by e with each such height of the lowest foot
# The first rollout starts this far above the floor. Exactly on it, rounding would decide whether
# a foot touches, and another processor would not replay the run.
_CLEARANCE_METRES = 1e-9


class FootHeight:
    """Computes the height of a walker's lowest foot, quickly enough for every tick.

    The soles are sets of spheres, and each sphere's height is linear in its body's pose.
    """

    def __init__(self, model: mujoco.MjModel, robot: RobotModel, home: Vector) -> None:
        self._model = model
        self._data = data = mujoco.MjData(model)
        # Views into `data`, which are slow to look up.
        self._qpos, self._heights, self._rotations = data.qpos, data.xpos[:, 2], data.xmat.ravel()
        data.qpos[mjcf.base_and_floor(model)[0]] = [0, 0, 0, 1, 0, 0, 0]
        Servos(model, robot).place(data.qpos, data.qvel, home, 0 * home)
        mujoco.mj_kinematics(model, data)
        bodies, weights, radii = [], [], []
        for link, spheres in Feet(robot, home).sole_spheres(JointSample(0, home, 0 * home)).items():
            joint = robot.parent_joint(link)[0]
            body = model.joint(joint).bodyid[0] if joint else mjcf.floating_base(model)
            rows = np.zeros((len(spheres), model.nbody, 9))
            rows[:, body, 6:] = (spheres[:, :3] - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
            bodies += [body] * len(spheres)
            weights.append(rows.reshape(len(spheres), -1))
            radii.append(spheres[:, 3])
        self._bodies = np.array(bodies)
        self._weights, self._radii = np.concatenate(weights), np.concatenate(radii)

    def lowest(self, qpos: Vector) -> float:
        """Return the world height (m) of the lowest point of any sole, for MuJoCo's `qpos`."""
        self._qpos[:] = qpos
        mujoco.mj_kinematics(self._model, self._data)
        centres = self._heights.take(self._bodies) + self._weights.dot(self._rotations)
        return min((centres - self._radii).tolist())


@snapshot_state("walker_dynamics")
class WalkerDynamics(Dynamics):
    """Simulates a legged robot under PD control, with its contacts with the floor.

    What no sensor gives is carried over from the last rollout: the height of the lowest foot, the
    joints that the policy does not name and, without odometry, most of the base's velocity.
    """

    shortest_delay = 0.012  # below it, the jolt of setting a noisy pose down outweighs the gain
    negligible_error = 0.01
    starts_at_rest = False
    _path: Vector | None = None  # the last rollout's MuJoCo states, a row a step
    _path_start: float = 0.0
    _path_step: float = 0.0
    _gains_cache: Servo | None = None
    _physics_call_cache: Callable[[], object] | None = None

    def __init__(self, robot: RobotModel, servo: Servo, has_odometry: bool) -> None:
        self.servo = servo
        self._has_odometry = has_odometry
        model, _ = build_open_scene(robot, servo, True, MAX_STEP_SECONDS)
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        # The robot's file may have objects and terrain, but not where the real ones are.
        planes = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
        scenery = ~(robot_bodies(model, robot)[model.geom_bodyid] | planes)
        model.geom_contype[scenery] = model.geom_conaffinity[scenery] = 0
        self._model, self._data, self._options = model, mujoco.MjData(model), model.opt
        self._rollout = Rollout()
        self._feet = FootHeight(model, robot, servo.home)
        self._servos = servos = Servos(model, robot)
        self._strength = strength = np.array(robot.file.strengths(robot.joints))
        model.actuator_forcerange[servos.actuators] *= strength[:, None]
        self._to_controls = strength[:, None] * np.eye(model.nu)[servos.actuators]
        self._rest_state = np.empty(mujoco.mj_stateSize(model, _FULL_STATE))
        mujoco.mj_getState(model, self._data, self._rest_state, _FULL_STATE)
        pose, twist, self._floor = mjcf.base_and_floor(model)
        # Indexes into a MuJoCo state.
        self._qpos = slice(1, 1 + model.nq)
        self._pose, self._twist = 1 + pose.start, 1 + model.nq + twist.start
        self._angles, self._speeds = 1 + servos.angles, 1 + model.nq + servos.dofs

    @override
    def reset(self) -> None:
        self._path = None
        self._path_start = self._path_step = 0.0

    @override
    def rollout(self, state: MotionState, times: Vector, commands: Vector) -> MotionState | None:
        if self._gains_cache is not self.servo:
            self._gains_cache = servo = self.servo
            strength = self._strength
            self._servos.set_gains(strength * servo.active_stiffness, strength * servo.damping)
        first, second = times[:2].tolist()
        start = self._initial_state(state, first)
        steps = len(commands)
        self._options.timestep = step = second - first
        path = np.empty((1, steps, len(start)))
        batch = [self._model], [self._data], start[None], commands.dot(self._to_controls)[None]
        self._physics_call_cache = partial(
            self._rollout.rollout, *batch, skip_checks=True, nstep=steps, state=path
        )
        self._physics_call_cache()
        end = path[0, -1]
        if not abs(end.item(0) - _START_SECONDS - steps * step) < step / 2:
            self.reset()
            return None
        self._path, self._path_start, self._path_step = path[0], second, step
        position, velocity = end.take(self._angles), end.take(self._speeds)
        measured = state.joints
        joints = JointSample(measured.stamp, position, velocity, measured.effort, measured.age)
        return MotionState(joints, self._base_motion(end))

    @property
    def last_physics_call(self) -> Callable[[], object] | None:
        """A function that repeats MuJoCo's part of the last rollout, for timing it."""
        return self._physics_call_cache

    def _initial_state(self, measured: MotionState, time: float) -> Vector:
        base, pose, twist = measured.base, self._pose, self._twist
        state = self._rest_state.copy()
        qpos = state[self._qpos]
        foot_height = self._floor + _CLEARANCE_METRES
        linear = base.linear
        if self._path is not None:
            nearest = round((time - self._path_start) / self._path_step)
            state[:] = self._path[min(max(nearest, 0), len(self._path) - 1)]
            foot_height = self._feet.lowest(qpos)
            if not self._has_odometry:
                clearance = max(foot_height - self._floor, 0)
                gain = _LEG_ODOMETRY_GAIN * math.exp(-clearance / _AIRBORNE_METRES)
                linear = gain * linear + (1 - gain) * self._base_motion(state).linear
        state[0] = _START_SECONDS
        state[pose : pose + 7] = (0, 0, 0, *matrix_to_wxyz(base.rotation))
        state[twist : twist + 3] = base.rotation.dot(linear)
        state[twist + 3 : twist + 6] = base.angular
        joints = measured.joints
        self._servos.place(qpos, state[self._qpos.stop :], joints.position, joints.velocity)
        state[pose + 2] = foot_height - self._feet.lowest(qpos)
        return state

    def _base_motion(self, state: Vector) -> BaseMotion:
        w, x, y, z = state[self._pose + 3 : self._pose + 7].tolist()
        rotation = quaternion_to_matrix(x, y, z, w)
        twist = state[self._twist : self._twist + 6].copy()
        twist[:3] = twist[:3].dot(rotation)
        return BaseMotion(rotation, twist)
