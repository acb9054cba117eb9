"""Insertion as a reinforcement-learning problem, through the runtime's own terms and controller."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.observation_builder import ObservationBuilder
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.policy.tool_controller import ToolController
from sim2real_ros.robot.model import RobotModel, as_goal, displacement
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.sim.scenes.insertion_model import TIMESTEP
from sim2real_ros.sim.scenes.peg_in_hole import PegInHole
from sim2real_ros.tasks.insertion.changeover import SEATED_SHARE
from sim2real_ros.tasks.sections import InsertionSection
from sim2real_ros.tools.train.recipe import Recipe

_EPISODE_SECONDS = 3.0
_START_YAW = 0.1
# These episodes begin just off the surface, so that the policy also learns to act in contact.
_CLOSE_START_SHARE = 0.3
_CLOSE_START = 0.004


@dataclass(frozen=True)
class Step:
    observation: Vector
    reward: float
    succeeded: bool
    timed_out: bool


class InsertionEnvironment:
    def __init__(
        self,
        recipe: Recipe,
        model: RobotModel,
        servo: Servo,
        task: InsertionSection,
        force_ceiling: float,
        rng: np.random.Generator,
    ) -> None:
        self._recipe, self._model, self._servo, self._task = recipe, model, servo, task
        self._ceiling = force_ceiling
        self._rng = rng
        self._physics = PegInHole(model, servo, task)
        self._observer = ObservationBuilder(recipe.policy, model, servo)
        self._controller = ToolController(model, servo, force_ceiling)
        self._substeps = max(1, round(recipe.policy.period / TIMESTEP))

    def reset(self) -> Vector:
        rng, task, physics = self._rng, self._task, self._physics
        conditions = self._recipe.randomise.draw(rng)
        physics.set_conditions(conditions)
        physics.place_part(physics.draw_hole_pose(rng))
        if rng.random() < _CLOSE_START_SHARE:
            reach, height = _CLOSE_START, rng.uniform(0.1, 1) * _CLOSE_START
        else:
            reach, height = 2 * task.scatter, rng.uniform(0.5, 1.3) * task.standoff
        shift = np.r_[rng.uniform(-reach, reach, 2), -height]
        turn = np.array([0, 0, rng.uniform(-_START_YAW, _START_YAW)])
        start = self._model.inverse_kinematics(
            physics.hole_pose * displacement(shift, turn), self._servo.home
        )
        physics.place(start)
        self._controller.reset(start)
        self._observer.reset(start)
        self._goal = physics.hole_pose * displacement(np.array([0, 0, task.depth]))
        whole_ticks, self._late_substeps = divmod(
            round(conditions.delay.command / TIMESTEP), self._substeps
        )
        self._in_flight = deque([start] * whole_ticks)
        self._ticks = 0
        return self._observe()

    def step(self, output: Vector) -> Step:
        physics = self._physics
        previous = self._observer.past.actions[0]
        demand = self._observer.apply_action(output, self._joints())
        if demand.increment is not None:
            self._controller.step(demand.increment, physics.peg_pose, physics.wrench.force)
        self._in_flight.append(self._controller.joint_targets)
        physics.peak_force = 0.0
        physics.step(self._late_substeps)
        physics.hold(self._in_flight.popleft())
        physics.step(self._substeps - self._late_substeps)
        self._ticks += 1
        succeeded = physics.peg_depth() >= SEATED_SHARE * self._task.depth
        timed_out = self._ticks * self._recipe.policy.period >= _EPISODE_SECONDS
        reward = 2.0 * succeeded - self._cost(demand.action - previous)
        return Step(self._observe(), reward, succeeded, timed_out)

    def _cost(self, action_change: Vector) -> float:
        error = self._goal.actInv(self._physics.peg_pose)
        x, y, z = error.translation
        # Logarithmic, so that the last tenths of a millimetre still count.
        sideways = math.log1p(math.hypot(x, y) / self._task.play)
        remaining = abs(z) / (self._task.depth + self._task.standoff)
        yaw = abs(math.atan2(error.rotation[1, 0], error.rotation[0, 0]))
        force = self._physics.peak_force / self._ceiling
        jerk = float(action_change @ action_change)
        return float(0.05 + 0.1 * sideways + 0.2 * remaining + yaw + 0.2 * force**2 + 0.02 * jerk)

    def _observe(self) -> Vector:
        senses = RobotObservation(
            self._joints(), goal=as_goal(self._goal), force=self._physics.wrench.force
        )
        return self._observer.observe(senses)[MAIN_INPUT].ravel()

    def _joints(self) -> JointSample:
        return JointSample(0, self._physics.position, self._physics.velocity, self._physics.effort)
