"""A robot that costs nothing to run: its joints follow their commands, and its base is held."""

import math
import time
from collections.abc import Callable

import numpy as np
import pinocchio as pin
from rclpy.serialization import serialize_message
from sensor_msgs.msg import JointState

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.model import as_goal
from sim2real_ros.robot.signals import Image, Imu, JointSample, Odometry, Vector, Wrench
from sim2real_ros.ros import convert
from sim2real_ros.ros.cdr import JointReader, JointWriter
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.drivers.topic_driver import TYPES
from sim2real_ros.ros.topics import NEWEST, STREAM, Topic

# The joints' time constant, in s. No guard takes a sensor with this much noise for frozen.
_LAG, _NOISE = 0.02, 1e-4
_VARIANTS = 16
_RATES = {"camera": 30.0, "goal": 2.0}


class MockRobot:
    """It publishes at the policy's rate. `sent` and `answered` have the time (s) at which each
    joint state left and its command came back, by its stamp.
    """

    def __init__(self, remote: GraphClient, loaded: LoadedDeployment) -> None:
        self._remote, self._period = remote, loaded.limits.period
        robot, self._rng = loaded.deployment.robot, np.random.default_rng(0)
        self._home = self._position = self._target = loaded.bundle.servo.home
        self._writer, self._reader = JointWriter(loaded.model.joints), JointReader()
        self._places = {name: place for place, name in enumerate(loaded.model.joints)}
        self._joints = remote.advertise(Topic(robot.joint_states, JointState, NEWEST))
        self._sensors = {
            name: (remote.advertise(Topic(topic, TYPES[name][0], NEWEST)), self._made(name, loaded))
            for name, topic in loaded.sources.items()
            if name != "velocity"
        }
        remote.subscribe(
            Topic(robot.command[0].topic, JointState, STREAM), self._on_command, raw=True
        )
        self.sent: dict[int, float] = {}
        self.answered: dict[int, float] = {}
        self._ticks = 0
        remote.node.create_timer(self._period, self._publish)

    def run(self, seconds: float) -> None:
        self.sent, self.answered = {}, {}
        self._remote.spin(seconds)

    def go_home(self) -> None:
        self._position = self._target = self._home

    def _publish(self) -> None:
        self._ticks += 1
        step = (1 - math.exp(-self._period / _LAG)) * (self._target - self._position)
        self._position, stamp = self._position + step, time.time_ns()
        noise = self._rng.normal(0, _NOISE, len(step))
        state = self._writer.write(
            stamp, self._position + noise, step / self._period + noise, noise
        )
        for name, (publisher, contents) in self._sensors.items():
            if self._ticks % math.ceil(1 / self._period / _RATES.get(name, 1e6)) == 0:
                publisher.publish(contents[self._ticks % len(contents)])
        self.sent[stamp] = time.monotonic()
        self._joints.publish(state)

    def _on_command(self, content: bytes) -> None:
        now, command = time.monotonic(), self._reader.read(content)
        self.answered.setdefault(command.stamp, now)
        if len(command.position) and np.isfinite(command.position).all():
            self._target = self._target.copy()
            self._target[[self._places[name] for name in command.names]] = command.position

    def _made(self, source: str, loaded: LoadedDeployment) -> list[bytes]:
        model, rest = loaded.model, JointSample(0, self._home, 0 * self._home)
        if source == "goal":
            goal = as_goal(model.tool_pose(self._home), model.root)
            return [serialize_message(convert.from_goal(goal, 0))]
        if source == "camera":
            pixels = self._rng.integers(0, 255, (480, 640, 3), np.uint8)
            return [serialize_message(convert.from_frame(Image(0, pixels), 0))]
        level = np.array(pin.Quaternion(model.motion(model.imu, rest)[0].rotation).coeffs())
        made: Callable[[Vector], object] = {
            "imu": lambda x: convert.from_imu(Imu(level, x), 0, model.imu),
            "odometry": lambda x: convert.from_odometry(Odometry(x, model.root), 0),
            "wrench": lambda x: convert.from_wrench(Wrench(x, x), 0, ""),
        }[source]
        return [
            serialize_message(made(x)) for x in self._rng.normal(0, 10 * _NOISE, (_VARIANTS, 3))
        ]
