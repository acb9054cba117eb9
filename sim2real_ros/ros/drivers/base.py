"""The interface between a node and the robot."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.joint_mapping import DriverState, JointStateAssembler
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.ros.drivers.sensor_topics import FrameCallback, SensorCallback, SensorTopics
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import Topic
from sim2real_ros.runtime.profiles import ProfileRegistry


class Driver(ABC):
    """One node's connection to the robot: joint states and sensors in, commands out.

    The policy, guard, watchdog and recorder nodes each build their own driver and open only the
    directions that they need. All callbacks must run in the node's executor thread.

    A subclass supplies the transport for joint states and commands. Other sensors are ROS topics
    by default; a robot that sends some itself also overrides the sensor methods.
    """

    def __init__(self, node: BaseNode, loaded: LoadedDeployment) -> None:
        self._node = node
        self._loaded = loaded
        self._sensors = SensorTopics(node, loaded.sensors, loaded.available_sources, loaded.model)

    def receive_sensors(self, names: Iterable[str], on_sensor: SensorCallback) -> None:
        """Pass each message of the named sensors to `on_sensor(name, value, stamp in ns)`.

        Call this before `receive`: of the messages that wait together, the joint state, which
        starts a tick, is then taken last. If `on_sensor` raises InputError, the message is dropped
        and reported in `input_problems`.
        """
        self._sensors.open(names, on_sensor)

    def decode_frames_in_thread(self, prepare: FrameCallback) -> None:
        """Decode named cameras in a thread, which calls `prepare(name, frame)` for each frame.

        Call this before `receive_sensors`, and `deliver_frames` before each tick.
        """
        self._sensors.decode_frames_in_thread(prepare)

    def deliver_frames(self) -> None:
        """Pass each frame that the thread has finished to `on_sensor`."""
        self._sensors.deliver_frames()

    def add_sensors(self, names: Iterable[str], model: RobotModel | None = None) -> None:
        """Also receive these sensors, and poses in this model's frames, for a policy's swap."""
        self._sensors.add(names)
        if model:
            self._sensors.tf.add_frames(model)

    def silence_reason(self, name: str) -> str | None:
        """Explain why the named sensor is overdue, or return None if it is not."""
        return self._sensors.silence_reason(name)

    def input_problems(self, also: Iterable[str] = ()) -> list[str]:
        """Describe problems with joint states, the sensors of `receive_sensors`, and `also`."""
        problem = self.joint_state_problem()
        return [*filter(None, [problem]), *self._sensors.problems(also)]

    def input_values(self) -> dict[str, object]:
        """Return each named sensor's rate and age, and each camera's losses, for /diagnostics."""
        return self._sensors.values()

    @abstractmethod
    def receive(
        self,
        assembler: JointStateAssembler,
        on_joint_state: Callable[[DriverState], object],
        urgent: bool = True,
    ) -> None:
        """Pass each joint state, in the robot's own names, signs and offsets, to the callback.

        Args:
            assembler: The one that the callback feeds. It explains problems and converts commands.
            on_joint_state: Called once for each message.
            urgent: If false, a state need not wake the node, which takes the newest within 0.1 s.
        """

    @abstractmethod
    def joint_state_problem(self) -> str | None:
        """Explain why joint states are overdue or incomplete, or return None if they are not."""

    @abstractmethod
    def claim(self) -> None:
        """Reserve the robot for this guard until `close`; raise InputError if another has it."""

    @abstractmethod
    def open_commands(self, on_foreign_command: Callable[[str], object] | None = None) -> None:
        """Prepare to `send`.

        Args:
            on_foreign_command: Called with the channel's name whenever another program commands
                the same joints.
        """

    def watch_controllers(self, on_change: Callable[[str, bool], object]) -> None:  # noqa: B027
        """Call `on_change(channel, active)` when a controller stops or resumes obeying commands.

        The guard calls this after `open_commands`.
        """

    def start(self) -> None:  # noqa: B027
        """Run the robot's own start-up sequence, if it has one. The guard calls this on enable."""

    @abstractmethod
    def send(self, targets: JointTargets, profiles: ProfileRegistry) -> int:
        """Command the robot, and return the stamp (ns) that the command was given.

        `targets` are in the model's joint order, signs and offsets; `profiles` holds their gains.
        If the robot needs a steady stream, the driver resends the last command until the next.
        """

    @abstractmethod
    def command_problems(self) -> list[str]:
        """Describe each reason why commands would not reach the robot."""

    @abstractmethod
    def record(self, write: Callable[[Topic, bytes], object]) -> None:
        """Pass every joint state and sensor sample to `write`, as a serialised ROS message.

        Replay needs each sample that the other nodes received. A driver that does not use ROS
        encodes its samples as the equivalent messages.
        """

    @abstractmethod
    def close(self) -> None:
        """Stop any resending, and release what `claim` reserved."""
