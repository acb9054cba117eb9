"""A legged robot on the ground of a user's scene, which need not be flat, simulated in MuJoCo."""

import mujoco
import numpy as np
import pinocchio as pin
from typing_extensions import override

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.sim.mujoco_backend.floating_base import DROP_HEIGHT_M, FloatingBase
from sim2real_ros.sim.mujoco_backend.sensors import DOWN, GROUND_GROUP, only_ground_stops_rays

_SKY_HEIGHT_M = 100.0


class BaseOnTerrain(FloatingBase):
    """A floating base that starts where its scene has it, with its feet on the ground there."""

    # Where the robot was last put down, and the last ground that was found below its base.
    _spot: pin.SE3 | None = None
    _ground_height = 0.0

    @property
    @override
    def start_pose(self) -> pin.SE3:
        x, y, z, qw, *qxyz = self.objects.start_qpos[self._base_qpos]
        return pin.XYZQUATToSE3(np.array([x, y, z, *qxyz, qw]))

    @override
    def carry_to(self, pose: pin.SE3) -> None:
        self._spot = pose
        turn = pin.rpy.rpyToMatrix(0, 0, _yaw(pose.rotation) - _yaw(self.pose.rotation))
        self._put_down(pose.translation, turn, DROP_HEIGHT_M)

    @override
    def stand(self, position: Vector, yaw: float) -> None:
        super().stand(position, yaw)
        if self._spot:
            self.carry_to(self._spot)

    @override
    def set_down(self, joints: JointSample, base: BaseMotion, supported: bool = False) -> None:
        super().set_down(joints, base, supported)
        self._put_down((self._spot or self.start_pose).translation, np.eye(3), 0.0)

    @override
    def lie_down(self) -> None:
        super().lie_down()
        self.carry_to(self._spot or self.start_pose)

    @property
    @override
    def height(self) -> float:
        position = self.pose.translation
        if (ground := self._ground_below(position)) is not None:
            self._ground_height = ground
        return float(position[2] - self._ground_height)

    def _put_down(self, position: Vector, turn: Vector, gap: float) -> None:
        """Turn the robot, and move it to `position`'s x and y with its soles `gap` m up."""
        data = self.data
        mujoco.mj_kinematics(self.model, data)
        base = pin.SE3(turn @ self.pose.rotation, position)
        joints = JointSample(0, self.position, self.velocity)
        lifts = []
        for sphere in np.concatenate(list(self._feet.sole_spheres(joints).values())):
            x, y, z = base.act(sphere[:3])
            if (ground := self._ground_below(np.array([x, y, position[2]]))) is not None:
                lifts.append(ground + sphere[3] - z)
        if not lifts:
            raise InputError(
                f"the scene has no ground under the robot at x {position[0]:.2f}, "
                f"y {position[1]:.2f}. Add a floor, or start it elsewhere."
            )
        x, y, z, *qxyz, qw = pin.SE3ToXYZQUAT(base)
        self._support_pose = np.array([x, y, z + max(lifts) + gap, qw, *qxyz])
        data.qpos[self._base_qpos] = self._support_pose
        data.qvel[self._base_qvel][:3] = turn @ data.qvel[self._base_qvel][:3]
        mujoco.mj_forward(self.model, data)

    def _ground_below(self, point: Vector) -> float | None:
        """Return the height (m) of the ground below a point, or above it if the point is buried."""
        with only_ground_stops_rays(self.model, self.objects.ground_geoms):
            for height in (point[2], point[2] + _SKY_HEIGHT_M):
                origin, normal = np.array([*point[:2], height]), np.zeros(3)
                query = origin, DOWN, GROUND_GROUP, True, -1
                distance = mujoco.mj_ray(self.model, self.data, *query, None, normal)
                if distance >= 0 and normal[2] > 0:
                    return float(height - distance)
        return None


def _yaw(rotation: Vector) -> float:
    return float(np.arctan2(rotation[1, 0], rotation[0, 0]))
