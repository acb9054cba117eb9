"""One policy that is ready to run: from an observation of the robot to its joint targets."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.image_sensor import CameraFrame
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.action_map import MappedAction
from sim2real_ros.policy.array_sizes import find_array_sizes
from sim2real_ros.policy.bundle import MODEL_FILE, Bundle
from sim2real_ros.policy.engine import Session
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.network import Network
from sim2real_ros.policy.observation_builder import Arrays, ObservationBuilder
from sim2real_ros.policy.terms.array import require_size
from sim2real_ros.policy.terms.image import FrameTerm
from sim2real_ros.policy.tool_controller import ToolController
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample, Vector, all_zero

# Takes the policy's clipped action, and returns the action to use instead, or None to keep it.
ActionCorrection = Callable[[Vector], Vector | None]


class PolicyStep(NamedTuple):
    """The result of one step of a policy.

    Attributes:
        inputs: The graph's inputs, by the name of their group of terms.
        outputs: All of the graph's outputs, by name.
        output: The action output, flat, before any clip or correction.
        mapped: The action that was used, and the joint targets that it maps to.
    """

    inputs: Arrays
    outputs: Arrays
    output: Vector
    mapped: MappedAction

    @property
    def observation(self) -> Vector:
        """The graph's main input, flat."""
        return self.inputs[MAIN_INPUT].ravel()

    @property
    def action(self) -> Vector:
        """The action that was used, after correction and clipping."""
        return self.mapped.action


@snapshot_state("policy")
class LoadedPolicy:
    """One loaded policy: builds its observation, runs its model and maps the action to targets.

    Joint vectors are in the bundle's joint order. All of it but the session must be picklable,
    because a policy that is swapped in is loaded in another process.

    Attributes:
        position: The current joint position targets, in rad.
        drive: The current velocity (rad/s) or effort (N m) targets of joints in those modes. None
            means zero.
    """

    position: Vector
    drive: Vector | None
    network: Network
    observation_builder: ObservationBuilder
    _controller: ToolController

    def __init__(
        self,
        bundle: Bundle,
        model: RobotModel,
        session: Session | None = None,
        force_limit: float | None = None,
    ) -> None:
        """Load and warm up the policy. Raises InputError unless it fits its graph and the robot.

        Args:
            bundle: The policy's files.
            model: The robot, with the bundle's joints.
            session: The bundle's graph, if it is already loaded.
            force_limit: The contact force (N) that tool increments must stay below.
        """
        layout, servo = bundle.layout, bundle.servo
        self.bundle = bundle
        self._model = model
        self._tool_action = layout.tool_action
        tool_joints = (self._tool_action and self._tool_action.joints) or layout.joints
        self._moves_tool = np.isin(layout.joints, tool_joints)
        self._controller = ToolController(model, servo, force_limit, self._moves_tool)
        self.network = Network(bundle, session)
        self._blank_outputs = self.network.blank_outputs()
        try:
            self.observation_builder = ObservationBuilder(layout, model, servo)
            self.observation_builder.array_sizes = find_array_sizes(layout, self._shortfalls)
            inputs = self._inputs_at_rest()
            if self._tool_action:
                model.tool_pose(servo.home)  # Raises if the model has no single tool.
        except InputError as error:
            raise InputError(f"{bundle.source}: {error}") from None
        self._warm_up(inputs)
        self.reset(servo.home)

    @property
    def tool_target(self) -> pin.SE3:
        """The tool pose that the joint targets stand for, in the root frame."""
        return self._controller.target

    @property
    def array_sizes(self) -> dict[str, int]:
        """How many values it takes from each array sensor, by the sensor's name."""
        return self.observation_builder.array_sizes

    def require_reading(self, source: str, reading: Any) -> None:
        """Raise InputError if a sensor's reading is an array of another size than it takes."""
        require_size(source, reading, self.array_sizes)

    def prepare_frame(self, source: str, frame: CameraFrame) -> None:
        """Compute its terms of a camera's frame ahead of the step. Any thread may call this."""
        for term in self.bundle.layout.terms:
            if isinstance(term, FrameTerm) and term.source == source:
                term.value_for(frame)

    def reset(self, position: Vector) -> None:
        """Set the targets to `position` (rad), and clear the history."""
        self.move_joints(position)
        self.clear_history()

    def clear_history(self) -> None:
        """Clear past observations and actions, clocks and recurrent state. Keep the targets."""
        self.network.reset()
        self.observation_builder.reset(self.position, self._blank_outputs)

    def act(
        self, observation: RobotObservation, correct: ActionCorrection | None = None
    ) -> PolicyStep:
        """Take one step, and update `position` and `drive`."""
        servo = self.bundle.servo
        trained_range = self.bundle.layout.commands.velocity
        if trained_range and not all_zero(observation.velocity_command):
            command = trained_range.clamp(observation.velocity_command)
            observation = observation.with_velocity_command(command)
        step = self.step(observation, correct=correct)
        _, targets, increment = step.mapped
        measured = observation.joints.position
        by_position = servo.mode_masks["position"]
        self.position = targets
        if not servo.all_by_position:
            self.position = np.where(by_position, targets, measured)
        self.drive = np.where(by_position, 0.0, targets) if servo.has_drive else None
        if increment is None or self._tool_action is None:
            self._controller.reset(self.position)
            return step
        if self._tool_action.adds_to == "measured":
            self._controller.reset(measured)
        self._controller.step(increment, self._model.tool_pose(measured), observation.force)
        self.position = np.where(self._moves_tool, self._controller.joint_targets, self.position)
        return step

    def step(
        self,
        observation: RobotObservation,
        recorded_output: Vector | None = None,
        correct: ActionCorrection | None = None,
    ) -> PolicyStep:
        """Run the terms, the graph and the action map, and leave `position` and `drive` alone.

        Args:
            observation: The robot at this tick.
            recorded_output: An action to use in place of the graph's, when following a trace.
            correct: A residual's correction of the action.
        """
        builder = self.observation_builder
        inputs = builder.observe(observation, self.network.run_stateless)
        outputs = builder.past.outputs = self.network.run(inputs)
        output = np.asarray(outputs[self.network.action_output], dtype=float).ravel()
        override = correct(builder.action_map.clip(output)) if correct else recorded_output
        mapped = builder.apply_action(output if override is None else override, observation.joints)
        return PolicyStep(inputs, outputs, output, mapped)

    def follow(self, position: Vector, drive: Vector | None, output: Vector | None) -> None:
        """Continue from targets that another policy produced, as if they were this policy's own.

        `output` is the action that gave them; if None, it is computed from the targets.
        """
        targets = self.bundle.servo.commanded_values(position, drive)
        self.observation_builder.override_last_action(targets, output)
        self.position = position
        self._controller.reset(position)

    def move_to(self, pose: pin.SE3) -> None:
        """Set the targets that put the tool at `pose` (root frame), without running the policy."""
        self._controller.move_to(pose)
        self.position = self._controller.joint_targets
        self.drive = None

    def move_joints(self, position: Vector) -> None:
        """Set the joint position targets (rad), without running the policy."""
        self._controller.reset(position)
        self.position = position
        self.drive = None

    def _inputs_at_rest(self) -> Arrays:
        home = self.bundle.servo.home
        self.reset(home)
        at_rest = RobotObservation(JointSample(0, home, np.zeros_like(home)))
        return self.observation_builder.observe(at_rest, lambda _: self._blank_outputs)

    def _shortfalls(self, array_sizes: dict[str, int]) -> dict[str, int]:
        """Return how many values each input of a fixed size lacks, with arrays of these sizes."""
        self.observation_builder.array_sizes = array_sizes
        return {
            group: size - values.size
            for group, values in self._inputs_at_rest().items()
            if (size := self.network.input_size(group))
        }

    def _warm_up(self, inputs: Arrays) -> None:
        """Fit the graph's inputs to the terms' values, run it, and check its action's size."""
        for group, values in inputs.items():
            self.network.resolve_shape(group, values.shape)
        size = self.network.run({})[self.network.action_output].size
        if size != self.bundle.layout.action_size:
            raise InputError(
                f"{self.bundle.source}: describes {self.bundle.layout.action_size} actions, but "
                f"{MODEL_FILE} gives {size}. Correct its joints or its action."
            )
        # The second run is the first to take recurrent state from the graph's own outputs.
        self.network.run({})
