"""Where a walker touches the floor, found from its model's shapes."""

import itertools
from xml.etree import ElementTree

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector

# At the default pose, whatever comes within this height (m) of the lowest point is a sole.
_SOLE = 0.03
# A point counts for e times less with each of these: height (m), and speed over the floor (m/s).
_CLEARANCE, _SLIP = 0.01, 0.3


class Feet:
    def __init__(self, model: RobotModel, home: Vector) -> None:
        self._model = model
        at_home = JointSample(0, home, np.zeros_like(home))
        links = ElementTree.fromstring(model.urdf).findall("link")
        balls = {link.get("name", ""): _balls(link) for link in links}
        heights = {}
        for link, own in balls.items():
            pose, _ = model.motion(link, at_home)
            heights[link] = pose.translation[2] + own[:, :3] @ pose.rotation[2] - own[:, 3]
        lowest = min(each.min() for each in heights.values())
        soles = {link: each < lowest + _SOLE for link, each in heights.items()}
        soles = {link: low for link, low in soles.items() if low.any()}
        # With no primitive shapes there, the lowest links are taken to touch at their origins.
        shaped = {link: low for link, low in soles.items() if balls[link].any()}
        self.has_soles = bool(shaped)
        self._balls = {link: balls[link][low] for link, low in (shaped or soles).items()}
        self.height = -min(heights[link].min() for link in self._balls)
        self.is_biped = len({model.limb_of(link) for link in self._balls}) <= 2

    def depth_below_base(self, joints: JointSample, up: Vector) -> float:
        """How far the lowest point is below the base. `up` is in the base's axes."""
        balls = np.concatenate(list(self.sole_spheres(joints).values()))
        return float(np.max(balls[:, 3] - balls[:, :3] @ up))

    def sole_spheres(self, joints: JointSample) -> dict[str, Vector]:
        """For each link with a sole, (n, 4): its balls' centres in the base's frame, and radii."""
        poses = (pose for pose, _ in self._model.motions(self._balls, joints))
        return {
            link: np.column_stack([pose.translation + own[:, :3] @ pose.rotation.T, own[:, 3]])
            for (link, own), pose in zip(self._balls.items(), poses, strict=True)
        }

    def base_velocity(self, joints: JointSample, up: Vector, angular: Vector) -> Vector:
        """(3,) in the base's axes, like `up` and `angular`, if the lowest points stand still."""
        heights, velocities = [], []
        motions = self._model.motions(self._balls, joints)
        for balls, (pose, relative) in zip(self._balls.values(), motions, strict=True):
            points = pose.translation + balls[:, :3] @ pose.rotation.T - balls[:, 3:] * up
            twist = pose.act(relative)
            heights.append(points @ up)
            velocities.append(-twist.linear - points @ pin.skew(twist.angular + angular).T)
        height, velocity = np.concatenate(heights), np.concatenate(velocities)
        weights = np.exp((height.min() - height) / _CLEARANCE)
        # A foot that is about to land or lift is low too, but disagrees with the others.
        mean = np.average(velocity, axis=0, weights=weights)
        weights *= np.exp(-np.minimum(np.linalg.norm(velocity - mean, axis=1) / _SLIP, 50))
        return np.average(velocity, axis=0, weights=weights)


def _balls(link: ElementTree.Element) -> Vector:
    """(n, 4): centres in the link's frame, and radii, that outline its colliding shapes."""
    balls = []
    for collision in link.findall("collision"):
        origin = pin.SE3(
            pin.rpy.rpyToMatrix(_read(collision, "origin", "rpy")),
            _read(collision, "origin", "xyz"),
        )
        half_size = _read(collision, "geometry/box", "size") / 2
        half_size[2] += _read(collision, "geometry/cylinder", "length")[0] / 2
        radius = _read(collision, "geometry/*", "radius")[0]
        corners = set(itertools.product(*zip(-half_size, half_size, strict=True)))
        balls += [[*origin.act(np.array(corner)), radius] for corner in sorted(corners)]
    return np.array(balls or [[0.0] * 4])


def _read(element: ElementTree.Element, path: str, key: str) -> Vector:
    child = element.find(path)
    return np.array(((child is not None and child.get(key)) or "0 0 0").split(), dtype=float)
