"""The built-in sensor kinds: joint states, wrench, IMU, odometry and camera, and a table of all.

Recordings hold a checksum of each reading, over the fields that `checksum_fields` lists. Old
recordings must stay valid, so a field that is added to a reading must stay out of the list.
"""

import math
import zlib
from typing import Any

import numpy as np
import pinocchio as pin
from typing_extensions import override

from sim2real_ros.inputs.images import to_pixels
from sim2real_ros.inputs.operator_commands import VelocityCommandSensor
from sim2real_ros.inputs.pose_sensor import GoalSensor
from sim2real_ros.inputs.sensor_kind import (
    MessageFields,
    SensorKind,
    SimulatedWorld,
    stamp_of,
    xyz_of,
    xyzw_fields,
    xyzw_of,
)
from sim2real_ros.robot import signals
from sim2real_ros.robot.base_motion import motion_at_frame
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.sensor_frames import imu_link, rotation_to_tool
from sim2real_ros.robot.signals import Image, Imu, Odometry, Vector, Wrench, all_finite

JOINTS = "joints"
WRENCH = "wrench"
IMU = "imu"
ODOMETRY = "odometry"
CAMERA = "camera"
GOAL = "goal"
VELOCITY = "velocity"

ODOMETRY_TIMEOUT_S = 0.25
# An image's checksum covers about this many evenly spread rows.
_CHECKSUM_ROWS = 96

# Standard deviations of simulated noise at `sensor_noise: 1`.
_ARM_NOISE = (1e-4, 0.005)  # rad, rad/s
_LEG_NOISE = (0.003, 0.1)  # rad, rad/s
_FORCE_NOISE = 0.2  # N
_TORQUE_NOISE = 0.005  # N m
_ORIENTATION_NOISE = 0.005  # rad
_GYRO_NOISE = 0.02  # rad/s
_ODOMETRY_NOISE = 0.02  # m/s


def joint_noise(floating: bool) -> tuple[float, float]:
    """Return the simulated noise of joint position (rad) and velocity (rad/s), unscaled."""
    return _LEG_NOISE if floating else _ARM_NOISE


class JointStateSensor(SensorKind):
    """The driver's joint states, with its own joint names, signs and offsets."""

    message_types = ("sensor_msgs/msg/JointState",)
    checksum_fields = ("position", "velocity", "effort")

    @override
    def decode(self, message: Any) -> DriverState:
        stamp = stamp_of(message)
        return DriverState(stamp, message.name, message.position, message.velocity, message.effort)

    @override
    def encode(self, reading: DriverState) -> MessageFields:
        motion = {"position": reading.position, "velocity": reading.velocity}
        return {"name": reading.names, **motion, "effort": reading.effort}

    @override
    def blank(self) -> DriverState:
        return DriverState(0, [], [], [], [])

    @override
    def simulate(self, world: SimulatedWorld) -> signals.JointSample:
        """Return the model's joints, which `JointMapping.to_driver_state` turns into a reading."""
        exact = world.joints
        position_noise, velocity_noise = joint_noise(world.floating)
        position = world.add_noise(exact.position, position_noise)
        velocity = world.add_noise(exact.velocity, velocity_noise)
        return signals.JointSample(exact.stamp, position, velocity, exact.effort)


class WrenchSensor(SensorKind):
    """A force sensor at the tool, with or without torques. Only its force is used.

    Attributes:
        frame: The model's frame of its values. If empty, each message's header names it.
        sign: -1 if its messages hold what the tool applies to its surroundings.
    """

    message_types = ("geometry_msgs/msg/WrenchStamped",)
    checksum_fields = ("force", "torque")
    timeout: float = math.inf
    frame: str = ""
    sign: int = 1

    @override
    def decode(self, message: Any) -> Wrench:
        frame = self.frame or message.header.frame_id
        return self._signed(
            Wrench(xyz_of(message.wrench.force), xyz_of(message.wrench.torque), frame)
        )

    @override
    def encode(self, reading: Wrench) -> MessageFields:
        sent = self._signed(reading)
        return {"wrench": {"force": xyzw_fields(sent.force), "torque": xyzw_fields(sent.torque)}}

    @override
    def checksum(self, reading: Wrench) -> int:
        return super().checksum(self._signed(reading))

    def _signed(self, wrench: Wrench) -> Wrench:
        """Convert from the message's sign to the runtime's, or back."""
        return wrench if self.sign > 0 else Wrench(-wrench.force, -wrench.torque, wrench.frame)

    @override
    def blank(self) -> Wrench:
        return Wrench(np.zeros(3), np.zeros(3))

    @override
    def frame_id(self, reading: Wrench, model: RobotModel) -> str:
        return reading.frame or model.tool_candidates[0]

    @override
    def accept(self, reading: Wrench, model: RobotModel) -> Wrench | None:
        return reading if all_finite(reading.force) else None

    @override
    def simulate(self, world: SimulatedWorld) -> Wrench:
        exact = world.wrench
        force = world.add_noise(exact.force, _FORCE_NOISE)
        torque = world.add_noise(exact.torque, _TORQUE_NOISE)
        if not self.frame:
            return Wrench(force, torque, world.model.tool_candidates[0])
        to_tool = rotation_to_tool(world.model, world.model.link(self.frame), world.joints)
        return Wrench(force @ to_tool, torque @ to_tool, self.frame)


class ImuSensor(SensorKind):
    """An IMU's orientation and angular velocity. Its accelerometer is not read.

    Attributes:
        mounted: Whether the deployment says where it is, so that its header's frame is ignored.
    """

    message_types = ("sensor_msgs/msg/Imu",)
    checksum_fields = ("quaternion_xyzw", "gyro")
    mounted: bool = False

    @override
    def decode(self, message: Any) -> Imu:
        orientation = xyzw_of(message.orientation), message.orientation_covariance[0]
        gyro = xyz_of(message.angular_velocity), message.angular_velocity_covariance[0]
        return self.reading(*orientation, *gyro, message.header.frame_id)

    def reading(
        self, quaternion: Vector, variance: float, gyro: Vector, gyro_variance: float, frame: str
    ) -> Imu:
        """Return the reading for a message's fields. Each variance is a covariance's first value.

        A variance of -1 means "not measured". The quaternion then becomes zero, which is unusable.
        """
        has_orientation, has_gyro = bool(variance != -1), bool(gyro_variance != -1)
        return Imu(quaternion * has_orientation, gyro, "" if self.mounted else frame, has_gyro)

    @override
    def encode(self, reading: Imu) -> MessageFields:
        return {
            "orientation": xyzw_fields(reading.quaternion_xyzw),
            "angular_velocity": xyzw_fields(reading.gyro),
            "angular_velocity_covariance": [0.0 if reading.has_gyro else -1.0] + [0.0] * 8,
            "linear_acceleration_covariance": [-1.0] + [0.0] * 8,
        }

    @override
    def blank(self) -> Imu:
        return Imu(np.array([0.0, 0, 0, 1]), np.zeros(3))

    @override
    def frame_id(self, reading: Imu, model: RobotModel) -> str:
        return reading.frame or model.imu

    @override
    def accept(self, reading: Imu, model: RobotModel) -> Imu | None:
        return reading if reading.usable and imu_link(model, reading.frame) else None

    @override
    def stale_after(self, silence: float) -> float:
        # Longer than the guard waits, so that its fault names the IMU and not a silent policy.
        return max(ODOMETRY_TIMEOUT_S, 2 * silence)

    @override
    def simulate(self, world: SimulatedWorld) -> Imu:
        exact = motion_at_frame(world.model, world.model.imu, world.base, world.joints)
        rotation = exact.rotation @ pin.exp3(world.add_noise(np.zeros(3), _ORIENTATION_NOISE))
        quaternion = pin.Quaternion(rotation)
        gyro = world.add_noise(exact.angular, _GYRO_NOISE)
        return Imu(np.array(quaternion.coeffs()), gyro, "" if self.mounted else world.model.imu)


class OdometrySensor(SensorKind):
    """A state estimator's linear velocity of one of the robot's frames."""

    message_types = ("nav_msgs/msg/Odometry",)
    checksum_fields = ("linear",)

    @override
    def decode(self, message: Any) -> Odometry:
        return Odometry(xyz_of(message.twist.twist.linear), message.child_frame_id)

    @override
    def encode(self, reading: Odometry) -> MessageFields:
        twist = {"linear": xyzw_fields(reading.linear)}
        return {"child_frame_id": reading.frame, "twist": {"twist": twist}}

    @override
    def blank(self) -> Odometry:
        return Odometry(np.zeros(3), BASE_LINK)

    @override
    def frame_id(self, reading: Odometry, model: RobotModel) -> str:
        return "odom"

    @override
    def accept(self, reading: Odometry, model: RobotModel) -> Odometry | None:
        link = model.link(reading.frame or BASE_LINK)
        return Odometry(reading.linear, link) if all_finite(reading.linear) else None

    @override
    def stale_after(self, silence: float) -> float:
        return max(ODOMETRY_TIMEOUT_S, silence)

    @override
    def simulate(self, world: SimulatedWorld) -> Odometry:
        biased = world.base.linear + world.odometry_bias
        return Odometry(world.add_noise(biased, _ODOMETRY_NOISE), world.model.root)


class CameraSensor(SensorKind):
    """A colour or grey camera, whose raw or compressed images are decoded to RGB."""

    message_types = ("sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage")

    @override
    def decode(self, message: Any) -> Image:
        return Image(stamp_of(message), to_pixels(message))

    @override
    def encode(self, reading: Image) -> MessageFields:
        rows, columns, channels = reading.pixels.shape
        size = {"height": rows, "width": columns, "step": columns * channels}
        return {**size, "encoding": "rgb8", "data": reading.pixels.ravel()}

    @override
    def blank(self) -> Image:
        return Image(0, np.zeros((480, 640, 3), np.uint8))

    @override
    def frame_id(self, reading: Image, model: RobotModel) -> str:
        return "camera"

    @override
    def checksum(self, reading: Image) -> int:
        stride = max(len(reading.pixels) // _CHECKSUM_ROWS, 1)
        return zlib.crc32(reading.pixels[::stride].tobytes())

    @override
    def stale_after(self, silence: float) -> float:
        return max(self.timeout, silence)

    @override
    def simulate(self, world: SimulatedWorld) -> Image:
        return Image(world.joints.stamp, world.render())


# The simulator draws noise in this order, so reordering changes every seeded result.
BUILT_IN_SENSORS: dict[str, SensorKind] = {
    JOINTS: JointStateSensor(),
    WRENCH: WrenchSensor(),
    IMU: ImuSensor(),
    ODOMETRY: OdometrySensor(),
    CAMERA: CameraSensor(),
    GOAL: GoalSensor(),
    VELOCITY: VelocityCommandSensor(),
}
