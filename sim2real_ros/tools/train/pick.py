"""A scene's pick as an environment for imitation, and the scripted expert that is imitated."""

import math
from collections import deque
from dataclasses import dataclass
from typing import cast

import numpy as np
import pinocchio as pin

from sim2real_ros.config.scene_section import SceneSection
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.actions import JointSwitch, ToolIncrement
from sim2real_ros.policy.layout import MAIN_INPUT, Layout
from sim2real_ros.policy.observation_builder import ObservationBuilder
from sim2real_ros.policy.tool_controller import ToolController
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import as_goal, displacement
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.sim.mujoco_backend.loading import load_scene
from sim2real_ros.sim.physics import MAX_TIMESTEP_S
from sim2real_ros.sim.scenes.object_reset import reset_objects
from sim2real_ros.sim.scenes.success_check import SuccessCheck
from sim2real_ros.tools.train.recipe import Recipe

_EPISODE_SECONDS = 4.0
# An episode starts with the tool this far from its default pose at most, in the tool's axes.
_START_SHIFT_M = np.array([0.1, 0.1, 0.08])
_START_TURN_RAD = np.array([0.03, 0.03, 0.3])

# The expert's speed is this many times its distance from where it is heading.
_GAIN_PER_S = 4.0
# It steers by where the tool will be after this long, since the servo lags.
_LOOK_AHEAD_S = 0.1
_HOVER_M = 0.06
_LIFT_M = 0.12
# The tool descends inside a cone above the grasp, with this radius at its tip and this slope.
_CONE_RADIUS_M = 0.004
_CONE_SLOPE = 3.0
# A yaw error counts as the distance by which it moves a point this far from the tool's axis.
_FINGER_RADIUS_M = 0.05
_CLOSE_WITHIN_M = 0.008
# Shares of the gripper's stroke. The object is half as wide as the open gripper.
_KEEP_CLOSED_BELOW = 0.75
_LIFT_BELOW = 0.6
_LIFT_FULLY_BELOW = 0.52


def fits_expert(layout: Layout) -> bool:
    """Return whether a layout's action is the expert's: x, y, z and rz, and then one finger."""
    match layout.action:
        case [ToolIncrement(axes=["x", "y", "z", "rz"], frame="tool"), JointSwitch(joints=[_])]:
            return True
    return False


def expert_action(error: pin.SE3, velocity: Vector, opening: float, speeds: Vector) -> Vector:
    """Return the action (5,), from -1 to 1, that aligns above the grasp, descends, grips and lifts.

    Args:
        error: The grasp pose in the tool's frame, whose z axis points out of the gripper.
        velocity: The tool's linear velocity (3,) in its own axes, in m/s.
        opening: The finger's position, from 0 when closed to 1 when open.
        speeds: The speeds (4,) that an action of 1 gives along x, y, z and about z; m/s and rad/s.
    """
    x, y, z = error.translation
    yaw = pin.log3(error.rotation)[2]
    misalignment = math.hypot(x, y) + _FINGER_RADIUS_M * abs(yaw)
    hover = np.clip(_CONE_SLOPE * (misalignment - _CONE_RADIUS_M), 0, _HOVER_M)
    hover *= np.interp(opening, [_KEEP_CLOSED_BELOW, 0.9], [0, 1])
    lift = np.interp(opening, [_LIFT_FULLY_BELOW, _LIFT_BELOW], [_LIFT_M, 0])
    remaining = np.array([x, y, z - hover - lift]) - _LOOK_AHEAD_S * velocity
    # Negative closes the gripper. A network fits this ramp better than it would a step.
    grip = min(
        math.hypot(misalignment, z) / _CLOSE_WITHIN_M - 1, 5 * (opening - _KEEP_CLOSED_BELOW)
    )
    return np.clip(np.r_[_GAIN_PER_S * np.r_[remaining, yaw] / speeds, grip], -1, 1)


@dataclass
class PickEnvironment:
    """One simulated arm that lifts an object, with an exact grasp pose and randomised dynamics.

    `grasp` names the scene's site or body that has that pose. The layout must pass `fits_expert`.
    """

    recipe: Recipe
    model: RobotModel
    servo: Servo
    scene: SceneSection
    grasp: str
    rng: np.random.Generator

    def __post_init__(self) -> None:
        layout, model, servo, scene = self.recipe.policy, self.model, self.servo, self.scene
        self._physics = load_scene(scene.model, scene.keyframe, model, servo, False, MAX_TIMESTEP_S)
        self._success_check = SuccessCheck(self._physics, scene.success)
        self._builder = ObservationBuilder(layout, model, servo)
        self._arm = ~layout.switched
        self._controller = ToolController(model, servo, None, self._arm)
        self._substeps = max(1, round(layout.period / MAX_TIMESTEP_S))
        self._top_speeds = np.array(cast(ToolIncrement, layout.tool_action).scale) * layout.rate

    @property
    def succeeded(self) -> bool:
        """Whether `scene.success` has been met in this episode."""
        return self._success_check.met

    @property
    def ended(self) -> bool:
        """Whether the time is up. An episode goes on after a success, to teach the hold."""
        return self._builder.past.step * self.recipe.policy.period >= _EPISODE_SECONDS

    def reset(self) -> Vector:
        """Draw new dynamics, a place for the object and a start pose. Return the observation."""
        rng, physics, home = self.rng, self._physics, self.servo.home
        conditions = self.recipe.randomise.draw(rng)
        physics.set_conditions(conditions)
        shift, turn = (rng.uniform(-most, most) for most in (_START_SHIFT_M, _START_TURN_RAD))
        start_pose = self.model.tool_pose(home) * displacement(shift, turn)
        start = self.model.inverse_kinematics(start_pose, home, self._arm)
        physics.place(start)
        reset_objects(physics, self.scene.reset, rng)
        self._goal = physics.root_pose.actInv(physics.frame_pose(self.grasp))
        self._success_check.restart()
        self._controller.reset(start)
        self._builder.reset(start)
        delay_steps = round(conditions.delay.command / MAX_TIMESTEP_S)
        whole_ticks, self._late_substeps = divmod(delay_steps, self._substeps)
        self._in_flight = deque([start] * whole_ticks)
        return self._observe()

    def step(self, output: Vector) -> Vector:
        """Apply one output of the policy, after the command delay. Return the next observation."""
        physics, joints = self._physics, self._joints()
        _, targets, increment = self._builder.apply_action(output, joints)
        if increment is not None:
            self._controller.step(increment, self.model.tool_pose(joints.position), np.zeros(3))
        self._in_flight.append(np.where(self._arm, self._controller.joint_targets, targets))
        physics.step(self._late_substeps)
        physics.hold(self._in_flight.popleft())
        physics.step(self._substeps - self._late_substeps)
        self._success_check.advance(self.recipe.policy.period)
        return self._observe()

    def expert_action(self) -> Vector:
        """Return what the expert would do now. The default pose has the gripper open."""
        joints, finger = self._joints(), ~self._arm
        tool, twist = self.model.motion(self.model.tool, joints)
        opening = (joints.position[finger] / self.servo.home[finger]).item()
        return expert_action(tool.actInv(self._goal), twist.linear, opening, self._top_speeds)

    def _observe(self) -> Vector:
        observation = RobotObservation(self._joints(), goal=as_goal(self._goal))
        return self._builder.observe(observation)[MAIN_INPUT].ravel()

    def _joints(self) -> JointSample:
        return JointSample(0, self._physics.position, self._physics.velocity, self._physics.effort)
