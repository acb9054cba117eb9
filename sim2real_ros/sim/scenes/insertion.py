"""The scene of the `insertion` task."""

import math
from collections.abc import Mapping
from typing import cast

import pinocchio as pin
from typing_extensions import override

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.signals import Goal
from sim2real_ros.sim.mujoco_backend.peg_in_hole import PegInHole
from sim2real_ros.sim.scenes.base import Scene, Simulation
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.insertion.task import SEATED_FRACTION, InsertionSection

# A trial counts the peg as seated with twice the margin that the encoders allow for a height error.
_TRULY_SEATED_FRACTION = 2 * SEATED_FRACTION - 1


class InsertionScene(Scene):
    """An arm with a peg, and a feeder that presents a new part for each attempt.

    A trial is one attempt. It succeeds if the task reports success and the peg truly is seated.
    """

    continuous = True
    sets_light = True
    has_own_camera = True
    physics: PegInHole

    @classmethod
    @override
    def load_physics(cls, loaded: LoadedDeployment, site: Site) -> PegInHole:
        section = loaded.deployment.scene
        if section and (section.model or section.reset or section.success):
            raise InputError(
                f"{loaded.path}: an insertion builds, resets and judges its own scene. Remove "
                "scene.model, scene.reset and scene.success, or make the task an episode."
            )
        clutter = max(conditions.clutter for _, conditions in site.timeline())
        task = cast(InsertionSection, loaded.task)
        return PegInHole(loaded.model, loaded.bundle.servo, task, clutter)

    @override
    def reset(self) -> None:
        """Do nothing: the part is changed when its pose is requested."""

    @override
    def goal(self, number: int) -> Goal:
        physics, robot = self.physics, self.robot
        # A part cannot be changed while the peg is in it.
        if self._reported_goal is None or (self._attempt != number and physics.peg_depth() == 0):
            physics.place_part(physics.draw_hole_pose(robot.rng))
            physics.clutter.scatter(robot.conditions.clutter, physics.hole_pose, robot.clutter_rng)
            robot.camera.relight(*robot.conditions.light, physics.hole_pose.rotation)
            self.sensors.begin_attempt()
            self._attempt = number
            self._reported_goal = robot.estimate_pose(physics.hole_pose)
        return self._reported_goal

    @override
    def restore_objects(self, estimates: Mapping[str, pin.SE3]) -> None:
        if (estimate := estimates.get("pose")) is not None:
            position = estimate.translation - self.robot.conditions.goal_bias
            self.physics.place_part(pin.SE3(estimate.rotation, position))

    @property
    @override
    def succeeded(self) -> bool:
        return self._is_seated(SEATED_FRACTION)

    @override
    def run_trial(self, run: Simulation, until: float = math.inf) -> Trial | None:
        self.physics.peak_force = 0.0
        return super().run_trial(run, until)

    @override
    def score(self, success: bool, seconds: float) -> Trial:
        seated = self._is_seated(_TRULY_SEATED_FRACTION)
        return Trial(success and seated, seconds, {"misjudged": success and not seated})

    @override
    def measures(self) -> dict[str, float]:
        return {"peak_force_n": self.physics.peak_force}

    def _is_seated(self, fraction_of_depth: float) -> bool:
        depth = cast(InsertionSection, self.loaded.task).depth
        return self.physics.peg_depth() >= fraction_of_depth * depth
