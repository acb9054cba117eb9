"""A robot that costs almost nothing to run: its joints follow their commands, its base is fixed."""

import math
import time
from typing import Any

import numpy as np
import pinocchio as pin
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.array_sensor import ArraySensor
from sim2real_ros.inputs.built_in import CAMERA, GOAL, IMU, ODOMETRY, VELOCITY, WRENCH
from sim2real_ros.inputs.image_sensor import CameraFrame, ImageSensor
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.robot.poses import as_goal
from sim2real_ros.robot.signals import Image, Imu, JointSample, Odometry, Vector, Wrench
from sim2real_ros.ros.cdr import JointReader, JointWriter
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.convert import to_message
from sim2real_ros.ros.drivers.matched_subscription import carries_images
from sim2real_ros.ros.message_types import message_class
from sim2real_ros.ros.topics import NEWEST, STREAM, Topic

_JOINT_TIME_CONSTANT_SECONDS = 0.02
# Standard deviations, in each reading's own unit: enough that no sensor looks frozen to the guard.
_JOINT_NOISE = 1e-4
_SENSOR_NOISE = 1e-3
# A noisy sensor cycles through this many messages, which are serialised in advance.
_NOISY_MESSAGES = 16
# Other sensors are published with every joint state.
_CAMERA_HZ = 30.0
_GOAL_HZ = 2.0
_IMAGE_SHAPE = (480, 640, 3)


def reading_at_rest(loaded: LoadedDeployment, name: str, noise: Vector) -> Any:
    """Return the named sensor's reading with the robot at home. `noise` has shape (3,)."""
    model, home, kind = loaded.model, loaded.bundle.servo.home, loaded.sensors[name]
    if name == GOAL:
        return as_goal(model.tool_pose(home), model.root)
    if name == CAMERA or isinstance(kind, ImageSensor):
        pixels = np.random.default_rng(0).integers(0, 255, _IMAGE_SHAPE, np.uint8)
        return Image(0, pixels) if name == CAMERA else CameraFrame(0, pixels)
    if isinstance(kind, ArraySensor):
        return np.zeros(LoadedPolicy(loaded.bundle, model).array_sizes[name])
    if name == IMU:
        pose, _ = model.motion(model.imu, JointSample(0, home, 0 * home))
        return Imu(np.array(pin.Quaternion(pose.rotation).coeffs()), noise)
    noisy = {ODOMETRY: Odometry(noise, model.root), WRENCH: Wrench(noise, noise)}
    return noisy.get(name) or kind.blank()


class MockRobot:
    """Publishes joint states and sensors at the policy's rate, and times the commands that return.

    Attributes:
        sent: When (s, monotonic) each joint state was published, by its stamp.
        answered: When the first command with each stamp arrived.
    """

    def __init__(self, client: GraphClient, loaded: LoadedDeployment) -> None:
        self._client = client
        self._period = loaded.limits.period
        self._rng = np.random.default_rng(0)
        self._home = self._position = self._target = loaded.bundle.servo.home
        self._writer = JointWriter(loaded.model.joints)
        self._reader = JointReader()
        self._indices = {name: index for index, name in enumerate(loaded.model.joints)}
        robot = loaded.deployment.robot
        self._joints = client.advertise(Topic(robot.joint_states, JointState, NEWEST))
        names = [name for name in loaded.sources if name != VELOCITY]
        self._rates = {x: _CAMERA_HZ for x in names if carries_images(loaded.sensors[x])}
        self._rates[GOAL] = _GOAL_HZ
        self._sensors = {name: self._prepare_sensor(loaded, name) for name in names}
        commands = Topic(robot.command[0].topic, JointState, STREAM)
        client.subscribe(commands, self._on_command, raw=True)
        self.sent: dict[int, float] = {}
        self.answered: dict[int, float] = {}
        self._ticks = 0
        client.node.create_timer(self._period, self._publish)

    def run(self, seconds: float) -> None:
        """Clear `sent` and `answered`, and run for this long."""
        self.sent, self.answered = {}, {}
        self._client.spin(seconds)

    def go_home(self) -> None:
        """Put the joints at the policy's default position."""
        self._position = self._target = self._home

    def _prepare_sensor(self, loaded: LoadedDeployment, name: str) -> tuple[Any, list[bytes]]:
        """Return a sensor's publisher, and the serialised messages that it cycles through."""
        kind = loaded.sensors[name]
        message_type = message_class(kind.message_types[0])
        messages = []
        count = 1 if name in self._rates or name in loaded.deployment.sensors else _NOISY_MESSAGES
        for noise in self._rng.normal(0, _SENSOR_NOISE, (count, 3)):
            fields = kind.message_fields(reading_at_rest(loaded, name, noise), 0, loaded.model)
            messages.append(serialize_message(to_message(message_type, fields)))
        return self._client.advertise(Topic(loaded.sources[name], message_type, NEWEST)), messages

    def _publish(self) -> None:
        self._ticks += 1
        fraction = 1 - math.exp(-self._period / _JOINT_TIME_CONSTANT_SECONDS)
        step = fraction * (self._target - self._position)
        self._position = self._position + step
        stamp = time.time_ns()
        noise = self._rng.normal(0, _JOINT_NOISE, len(step))
        velocity = step / self._period
        state = self._writer.write(stamp, self._position + noise, velocity + noise, noise)
        for name, (publisher, messages) in self._sensors.items():
            if self._ticks % math.ceil(1 / self._period / self._rates.get(name, 1e6)) == 0:
                publisher.publish(messages[self._ticks % len(messages)])
        self.sent[stamp] = time.monotonic()
        self._joints.publish(state)

    def _on_command(self, content: bytes) -> None:
        now = time.monotonic()
        command = self._reader.read(content)
        self.answered.setdefault(command.stamp, now)
        if len(command.position) and np.isfinite(command.position).all():
            self._target = self._target.copy()
            self._target[[self._indices[name] for name in command.names]] = command.position
