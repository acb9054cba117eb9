"""The interface that every kind of sensor implements, and helpers for implementing it."""

import zlib
from abc import abstractmethod
from typing import Any, ClassVar, Protocol

import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import Positive, Section
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Pixels, Vector, Wrench

_NS_PER_SECOND = 1_000_000_000

# A message's fields by name. A nested message is a dictionary too.
MessageFields = dict[str, Any]


class SimulatedWorld(Protocol):
    """The simulator's exact state at one sample time, from which a sensor makes its reading."""

    @property
    def model(self) -> RobotModel:
        """The robot's kinematic model."""

    @property
    def floating(self) -> bool:
        """Whether the robot's base moves freely, as a legged robot's does."""

    @property
    def joints(self) -> JointSample:
        """The joints' true state, stamped with the sample time."""

    @property
    def base(self) -> BaseMotion:
        """The true orientation and velocity of the robot's root link."""

    @property
    def wrench(self) -> Wrench:
        """The true contact wrench on the tool, in the tool's axes."""

    @property
    def odometry_bias(self) -> Vector:
        """The site's constant error of the base's linear velocity: (3,), m/s, in its axes."""

    def body_pose(self, name: str) -> pin.SE3:
        """Return the pose of a body of the scene, in the world frame."""

    def render(self) -> Pixels:
        """Return the camera's image, (rows, columns, 3) RGB."""

    def add_noise(self, exact: Vector, std: float) -> Vector:
        """Add seeded Gaussian noise to a vector: `std` times the site's `sensor_noise`."""


class SensorKind(Section):
    """One kind of sensor: its ROS message, and how it is decoded, recorded and simulated.

    A subclass turns each message into a reading: a NumPy array, or a dataclass that is marked with
    `snapshot_state`. It must not import ROS, because `eval` and `replay` run without it. Its
    pydantic fields are its keys under the deployment's `sensors`. It holds no changing state.

    Attributes:
        message_types: The ROS types that it decodes, such as "sensor_msgs/msg/Imu". It encodes
            the first.
        checksum_fields: If a reading is an object, its numeric attributes that `checksum` covers.
        periodic: False for a command that is sent only now and then. Its silence is not reported,
            and the simulator does not sample it.
        kind: Its name under `sensors`. Empty for a sensor that has a key of its own.
        topic: Empty for such a sensor too, since that key holds its topic.
        timeout: The policy does not run on a reading that is older than this, in s.
    """

    message_types: ClassVar[tuple[str, ...]]
    checksum_fields: ClassVar[tuple[str, ...]] = ()
    periodic: ClassVar[bool] = True

    kind: str = ""
    topic: str = ""
    timeout: Positive = 0.5

    @property
    def takes_any_type(self) -> bool:
        """Whether it decodes whichever type its topic has, and not only its `message_types`."""
        return False

    @abstractmethod
    def decode(self, message: Any) -> Any:
        """Return the reading in a message from rclpy or from a bag, or raise InputError."""

    @abstractmethod
    def encode(self, reading: Any) -> MessageFields:
        """Return a message's fields, without its header. Fields that are left out are zero."""

    @abstractmethod
    def blank(self) -> Any:
        """Return a reading of a robot at rest, for loading and timing a policy with no sensor.

        A bundle is loaded without a deployment, so this and `accept` must work with default fields.
        """

    def frame_id(self, reading: Any, model: RobotModel) -> str:
        """Return the frame that the header of an encoded message names."""
        return ""

    def message_fields(self, reading: Any, stamp: int, model: RobotModel) -> MessageFields:
        """Return `encode`'s fields and a header. `stamp` is in ns."""
        header = header_fields(stamp, self.frame_id(reading, model))
        return {"header": header, **self.encode(reading)}

    def checksum(self, reading: Any) -> int:
        """Return the CRC by which a replay verifies that a bag holds the reading that was used.

        Journals store it, so it must never change for readings that were already recorded.
        """
        crc = 0
        # Of the values as float64, since a message's bytes vary with its padding.
        for values in [getattr(reading, name) for name in self.checksum_fields] or [reading]:
            crc = zlib.crc32(np.ascontiguousarray(values, float).data, crc)
        return crc

    def accept(self, reading: Any, model: RobotModel) -> Any:
        """Return the value that the policy observes for a reading.

        None ignores the reading, so that the sensor goes stale. InputError also reports why.
        """
        return reading

    def stale_after(self, silence: float) -> float:
        """Return the age (s) at which a reading no longer lets the policy run; inf for never.

        Args:
            silence: The guard's timeout for joint states, in s.
        """
        return self.timeout

    def simulate(self, world: SimulatedWorld) -> Any:
        """Return the reading that the sensor would give now, noise included."""
        raise InputError(
            f"the sensor kind '{self.kind}' cannot be simulated. Give its class a simulate method."
        )


def stamp_of(message: Any) -> int:
    """Return a message's header stamp in ns, or 0 if it has no header."""
    return nanoseconds(message.header.stamp) if hasattr(message, "header") else 0


def nanoseconds(stamp: Any) -> int:
    """Convert a builtin_interfaces Time or Duration to ns."""
    return int(stamp.sec * _NS_PER_SECOND + stamp.nanosec)


def header_fields(stamp: int, frame: str = "") -> MessageFields:
    """Return the fields of a std_msgs Header. `stamp` is in ns."""
    sec, nanosec = divmod(stamp, _NS_PER_SECOND)
    return {"stamp": {"sec": sec, "nanosec": nanosec}, "frame_id": frame}


def xyz_of(vector: Any) -> Vector:
    """Return the (3,) values of a Vector3 or Point message."""
    return np.array([vector.x, vector.y, vector.z])


def xyzw_of(quaternion: Any) -> Vector:
    """Return the (4,) values of a Quaternion message, with w last."""
    return np.array([quaternion.x, quaternion.y, quaternion.z, quaternion.w])


def xyzw_fields(values: Vector) -> dict[str, float]:
    """Return the fields of a Vector3 or Point from (3,) values, or of a Quaternion from (4,)."""
    return dict(zip("xyzw", map(float, values), strict=False))
