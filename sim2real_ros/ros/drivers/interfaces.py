"""Command interfaces: how a command becomes the messages that a driver takes, and back."""

import array
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import PoseStamped
from rclpy.serialization import deserialize_message, serialize_message
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from sim2real_ros.config.command_channels import QUANTITIES, CommandChannel
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core import plugins
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import to_goal
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.model import as_goal, as_pose
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import Vector
from sim2real_ros.ros import convert
from sim2real_ros.ros.cdr import JointWriter

# Gains wait for this many commands, so that they never act on a controller's initial zeros.
_POSITIONS_FIRST = 2


class Interface(ABC):
    """Commands here are the driver's: its signs, offsets and order, as in `names`."""

    message_type: Any

    def __init__(self, outlet: CommandChannel, loaded: LoadedDeployment) -> None:
        self.outlet, self._loaded = outlet, loaded
        self.topic, self.options = outlet.settings.topic, outlet.settings.options
        self.names = outlet.names
        # That of the live policy, in s.
        self.period = loaded.limits.period

    @abstractmethod
    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        """The message for each topic. `stamp` is in nanoseconds."""

    def serialised(self, command: JointCommand, stamp: int) -> dict[str, bytes]:
        return {topic: serialize_message(x) for topic, x in self.encode(command, stamp).items()}

    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        """What a driver that held `held` would hold after this message. Only `sim` asks."""
        raise NotImplementedError

    def competes(self, message: Any) -> bool:
        """Whether another program's message on one of these topics commands these joints."""
        return True

    def _changed(self, held: JointCommand, names: list[str], values: Any) -> JointCommand:
        given = dict(zip(names, values, strict=False))
        before = zip(self.names, getattr(held, self.outlet.field), strict=True)
        after = np.array([given.get(name, value) for name, value in before])
        return replace(held, **{self.outlet.field: after})


class JointStateInterface(Interface):
    message_type = JointState

    def __init__(self, outlet: CommandChannel, loaded: LoadedDeployment) -> None:
        super().__init__(outlet, loaded)
        self._writer = JointWriter(outlet.names)

    def serialised(self, command: JointCommand, stamp: int) -> dict[str, bytes]:
        field = self.outlet.field
        return {self.topic: self._writer.write(stamp, **{field: getattr(command, field)})}

    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        return {
            self.topic: deserialize_message(self.serialised(command, stamp)[self.topic], JointState)
        }

    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        return self._changed(held, message.name, getattr(message, self.outlet.field))

    def competes(self, message: Any) -> bool:
        return not (message.name and set(message.name).isdisjoint(self.names))


class ForwardInterface(Interface):
    message_type = Float64MultiArray

    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        return {self.topic: _array(getattr(command, self.outlet.field))}

    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        return self._changed(held, self.names, message.data)


class TrajectoryInterface(Interface):
    """One point and no velocity, stamped zero for "now": the form that every release accepts."""

    message_type = JointTrajectory

    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        seconds = self.outlet.settings.seconds or self.period
        whole, rest = divmod(round(seconds * 1e9), 1_000_000_000)
        point = JointTrajectoryPoint(time_from_start=Duration(sec=whole, nanosec=rest))
        point.positions = array.array("d", command.position)
        return {self.topic: JointTrajectory(joint_names=self.names, points=[point])}

    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        positions = message.points[-1].positions if message.points else []
        return self._changed(held, message.joint_names, positions)


class PoseInterface(Interface):
    """Where the commanded joints would put the tool."""

    message_type = PoseStamped

    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        model = self._loaded.model
        frame = self.outlet.settings.frame or model.link(BASE_LINK)
        pose = model.fixed_pose(frame).actInv(model.tool_pose(self._in_model(command)))
        return {self.topic: convert.from_goal(as_goal(pose, frame), stamp)}

    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        model, wiring = self._loaded.model, self._loaded.joint_mapping
        pose = as_pose(model.to_root_frame(to_goal(message)))
        position = wiring.sign * (
            model.inverse_kinematics(pose, self._in_model(held)) - wiring.offset
        )
        return replace(held, position=position[self.outlet.indices])

    def _in_model(self, command: JointCommand) -> Vector:
        wiring, own = self._loaded.joint_mapping, self.outlet.indices
        position = self._loaded.bundle.servo.home.copy()
        position[own] = wiring.sign[own] * command.position + wiring.offset[own]
        return position


class ImpedanceInterface(Interface):
    """One array for each quantity, or one topic with all five, each for every joint in turn."""

    message_type = Float64MultiArray
    _sent = 0

    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        topics = self.outlet.settings.topics
        if not topics:
            return {self.topic: _array(np.concatenate([getattr(command, q) for q in QUANTITIES]))}
        self._sent = 0 if self._lets_go(command) else self._sent + 1
        waiting = ("stiffness",) if 0 < self._sent <= _POSITIONS_FIRST else ()
        due = [each for each in QUANTITIES if each in topics and each not in waiting]
        return {topics[each]: _array(getattr(command, each)) for each in due}

    def _lets_go(self, command: JointCommand) -> bool:
        """A damping stop must not wait, and the position that it leaves behind is an old one."""
        trained = self._loaded.bundle.servo.active_stiffness[self.outlet.indices]
        return bool(((command.stiffness == 0) & (trained > 0)).any())

    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        topics = self.outlet.settings.topics or dict.fromkeys(QUANTITIES, self.topic)
        carried: list[str] = [each for each in QUANTITIES if topics.get(each) == topic]
        if len(message.data) != len(carried) * len(self.names):
            return held
        rows = np.reshape(message.data, (len(carried), -1))
        return replace(held, **dict(zip(carried, rows, strict=True)))


_BUILT_IN: dict[str, type[Interface]] = {
    "joint_state": JointStateInterface,
    "forward": ForwardInterface,
    "trajectory": TrajectoryInterface,
    "pose": PoseInterface,
    "impedance": ImpedanceInterface,
}


def make_interfaces(loaded: LoadedDeployment, simulated: bool = False) -> list[Interface]:
    interfaces = []
    for outlet in loaded.channels:
        name = outlet.settings.interface
        kind = _BUILT_IN.get(name) or plugins.load_plugin(plugins.INTERFACE_GROUP, name, Interface)
        if simulated and kind.decode is Interface.decode:
            raise InputError(
                f"the interface '{name}' cannot be simulated. Give it a decode method."
            )
        interfaces.append(kind(outlet, loaded))
    return interfaces


def _array(values: Vector) -> Float64MultiArray:
    return Float64MultiArray(data=array.array("d", values))
