"""Turning increments of the tool's pose into joint targets, with a limit on contact force."""

import numpy as np
import pinocchio as pin

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import displacement
from sim2real_ros.robot.servo import Mask, Servo
from sim2real_ros.robot.signals import Vector

# Fractions of the force limit.
PRESS_FRACTION = 0.2  # The steady force that the tool presses with.
APPROACH_FRACTION = 0.45  # The force that the servo's lag may store before contact.
TOUCH_FRACTION = PRESS_FRACTION / 2  # The force that counts as contact.
# The fraction of a force error that one tick removes. Below 0.5 it tolerates two ticks of delay.
_FORCE_GAIN = 0.35
_SENSOR_FLOOR_N = 2.0
# A force that persists through this much retreat is not a contact that retreating will end.
_MAX_RETREAT_M = 0.02
# How far the target may be ahead of a tool that does not follow it, in m and rad.
_MAX_LEAD = np.array([0.02, 0.02, 0.02, 0.1, 0.1, 0.1])


@snapshot_state("tool_controller")
class ToolController:
    """Integrates increments into a target pose for the tool, and solves for its joint targets.

    With a force limit, it shortens increments that would press harder, and backs away from a
    contact force above the steady press. Increments and forces are in the tool's axes.

    Attributes:
        joint_targets: The joint positions (rad) that put the tool at `target`.
    """

    joint_targets: Vector
    _target: pin.SE3 | None
    _retreated: Vector  # (3,), m

    def __init__(
        self, model: RobotModel, servo: Servo, force_limit: float | None, joints: Mask | None = None
    ) -> None:
        """`force_limit` is in N. The controller moves only `joints`; by default, all."""
        self._joints = joints
        self._model = model
        self._joint_compliance = 1 / np.where(servo.stiffness > 0, servo.stiffness, np.inf)
        self._force_limit = force_limit
        self.reset(servo.home)

    def reset(self, position: Vector) -> None:
        """Set the target to the tool's pose at these joint positions (rad)."""
        self.joint_targets = position
        self._retreated = np.zeros(3)
        self._target = None

    @property
    def target(self) -> pin.SE3:
        """The tool's target pose, in the root frame."""
        if self._target is None:
            self._target = self._model.tool_pose(self.joint_targets)
        return self._target

    def move_to(self, pose: pin.SE3) -> None:
        """Set the target to a pose in the root frame."""
        self.joint_targets = self._model.inverse_kinematics(pose, self.joint_targets, self._joints)
        self._target = pose

    def step(self, increment: Vector, tool: pin.SE3, force: Vector) -> None:
        """Add an increment to the target.

        Args:
            increment: (6,): a translation in m and a rotation vector in rad.
            tool: The tool's measured pose, in the root frame.
            force: (3,): the contact force on the tool, in N.
        """
        if not np.isfinite(increment).all():
            # Passed on, so that the guard stops the robot and names the cause.
            self.joint_targets = np.full_like(self.joint_targets, np.nan)
            return
        ahead = tool.actInv(self.target)
        lead = np.concatenate([ahead.translation, pin.log3(ahead.rotation)])
        room_below, room_above = np.minimum(-_MAX_LEAD - lead, 0), np.maximum(_MAX_LEAD - lead, 0)
        step = np.clip(increment, room_below, room_above)
        if self._force_limit is not None:
            step[:3] = self._limit_force(step[:3], lead[2], force, self._force_limit)
        self.move_to(self.target * displacement(step[:3], step[3:]))

    def _limit_force(self, shift: Vector, lead: float, force: Vector, limit: float) -> Vector:
        """Return the translation `shift` (m), shortened or reversed to bound the force.

        `lead` is how far (m) the target already is ahead of the tool, along the tool's z axis.
        """
        jacobian = self._model.tool_jacobian(self.joint_targets)[:3]
        compliance = jacobian**2 @ self._joint_compliance
        # The sensor reports an impact too late, so the approach itself is bounded by the limit.
        room = APPROACH_FRACTION * limit * compliance[2] - lead
        shift = np.array([shift[0], shift[1], min(shift[2], max(room, 0.0))])
        # Axis by axis: friction tilts the force, and following it would rock the tool sideways.
        into = -np.sign(force) * (np.abs(force) > _SENSOR_FLOOR_N)
        allowed = _FORCE_GAIN * (PRESS_FRACTION * limit - np.abs(force)) * compliance
        allowed = np.maximum(allowed, self._retreated - _MAX_RETREAT_M)
        self._retreated = np.where(allowed > 0, 0.0, self._retreated - allowed)
        limited: Vector = shift - into * np.maximum(into * shift - allowed, 0.0)
        return limited
