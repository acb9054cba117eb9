"""The base class of scenes, which is also the scene of any task that has none of its own."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.scene_section import SceneSection
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.robot.poses import as_goal, as_pose
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.safety.guard import Guard
from sim2real_ros.sim.physics import MAX_TIMESTEP_S, Physics
from sim2real_ros.sim.scene_sensors import SceneSensors
from sim2real_ros.sim.scenes.object_reset import move_to_estimates, reset_objects
from sim2real_ros.sim.scenes.success_check import SuccessCheck
from sim2real_ros.sim.sensor_sources import POSE
from sim2real_ros.sim.sim_robot import SimRobot, sensor_period
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.bounds import CommandBounds
from sim2real_ros.tasks.episode import ARRIVAL_DISTANCE

# A trial fails, with this as its fault, if the reset before an attempt takes too long.
NO_ATTEMPT = "no_attempt"
RESET_TIMEOUT_S = 120.0
# The length of a trial whose task has neither attempts nor `seconds`.
_DEFAULT_TRIAL_S = 20.0
# With no ranges to draw from, a goal is the tool's pose with each joint this near its default.
_GOAL_SPREAD_RAD = 0.4
_MAX_GOAL_DRAWS = 200
_CHECK_PERIOD_S = 0.01
# A reset is over once the objects have been at rest for this long.
_REST_S = 0.05
# A reset that leaves nothing for the robot to do is repeated, this many times at most.
_MAX_RESETS = 20


class Simulation(Protocol):
    """What a scene's trial may do with the lock-step runner that runs it."""

    policy: PolicyRuntime
    guard: Guard

    @property
    def fault(self) -> str | None:
        """The name of the fault that stopped the robot or the physics, if any."""

    def start(self) -> str | None:
        """Enable the robot, and step until the policy drives. Else return the fault's name."""

    def step(self) -> TickResult | None:
        """Advance one physics step. Return the result of the policy's tick, if there was one."""

    def offer(self, name: str, reading: Any) -> TickResult | None:
        """Deliver a reading of the named sensor to the runtimes now."""

    def recover(self) -> None:
        """Stop the robot, put it in its default pose and restart the guard, to clear a fault."""


class Scene:
    """The simulated world of one kind of task: its objects, goals, ground truth and trial.

    A scene replaces a workcell's part feeder, perception and success sensor. This class does what
    the deployment's `scene` says. With none it has only the robot, draws random goal poses, and
    trusts the task's own outcome. A package offers a subclass under the entry point group
    `sim2real_ros.scenes`, named as the deployment's `scene.plugin` or as its task's `kind`.

    Attributes:
        continuous: Whether trials follow each other in one simulation. Else each gets a new one.
        sets_light: Whether the scene itself calls `robot.camera.relight`.
        has_own_camera: Whether `robot.camera` is the one beside the tool, and not an MJCF's.
        better: For `gate`, whether each measure of the scene's own is better "lower" or "higher".
        robot: The simulated robot, with the site's conditions and the random streams.
        physics: The world that `load_physics` built, which has the ground truth.
        section: The deployment's `scene`, with the plug-in's `options`.
        first_trial: How many of the task's goals earlier simulations have used.
        recorded_poses: By an attempt's number, what its reset passes to `restore_objects`.
    """

    continuous: ClassVar[bool] = False
    sets_light: ClassVar[bool] = False
    has_own_camera: ClassVar[bool] = False
    better: ClassVar[Mapping[str, Literal["lower", "higher"]]] = {}

    def __init__(self, loaded: LoadedDeployment, robot: SimRobot) -> None:
        self.loaded = loaded
        self.robot = robot
        self.physics = robot.physics
        self.section = loaded.deployment.scene or SceneSection()
        self.first_trial = 0
        self.recorded_poses: dict[int, dict[str, pin.SE3]] = {}
        self._success_check = SuccessCheck(self.physics, self.section.success)
        self._checked_at = self._reset_at = self._moved_at = 0.0
        self._reset_number = self._resets = 0
        self._attempt = 0
        self._true_goal: Goal | None = None
        self._reported_goal: Goal | None = None
        self.sensors = SceneSensors(
            loaded, robot, self.has_own_camera, lambda: self._reported_goal or self.goal(1)
        )

    @classmethod
    def load_physics(cls, loaded: LoadedDeployment, site: Site) -> Physics:
        """Build the world: `scene.model`, or the robot alone, on a floor if its base floats."""
        # Imported late, so that a plug-in which defines a scene also loads on a robot's computer.
        from sim2real_ros.sim.mujoco_backend.loading import load_robot, load_scene

        period = sensor_period(loaded.bundle.layout.rate)
        timestep = period / math.ceil(period / MAX_TIMESTEP_S - 1e-6)
        robot = loaded.model, loaded.bundle.servo, loaded.limits.floating, timestep
        if section := loaded.deployment.scene:
            return load_scene(section.model, section.keyframe, *robot)
        return load_robot(*robot)

    def check(self) -> None:
        """Raise InputError if the task cannot be simulated. The scene is discarded afterwards."""
        while not self.prepare_attempt(1):
            self.step()
        if self.loaded.deployment.scene and GOAL in self.loaded.sources:
            self.goal(1)

    def step(self) -> list[tuple[str, Any]]:
        """Advance one physics step, and watch the objects. Return what `SimRobot.step` does."""
        readings, now = self.robot.step(), self.robot.time
        if self.loaded.deployment.scene and now - self._checked_at >= _CHECK_PERIOD_S - 1e-9:
            self._success_check.advance(now - self._checked_at)
            self._checked_at = now
            if now - self._reset_at < self.section.settle and not self.physics.objects.at_rest:
                self._moved_at = now
        return readings

    def reset(self) -> None:
        """Place the objects for an attempt, as `scene.reset` says. Draw from `robot.rng`."""
        reset_objects(self.physics, self.section.reset, self.robot.rng)

    def prepare_attempt(self, number: int) -> bool:
        """Reset the objects once for that attempt, and return whether they have come to rest.

        Raises InputError if reset after reset already satisfies `scene.success`.
        """
        if not self.loaded.deployment.scene:
            return True
        if number != self._reset_number:
            self._reset_number, self._resets = number, 0
            self.begin_reset()
        if self.robot.time < min(self._moved_at + _REST_S, self._reset_at + self.section.settle):
            return False
        if not self._success_check.needs_no_action:
            self._success_check.restart()
            return True
        if self._resets >= _MAX_RESETS:
            raise InputError(
                f"{self.loaded.path}: scene.success is true before the attempt begins. Its heights "
                "and points are in the world frame. Change it, or scene.reset."
            )
        self.begin_reset()
        return False

    def begin_reset(self) -> None:
        """Call `reset`, and forget what was true of the objects before."""
        self.reset()
        self.restore_objects(self.recorded_poses.get(self._reset_number, {}))
        self._success_check.restart()
        self._resets += 1
        self._reset_at = self._moved_at = self.robot.time
        self.sensors.begin_attempt()
        if POSE in self.sensors.sources:
            self._reported_goal = None

    @cached_property
    def command_bounds(self) -> CommandBounds:
        """Refuses the goals and velocity commands that the deployment's policy cannot follow."""
        return CommandBounds(self.loaded.bundle, self.loaded.model, self.loaded.limits.floating)

    def goal(self, number: int) -> Goal:
        """Reset the scene for that attempt (from 1), and return its goal as perception reports it.

        A task asks until it gets an answer, so the same number must give the same goal.
        """
        if self._reported_goal is None or self._attempt != number:
            if self._attempt and self.section.reset and not self.loaded.deployment.episodic_task:
                self.begin_reset()
            self._attempt = number
            self._true_goal, self._reported_goal = self._draw_goal(self.first_trial + number - 1)
        return self._reported_goal

    def answer(self, number: int) -> Goal | None:
        """Return an attempt's `goal` once the site's delay has passed, unless it is streamed."""
        return self.sensors.answer_request(number, self.goal(number))

    @property
    def goal_period(self) -> float | None:
        """The time (s) between goals that the live simulator publishes unasked, if it does."""
        return None

    def restore_objects(self, estimates: Mapping[str, pin.SE3]) -> None:
        """Put objects where the named sensors would report these poses (root frame) of them."""
        bias = np.array(self.robot.conditions.goal_bias)
        move_to_estimates(self.physics, self.sensors.sources, estimates, bias)

    @property
    def tool_offset(self) -> Vector:
        """The tool's true position (3,) less the goal's, in m. Infinite before the first goal."""
        if self._true_goal is None:
            return np.full(3, np.inf)
        tool: Vector = self.physics.root_pose.actInv(self.physics.tool_position)
        return tool - self._true_goal.position

    @property
    def error(self) -> float:
        """The tool's true distance from the goal, in m."""
        return float(np.linalg.norm(self.tool_offset))

    @property
    def succeeded(self) -> bool:
        """What a perfect success sensor, or an operator, would report now."""
        return self._success_check.met if self.section.success else self.error <= ARRIVAL_DISTANCE

    @classmethod
    def judges_objects(cls, section: SceneSection | None) -> bool:
        """Return whether a deployment's `scene` says what success is, by itself or by a plug-in."""
        return bool(section and (section.success or cls.succeeded is not Scene.succeeded))

    def run_trial(self, run: Simulation, until: float = math.inf) -> Trial | None:
        """Enable the robot and run one trial. A continuous scene gives None at time `until` (s).

        Here a trial ends with the task's first outcome, or with a fault. A task that has no
        attempts runs for its `seconds`, and succeeds if nothing faults.
        """
        loaded, robot, episodic = self.loaded, self.robot, run.policy.task.episodic
        seconds = loaded.task.seconds or _DEFAULT_TRIAL_S
        began = robot.time
        end = began + (RESET_TIMEOUT_S + loaded.attempt_seconds if episodic else seconds)
        if began >= until:
            return None
        fault = run.start()
        if loaded.deployment.task and GOAL in loaded.sources and not episodic:
            run.offer(GOAL, self.goal(1))
        measures: dict[str, float] = {}
        while not fault and robot.time < end:
            if robot.time >= until:
                return None
            tick = run.step()
            fault = run.fault
            # An attempt's last tick may already have asked for the next goal.
            if tick and tick.part_request is None:
                measures = self.measures()
            if tick and tick.outcome and not self.physics.unstable:
                return self._scored(tick.outcome.success, tick.outcome.seconds, measures)
        if not (fault or episodic):
            return self._scored(True, robot.time - began, measures)
        trial = Trial(False, robot.time - began, self.measures(), fault or NO_ATTEMPT)
        if self.continuous:
            run.recover()
        return trial

    def score(self, success: bool, seconds: float) -> Trial:
        """Turn the task's own verdict into a trial. Override it to check the ground truth."""
        return Trial(success, seconds)

    def measures(self) -> dict[str, float]:
        """Return the trial's measures as of now: here the tool's error, if it has a goal."""
        has_goal = self._true_goal is not None and not self.section.success
        return {"error_m": self.error} if has_goal else {}

    def sample_goal(self, index: int) -> Goal:
        """Return a true goal for the trial with this index (from 0), in any frame of the model.

        Here it comes from the ranges that the policy was trained on, or lies near the default pose.
        """
        loaded, rng = self.loaded, self.robot.rng
        trained, home = loaded.bundle.layout.commands.pose, loaded.bundle.servo.home
        if trained and (goal := trained.sample(rng)):
            return goal
        position = home + rng.uniform(-_GOAL_SPREAD_RAD, _GOAL_SPREAD_RAD, len(home))
        position = np.clip(position, loaded.limits.lower, loaded.limits.upper)
        return as_goal(loaded.model.tool_pose(position), loaded.model.root)

    def _scored(self, success: bool, seconds: float, measures: dict[str, float]) -> Trial:
        trial = self.score(success and self._success_check.met, seconds)
        return replace(trial, measures={**measures, **trial.measures})

    def _usable_goal(self, index: int) -> Goal:
        """Return a `sample_goal` in the root frame, or raise InputError if all are refused."""
        for _ in range(_MAX_GOAL_DRAWS):
            try:
                goal = self.loaded.model.to_root_frame(self.sample_goal(index))
                self.command_bounds.require_pose(goal)
            except InputError as error:
                refusal = f"{self.loaded.path}: a goal of its task is refused, as {error}"
            else:
                return goal
        raise InputError(refusal)

    def _draw_goal(self, index: int) -> tuple[Goal, Goal]:
        """Return a true goal, and its estimate within the workspace, both in the root frame."""
        loaded = self.loaded
        if GOAL not in loaded.sources:
            raise InputError(
                f"{loaded.path}: its policy observes no goal, so it cannot reach for one."
            )
        if POSE in self.sensors.sources:
            truth = as_goal(self.sensors.true_pose(POSE), loaded.model.root)
            return truth, self.sensors.read_pose(POSE)
        if self.section.success and type(self).sample_goal is Scene.sample_goal:
            raise InputError(
                f"{loaded.path}: its policy observes a goal. Say which site or body of the scene "
                "that is, as scene.sensors.pose."
            )
        for _ in range(_MAX_GOAL_DRAWS):
            truth = self._usable_goal(index)
            estimate = self.robot.estimate_pose(as_pose(truth))
            if loaded.limits.beyond_workspace(estimate.position) == 0:
                # A policy may observe the quaternion's sign, so keep that of the true goal.
                sign = np.copysign(1, estimate.quaternion_xyzw @ truth.quaternion_xyzw)
                return truth, replace(estimate, quaternion_xyzw=sign * estimate.quaternion_xyzw)
        raise InputError(
            f"{loaded.path}: its goals lie outside limits.workspace. Give task.goals in it."
        )
