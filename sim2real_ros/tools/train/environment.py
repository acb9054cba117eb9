"""The insertion task as an RL environment, with the runtime's own terms and tool controller."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.observation_builder import ObservationBuilder
from sim2real_ros.policy.tool_controller import ToolController
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import as_goal, displacement
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.sim.mujoco_backend.peg_in_hole import PegInHole
from sim2real_ros.sim.physics import MAX_TIMESTEP_S
from sim2real_ros.tasks.insertion.task import SEATED_FRACTION, InsertionSection
from sim2real_ros.tools.train.recipe import Recipe

_EPISODE_SECONDS = 3.0
_START_YAW_RAD = 0.1
# Some episodes start this close to the hole, so that the policy also learns to act in contact.
_CLOSE_START_PROBABILITY = 0.3
_CLOSE_START_M = 0.004


@dataclass(frozen=True)
class Step:
    """The result of one environment step. The episode ends on success or on a time-out."""

    observation: Vector
    reward: float
    succeeded: bool
    timed_out: bool


@dataclass
class InsertionEnvironment:
    """One simulated arm that inserts a peg, with an exact goal and randomised dynamics.

    `force_limit` (N) bounds the tool controller's push, and scales the cost of contact.
    """

    recipe: Recipe
    model: RobotModel
    servo: Servo
    task: InsertionSection
    force_limit: float
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self._physics = PegInHole(self.model, self.servo, self.task)
        self._builder = ObservationBuilder(self.recipe.policy, self.model, self.servo)
        self._controller = ToolController(self.model, self.servo, self.force_limit)
        self._substeps = max(1, round(self.recipe.policy.period / MAX_TIMESTEP_S))

    def reset(self) -> Vector:
        """Draw new dynamics, a part and a start pose. Return the first observation."""
        rng, task, physics = self.rng, self.task, self._physics
        conditions = self.recipe.randomise.draw(rng)
        physics.set_conditions(conditions)
        physics.place_part(physics.draw_hole_pose(rng))
        if rng.random() < _CLOSE_START_PROBABILITY:
            spread, height = _CLOSE_START_M, rng.uniform(0.1, 1) * _CLOSE_START_M
        else:
            spread, height = 2 * task.scatter, rng.uniform(0.5, 1.3) * task.standoff
        shift = np.r_[rng.uniform(-spread, spread, 2), -height]
        turn = np.array([0, 0, rng.uniform(-_START_YAW_RAD, _START_YAW_RAD)])
        start_pose = physics.hole_pose * displacement(shift, turn)
        start = self.model.inverse_kinematics(start_pose, self.servo.home)
        physics.place(start)
        self._controller.reset(start)
        self._builder.reset(start)
        self._goal = physics.hole_pose * displacement(np.array([0, 0, task.depth]))
        delay_steps = round(conditions.delay.command / MAX_TIMESTEP_S)
        whole_ticks, self._late_substeps = divmod(delay_steps, self._substeps)
        self._in_flight = deque([start] * whole_ticks)
        self._ticks = 0
        return self._observe()

    def step(self, output: Vector) -> Step:
        """Apply one output of the policy, after the command delay, for one control period."""
        physics = self._physics
        previous = self._builder.past.actions[0]
        mapped = self._builder.apply_action(output, self._joints())
        if mapped.increment is not None:
            self._controller.step(mapped.increment, physics.peg_pose, physics.wrench.force)
        self._in_flight.append(self._controller.joint_targets)
        physics.peak_force = 0.0
        physics.step(self._late_substeps)
        physics.hold(self._in_flight.popleft())
        physics.step(self._substeps - self._late_substeps)
        self._ticks += 1
        succeeded = physics.peg_depth() >= SEATED_FRACTION * self.task.depth
        timed_out = self._ticks * self.recipe.policy.period >= _EPISODE_SECONDS
        reward = 2.0 * succeeded - self._cost(mapped.action - previous)
        return Step(self._observe(), reward, succeeded, timed_out)

    def _cost(self, action_change: Vector) -> float:
        error = self._goal.actInv(self._physics.peg_pose)
        x, y, z = error.translation
        # Logarithmic, so that the last tenths of a millimetre still count.
        sideways = math.log1p(math.hypot(x, y) / self.task.play)
        remaining = abs(z) / (self.task.depth + self.task.standoff)
        yaw = abs(math.atan2(error.rotation[1, 0], error.rotation[0, 0]))
        force = self._physics.peak_force / self.force_limit
        jerk = float(action_change @ action_change)
        return float(0.05 + 0.1 * sideways + 0.2 * remaining + yaw + 0.2 * force**2 + 0.02 * jerk)

    def _observe(self) -> Vector:
        force = self._physics.wrench.force
        observation = RobotObservation(self._joints(), goal=as_goal(self._goal), force=force)
        return self._builder.observe(observation)[MAIN_INPUT].ravel()

    def _joints(self) -> JointSample:
        return JointSample(0, self._physics.position, self._physics.velocity, self._physics.effort)
