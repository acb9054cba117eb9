"""A dry run of the policy: what it observes and would ask for, with no command to the robot."""

from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import GOAL, JOINTS
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.layout_table import sensor_lines, value_rows
from sim2real_ros.robot.poses import as_goal
from sim2real_ros.robot.signals import Goal, JointTargets
from sim2real_ros.runtime.policy_loading import load_initial_policy


class Preview:
    """Collects sensor readings, and tabulates the policy's first tick from the newest of them."""

    def __init__(self, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        self.assembler = loaded.make_assembler()
        self._inputs = loaded.make_input_buffer()
        deployed = load_initial_policy(loaded)
        self._policy = deployed.policy
        self._bounds = deployed.command_bounds
        self._observation: RobotObservation | None = None
        self._goal: Goal | None = None
        self._joints_finite = True

    def on_reading(self, source: str, value: Any, now: float, stamp: int = 0) -> None:
        """Take a source's decoded message, and its stamp (ns). Bad input raises InputError."""
        if source in self._inputs.poses.kinds:
            self._inputs.store_pose(source, value, stamp, now, self._loaded.model, self._on_goal)
        elif source != JOINTS:
            self._policy.require_reading(source, value)
            self._inputs.store(source, value, now)
            self._inputs.check_velocity(self._bounds.require_velocity)
        elif joints := self.assembler.add(value, now):
            self._joints_finite = joints.finite
            if joints.finite:
                self._inputs.on_joint_state(joints, now)
            if joints.finite and not self._inputs.missing(now, self._loaded.required_inputs):
                self._observation = self._inputs.observe(joints, now)

    def take_report(self, now: float) -> tuple[list[str], list[str]]:
        """Return the table's lines (none without a new observation), and the inputs' problems."""
        observation, self._observation = self._observation, None
        problems = []
        if not self._joints_finite:
            problems.append("a joint value that the policy uses is missing or not finite.")
        if observation:
            return self._table(observation), problems
        if missing := self._inputs.missing(now, self._loaded.required_inputs):
            problems.append(f"no usable {' or '.join(missing)} yet.")
        return [], problems

    def _on_goal(self, goal: Goal, _now: float) -> None:
        self._bounds.require_pose(goal)
        self._goal = goal

    def _table(self, observation: RobotObservation) -> list[str]:
        """Always run a first tick: the robot does not follow, so later ticks would only drift."""
        loaded, policy, measured = self._loaded, self._policy, observation.joints.position
        lines = ["Dry run, commanding nothing: the first tick from the robot's present state"]
        if GOAL in loaded.sources:
            goal = self._goal or as_goal(loaded.model.tool_pose(measured))
            observation = observation.with_goal(goal)
            if not self._goal:
                lines.append(f"No goal on {loaded.sources[GOAL]}, so it is the tool's pose")
        lines += sensor_lines(policy, loaded.sensors)
        policy.reset(measured)
        policy.act(observation)
        lines.append(f"{'term':<34}{'columns':<14}value")
        lines += [f"{term:<33} {span:<14}{values}" for term, span, values in value_rows(policy)]
        lines.append(f"{'joint':<34}{'measured':>9}{'default':>9}{'target':>9}")
        servo = loaded.bundle.servo
        command = servo.command(JointTargets(0, policy.position, policy.drive))
        for index, (name, mode) in enumerate(zip(loaded.model.joints, servo.modes, strict=True)):
            target = "" if mode == "passive" else f"{getattr(command, mode)[index]:.3f}"
            lines.append(
                f"{name:<34}{measured[index]:9.3f}{servo.home[index]:9.3f}{target:>9} {mode}"
            )
        return lines
