"""The task residual inside the tick: a bounded shift of the policy's goal, or of its action."""

import math
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.residual.camera_input import CameraInput, StampedImage
from sim2real_ros.residual.layer import ResidualLayer, ResidualSettings, slew
from sim2real_ros.residual.promotion import WORST_COST
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.registry import ACTION_OUTPUT, GOAL_OUTPUT, learner_spec
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.weights import TASK_LAYER
from sim2real_ros.robot.signals import Vector

_RISE_SECONDS = 0.1  # the least time in which a correction goes from zero to its bound
_MIN_SHIFT_GAIN = 0.25  # the least weight of a new estimate in the goal shift's running mean
_NOISE_SECONDS = 0.25  # the correlation time of the exploration noise
_POSE_UNITS = np.repeat([0.01, 0.2], 3)  # m and rad; the state is compressed beyond these
_FORCE_UNIT_NEWTONS = 10.0


@dataclass(frozen=True)
class GoalBounds:
    """How far a residual may `shift` the goal sideways (m), and `turn` it about its z (rad)."""

    shift: float
    turn: float


@snapshot_state("task_residual")
class TaskResidual(ResidualLayer):
    """Applies a learned correction to a task's goal or to the policy's action, and logs each step.

    In each tick of an episode, call `update_goal_shift` before the policy and `correct_action`
    after it. Corrections start each episode at zero, and fade out while there is no usable image.
    Tool poses are passed in the robot's root frame, as is the goal.

    Attributes:
        goal_shift: x and y (m) and yaw (rad), in the goal's frame.
        action: What is added to the policy's action, in shares of its bounds; None for nothing.
        version_used: The version of the weights that acted in this episode; 0 if none did.
    """

    name = TASK_LAYER
    camera: CameraInput | None
    goal_shift: Vector
    action: Vector | None
    version_used: int
    _has_goal: bool
    _goal: pin.SE3
    _action_bounds: Vector
    _tool_in_goal: Vector
    _mean_shift: Vector
    _noise: Vector | None
    _rng: np.random.Generator
    _reported_signals: Arrays
    _actor_inputs: Arrays
    _trust: float
    _period: float
    _shift_estimates: int
    _ticks: int
    _applied_ticks: int

    def __init__(
        self,
        provenance: Provenance,
        settings: ResidualSettings,
        goal_bounds: GoalBounds,
        camera: CameraInput | None,
    ) -> None:
        super().__init__(provenance, settings)
        self._goal_bounds = goal_bounds
        self.camera = camera
        self._reset(None, np.zeros(0))

    @property
    def needs_final_pose(self) -> bool:
        """Whether the learner will label this episode with the pose given to `end_episode`."""
        return self.is_reporting and learner_spec(self.provenance.learner).needs_final_pose

    def begin_episode(self, goal: pin.SE3 | None, action_bounds: Vector, now: float) -> None:
        """Start an attempt. `action_bounds` limit each action's correction, in its own units."""
        self._open_episode()
        self._reset(goal, action_bounds)
        if self.camera:
            self.camera.begin_episode(now)

    def update_goal_shift(self, tool: pin.SE3, period: float, now: float) -> None:
        """Read the camera and update `goal_shift`, for a tick of `period` seconds."""
        weights, camera = self._active_weights, self.camera
        self._period = period
        self._ticks += 1
        self._trust = 1.0
        self._tool_in_goal = self._in_goal_frame(tool)
        self._reported_signals = self._actor_inputs = {"tool": self._tool_in_goal}
        has_new_input = True
        if camera:
            fresh = camera.update(weights.novelty_detector if weights else None, now)
            has_new_input = fresh and camera.latest_familiar is camera.latest
            self._trust = camera.trust(now)
            flags = {"fresh": np.array(fresh), "seen": np.array(camera.has_recent_image(now))}
            self._reported_signals = self._image_signals(camera.latest) | flags
            self._actor_inputs = self._image_signals(camera.latest_familiar)
            tool = camera.latest_familiar.tool
        if weights and self._trust:
            self._applied_ticks += 1
            self.version_used = weights.version
        if weights and has_new_input and weights.actor.corrects == GOAL_OUTPUT:
            offset = self._run_actor(weights, self._actor_inputs, 3)
            if offset is not None:
                self._add_shift_estimate(self._goal.actInv(tool), offset)
        share = self._trust * self._settings.scale * bool(self._active_weights)
        bounds = self._goal_bounds
        max_step = np.array([bounds.shift, bounds.shift, bounds.turn]) * period / _RISE_SECONDS
        self.goal_shift = slew(self.goal_shift, share * self._mean_shift, max_step)

    def correct_action(self, observation: RobotObservation, action: Vector) -> Vector | None:
        """Return the base policy's `action` with the correction added; None if there is none."""
        if len(action) != len(self._action_bounds):
            return None
        previous = np.zeros_like(action) if self.action is None else self.action
        # The state leaves out the last action, so a critic must credit what follows to this one.
        pose = np.arcsinh(self._tool_in_goal / _POSE_UNITS)
        if not self._has_goal:
            pose = np.concatenate([observation.joints.position, observation.joints.velocity])
        state = np.concatenate([pose, observation.force / _FORCE_UNIT_NEWTONS])
        signals = {"state": state.astype(np.float32), "base_action": action.astype(np.float32)}
        target = self._target_action(self._actor_inputs | signals, len(action))
        share = self._trust * self._settings.scale
        applied = slew(previous, share * target, self._period / _RISE_SECONDS)
        self._report([self._reported_signals | signals | {"action": applied.astype(np.float32)}])
        self.action = applied if applied.any() else None
        return None if self.action is None else action + self._action_bounds * applied

    def end_episode(self, success: bool, share_of_time: float, tool: pin.SE3) -> None:
        """Score the attempt. A success costs the share of the time limit that it took."""
        ending = {"success": np.array(success), "tool": self._in_goal_frame(tool)}
        cost = min(share_of_time, 1.0) if success else WORST_COST
        # The first images matter most, so a few ticks count as having applied the residual.
        self._score_episode(cost, self._applied_ticks >= min(self._ticks / 4, 4), ending)

    def _reset(self, goal: pin.SE3 | None, action_bounds: Vector) -> None:
        self._has_goal = goal is not None
        self._goal = pin.SE3.Identity() if goal is None else goal
        self._action_bounds = action_bounds
        self._tool_in_goal = np.zeros(6)
        self.goal_shift, self._mean_shift = np.zeros(3), np.zeros(3)
        self.action = self._noise = None
        seed = [self.promotion.episodes, self.promotion.status.trial_version]
        self._rng = np.random.default_rng(seed)
        self._reported_signals, self._actor_inputs = {}, {}
        self._trust = self._period = 0.0
        self._shift_estimates = self._ticks = self._applied_ticks = self.version_used = 0

    def _target_action(self, inputs: Arrays, size: int) -> Vector:
        """Return the actor's output plus any exploration noise, from -1 to 1."""
        weights, target = self._active_weights, np.zeros(size)
        if weights and self._trust and weights.actor.corrects == ACTION_OUTPUT:
            output = self._run_actor(weights, inputs, size)
            target = target if output is None else output
        if self._settings.mode == "learn" and (explore := self.promotion.exploration):
            decay = 0.0 if self._noise is None else math.exp(-self._period / _NOISE_SECONDS)
            drawn = math.sqrt(1 - decay**2) * self._rng.standard_normal(size)
            self._noise = drawn if self._noise is None else decay * self._noise + drawn
            target = target + explore * self._noise
        return np.clip(target, -1, 1)

    def _add_shift_estimate(self, tool_in_goal: pin.SE3, offset: Vector) -> None:
        """Average in an `offset` from the tool to the true goal: x, y and yaw in tool axes."""
        bounds = self._goal_bounds
        shift = tool_in_goal.act(np.array([offset[0], offset[1], 0.0]))[:2]
        shift *= bounds.shift / max(math.hypot(*shift), bounds.shift)
        yaw = np.clip(pin.log3(tool_in_goal.rotation)[2] + offset[2], -bounds.turn, bounds.turn)
        self._shift_estimates += 1
        gain = max(1 / self._shift_estimates, _MIN_SHIFT_GAIN)
        self._mean_shift = self._mean_shift + gain * (np.append(shift, yaw) - self._mean_shift)

    def _image_signals(self, image: StampedImage) -> Arrays:
        return {"view": image.view, "tool": self._in_goal_frame(image.tool)}

    def _in_goal_frame(self, tool: pin.SE3) -> Vector:
        """Return the position (m) and the rotation vector (rad) in the goal's frame, (6,)."""
        relative = self._goal.actInv(tool)
        return np.concatenate([relative.translation, pin.log3(relative.rotation)])
