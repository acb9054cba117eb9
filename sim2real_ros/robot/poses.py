"""Between quaternions and matrices. In every tick, Pinocchio's bindings would take longer."""

import numpy as np

from sim2real_ros.robot.signals import Vector


def quaternion_to_matrix(x: float, y: float, z: float, w: float) -> Vector:
    """(3, 3), of a quaternion of any length but zero."""
    twice = 2 / (x * x + y * y + z * z + w * w)
    xx, yy, zz = twice * x * x, twice * y * y, twice * z * z
    xy, xz, yz = twice * x * y, twice * x * z, twice * y * z
    wx, wy, wz = twice * w * x, twice * w * y, twice * w * z
    rows = (1 - yy - zz, xy - wz, xz + wy, xy + wz, 1 - xx - zz, yz - wx, xz - wy, yz + wx)
    return np.array((*rows, 1 - xx - yy)).reshape(3, 3)


def matrix_to_wxyz(rotation: Vector) -> list[float]:
    """A unit quaternion, of either sign."""
    (a, b, c), (d, e, f), (g, h, i) = rotation.tolist()
    # Each is the quaternion times one of its own parts. The largest part loses the least.
    sizes = (1 + a + e + i, 1 + a - e - i, 1 - a + e - i, 1 - a - e + i)
    largest = max(sizes)
    scaled = (
        (largest, h - f, c - g, d - b),
        (h - f, largest, b + d, c + g),
        (c - g, b + d, largest, f + h),
        (d - b, c + g, f + h, largest),
    )[sizes.index(largest)]
    length = 2 * largest**0.5
    return [part / length for part in scaled]
