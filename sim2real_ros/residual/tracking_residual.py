"""The joints' residual inside a tick: the extra torque that makes them move as nominal ones do."""

import math
from dataclasses import replace

import numpy as np

from sim2real_ros.latency.compensator import LatencyCompensator
from sim2real_ros.residual.layer import ResidualLayer, ResidualSettings, slew
from sim2real_ros.residual.promotion import WORST_COST
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.torque_error import NominalTorqueModel, TorqueErrorEstimator
from sim2real_ros.residual.weights import JOINTS_LAYER, Provenance, Weights
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector

# In s: an episode, and the longest that a task's attempt may draw one out.
_STRETCH, _LONGEST_STRETCH = 1.25, 10.0
# In s: the least time from zero to the bound, and that over which other weights take over.
_RISE, _HANDOVER = 0.02, 0.4
# No target is moved further than this (rad), whatever its motor can give.
_FURTHEST = 0.35
# A joint that is this near (rad) the nominal one's target is as good as exact.
_EXACT = 5e-4
# With more force on the tool than this (N), the joints do not move freely.
_TOUCH = 2.0


class TrackingResidual(ResidualLayer):
    """`torque` is what is added for each joint, in N m."""

    name = JOINTS_LAYER

    def __init__(
        self,
        author: Provenance,
        dials: ResidualSettings,
        model: RobotModel,
        mechanics: NominalTorqueModel,
        share: float,
    ) -> None:
        """It adds at most that `share` of each motor's effort limit."""
        super().__init__(author, dials)
        self._mechanics, self._gauge = mechanics, TorqueErrorEstimator(model, mechanics)
        self._most = share * model.effort_limit
        self.lacks_effort = False
        self.reset()

    def reset(self) -> None:
        """The policy has lost the robot."""
        self.torque = self._left = self._position = self._drive = np.zeros_like(self._most)
        self._used: Weights | None = None
        self._began = self._changed_at = -math.inf
        self._steps_seen: list[Arrays] = []
        self._unjudged = 0
        self._gauge.clear()

    def on_joint_state(self, joints: JointSample, moment: float, force: Vector) -> None:
        self.lacks_effort = self._mechanics.needs_effort and not np.any(joints.effort)
        if self._open and math.hypot(*force) < _TOUCH:
            self._gauge.on_joint_state(joints, moment)
        else:
            self._gauge.clear()

    def after_command(self, latency: LatencyCompensator, busy: bool, now: float) -> None:
        """Just after a tick. While a task is `busy` with an attempt, the same weights act."""
        if not self._open:
            return
        servo = latency.servo
        step = self._gauge.take_step(
            latency.sent_commands, latency.intended_commands, latency.likeliest_delay, servo
        )
        if step and step["usable"].any():
            self._steps_seen.append(step)
        # While other weights still have a part in the torque, it says nothing of these.
        if now - self._changed_at < _HANDOVER + latency.likeliest_delay:
            self._unjudged = len(self._steps_seen)
        if now - self._began < (_LONGEST_STRETCH if busy else _STRETCH):
            return
        steps, self._steps_seen = self._steps_seen, []
        if not (judged := steps[self._unjudged :]):
            self.drop_episode()
            return
        self._report(steps)
        gains = {"stiffness": _gain(servo), "damping": servo.damping}
        self._end(_cost(judged, gains["stiffness"]), True, gains)

    def correct(
        self, targets: JointTargets, joints: JointSample, servo: Servo, period: float, now: float
    ) -> JointTargets:
        """`joints` are as these `targets` will find them."""
        if not self._open:
            self._begin()
            self._began, self._steps_seen, self._unjudged = now, [], 0
        wanted, weights = np.zeros_like(self.torque), self._acting
        if weights and np.isfinite(pull := servo.command(targets).torque_at_zero).all():
            signals = self._mechanics.intended_signals(joints, pull, servo, period)
            output = self._run(weights, signals, len(wanted))
            wanted = wanted if output is None else self._dials.scale * output
        bound = np.minimum(self._most, _FURTHEST * _gain(servo)) * ~servo.mode_masks["passive"]
        wanted = np.clip(wanted, -bound, bound)
        if self._acting is not self._used:
            self._used, self._changed_at, self._left = self._acting, now, self.torque - wanted
        wanted += self._left * max(1 - (now - self._changed_at) / _HANDOVER, 0.0)
        self.torque = slew(self.torque, np.clip(wanted, -bound, bound), bound * period / _RISE)
        self._position = self.torque * servo.mode_masks["position"] / _gain(servo)
        by_speed = servo.mode_masks["velocity"] / np.maximum(servo.damping, 1e-9)
        self._drive = self.torque * (by_speed + servo.mode_masks["effort"])
        return self._moved(targets, 1)

    def remove_correction(self, command: JointTargets) -> JointTargets:
        """What the policy meant by a command."""
        return self._moved(command, -1)

    def _moved(self, targets: JointTargets, sign: int) -> JointTargets:
        if not self.torque.any():
            return targets
        drive = None if targets.drive is None else targets.drive + sign * self._drive
        return replace(targets, position=targets.position + sign * self._position, drive=drive)


def _gain(servo: Servo) -> Vector:
    """N m for each unit of what a joint is commanded in; for an effort, 100 stands in."""
    gain = np.where(servo.mode_masks["velocity"], servo.damping, servo.active_stiffness)
    return np.where(gain > 0, gain, 100.0)


def _cost(steps: list[Arrays], gain: Vector) -> float:
    """How far the joints were from moving as meant, as a share of how far without correction."""
    needed, asked, meant, usable = (
        np.array([step[name] for step in steps]) for name in ("needed", "asked", "meant", "usable")
    )
    miss, uncorrected = (np.abs((each - needed) / gain)[usable].mean() for each in (meant, asked))
    return min(float((miss + _EXACT) / (uncorrected + _EXACT)), WORST_COST)
