"""The interface between the simulator and a physics engine."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import JointCommand, Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector, Wrench
from sim2real_ros.sim.site import Conditions
from sim2real_ros.sim.world_sensors import WorldSensors

MAX_TIMESTEP_S = 0.002


class RayHits(NamedTuple):
    """The surfaces that N camera rays hit."""

    normals: Vector  # (N, 3), in the world frame
    colours: Vector  # (N, 3), RGB from 0 to 1
    reflectance: Vector  # (N,), a factor on the brightness; 0 where nothing was hit


class Objects(ABC):
    """The bodies of a world that are not the robot's. An unknown name raises InputError."""

    @abstractmethod
    def restore(self) -> None:
        """Put every object back as the model starts it, at rest."""

    @abstractmethod
    def move(self, body: str, pose: pin.SE3) -> None:
        """Teleport a free, mocap or fixed body to a world pose, with all that hangs from it."""

    @abstractmethod
    def carrier(self, frame: str) -> str | None:
        """Return the outermost body that holds this body or site, unless it holds the robot too."""

    @abstractmethod
    def joint_position(self, joint: str) -> float:
        """Return the position of a hinge or slide joint, in rad or m."""

    @abstractmethod
    def set_joint(self, joint: str, position: float) -> None:
        """Teleport an object's hinge or slide joint to a position, in rad or m."""

    @abstractmethod
    def is_in_flight(self, frame: str) -> bool:
        """Return whether a body or site belongs to a free object that nothing supports."""

    @property
    @abstractmethod
    def at_rest(self) -> bool:
        """Whether no object moves."""

    @property
    @abstractmethod
    def overlap(self) -> bool:
        """Whether two objects that can move are inside each other."""


class Physics(ABC):
    """A simulated world with one robot in it: commands its servos, steps it and reads its state.

    All values are exact; `SimRobot` adds noise and delay. Joint vectors are in the robot model's
    order and SI units. The defaults here describe a fixed base with no force sensor.

    Attributes:
        timestep: The length of one step, in s.
        held: The command that the servos are following.
        supported: Whether a floating base is held in place, as by a gantry.
        standing_height: The height of a floating base above the floor in the default pose, in m.
        objects: The rest of the world.
        sensors: Measures the world for a scene's sensors.
        base_body: The name of a floating base's body.
    """

    objects: Objects
    sensors: WorldSensors
    base_body: str | None = None
    supported = False
    standing_height = 0.0

    def __init__(self, robot: RobotModel, servo: Servo, timestep: float) -> None:
        """Start with the servos holding the default pose."""
        self._robot = robot
        self._servo = servo
        self.timestep = timestep
        self.held = servo.command(JointTargets(None, servo.home))

    @abstractmethod
    def set_conditions(self, conditions: Conditions) -> None:
        """Apply a site's payload, friction, motor strength and so on, replacing earlier ones."""

    @abstractmethod
    def command(self, command: JointCommand) -> None:
        """Give the servos new targets and gains, and store them in `held`."""

    def hold(self, position: Vector) -> None:
        """Command a joint position with the bundle's gains."""
        self.command(self._servo.command(JointTargets(None, position)))

    @abstractmethod
    def place(self, position: Vector, velocity: Vector | float = 0.0) -> None:
        """Teleport the joints to a state, and make the servos hold that position."""

    @abstractmethod
    def step(self, steps: int) -> None:
        """Advance the world by `steps` times `timestep`."""

    @property
    @abstractmethod
    def position(self) -> Vector:
        """The joint positions, in rad or m."""

    @property
    @abstractmethod
    def velocity(self) -> Vector:
        """The joint velocities, in rad/s or m/s."""

    @property
    @abstractmethod
    def effort(self) -> Vector:
        """The servos' efforts, in N m or N."""

    @property
    @abstractmethod
    def tool_position(self) -> Vector:
        """The position (3,) of an arm's tool in the world frame, in m."""

    @property
    @abstractmethod
    def unstable(self) -> bool:
        """Whether the integration has diverged, which makes all later states meaningless."""

    @abstractmethod
    def body_pose(self, name: str) -> pin.SE3:
        """Return a body's pose in the world frame. Raise InputError if there is no such body."""

    @abstractmethod
    def site_pose(self, name: str) -> pin.SE3:
        """Return a site's pose in the world frame. Raise InputError if there is no such site."""

    @abstractmethod
    def frame_pose(self, name: str) -> pin.SE3:
        """Return the world pose of the body of that name, or else of the site."""

    @property
    @abstractmethod
    def root_pose(self) -> pin.SE3:
        """The world pose of the robot model's root frame, in which the runtime has its poses."""

    @abstractmethod
    def cast_rays(self, origin: Vector, directions: Vector, max_distance: float) -> RayHits:
        """Cast rays (N, 3) from a point (3,), both in the world frame, up to a distance in m."""

    @property
    def wrench(self) -> Wrench:
        """The force and torque at the wrist, in the tool's frame, as a tared sensor reads them."""
        return Wrench(np.zeros(3), np.zeros(3))

    @property
    def viewpoint(self) -> pin.SE3:
        """The world pose of the frame that carries the camera, which looks along its z axis."""
        return self.root_pose * self._robot.tool_pose(self.position)

    @property
    def base(self) -> BaseMotion:
        """The orientation and velocity of the base."""
        return BaseMotion()

    @property
    def height(self) -> float:
        """The height of a floating base above the floor, in m."""
        return 0.0

    @property
    def start_pose(self) -> pin.SE3:
        """The world pose that a scene's model gives a floating base."""
        return pin.SE3.Identity()

    def carry_to(self, pose: pin.SE3) -> None:  # noqa: B027
        """Put a floating base on a scene's ground, at the x, y and yaw of a world pose.

        The robot keeps its posture and its motion, and `stand` returns it to that place.
        """

    def stand(self, position: Vector, yaw: float) -> None:
        """Put a floating base upright at the origin, with that joint position and yaw (rad)."""
        self.place(position)

    def set_down(self, joints: JointSample, base: BaseMotion, supported: bool = False) -> None:  # noqa: B027
        """Give a floating base that motion, with its lowest foot on the floor.

        `supported` asks to hold a robot that cannot stand without its policy.
        """

    def lie_down(self) -> None:  # noqa: B027
        """Put a legged robot in its resting pose on the floor, if its model has one."""
