"""Steps of the tool's target, made gentle in contact and turned into joint targets."""

import numpy as np
import pinocchio as pin

from sim2real_ros.robot.model import RobotModel, displacement
from sim2real_ros.robot.servo import Mask, Servo
from sim2real_ros.robot.signals import Vector

# Shares of the force ceiling: the steady press, and what the servo may store before contact.
PRESS_FRACTION = 0.2
APPROACH_FRACTION = 0.45
TOUCH_FRACTION = PRESS_FRACTION / 2
# The share of a force error that one tick removes; below one half it bears two ticks of delay.
_FORCE_GAIN = 0.35
_SENSOR_FLOOR_N = 2.0
# A force that lasts through this much retreat (m) is no contact that retreating will end.
_MAX_RETREAT = 0.02
# How far the target may run from a tool that does not follow it, in m and rad.
_MAX_LEAD = np.array([0.02, 0.02, 0.02, 0.1, 0.1, 0.1])


class ToolController:
    """Holds the tool's target, which increments add to. All vectors are in the tool's axes."""

    def __init__(
        self,
        model: RobotModel,
        servo: Servo,
        force_ceiling: float | None,
        joints: Mask | None = None,
    ) -> None:
        """It moves only the given `joints`; by default, all."""
        self._joints = joints
        self._model = model
        self._joint_compliance = 1 / np.where(servo.stiffness > 0, servo.stiffness, np.inf)
        self._ceiling = force_ceiling
        self.reset(servo.home)

    def reset(self, position: Vector) -> None:
        self.joint_targets = position
        self._retreated: Vector = np.zeros(3)
        self._target: pin.SE3 | None = None

    @property
    def target(self) -> pin.SE3:
        if self._target is None:
            self._target = self._model.tool_pose(self.joint_targets)
        return self._target

    def move_to(self, pose: pin.SE3) -> None:
        self.joint_targets = self._model.inverse_kinematics(pose, self.joint_targets, self._joints)
        self._target = pose

    def step(self, increment: Vector, tool: pin.SE3, force: Vector) -> None:
        """Add `increment` (6,), given where the tool is and the `force` (3,) on it, in N."""
        if not np.isfinite(increment).all():
            # Passed on, so that the guard stops the robot and names the cause.
            self.joint_targets = np.full_like(self.joint_targets, np.nan)
            return
        ahead = tool.actInv(self.target)
        lead = np.concatenate([ahead.translation, pin.log3(ahead.rotation)])
        room_below, room_above = np.minimum(-_MAX_LEAD - lead, 0), np.maximum(_MAX_LEAD - lead, 0)
        step = np.clip(increment, room_below, room_above)
        if self._ceiling is not None:
            step[:3] = self._limit_force(step[:3], lead[2], force, self._ceiling)
        self.move_to(self.target * displacement(step[:3], step[3:]))

    def _limit_force(self, shift: Vector, lead: float, force: Vector, ceiling: float) -> Vector:
        jacobian = self._model.tool_jacobian(self.joint_targets)[:3]
        compliance = jacobian**2 @ self._joint_compliance
        # The sensor reports an impact too late, so the approach itself is bounded by the ceiling.
        room = APPROACH_FRACTION * ceiling * compliance[2] - lead
        shift = np.array([shift[0], shift[1], min(shift[2], max(room, 0.0))])
        # Axis by axis: friction tilts the force, and following it would rock the tool sideways.
        into = -np.sign(force) * (np.abs(force) > _SENSOR_FLOOR_N)
        allowed = _FORCE_GAIN * (PRESS_FRACTION * ceiling - np.abs(force)) * compliance
        allowed = np.maximum(allowed, self._retreated - _MAX_RETREAT)
        self._retreated = np.where(allowed > 0, 0.0, self._retreated - allowed)
        limited: Vector = shift - into * np.maximum(into * shift - allowed, 0.0)
        return limited
