"""The task's residual inside a tick: a bounded shift of the goal, or of the policy's action."""

import math
from dataclasses import dataclass

import numpy as np
import pinocchio as pin

from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.residual.actor import ACTION_OUTPUT, GOAL_OUTPUT
from sim2real_ros.residual.camera_input import CameraInput, StampedImage
from sim2real_ros.residual.layer import ResidualLayer, ResidualSettings, slew
from sim2real_ros.residual.promotion import WORST_COST
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.weights import TASK_LAYER, Provenance
from sim2real_ros.robot.signals import Vector

# The least time (s) in which a correction goes from zero to its bound.
_RISE = 0.1
# The goal's shift is the mean of what the views show, of which a new one is at least this share.
_FOLLOW = 0.25
# Exploration keeps its direction for about this long, in s.
_NOISE_SECONDS = 0.25
# In a state, a length (m) and an angle (rad) count in proportion up to these, and less beyond.
_NEAR, _FORCE_UNIT = np.repeat([0.01, 0.2], 3), 10.0


@dataclass(frozen=True)
class GoalBounds:
    """Of the goal's shift in m, and of its turn in rad."""

    shift: float
    turn: float


class TaskResidual(ResidualLayer):
    """`shift` is x and y in m and yaw in rad, in the goal's frame. `action` is in shares of its
    bound. Both start each attempt at zero, and fade out while there is no usable image.
    """

    name = TASK_LAYER

    def __init__(
        self,
        author: Provenance,
        dials: ResidualSettings,
        leeway: GoalBounds,
        sight: CameraInput | None,
    ) -> None:
        super().__init__(author, dials)
        self._leeway, self.camera = leeway, sight
        self._prepare(None, np.zeros(0))

    def begin_episode(self, goal: pin.SE3 | None, bounds: Vector, now: float) -> None:
        """`bounds` are on each of the actions, in the policy's units."""
        self._begin()
        self._prepare(goal, bounds)
        if self.camera:
            self.camera.begin_episode(now)

    def _prepare(self, goal: pin.SE3 | None, bounds: Vector) -> None:
        self._has_goal, self._bounds = goal is not None, bounds
        self._goal = pin.SE3.Identity() if goal is None else goal
        self._here: Vector = np.zeros(6)
        self.goal_shift: Vector = np.zeros(3)
        self._shown: Vector = np.zeros(3)
        self.action: Vector | None = None
        self._noise: Vector | None = None
        self._rng = np.random.default_rng(
            [self.promotion.episodes, self.promotion.status.trial_version]
        )
        self._step: Arrays = {}
        self._inputs: Arrays = {}
        self._trust = self._period = 0.0
        self._views = self._ticks = self._heard = self.version_used = 0

    def update_goal_shift(self, tool: pin.SE3, period: float, now: float) -> None:
        """Once a tick, before the base policy runs."""
        weights, sight = self._acting, self.camera
        self._period, self._ticks, self._trust, new = period, self._ticks + 1, 1.0, True
        self._here = self._place(tool)
        self._step = self._inputs = {"tool": self._here}
        if sight:
            fresh = sight.update(weights.novelty_detector if weights else None, now)
            new, self._trust = fresh and sight.latest_familiar is sight.latest, sight.trust(now)
            flags = {"fresh": np.array(fresh), "seen": np.array(sight.has_recent_image(now))}
            self._step, self._inputs = (
                self._seen(sight.latest) | flags,
                self._seen(sight.latest_familiar),
            )
            tool = sight.latest_familiar.tool
        if weights and self._trust:
            self._heard, self.version_used = self._heard + 1, weights.version
        aims = weights if weights and new and weights.actor.corrects == GOAL_OUTPUT else None
        if aims and (offset := self._run(aims, self._inputs, 3)) is not None:
            self._follow(self._goal.actInv(tool), offset)
        share = self._trust * self._dials.scale * bool(self._acting)
        bounds = np.array([self._leeway.shift, self._leeway.shift, self._leeway.turn])
        self.goal_shift = slew(self.goal_shift, share * self._shown, bounds * period / _RISE)

    def correct_action(self, senses: RobotObservation, action: Vector) -> Vector | None:
        """Once a tick: what to do in place of the base policy's `action`, if anything."""
        if len(action) != len(self._bounds):
            return None
        before = np.zeros_like(action) if self.action is None else self.action
        # Without the last action in it, a critic must put what follows down to this one.
        place = np.arcsinh(self._here / _NEAR)
        if not self._has_goal:
            place = np.concatenate([senses.joints.position, senses.joints.velocity])
        state = np.concatenate([place, senses.force / _FORCE_UNIT])
        own = {"state": state.astype(np.float32), "base_action": action.astype(np.float32)}
        wanted = self._trust * self._dials.scale * self._wanted(self._inputs | own, len(action))
        applied = slew(before, wanted, self._period / _RISE)
        self._report([self._step | own | {"action": applied.astype(np.float32)}])
        self.action = applied if applied.any() else None
        return None if self.action is None else action + self._bounds * applied

    def end_episode(self, success: bool, share_of_time: float, tool: pin.SE3) -> None:
        ending = {"success": np.array(success), "tool": self._place(tool)}
        cost = min(share_of_time, 1.0) if success else WORST_COST
        # The first views are the ones that matter, so that is no more than a quarter of the ticks.
        self._end(cost, self._heard >= min(self._ticks / 4, 4), ending)

    def _wanted(self, inputs: Arrays, size: int) -> Vector:
        weights, wanted = self._acting, np.zeros(size)
        if weights and self._trust and weights.actor.corrects == ACTION_OUTPUT:
            output = self._run(weights, inputs, size)
            wanted = wanted if output is None else output
        if self._dials.mode == "learn" and (explore := self.promotion.exploration):
            keep = 0.0 if self._noise is None else math.exp(-self._period / _NOISE_SECONDS)
            drawn = math.sqrt(1 - keep**2) * self._rng.standard_normal(size)
            self._noise = drawn if self._noise is None else keep * self._noise + drawn
            wanted = wanted + explore * self._noise
        return np.clip(wanted, -1, 1)

    def _follow(self, tool: pin.SE3, offset: Vector) -> None:
        """The `offset` is from the tool to the true goal, in the tool's axes."""
        place, leeway = tool.act(np.array([offset[0], offset[1], 0.0]))[:2], self._leeway
        place *= leeway.shift / max(math.hypot(*place), leeway.shift)
        yaw = np.clip(pin.log3(tool.rotation)[2] + offset[2], -leeway.turn, leeway.turn)
        self._views += 1
        share = max(1 / self._views, _FOLLOW)
        self._shown = self._shown + share * (np.append(place, yaw) - self._shown)

    def _seen(self, glimpse: StampedImage) -> Arrays:
        return {"view": glimpse.view, "tool": self._place(glimpse.tool)}

    def _place(self, tool: pin.SE3) -> Vector:
        own = self._goal.actInv(tool)
        return np.concatenate([own.translation, pin.log3(own.rotation)])
