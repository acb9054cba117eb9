"""The robot's true motion: rigid links under PD servos, and a base that may topple."""

import math
from functools import cache

import numpy as np
import pinocchio as pin

from scenarios.robots import ROBOTS

OBJECT_ANGLE = 0.4  # rad at which the fingers meet an object
_WALL_GAP = 0.003  # m
_WALL_STIFFNESS = 3000.0  # N/m
_FRICTION = 0.5  # 1/s, the rate at which a free joint slows down
_BLOCKED = 1e7  # N m s/rad, the damping of a joint that cannot move
_TOPPLING_RATE = 9.0  # 1/s^2, gravity over the height of a biped's centre of mass
_BALANCE_SECONDS = 0.3  # a biped stays up for this long after its targets last changed
_LYING = 1.5  # rad of tilt


@cache
def _rigid_bodies(robot_name):
    # With a wide range in place of none, Pinocchio gives an endless joint one coordinate.
    urdf = ROBOTS[robot_name].urdf().replace('"continuous"', '"revolute"')
    model = pin.buildModelFromXML(urdf)
    assert list(model.names)[1:] == ROBOTS[robot_name].names
    return model, model.createData()


class Body:
    """The joints' `position` (rad), `velocity` (rad/s) and motor `torque` (N m), and the `tilt`.

    Attributes:
        force: What the surroundings apply to an arm's tool, (3,) in N in the base's axes, or None.
        jammed: The index of a joint that something blocks, or None.
        has_object: Whether there is an object between the fingers.
        supported: Whether someone holds a biped up.
        base_height: How far (m) a rail has raised the base.
    """

    def __init__(self, robot_name, position, base_height):
        self.robot = robot = ROBOTS[robot_name]
        self._model, self._data = _rigid_bodies(robot_name)
        self.position = position
        self.velocity = self.torque = self._zeros = np.zeros(len(position))
        self.tilt = self.tilt_rate = 0.0
        self.force = self.jammed = self._wall = None
        self.has_object = False
        self.supported = True
        self.base_height = base_height
        self._effort, self._load = robot.column("effort"), robot.column("load")
        self._lower = robot.column("home") - robot.column("span")
        self._upper = robot.column("home") + robot.column("span")
        self._upper_with_object = np.where(robot.column("grips"), OBJECT_ANGLE, self._upper)
        self._friction = _FRICTION * np.diag(self.inertia(position))
        self._tool = self._model.getFrameId("tool")

    def weight(self, position):
        """Return the torque (N m) that holds the links up."""
        return pin.computeGeneralizedGravity(self._model, self._data, position).copy()

    def inertia(self, position):
        """Return the mass matrix, in kg m^2."""
        return pin.crba(self._model, self._data, position).copy()

    def tool(self, position):
        """Return the tool's position (m) and rotation, in the frame of the floor."""
        pin.forwardKinematics(self._model, self._data, position)
        pose = pin.updateFramePlacement(self._model, self._data, self._tool)
        return pose.translation + np.array([0, 0, self.base_height]), pose.rotation

    def place_wall(self):
        """Put a wall just ahead of the tool, across the way that the policy moves it."""
        point = self.tool(self.position)[0]
        ahead = self.tool(self.position + 1e-3 * self.robot.travel)[0] - point
        normal = ahead / np.linalg.norm(ahead)
        self._wall = normal, normal @ point + _WALL_GAP

    def depth_in_wall(self, position):
        """Return how far (m) the tool is inside the wall, at these joint positions."""
        normal, distance = self._wall
        return normal @ self.tool(position)[0] - distance

    def drive(self, target, stiffness, damping, feedforward, seconds):
        """Advance under torque = stiffness * (target - q) - damping * dq + feedforward."""
        position, velocity = self.position, self.velocity
        if self._wall:
            self.force = -_WALL_STIFFNESS * max(self.depth_in_wall(position), 0) * self._wall[0]
        mass = pin.crba(self._model, self._data, position) / seconds
        passive = self._outside_torque() - pin.nle(self._model, self._data, position, velocity)
        cancelled = self.weight(position) if self.robot.weightless else self._zeros
        momentum = mass @ velocity + passive + cancelled
        friction = self._friction.copy()
        if self.jammed is not None:
            friction[self.jammed] = _BLOCKED
        # The servo is integrated implicitly, so that a stiff one is stable at a long step.
        pull = stiffness * (target - position) + feedforward
        drag = damping + seconds * stiffness
        for _ in range(len(position) + 1):
            velocity = np.linalg.solve(mass + np.diag(drag + friction), momentum + pull)
            torque = pull - drag * velocity
            saturated = np.abs(torque) > self._effort
            if not np.count_nonzero(saturated):
                break
            pull = np.where(saturated, np.copysign(self._effort, torque), pull)
            drag = drag * ~saturated
        if self._move(velocity, seconds):
            torque = np.clip(pull - drag * self.velocity, -self._effort, self._effort)
        self.torque = torque + cancelled

    def carry(self, velocity, seconds):
        """Advance at a velocity that a brake, a hand or mock hardware imposes."""
        self._move(velocity, seconds)
        self.torque = self.weight(self.position) - self._outside_torque()

    def balance(self, idle_seconds, tipping, seconds):
        """Advance the tilt, given for how long the targets have not changed."""
        topples = self.robot.kind == "biped" and idle_seconds > _BALANCE_SECONDS
        if tipping or (not self.supported and (topples or self.tilt > 0.3)):
            self.tilt_rate += _TOPPLING_RATE * math.sin(self.tilt + 0.1) * seconds
            self.tilt_rate = max(self.tilt_rate, 2.0 * tipping) * (self.tilt < _LYING)
        else:
            self.tilt_rate = -min(3 * self.tilt, 2.0)
        self.tilt += self.tilt_rate * seconds

    def _outside_torque(self):
        if self.force is None:
            return self._load
        frame = self._tool, pin.LOCAL_WORLD_ALIGNED
        jacobian = pin.computeFrameJacobian(self._model, self._data, self.position, *frame)
        return self.force @ jacobian[:3]

    def _move(self, velocity, seconds):
        """Move as far as the end stops and the object allow. Return whether one was in the way."""
        free = self.position + velocity * seconds
        upper = self._upper_with_object if self.has_object else self._upper
        position = np.minimum(np.maximum(free, self._lower), np.maximum(upper, self.position))
        stopped = np.count_nonzero(position != free)
        self.velocity = (position - self.position) / seconds if stopped else velocity
        self.position = position
        return stopped
