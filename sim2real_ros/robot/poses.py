"""Conversions between goals, poses, quaternions and rotation matrices."""

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.signals import Goal, Vector


def as_pose(goal: Goal) -> pin.SE3:
    """Return a goal as a pose in the goal's own frame."""
    quaternion = goal.quaternion_xyzw / np.linalg.norm(goal.quaternion_xyzw)
    return pin.XYZQUATToSE3(np.concatenate([goal.position, quaternion]))


def as_goal(pose: pin.SE3, frame: str = "") -> Goal:
    """Return a pose, which is given in `frame`, as a goal."""
    values = pin.SE3ToXYZQUAT(pose)
    return Goal(values[:3], values[3:], frame)


def transformed(frame_pose: pin.SE3, goal: Goal, parent: str) -> Goal:
    """Return a goal in the frame `parent`, given the pose there of the goal's own frame."""
    turned = pin.Quaternion(frame_pose.rotation) * pin.Quaternion(goal.quaternion_xyzw)
    return Goal(frame_pose.act(goal.position), np.array(turned.coeffs()), parent)


def displacement(shift: Vector, turn: Vector | None = None) -> pin.SE3:
    """Return the transform of a translation `shift` (3,) in m and a rotation vector `turn` in rad.

    `pose * displacement(...)` moves a pose along and about its own axes.
    """
    return pin.SE3(np.eye(3) if turn is None else pin.exp3(turn), np.asarray(shift, dtype=float))


def quaternion_to_matrix(x: float, y: float, z: float, w: float) -> Vector:
    """Return the (3, 3) rotation of a quaternion of any length but zero.

    It runs in every tick, where Pinocchio's bindings would take longer.
    """
    scale = 2 / (x * x + y * y + z * z + w * w)
    xx, yy, zz = scale * x * x, scale * y * y, scale * z * z
    xy, xz, yz = scale * x * y, scale * x * z, scale * y * z
    wx, wy, wz = scale * w * x, scale * w * y, scale * w * z
    entries = (1 - yy - zz, xy - wz, xz + wy, xy + wz, 1 - xx - zz, yz - wx, xz - wy, yz + wx)
    return np.array((*entries, 1 - xx - yy)).reshape(3, 3)


def matrix_to_wxyz(rotation: Vector) -> list[float]:
    """Return the unit quaternion, of either sign, of a (3, 3) rotation. Faster than Pinocchio."""
    (a, b, c), (d, e, f), (g, h, i) = rotation.tolist()
    # Each row below is the quaternion times one of its components. The largest rounds the least.
    squares = (1 + a + e + i, 1 + a - e - i, 1 - a + e - i, 1 - a - e + i)
    largest = max(squares)
    scaled = (
        (largest, h - f, c - g, d - b),
        (h - f, largest, b + d, c + g),
        (c - g, b + d, largest, f + h),
        (d - b, c + g, f + h, largest),
    )[squares.index(largest)]
    length = 2 * largest**0.5
    return [component / length for component in scaled]
