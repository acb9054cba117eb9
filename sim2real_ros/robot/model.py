"""Kinematics and dynamics of a robot relative to its base, through Pinocchio."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.robot.description import BASE_LINK, Mount, RobotFile
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Goal, JointSample, Vector, is_unit_quaternion
from sim2real_ros.robot.urdf import prepare_urdf

_IK_ITERATIONS = 4
_IK_TOLERANCE = 1e-6
_IK_DAMPING = 1e-5 * np.eye(6)
_WAYPOINTS = 4
_POSES = 200
_TOOL, _IMU = "mounted_tool", "mounted_imu"


class FrameOnBase(NamedTuple):
    """A frame on the base. `to_own` (6, 6) takes a twist of the base to the frame's place and axes,
    and `twist` (6,) is what the joints add there; None if none moves it.
    """

    rotation: Vector
    twist_transform: Vector
    twist: Vector | None


class RobotModel:
    """Joint vectors are in the order of `joints`. Poses are in the frame of the root link.

    A frame is a link, an MJCF body or site, or one of `frames`. Unless the model has its own
    frames of those names, "base_link" is its root, and "imu" is its IMU or its root.
    """

    def __init__(
        self,
        robot: RobotFile,
        joints: Sequence[str],
        tool: Mount | None = None,
        frames: Mapping[str, Mount] | None = None,
        imu: Mount | None = None,
    ) -> None:
        """`tool` is by default the end of the chain. `imu` is where the real sensor sits."""
        self.file, self.path = robot, robot.path
        self.joints = tuple(joints)
        children = {child.get("link") for child in robot.tree.findall("joint/child")}
        self.root = next((link for link in robot.links if link not in children), "")
        self._names = {BASE_LINK: self.root, "imu": robot.imu or self.root}
        self._names |= {link: link for link in robot.links}
        self._mounts: dict[str, Mount] = {}
        for name, mount in (frames or {}).items():
            self._mount(name, mount)
        self._stated_tool = tool and self._place(_TOOL, tool)
        self.imu = self._place(_IMU, imu or Mount(frame="imu"))
        self.urdf = prepare_urdf(robot, joints, self._mounts)
        try:
            self._model = pin.buildModelFromXML(self.urdf)
        except (ValueError, RuntimeError):
            raise InputError(
                f"{self.path}: not a valid URDF. check_urdf says what is wrong with it."
            ) from None
        self._data = self._model.createData()
        if not all(body.mass >= 0 for body in self._model.inertias):
            raise InputError(f"{self.path}: a link's mass is negative or no number. Mend it.")
        self._links = {
            frame.name: index
            for index, frame in enumerate(self._model.frames)
            if frame.type == pin.FrameType.BODY
        }
        self._joint_ids = [self._model.getJointId(name) for name in joints]
        self._order = np.array([self._model.joints[each].idx_q for each in self._joint_ids])
        self._inverse_order = np.argsort(self._order)
        self.lower: Vector = self._model.lowerPositionLimit[self._order]
        self.upper: Vector = self._model.upperPositionLimit[self._order]
        self.velocity_limit = _infinite_if_unstated(self._model.velocityLimit[self._order])
        self.effort_limit = _infinite_if_unstated(self._model.effortLimit[self._order])

    def __getstate__(self) -> dict[str, Any]:
        """For another process, which builds Pinocchio's part again and so gets the same bits."""
        return {
            key: value
            for key, value in vars(self).items()
            if key not in ("_model", "_data", "_fixed")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._model = pin.buildModelFromXML(self.urdf)
        self._data = self._model.createData()

    @property
    def frames(self) -> list[str]:
        return list(self._names)

    def link(self, frame: str) -> str:
        """The model's own name for a frame."""
        if frame not in self._names:
            raise InputError(f"{self.path}: has no frame '{frame}'. {suggest(frame, self._names)}")
        return self._names[frame]

    def _mount(self, name: str, mount: Mount) -> str:
        if name in self._names.values():
            raise InputError(f"{self.path}: already has a frame '{name}'. Give yours another name.")
        self._mounts[name] = mount.model_copy(update={"frame": self.link(mount.frame)})
        self._names[name] = name
        return name

    def _place(self, name: str, mount: Mount) -> str:
        return self._mount(name, mount) if mount.is_offset else self.link(mount.frame)

    @cached_property
    def tool_candidates(self) -> list[str]:
        """The frames that could be the tool: the stated one, or the tips of the chains."""
        if self._stated_tool:
            return [self._stated_tool]
        frames, inner = self._model.frames, set(self._model.parents)
        parents = {frames[frames[index].parentFrame].parentFrame for index in self._links.values()}
        return [
            name
            for name, index in self._links.items()
            if frames[index].parentJoint not in inner and index not in parents
        ]

    @property
    def tool(self) -> str:
        if len(self.tool_candidates) != 1:
            raise InputError(
                f"{self.path}: its chains end in {', '.join(self.tool_candidates)}. "
                "Name one as the bundle's tool, or as robot.tool."
            )
        return self.tool_candidates[0]

    @property
    def ignored_joints(self) -> list[str]:
        """Those that move the tool in the file, but count as fixed here."""
        link = self.tool_candidates[0] if len(self.tool_candidates) == 1 else self.root
        while link in self._mounts:
            link = self._mounts[link].frame
        return [name for name in self.file.joints_above(link) if name not in self.joints]

    def parent_joint(self, frame: str) -> tuple[str | None, pin.SE3]:
        """The last joint that moves a frame, if one does, and the frame's place on it."""
        own = self._model.frames[self._links[self.link(frame)]]
        return self._model.names[own.parentJoint] if own.parentJoint else None, own.placement

    def joints_moving(self, frame: str) -> Mask:
        """The joints that move a frame."""
        chain = self._model.supports[self._model.frames[self._links[frame]].parentJoint]
        return np.isin(self._joint_ids, list(chain))

    @property
    def fingers(self) -> Mask:
        """The joints beyond the stated tool. With none stated, the slides at the ends of chains
        that come in pairs or are named as a gripper's: a gantry's last axis is no finger.
        """
        model, ids = self._model, self._joint_ids
        wrist = self._stated_tool and model.frames[self._links[self._stated_tool]].parentJoint
        if wrist:
            return np.array([i != wrist and wrist in list(model.supports[i]) for i in ids])
        tips = [i not in list(model.parents) and model.parents[i] != 0 for i in ids]
        return np.array(tips) & [name in self.file.sliding_fingers for name in self.joints]

    def limb_of(self, frame: str) -> int:
        """The same number for frames that hang on the same joint of the base."""
        joint = self._model.frames[self._links[frame]].parentJoint
        return int(self._model.supports[joint][1]) if joint else 0

    def motion(self, frame: str, joints: JointSample) -> tuple[pin.SE3, pin.Motion]:
        """A frame's pose, and its twist relative to the base, in its own axes."""
        return self.motions([frame], joints)[0]

    def frame_on_base(self, frame: str, joints: JointSample) -> FrameOnBase:
        if fixed := self._fixed.get(frame):
            return fixed
        pose, twist = self.motion(frame, joints)
        return FrameOnBase(pose.rotation.copy(), pose.toActionMatrixInverse(), twist.vector.copy())

    def motions(
        self, frames: Iterable[str], joints: JointSample
    ) -> list[tuple[pin.SE3, pin.Motion]]:
        model, data, order = self._model, self._data, self._inverse_order
        pin.forwardKinematics(model, data, joints.position[order], joints.velocity[order])
        return [
            (pin.updateFramePlacement(model, data, index), pin.getFrameVelocity(model, data, index))
            for index in [self._links[self.link(frame)] for frame in frames]
        ]

    @cached_property
    def _fixed(self) -> dict[str, FrameOnBase]:
        """The frames that no joint moves, as most IMUs' are."""
        anchors = {name: self.parent_joint(name) for name in self._names}
        return {
            name: FrameOnBase(pose.rotation.copy(), pose.toActionMatrixInverse(), None)
            for name, (joint, pose) in anchors.items()
            if joint is None
        }

    def tool_pose(self, position: Vector) -> pin.SE3:
        pin.forwardKinematics(self._model, self._data, position[self._inverse_order])
        return pin.updateFramePlacement(self._model, self._data, self._links[self.tool])

    def tool_jacobian(self, position: Vector) -> Vector:
        """(6, joints): joint velocity to the tool's linear, then angular velocity, in tool axes."""
        jacobian: Vector = pin.computeFrameJacobian(
            self._model,
            self._data,
            position[self._inverse_order],
            self._links[self.tool],
            pin.LOCAL,
        )
        return jacobian.reshape(6, -1)[:, self._order]

    def inverse_kinematics(
        self, pose: pin.SE3, start: Vector, joints: Mask | None = None
    ) -> Vector:
        """Joint positions near `start` that put the tool at `pose`, or as close as they come."""
        position = start
        for _ in range(_IK_ITERATIONS):
            error = pin.log6(self.tool_pose(position).actInv(pose)).vector
            if error @ error < _IK_TOLERANCE**2:
                break
            jacobian = self.tool_jacobian(position) * (True if joints is None else joints)
            step = jacobian.T @ np.linalg.solve(jacobian @ jacobian.T + _IK_DAMPING, error)
            position = np.clip(position + step, self.lower, self.upper)
        return position

    def can_reach(self, pose: pin.SE3, start: Vector) -> bool:
        """Whether the tool gets there along a straight line from `start`."""
        origin, position = self.tool_pose(start), start
        for share in np.linspace(0, 1, _WAYPOINTS + 1)[1:]:
            position = self.inverse_kinematics(pin.SE3.Interpolate(origin, pose, share), position)
        return bool(np.abs(pin.log6(self.tool_pose(position).actInv(pose)).vector).max() < 1e-3)

    def mass_matrix(self, position: Vector) -> Vector:
        """The (joints, joints) mass matrix."""
        upper = np.triu(pin.crba(self._model, self._data, position[self._inverse_order]))
        full: Vector = upper + np.triu(upper, 1).T
        return full[np.ix_(self._order, self._order)]

    def inverse_dynamics(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        """What the links need for that motion, with the base held still."""
        state = (each[self._inverse_order] for each in (position, velocity, acceleration))
        return pin.rnea(self._model, self._data, *state)[self._order]

    def payload_regressor(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        """(joints, 4): what a load needs for that motion, for each kg at the tool and for each
        kg m by which it is off that point. Of several chains, the first has the tool.
        """
        tool = self._model.frames[self._links[self.tool_candidates[0]]]
        if not tool.parentJoint:
            return np.zeros((len(position), 4))
        state = (each[self._inverse_order] for each in (position, velocity, acceleration))
        table = pin.computeJointTorqueRegressor(self._model, self._data, *state)
        link = table.reshape(len(position), -1, 10)[self._order, tool.parentJoint - 1]
        point = pin.Inertia(1.0, tool.placement.translation, np.zeros((3, 3)))
        return np.column_stack([link @ point.toDynamicParameters(), link[:, 1:4]])

    def bias_torque(self, position: Vector, velocity: Vector) -> Vector:
        """Gravity, Coriolis and centrifugal torque, in N m."""
        torque: Vector = pin.nonLinearEffects(
            self._model, self._data, position[self._inverse_order], velocity[self._inverse_order]
        )
        return torque[self._order]

    @cached_property
    def max_gravity_torque(self) -> Vector:
        """The most torque that its own weight asks of each joint, over a fixed spread of poses."""
        lower = np.maximum(self.lower, np.minimum(-np.pi, self.upper))
        upper = np.minimum(self.upper, lower + 2 * np.pi)
        poses = np.random.default_rng(0).uniform(lower, upper, (_POSES, len(lower)))
        return np.max([np.abs(self.bias_torque(pose, 0 * pose)) for pose in poses], axis=0)

    def fixed_pose(self, frame: str) -> pin.SE3:
        """Of a frame that is fixed to the root; an empty name is base_link."""
        frame = frame or BASE_LINK
        if frame not in self._names or self.parent_joint(frame)[0]:
            fixed = [name for name in self._names if not self.parent_joint(name)[0]]
            raise InputError(
                f"its frame '{frame}' is not fixed to the base. {suggest(frame, fixed)}"
            )
        return self.parent_joint(frame)[1]

    def to_root_frame(self, goal: Goal) -> Goal:
        """The goal in the root frame. Its quaternion keeps its sign, which a policy may see."""
        frame = self.fixed_pose(goal.frame)
        if not (np.isfinite(goal.position).all() and is_unit_quaternion(goal.quaternion_xyzw)):
            raise InputError("it needs a finite position and a quaternion of length 1.")
        turn = pin.Quaternion(frame.rotation) * pin.Quaternion(goal.quaternion_xyzw.astype(float))
        return Goal(frame.act(goal.position.astype(float)), np.array(turn.coeffs()), self.root)


def _infinite_if_unstated(limits: Vector) -> Vector:
    return np.where(limits > 0, limits, np.inf)
