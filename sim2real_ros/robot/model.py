"""Kinematics and dynamics of a fixed-base arm, through Pinocchio."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pinocchio as pin

from sim2real_ros.errors import InputError, suggest
from sim2real_ros.robot.signals import Goal, Vector
from sim2real_ros.robot.urdf import read_urdf

_IK_ITERATIONS = 4
_IK_TOLERANCE = 1e-6
_WAYPOINTS = 4
_IK_DAMPING = 1e-5 * np.eye(6)


class RobotModel:
    """Joint vectors are in the order of `joints`. Poses are in the frame of the root link."""

    def __init__(self, path: Path, joints: Sequence[str], tool: str | None = None) -> None:
        """`tool` names a link; by default it is the one at the end of the chain."""
        self.path = path
        self.joints = tuple(joints)
        self.urdf = read_urdf(path, joints)
        try:
            self._model = pin.buildModelFromXML(self.urdf)
        except (ValueError, RuntimeError):
            raise InputError(
                f"{path}: not a valid URDF. Its links must form one tree; check_urdf says more."
            ) from None
        self._data = self._model.createData()
        self._links = {
            frame.name: index
            for index, frame in enumerate(self._model.frames)
            if frame.type == pin.FrameType.BODY
        }
        self.root = next(iter(self._links))
        self.tool = self._choose_tool(tool)
        self._tool = self._links[self.tool]
        self._order = np.array(
            [self._model.joints[self._model.getJointId(j)].idx_q for j in joints]
        )
        self._inverse_order = np.argsort(self._order)
        self.lower: Vector = self._model.lowerPositionLimit[self._order]
        self.upper: Vector = self._model.upperPositionLimit[self._order]
        self.velocity_limit = _infinite_if_unstated(self._model.velocityLimit[self._order])
        self.effort_limit = _infinite_if_unstated(self._model.effortLimit[self._order])

    def _choose_tool(self, tool: str | None) -> str:
        if tool is None:
            moving = [i for i in self._links.values() if self._model.frames[i].parentJoint]
            on_last = [i for i in moving if self._on_last_joint(i)]
            parents = {self._model.frames[f.parentFrame].parentFrame for f in self._model.frames}
            ends = [self._model.frames[i].name for i in on_last if i not in parents]
            if len(ends) != 1:
                raise InputError(
                    f"{self.path}: the chain ends in {', '.join(ends)}. Name one as robot.tool."
                )
            return str(ends[0])
        if tool not in self._links:
            raise InputError(
                f"{self.path}: has no link '{tool}' for robot.tool. {suggest(tool, self._links)}"
            )
        return tool

    def _on_last_joint(self, frame: int) -> bool:
        return bool(self._model.frames[frame].parentJoint == self._model.njoints - 1)

    def tool_pose(self, position: Vector) -> pin.SE3:
        pin.forwardKinematics(self._model, self._data, position[self._inverse_order])
        return pin.updateFramePlacement(self._model, self._data, self._tool)

    def tool_jacobian(self, position: Vector) -> Vector:
        """(6, joints): joint velocity to the tool's linear, then angular velocity, in tool axes."""
        jacobian: Vector = pin.computeFrameJacobian(
            self._model, self._data, position[self._inverse_order], self._tool, pin.LOCAL
        )
        return jacobian.reshape(6, -1)[:, self._order]

    def reach(self, pose: pin.SE3, start: Vector) -> Vector:
        """Joint positions near `start` that put the tool at `pose`, or as close as they come."""
        position = start
        for _ in range(_IK_ITERATIONS):
            error = pin.log6(self.tool_pose(position).actInv(pose)).vector
            if error @ error < _IK_TOLERANCE**2:
                break
            jacobian = self.tool_jacobian(position)
            step = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + _IK_DAMPING, error)
            position = np.clip(position + step, self.lower, self.upper)
        return position

    def can_reach(self, pose: pin.SE3, start: Vector) -> bool:
        """Whether the tool gets there along a straight line from `start`."""
        origin, position = self.tool_pose(start), start
        for share in np.linspace(0, 1, _WAYPOINTS + 1)[1:]:
            position = self.reach(pin.SE3.Interpolate(origin, pose, share), position)
        return bool(np.abs(pin.log6(self.tool_pose(position).actInv(pose)).vector).max() < 1e-3)

    def inertia(self, position: Vector) -> Vector:
        """The (joints, joints) mass matrix."""
        upper = np.triu(pin.crba(self._model, self._data, position[self._inverse_order]))
        full: Vector = upper + np.triu(upper, 1).T
        return full[np.ix_(self._order, self._order)]

    def bias_torque(self, position: Vector, velocity: Vector) -> Vector:
        """Gravity, Coriolis and centrifugal torque, in N m."""
        torque: Vector = pin.nonLinearEffects(
            self._model, self._data, position[self._inverse_order], velocity[self._inverse_order]
        )
        return torque[self._order]

    def goal_pose(self, goal: Goal) -> pin.SE3:
        """A goal in the root frame. It may be stated in any link that is fixed to the root."""
        fixed = {
            name: self._model.frames[index].placement
            for name, index in self._links.items()
            if self._model.frames[index].parentJoint == 0
        }
        frame = goal.frame or self.root
        if frame not in fixed:
            raise InputError(
                f"its frame '{frame}' is not fixed to the base. {suggest(frame, fixed)}"
            )
        length = np.linalg.norm(goal.quaternion_xyzw)
        if not (np.isfinite(goal.position).all() and abs(length - 1) < 0.01):
            raise InputError("it needs a finite position and a quaternion of length 1.")
        return fixed[frame] * pin.XYZQUATToSE3(np.r_[goal.position, goal.quaternion_xyzw / length])


def displacement(shift: Vector, turn: Vector | None = None) -> pin.SE3:
    """A translation in m and a rotation vector in rad; `pose * displacement` is in pose's axes."""
    return pin.SE3(np.eye(3) if turn is None else pin.exp3(turn), np.asarray(shift, dtype=float))


def _infinite_if_unstated(limits: Vector) -> Vector:
    return np.where(limits > 0, limits, np.inf)
