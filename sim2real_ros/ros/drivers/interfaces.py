"""Command interfaces: how a joint command becomes the messages that a ROS controller takes."""

import array
import math
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import PoseStamped
from rclpy.serialization import deserialize_message, serialize_message
from rclpy.type_support import check_for_type_support
from sensor_msgs.msg import JointState
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint
from typing_extensions import override

from sim2real_ros.config.command_channels import QUANTITIES, CommandChannel
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core import plugins
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.inputs.built_in import BUILT_IN_SENSORS, GOAL
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.poses import as_goal, as_pose
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import JointTargets, Vector
from sim2real_ros.ros.cdr import JointWriter
from sim2real_ros.ros.convert import to_message

# Stiffness is withheld for this many commands, so it never acts on a controller's initial zeros.
_COMMANDS_BEFORE_STIFFNESS = 2


class Interface(ABC):
    """Encodes the commands for one entry of `robot.command` as ROS messages.

    Commands here are in the driver's signs and offsets, and in the order of `names`.

    Attributes:
        message_type: The class of the messages, which a subclass sets.
        channel: The entry of `robot.command`, matched to the policy's joints.
        topic: The entry's topic.
        options: The entry's `options`, for a plug-in to interpret.
        names: The driver's names of the commanded joints.
        period: The live policy's control period, in s.
        command_period: The time between commands, in s; less than `period` under `control.rate`.
    """

    message_type: Any

    def __init__(self, channel: CommandChannel, loaded: LoadedDeployment) -> None:
        self.channel = channel
        self.topic = channel.settings.topic
        self.options = channel.settings.options
        self.names = channel.names
        self.period = loaded.limits.period
        self.command_period = loaded.limits.command_period
        self._loaded = loaded

    @abstractmethod
    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        """Return the message for each topic. `stamp` is in ns."""

    def serialise(self, command: JointCommand, stamp: int) -> dict[str, bytes]:
        """Return the serialised message for each topic. `stamp` is in ns."""
        messages = self.encode(command, stamp)
        return {topic: serialize_message(message) for topic, message in messages.items()}

    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        """Return the command that a driver holding `held` holds after this message.

        Only the simulator calls this.
        """
        raise NotImplementedError

    def competes(self, message: Any) -> bool:
        """Whether another program's message on one of these topics commands these joints."""
        return True

    def _with_values(self, held: JointCommand, names: list[str], values: Any) -> JointCommand:
        """Set the channel's field of the named joints, and keep that of the others."""
        received = dict(zip(names, values, strict=False))
        before = zip(self.names, getattr(held, self.channel.field), strict=True)
        after = np.array([received.get(name, value) for name, value in before])
        return replace(held, **{self.channel.field: after})


class JointStateInterface(Interface):
    """A JointState with the joints' names and one filled field, as Isaac Sim takes."""

    message_type = JointState

    def __init__(self, channel: CommandChannel, loaded: LoadedDeployment) -> None:
        super().__init__(channel, loaded)
        self._writer = JointWriter(channel.names)

    @override
    def serialise(self, command: JointCommand, stamp: int) -> dict[str, bytes]:
        field = self.channel.field
        return {self.topic: self._writer.write(stamp, **{field: getattr(command, field)})}

    @override
    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        content = self.serialise(command, stamp)[self.topic]
        return {self.topic: deserialize_message(content, JointState)}

    @override
    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        return self._with_values(held, message.name, getattr(message, self.channel.field))

    @override
    def competes(self, message: Any) -> bool:
        return not (message.name and set(message.name).isdisjoint(self.names))


class ForwardInterface(Interface):
    """An array of one quantity, without names, for ros2_control's forward command controllers."""

    message_type = Float64MultiArray

    @override
    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        return {self.topic: _array_message(getattr(command, self.channel.field))}

    @override
    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        return self._with_values(held, self.names, message.data)


class TrajectoryInterface(Interface):
    """A straight line to the target, for ros2_control's joint trajectory controller.

    Left to itself, the controller starts each message from the measured position, which takes away
    the error that its servo works with; on Humble it also spends the first cycle there. A message
    that follows another therefore starts with the point that the last one has reached by now.
    It has no velocities and is stamped zero for "now", which every release accepts.
    """

    message_type = JointTrajectory
    _start: Vector
    _target: Vector
    _sent_at = -math.inf

    @override
    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        duration, now = self.channel.settings.seconds or self.command_period, time.monotonic()
        age, target = now - self._sent_at, command.position
        points = [_trajectory_point(target, duration)]
        # After a longer pause, the watchdog or a person may have moved the robot.
        if age < self._loaded.limits.silence:
            reached = self._start + min(age / duration, 1.0) * (self._target - self._start)
            # The command of a joint whose driver wraps may be a full turn from the last one.
            self._start = reached + math.tau * np.round((target - self._target) / math.tau)
            points.insert(0, _trajectory_point(self._start, 0.0))
        else:
            self._start = target
        self._target, self._sent_at = target, now
        return {self.topic: JointTrajectory(joint_names=self.names, points=points)}

    @override
    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        positions = message.points[-1].positions if message.points else []
        return self._with_values(held, message.joint_names, positions)


class PoseInterface(Interface):
    """The tool pose that the commanded joint positions give, for a Cartesian controller."""

    message_type = PoseStamped

    @override
    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        model = self._loaded.model
        frame = self.channel.settings.frame or model.link(BASE_LINK)
        pose = model.fixed_pose(frame).actInv(model.tool_pose(self._model_position(command)))
        fields = BUILT_IN_SENSORS[GOAL].message_fields(as_goal(pose, frame), stamp, model)
        return {self.topic: to_message(PoseStamped, fields)}

    @override
    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        model, mapping = self._loaded.model, self._loaded.joint_mapping
        pose = as_pose(model.to_root_frame(BUILT_IN_SENSORS[GOAL].decode(message)))
        solution = model.inverse_kinematics(pose, self._model_position(held))
        position = mapping.sign * (solution - mapping.offset)
        return replace(held, position=position[self.channel.indices])

    def _model_position(self, command: JointCommand) -> Vector:
        """Return all the model's joint positions (rad); those of other channels are at home."""
        mapping, indices = self._loaded.joint_mapping, self.channel.indices
        position = self._loaded.bundle.servo.home.copy()
        position[indices] = mapping.sign[indices] * command.position + mapping.offset[indices]
        return position


class ImpedanceInterface(Interface):
    """Position, velocity, stiffness, damping and effort, for a joint impedance controller.

    Each quantity has its own topic, or one topic carries the five arrays end to end.
    """

    message_type = Float64MultiArray
    _commands_sent = 0

    @override
    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        topics = self.channel.settings.topics
        if not topics:
            arrays = [getattr(command, quantity) for quantity in QUANTITIES]
            return {self.topic: _array_message(np.concatenate(arrays))}
        # A damping stop must not wait, and it leaves a stale position behind: count again after it.
        self._commands_sent = 0 if self._releases_a_joint(command) else self._commands_sent + 1
        withheld = "stiffness" if 0 < self._commands_sent <= _COMMANDS_BEFORE_STIFFNESS else None
        due = [quantity for quantity in QUANTITIES if quantity in topics and quantity != withheld]
        return {topics[quantity]: _array_message(getattr(command, quantity)) for quantity in due}

    def _releases_a_joint(self, command: JointCommand) -> bool:
        trained = self._loaded.bundle.servo.active_stiffness[self.channel.indices]
        return bool(((command.stiffness == 0) & (trained > 0)).any())

    @override
    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        topics = self.channel.settings.topics or dict.fromkeys(QUANTITIES, self.topic)
        carried: list[str] = [quantity for quantity in QUANTITIES if topics.get(quantity) == topic]
        if len(message.data) != len(carried) * len(self.names):
            return held
        rows = np.reshape(message.data, (len(carried), -1))
        return replace(held, **dict(zip(carried, rows, strict=True)))


class GripperInterface(Interface):
    """The goal of control_msgs' GripperCommand action: one joint's position, and a force.

    Attributes:
        type_name: The action's type, as ROS names it.
        action_type: Its class.
        travel: The length of the joint's range, in rad or m.
        effort_limit: The guard's present limit on the joint's effort, in N m or N.
    """

    type_name = "control_msgs/action/GripperCommand"

    def __init__(self, channel: CommandChannel, loaded: LoadedDeployment) -> None:
        super().__init__(channel, loaded)
        try:
            name = self.type_name.rpartition("/")[2]
            self.action_type = getattr(import_module("control_msgs.action"), name)
        except (ImportError, AttributeError):
            raise InputError(
                f"{loaded.path}: {channel.settings.interface} needs {self.type_name}, which is not "
                "installed. Source a ROS 2 installation that has it (apt install "
                "ros-$ROS_DISTRO-control-msgs), or command the gripper on a topic."
            ) from None
        check_for_type_support(self.action_type)
        self.message_type = self.action_type.Goal
        limits = loaded.limits
        ends = (limits.servo.command(JointTargets(None, x)) for x in (limits.lower, limits.upper))
        self._lowest, self._highest = sorted(
            channel.select(loaded.joint_mapping.to_driver(end)).position.item() for end in ends
        )
        self.travel = self._highest - self._lowest
        self.effort_limit = float(limits.effort[channel.indices[0]])

    def _position_and_effort(self, command: JointCommand) -> tuple[float, float]:
        """By default, the force is the most that the trained servo gives within the range."""
        effort = self.channel.settings.max_effort or command.stiffness.item() * self.travel
        position = np.clip(command.position, self._lowest, self._highest).item()
        return position, min(effort, self.effort_limit)

    @override
    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        goal = self.message_type()
        goal.command.position, goal.command.max_effort = self._position_and_effort(command)
        return {self.topic: goal}

    @override
    def decode(self, topic: str, message: Any, held: JointCommand) -> JointCommand:
        return self._with_values(held, self.names, np.ravel(message.command.position))


class ParallelGripperInterface(GripperInterface):
    """The goal of the ParallelGripperCommand action, which also holds the joint's speed limit."""

    type_name = "control_msgs/action/ParallelGripperCommand"

    def __init__(self, channel: CommandChannel, loaded: LoadedDeployment) -> None:
        super().__init__(channel, loaded)
        model, stated = loaded.model, loaded.deployment.limits.velocity
        speeds = expand_per_joint(stated, model.joints, "limits.velocity", math.inf)
        speed = float(np.minimum(speeds, model.velocity_limit)[channel.moved].min())
        self._speed = [speed] if math.isfinite(speed) else []

    @override
    def encode(self, command: JointCommand, stamp: int) -> dict[str, Any]:
        position, effort = self._position_and_effort(command)
        state = JointState(name=self.names, position=[position], velocity=self._speed)
        state.effort = [effort]
        return {self.topic: self.message_type(command=state)}


_BUILT_IN: dict[str, type[Interface]] = {
    "joint_state": JointStateInterface,
    "forward": ForwardInterface,
    "trajectory": TrajectoryInterface,
    "pose": PoseInterface,
    "impedance": ImpedanceInterface,
    "gripper_action": GripperInterface,
    "parallel_gripper_action": ParallelGripperInterface,
}


def make_interfaces(loaded: LoadedDeployment, simulated: bool = False) -> list[Interface]:
    """Build an interface for each entry of `robot.command`. If `simulated`, each must decode."""
    interfaces = []
    for channel in loaded.channels:
        name = channel.settings.interface
        kind = _BUILT_IN.get(name) or plugins.load_plugin(plugins.INTERFACE_GROUP, name, Interface)
        if simulated and kind.decode is Interface.decode:
            raise InputError(
                f"the interface '{name}' cannot be simulated. Give it a decode method."
            )
        interfaces.append(kind(channel, loaded))
    return interfaces


def group_by_topic(interfaces: list[Interface]) -> dict[str, list[Interface]]:
    """Return the interfaces that publish on each command topic. An action is no topic."""
    by_topic: dict[str, list[Interface]] = {}
    for interface in (other for other in interfaces if not isinstance(other, GripperInterface)):
        for name in interface.channel.settings.all_topics:
            by_topic.setdefault(name, []).append(interface)
    return by_topic


def _array_message(values: Vector) -> Float64MultiArray:
    return Float64MultiArray(data=array.array("d", values))


def _trajectory_point(position: Vector, seconds: float) -> JointTrajectoryPoint:
    whole, nanoseconds = divmod(round(seconds * 1e9), 1_000_000_000)
    point = JointTrajectoryPoint(time_from_start=Duration(sec=whole, nanosec=nanoseconds))
    point.positions = array.array("d", position)
    return point
