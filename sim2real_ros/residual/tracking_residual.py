"""The tracking residual inside the tick: extra torque that makes the joints move as modelled."""

import math
from dataclasses import replace

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.latency.compensator import LatencyCompensator
from sim2real_ros.residual.layer import ResidualLayer, ResidualSettings, slew
from sim2real_ros.residual.promotion import WORST_COST
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.residual.torque_error import NominalTorqueModel, TorqueErrorEstimator
from sim2real_ros.residual.weights import JOINTS_LAYER, Weights
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector

_EPISODE_SECONDS = 1.25
_MAX_EPISODE_SECONDS = 10.0  # while a task's attempt is under way
_RISE_SECONDS = 0.02  # the least time in which the torque goes from zero to its bound
_BLEND_SECONDS = 0.4  # from one version's torque to the next's
_MAX_TARGET_RADIANS = 0.35  # no target is moved further, whatever its motor can give
_NEGLIGIBLE_RADIANS = 5e-4  # of tracking error
_CONTACT_NEWTONS = 2.0  # with more force on the tool, the joints do not move freely


@snapshot_state("tracking_residual")
class TrackingResidual(ResidualLayer):
    """Adds a learned torque to the joint targets, against payload, friction and weak motors.

    The torque is applied by offsetting each joint's target, and is at most `max_effort_share` of
    the joint's effort limit. An episode is a stretch of about a second, scored by tracking error.
    If the task `has_attempts`, a candidate must also show that it does not make them fail.

    Attributes:
        torque: What is added now, (joints,) in N m.
        lacks_effort: Learning needs the joints' effort, and the driver does not report it.
    """

    name = JOINTS_LAYER
    torque: Vector
    lacks_effort: bool = False
    _nominal: NominalTorqueModel
    _estimator: TorqueErrorEstimator
    _position_offset: Vector
    _drive_offset: Vector
    _last_weights: Weights | None
    _blend_torque: Vector  # what is left of the previous weights' torque when a blend starts
    _blend_start: float
    _episode_start: float
    _episode_steps: list[Arrays]
    _blended_steps: int  # the episode's first steps, which do not count toward its cost
    _attempt_ended: bool = False  # in this tick, although the next may already have begun

    def __init__(
        self,
        provenance: Provenance,
        settings: ResidualSettings,
        model: RobotModel,
        nominal: NominalTorqueModel,
        max_effort_share: float,
        has_attempts: bool,
    ) -> None:
        super().__init__(provenance, settings, has_attempts)
        self._nominal = nominal
        self._estimator = TorqueErrorEstimator(model, nominal)
        self._max_torque = max_effort_share * model.effort_limit
        self.reset()

    def reset(self) -> None:
        """Return to zero torque, when the policy is no longer in control."""
        self.torque = self._blend_torque = np.zeros_like(self._max_torque)
        self._position_offset = self._drive_offset = np.zeros_like(self._max_torque)
        self._last_weights = None
        self._episode_start = self._blend_start = -math.inf
        self._episode_steps, self._blended_steps = [], 0
        self._estimator.clear()

    def on_joint_state(self, joints: JointSample, time: float, force: Vector) -> None:
        """Take a joint state, its jitter-free arrival time (s) and the force on the tool (N)."""
        self.lacks_effort = self._nominal.needs_effort and not np.any(joints.effort)
        if self._in_episode and math.hypot(*force) < _CONTACT_NEWTONS:
            self._estimator.on_joint_state(joints, time)
        else:
            self._estimator.clear()

    def on_outcome(self, success: bool) -> None:
        """Count an attempt that has just ended toward the weights that it ran with."""
        self.promotion.record_outcome(success)
        self._attempt_ended = True

    def after_command(self, latency: LatencyCompensator, task_busy: bool, now: float) -> None:
        """Collect a step, and end the episode when it is due. Call it just after a tick.

        While `task_busy` the episode is extended, so that one attempt runs with the same weights.
        """
        task_busy, self._attempt_ended = task_busy and not self._attempt_ended, False
        if not self._in_episode:
            return
        servo, delay = latency.servo, latency.likeliest_delay
        sent, intended = latency.sent_commands, latency.intended_commands
        step = self._estimator.take_step(sent, intended, delay, servo)
        if step and step["usable"].any():
            self._episode_steps.append(step)
        if now - self._blend_start < _BLEND_SECONDS + delay:
            self._blended_steps = len(self._episode_steps)
        if now - self._episode_start < (_MAX_EPISODE_SECONDS if task_busy else _EPISODE_SECONDS):
            return
        steps, self._episode_steps = self._episode_steps, []
        if not (scored := steps[self._blended_steps :]):
            self.drop_episode()
            return
        self._report(steps)
        if task_busy and self._has_attempts:
            # A counted episode would end this side's turn, and credit the attempt to the other.
            self.promotion.abandon_episode()
        ending = {"stiffness": _command_gain(servo), "damping": servo.damping}
        self._score_episode(_cost(scored, ending["stiffness"]), True, ending)

    def correct(
        self, targets: JointTargets, joints: JointSample, servo: Servo, period: float, now: float
    ) -> JointTargets:
        """Return the corrected targets. `joints` is the predicted state when they take effect."""
        if not self._in_episode:
            self._open_episode()
            self._episode_start = now
            self._episode_steps, self._blended_steps = [], 0
        weights, torque = self._active_weights, np.zeros_like(self.torque)
        if weights and np.isfinite(command := servo.command(targets).torque_at_zero).all():
            signals = self._nominal.intended_signals(joints, command, servo, period)
            output = self._run_actor(weights, signals, len(torque))
            torque = torque if output is None else self._settings.scale * output
        gain, modes = _command_gain(servo), servo.mode_masks
        bound = np.minimum(self._max_torque, _MAX_TARGET_RADIANS * gain) * ~modes["passive"]
        torque = np.clip(torque, -bound, bound)
        if self._active_weights is not self._last_weights:
            self._last_weights = self._active_weights
            self._blend_start = now
            self._blend_torque = self.torque - torque
        torque += self._blend_torque * max(1 - (now - self._blend_start) / _BLEND_SECONDS, 0.0)
        max_step = bound * period / _RISE_SECONDS
        self.torque = slew(self.torque, np.clip(torque, -bound, bound), max_step)
        self._position_offset = self.torque * modes["position"] / gain
        speed_per_torque = modes["velocity"] / np.maximum(servo.damping, 1e-9)
        self._drive_offset = self.torque * (speed_per_torque + modes["effort"])
        return self._offset(targets, 1)

    def remove_correction(self, command: JointTargets) -> JointTargets:
        """Return a command as the policy intended it, without the present correction."""
        return self._offset(command, -1)

    def _offset(self, targets: JointTargets, sign: int) -> JointTargets:
        if not self.torque.any():
            return targets
        position = targets.position + sign * self._position_offset
        drive = None if targets.drive is None else targets.drive + sign * self._drive_offset
        return replace(targets, position=position, drive=drive)


def _command_gain(servo: Servo) -> Vector:
    """Return N m for each unit of a joint's target; 100 for a joint that is commanded in effort."""
    gain = np.where(servo.mode_masks["velocity"], servo.damping, servo.active_stiffness)
    return np.where(gain > 0, gain, 100.0)


def _cost(steps: list[Arrays], gain: Vector) -> float:
    """Return the tracking error as a share of what it would have been with no correction."""
    needed, asked, meant, usable = (
        np.array([step[name] for step in steps]) for name in ("needed", "asked", "meant", "usable")
    )
    error = np.abs((meant - needed) / gain)[usable].mean() + _NEGLIGIBLE_RADIANS
    uncorrected = np.abs((asked - needed) / gain)[usable].mean() + _NEGLIGIBLE_RADIANS
    return min(float(error / uncorrected), WORST_COST)
