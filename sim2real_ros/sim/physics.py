"""The simulated arm and part, with the ground truth that only the simulator's side may read."""

import math

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.control.deployment import InsertionTask
from sim2real_ros.files.schema import per_joint
from sim2real_ros.policy.bundle import Servo
from sim2real_ros.robot.model import RobotModel, displacement
from sim2real_ros.robot.signals import Vector, Wrench
from sim2real_ros.sim import scene
from sim2real_ros.sim.site import Conditions

# Parts lie within this distance (m, on each sideways axis) and yaw (rad) of the nominal place.
PART_SPREAD = 0.03
PART_YAW = 0.25


class Physics:
    def __init__(self, robot: RobotModel, servo: Servo, task: InsertionTask) -> None:
        self.model = scene.build_scene(robot, servo, task)
        self.data = mujoco.MjData(self.model)
        self._joints = robot.joints
        self._servo = servo
        self._task = task
        self._index = np.array([self.model.joint(name).dofadr[0] for name in robot.joints])
        self._peg = self.model.body(scene.PEG).id
        self._grip = scene.grip_joints(self.model)
        self._nominal_mouth = scene.nominal_mouth(robot, servo, task)
        self._nominal = {
            name: getattr(self.model, name).copy()
            for name in ("dof_frictionloss", "dof_damping", "dof_armature", "actuator_forcerange")
        }
        self.peak_force = 0.0
        self.set_conditions(Conditions())
        self.place_part(self._nominal_mouth)
        self.place_arm(servo.home)

    def set_conditions(self, conditions: Conditions) -> None:
        model = self.model
        for name, added in (
            ("dof_frictionloss", conditions.joint_friction),
            ("dof_damping", conditions.joint_damping),
            ("dof_armature", conditions.armature),
        ):
            extra = per_joint(added, self._joints, name, default=0.0)
            getattr(model, name)[self._index] = self._nominal[name][self._index] + extra
        strength = per_joint(conditions.motor_strength, self._joints, "motor_strength", default=1.0)
        model.actuator_gainprm[:, 0] = strength * self._servo.stiffness
        model.actuator_biasprm[:, 1] = -strength * self._servo.stiffness
        model.actuator_biasprm[:, 2] = -strength * self._servo.damping
        model.actuator_forcerange[:] = strength[:, None] * self._nominal["actuator_forcerange"]
        model.body(scene.PAYLOAD).mass[0] = max(conditions.payload, 1e-6)
        # This call overwrites the state that it is given.
        mujoco.mj_setConst(model, mujoco.MjData(model))
        lag = conditions.actuator_lag
        self._follow = 1 - math.exp(-scene.TIMESTEP / lag) if lag else 1.0

    def draw_mouth(self, rng: np.random.Generator) -> pin.SE3:
        shift = np.r_[rng.uniform(-PART_SPREAD, PART_SPREAD, 2), 0]
        turn = np.array([0, 0, rng.uniform(-PART_YAW, PART_YAW)])
        return self._nominal_mouth * displacement(shift, turn)

    def place_part(self, mouth: pin.SE3) -> None:
        self.mouth = mouth
        x, y, z, w = pin.SE3ToXYZQUAT(mouth)[3:]
        self.data.mocap_pos[0] = mouth.translation
        self.data.mocap_quat[0] = [w, x, y, z]

    def place_arm(self, position: Vector) -> None:
        self.data.qpos[:] = 0
        self.data.qpos[self._index] = position
        self.data.qvel[:] = 0
        self.data.ctrl[:] = position
        self.targets = position
        mujoco.mj_forward(self.model, self.data)

    def step(self, steps: int) -> None:
        """Advance with the servo chasing `targets`, noting the largest force at any step."""
        model, data = self.model, self.data
        if self._follow == 1:
            data.ctrl[:] = self.targets
        for _ in range(steps):
            if self._follow < 1:
                data.ctrl += self._follow * (self.targets - data.ctrl)
            mujoco.mj_step(model, data, scene.SUBSTEPS)
            if data.ncon:
                self.peak_force = max(self.peak_force, math.hypot(*self._force()))

    @property
    def position(self) -> Vector:
        return np.array(self.data.qpos[self._index])

    @property
    def velocity(self) -> Vector:
        return np.array(self.data.qvel[self._index])

    @property
    def tool(self) -> pin.SE3:
        return pin.SE3(self.data.xmat[self._peg].reshape(3, 3), self.data.xpos[self._peg])

    @property
    def wrench(self) -> Wrench:
        """MuJoCo gives the torque on the peg, weight and all; a driver gives the reverse, tared."""
        weight = self.tool.rotation.T @ self.model.opt.gravity * self.model.body_mass[self._peg]
        moment = np.cross(self.model.body_ipos[self._peg], weight)
        return Wrench(self._force(), -self.data.sensordata - moment)

    def _force(self) -> Vector:
        """What reaches the wrist is what the grip's springs and dampers carry."""
        return -(self.data.qfrc_spring[self._grip] + self.data.qfrc_damper[self._grip])

    def peg_depth(self) -> float:
        """How far the tip truly is inside the hole, in m; zero when it is anywhere else."""
        x, y, depth = self.mouth.actInv(self.tool.translation)
        return max(float(depth), 0.0) if max(abs(x), abs(y)) < self._task.peg_width / 2 else 0.0
