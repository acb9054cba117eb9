"""Where a legged robot touches the floor, found from its model's collision shapes."""

import itertools
from xml.etree import ElementTree

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector

# At the default pose, every point within this height of the lowest one belongs to a sole.
_SOLE_HEIGHT_M = 0.03
# A point's weight in the velocity estimate falls by a factor of e for each of these.
_CLEARANCE_M = 0.01
_SLIP_M_PER_S = 0.3


class Feet:
    """A legged robot's soles, as spheres on its lowest links, and leg odometry from them.

    Attributes:
        has_soles: Whether those links have collision shapes. If not, their origins are used.
        height: The base's height above the floor at the default pose, in m.
        is_biped: Whether at most two limbs have a sole.
    """

    def __init__(self, model: RobotModel, home: Vector) -> None:
        self._model = model
        at_home = JointSample(0, home, np.zeros_like(home))
        links = ElementTree.fromstring(model.urdf).findall("link")
        spheres = {link.get("name", ""): _spheres(link) for link in links}
        heights = {}
        for link, outline in spheres.items():
            pose, _ = model.motion(link, at_home)
            heights[link] = pose.translation[2] + outline[:, :3] @ pose.rotation[2] - outline[:, 3]
        lowest = min(height.min() for height in heights.values())
        soles = {link: height < lowest + _SOLE_HEIGHT_M for link, height in heights.items()}
        soles = {link: low for link, low in soles.items() if low.any()}
        # With no primitive shapes there, the lowest links are taken to touch at their origins.
        shaped = {link: low for link, low in soles.items() if spheres[link].any()}
        self.has_soles = bool(shaped)
        self._spheres = {link: spheres[link][low] for link, low in (shaped or soles).items()}
        self.height = -min(heights[link].min() for link in self._spheres)
        self.is_biped = len({model.limb_of(link) for link in self._spheres}) <= 2

    def depth_below_base(self, joints: JointSample, up: Vector) -> float:
        """Return how far (m) the lowest point is below the base. `up` is in the base's axes."""
        spheres = np.concatenate(list(self.sole_spheres(joints).values()))
        return float(np.max(spheres[:, 3] - spheres[:, :3] @ up))

    def sole_spheres(self, joints: JointSample) -> dict[str, Vector]:
        """Return (n, 4) for each link with a sole: centres in the root frame, and radii, in m."""
        poses = (pose for pose, _ in self._model.motions(self._spheres, joints))
        return {
            link: np.column_stack([pose.translation + sole[:, :3] @ pose.rotation.T, sole[:, 3]])
            for (link, sole), pose in zip(self._spheres.items(), poses, strict=True)
        }

    def base_velocity(self, joints: JointSample, up: Vector, angular: Vector) -> Vector:
        """Return the base's linear velocity (m/s), assuming that the lowest points do not slip.

        The result, the unit vector `up` and `angular` (rad/s) are all (3,), in the base's axes.
        """
        heights, velocities = [], []
        motions = self._model.motions(self._spheres, joints)
        for spheres, (pose, relative) in zip(self._spheres.values(), motions, strict=True):
            points = pose.translation + spheres[:, :3] @ pose.rotation.T - spheres[:, 3:] * up
            twist = pose.act(relative)
            heights.append(points @ up)
            velocities.append(-twist.linear - points @ pin.skew(twist.angular + angular).T)
        height, velocity = np.concatenate(heights), np.concatenate(velocities)
        weights = np.exp((height.min() - height) / _CLEARANCE_M)
        # A foot that is about to land or lift is low too, but disagrees with the others.
        mean = np.average(velocity, axis=0, weights=weights)
        slip = np.linalg.norm(velocity - mean, axis=1)
        weights *= np.exp(-np.minimum(slip / _SLIP_M_PER_S, 50))
        return np.average(velocity, axis=0, weights=weights)


def _spheres(link: ElementTree.Element) -> Vector:
    """Return (n, 4) spheres that outline a link's collision shapes: centre and radius, in m."""
    spheres = []
    for collision in link.findall("collision"):
        rotation = pin.rpy.rpyToMatrix(_numbers(collision, "origin", "rpy"))
        origin = pin.SE3(rotation, _numbers(collision, "origin", "xyz"))
        half_size = _numbers(collision, "geometry/box", "size") / 2
        half_size[2] += _numbers(collision, "geometry/cylinder", "length")[0] / 2
        radius = _numbers(collision, "geometry/*", "radius")[0]
        corners = set(itertools.product(*zip(-half_size, half_size, strict=True)))
        spheres += [[*origin.act(np.array(corner)), radius] for corner in sorted(corners)]
    return np.array(spheres or [[0.0] * 4])


def _numbers(element: ElementTree.Element, path: str, key: str) -> Vector:
    """Return the numbers in an attribute of a child element, or three zeros if there is none."""
    child = element.find(path)
    return np.array(((child is not None and child.get(key)) or "0 0 0").split(), dtype=float)
