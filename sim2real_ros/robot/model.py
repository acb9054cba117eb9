"""Kinematics and dynamics of a robot relative to its base, through Pinocchio."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.robot.coupling import Coordinates
from sim2real_ros.robot.description import BASE_LINK, Mount, RobotFile
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Goal, JointSample, Vector, is_unit_quaternion

_IK_ITERATIONS = 4
_IK_TOLERANCE = 1e-6  # m and rad
_IK_DAMPING = 1e-5 * np.eye(6)
_REACH_WAYPOINTS = 4
_GRAVITY_SAMPLES = 200


class FrameOnBase(NamedTuple):
    """How a frame is placed on the base, and how it moves relative to it.

    Attributes:
        rotation: (3, 3): from the frame's axes to the base's.
        twist_transform: (6, 6): takes a twist of the base to the frame's origin and axes.
        twist: (6,): the twist that the joints add there, or None if no joint moves the frame.
    """

    rotation: Vector
    twist_transform: Vector
    twist: Vector | None


class RobotModel:
    """The kinematics and dynamics of a robot's controlled joints, with its base held still.

    Joint vectors are in the order of `joints`, in rad, rad/s and N m; so are the limits `lower`,
    `upper`, `velocity_limit` and `effort_limit`. Poses are in the frame of the `root` link. A frame
    is a link, an MJCF body or site, or a mount. Unless the model has its own frames of those names,
    "base_link" is its root, and "imu" is its IMU or its root. Mimic joints follow their leaders.
    """

    def __init__(
        self,
        robot: RobotFile,
        joints: Sequence[str],
        tool: Mount | None = None,
        frames: Mapping[str, Mount] | None = None,
        imu: Mount | None = None,
    ) -> None:
        """`tool` defaults to the end of the only chain. `imu` is where the real sensor is."""
        self.file, self.path = robot, robot.path
        self.joints = tuple(joints)
        children = {child.get("link") for child in robot.tree.findall("joint/child")}
        self.root = next((link for link in robot.links if link not in children), "")
        self._frame_links = {BASE_LINK: self.root, "imu": robot.imu or self.root}
        self._frame_links |= {link: link for link in robot.links}
        self._mounts: dict[str, Mount] = {}
        for name, mount in (frames or {}).items():
            self._add_mount(name, mount)
        self._stated_tool = tool and self._link_for("mounted_tool", tool)
        self.imu = self._link_for("mounted_imu", imu or Mount(frame="imu"))
        self.urdf = robot.reduced_urdf(joints, self._mounts)
        try:
            self._model = pin.buildModelFromXML(self.urdf)
        except (ValueError, RuntimeError):
            raise InputError(
                f"{self.path}: not a valid URDF. check_urdf says what is wrong with it."
            ) from None
        self._data = self._model.createData()
        if not all(body.mass >= 0 for body in self._model.inertias):
            raise InputError(f"{self.path}: a link's mass is negative or not a number. Fix it.")
        self._link_ids = {
            frame.name: index
            for index, frame in enumerate(self._model.frames)
            if frame.type == pin.FrameType.BODY
        }
        self._joint_ids = [self._model.getJointId(name) for name in joints]
        self.followers = robot.followers(joints)
        self._coordinates = Coordinates(joints, list(self._model.names)[1:], self.followers)
        places = self._coordinates.places
        self.lower: Vector = self._model.lowerPositionLimit[places]
        self.upper: Vector = self._model.upperPositionLimit[places]
        self.velocity_limit = _infinite_if_unstated(self._model.velocityLimit[places])
        self.effort_limit = _infinite_if_unstated(self._model.effortLimit[places])

    def __getstate__(self) -> dict[str, Any]:
        """Leave out Pinocchio's objects. Rebuilt from the URDF, they give identical results."""
        rebuilt = ("_model", "_data", "_fixed_frames")
        return {key: value for key, value in vars(self).items() if key not in rebuilt}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._model = pin.buildModelFromXML(self.urdf)
        self._data = self._model.createData()

    @property
    def frames(self) -> list[str]:
        """The names of all frames."""
        return list(self._frame_links)

    def link(self, frame: str) -> str:
        """Return the link that a frame's name stands for, or raise InputError."""
        if frame not in self._frame_links:
            raise InputError(f"{self.path}: has no frame '{frame}'. {suggest(frame, self.frames)}")
        return self._frame_links[frame]

    def _add_mount(self, name: str, mount: Mount) -> str:
        if name in self._frame_links.values():
            raise InputError(f"{self.path}: already has a frame '{name}'. Give yours another name.")
        self._mounts[name] = mount.model_copy(update={"frame": self.link(mount.frame)})
        self._frame_links[name] = name
        return name

    def _link_for(self, name: str, mount: Mount) -> str:
        """Return a mount's link: its frame's, or a new one called `name` if it has an offset."""
        return self._add_mount(name, mount) if mount.is_offset else self.link(mount.frame)

    @cached_property
    def tool_candidates(self) -> list[str]:
        """The frames that could be the tool: the stated one, or the tips of the chains."""
        if self._stated_tool:
            return [self._stated_tool]
        frames, inner_joints = self._model.frames, set(self._parent_ids)
        parents = {frames[frames[i].parentFrame].parentFrame for i in self._link_ids.values()}
        return [
            name
            for name, index in self._link_ids.items()
            if self._carrier(frames[index].parentJoint) not in inner_joints and index not in parents
        ]

    def _carrier(self, joint: int) -> int:
        """Return the id of the nearest controlled joint at or above this one, or 0."""
        return int(max((i for i in self._model.supports[joint] if i in self._joint_ids), default=0))

    @property
    def _parent_ids(self) -> list[int]:
        return [self._carrier(self._model.parents[joint]) for joint in self._joint_ids]

    @property
    def tool(self) -> str:
        """The tool's link. Raises InputError if there are several candidates."""
        if len(self.tool_candidates) != 1:
            raise InputError(
                f"{self.path}: its chains end in {', '.join(self.tool_candidates)}. "
                "Name one as the bundle's tool, or as robot.tool."
            )
        return self.tool_candidates[0]

    @property
    def ignored_joints(self) -> list[str]:
        """The joints that move the tool in the file, but are not among `joints`."""
        return self.ignored_joints_above([])

    def ignored_joints_above(self, frames: Iterable[str]) -> list[str]:
        """Return `ignored_joints`, and the joints of that kind which move these frames."""
        tool = self.tool_candidates if len(self.tool_candidates) == 1 else []
        names = []
        for link in [*tool, *map(self.link, frames)]:
            while link in self._mounts:
                link = self._mounts[link].frame
            names += self.file.joints_above(link)
        return [x for x in dict.fromkeys(names) if x not in self.joints and x not in self.followers]

    @property
    def endless(self) -> Mask:
        """Which joints turn with no end stops."""
        return np.isin(self.joints, list(self.file.endless_joints))

    def parent_joint(self, frame: str) -> tuple[str | None, pin.SE3]:
        """Return the last joint that moves a frame, or None, and the frame's pose on it."""
        link = self._pin_frame(self.link(frame))
        return self._model.names[link.parentJoint] if link.parentJoint else None, link.placement

    def _pin_frame(self, name: str) -> pin.Frame:
        return self._model.frames[self._link_ids[name]]

    def joints_moving(self, frame: str) -> Mask:
        """Return which joints move a link."""
        chain = np.array(self._model.supports[self._pin_frame(frame).parentJoint], int)[1:]
        return np.isin(range(len(self.joints)), self._coordinates.leaders[chain - 1])

    @property
    def fingers(self) -> Mask:
        """Which joints are a gripper's: those beyond the stated tool.

        With no tool stated, they are the prismatic joints at the ends of chains that come in pairs
        or have a gripper's name. A gantry's last axis is thus not a finger.
        """
        model, ids, parents = self._model, self._joint_ids, self._parent_ids
        wrist = self._stated_tool and self._carrier(self._pin_frame(self._stated_tool).parentJoint)
        if wrist:
            return np.array([i != wrist and wrist in list(model.supports[i]) for i in ids])
        tips = ~np.isin(ids, parents) & (np.array(parents) != 0)
        return tips & [name in self.file.sliding_fingers for name in self.joints]

    def limb_of(self, frame: str) -> int:
        """Return an id that is equal for links that hang from the same joint of the base."""
        joint = self._pin_frame(frame).parentJoint
        return int(self._model.supports[joint][1]) if joint else 0

    def motion(self, frame: str, joints: JointSample) -> tuple[pin.SE3, pin.Motion]:
        """Return a frame's pose, and its twist relative to the base, in its own axes."""
        return self.motions([frame], joints)[0]

    def frame_on_base(self, frame: str, joints: JointSample) -> FrameOnBase:
        """Return how a frame is placed on the base at a joint state."""
        if fixed := self._fixed_frames.get(frame):
            return fixed
        pose, twist = self.motion(frame, joints)
        return FrameOnBase(pose.rotation.copy(), pose.toActionMatrixInverse(), twist.vector.copy())

    def motions(
        self, frames: Iterable[str], joints: JointSample
    ) -> list[tuple[pin.SE3, pin.Motion]]:
        """Return `motion` for several frames, with one pass of forward kinematics."""
        model, data = self._model, self._data
        pin.forwardKinematics(model, data, *self._state(joints.position, joints.velocity))
        return [
            (pin.updateFramePlacement(model, data, index), pin.getFrameVelocity(model, data, index))
            for index in [self._link_ids[self.link(frame)] for frame in frames]
        ]

    def _state(self, position: Vector, *rates: Vector) -> list[Vector]:
        """Return positions and their derivatives in Pinocchio's order, with the followers'."""
        return [self._coordinates.positions(position), *map(self._coordinates.rates, rates)]

    @cached_property
    def _fixed_frames(self) -> dict[str, FrameOnBase]:
        """The frames that no joint moves, cached because the IMU's is needed in every tick."""
        anchors = {name: self.parent_joint(name) for name in self._frame_links}
        return {
            name: FrameOnBase(pose.rotation.copy(), pose.toActionMatrixInverse(), None)
            for name, (joint, pose) in anchors.items()
            if joint is None
        }

    def tool_pose(self, position: Vector) -> pin.SE3:
        """Return the tool's pose at these joint positions."""
        pin.forwardKinematics(self._model, self._data, self._coordinates.positions(position))
        return pin.updateFramePlacement(self._model, self._data, self._link_ids[self.tool])

    def tool_jacobian(self, position: Vector) -> Vector:
        """Return the (6, joints) Jacobian of the tool's twist, linear first, in the tool's axes."""
        q, tool = self._coordinates.positions(position), self._link_ids[self.tool]
        jacobian: Vector = pin.computeFrameJacobian(self._model, self._data, q, tool, pin.LOCAL)
        return self._coordinates.reduce(jacobian.reshape(6, -1))

    def inverse_kinematics(
        self, pose: pin.SE3, start: Vector, joints: Mask | None = None
    ) -> Vector:
        """Return joint positions near `start` that bring the tool to `pose`, or as near as it gets.

        Only `joints` move; by default, all.
        """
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
        """Return whether the tool can get to `pose` along a straight line from `start`."""
        origin, position = self.tool_pose(start), start
        for fraction in np.linspace(0, 1, _REACH_WAYPOINTS + 1)[1:]:
            waypoint = pin.SE3.Interpolate(origin, pose, fraction)
            position = self.inverse_kinematics(waypoint, position)
        return bool(np.abs(pin.log6(self.tool_pose(position).actInv(pose)).vector).max() < 1e-3)

    def mass_matrix(self, position: Vector) -> Vector:
        """Return the (joints, joints) mass matrix, in kg m^2."""
        upper = np.triu(pin.crba(self._model, self._data, *self._state(position)))
        reduce = self._coordinates.reduce
        return np.ascontiguousarray(reduce(reduce(upper + np.triu(upper, 1).T).T))

    def inverse_dynamics(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        """Return the joint torques that the links need for a motion, gravity included."""
        state = self._state(position, velocity, acceleration)
        return self._coordinates.reduce(pin.rnea(self._model, self._data, *state))

    def payload_regressor(self, position: Vector, velocity: Vector, acceleration: Vector) -> Vector:
        """Return the (joints, 4) matrix from a payload to the joint torques that it adds.

        The payload is its mass at the tool (kg), then its first moment about that point (kg m, in
        the axes of the tool's last joint). Of several chains, the first has the tool.
        """
        tool = self._pin_frame(self.tool_candidates[0])
        if not tool.parentJoint:
            return np.zeros((len(position), 4))
        state = self._state(position, velocity, acceleration)
        table = pin.computeJointTorqueRegressor(self._model, self._data, *state)
        link = table.reshape(self._model.nv, -1, 10)[:, tool.parentJoint - 1]
        link = np.ascontiguousarray(self._coordinates.reduce(link.T).T)
        point = pin.Inertia(1.0, tool.placement.translation, np.zeros((3, 3)))
        return np.column_stack([link @ point.toDynamicParameters(), link[:, 1:4]])

    def bias_torque(self, position: Vector, velocity: Vector) -> Vector:
        """Return the gravity, Coriolis and centrifugal torque, in N m."""
        state = self._state(position, velocity)
        return self._coordinates.reduce(pin.nonLinearEffects(self._model, self._data, *state))

    @cached_property
    def max_gravity_torque(self) -> Vector:
        """The largest gravity torque on each joint, over a fixed sample of poses."""
        lower = np.maximum(self.lower, np.minimum(-np.pi, self.upper))
        upper = np.minimum(self.upper, lower + 2 * np.pi)
        poses = np.random.default_rng(0).uniform(lower, upper, (_GRAVITY_SAMPLES, len(lower)))
        return np.max([np.abs(self.bias_torque(pose, 0 * pose)) for pose in poses], axis=0)

    def fixed_pose(self, frame: str) -> pin.SE3:
        """Return the pose of a frame that no joint moves, or raise InputError. "" is base_link."""
        frame = frame or BASE_LINK
        if frame not in self._frame_links or self.parent_joint(frame)[0]:
            fixed = [name for name in self._frame_links if not self.parent_joint(name)[0]]
            raise InputError(
                f"its frame '{frame}' is not fixed to the base. {suggest(frame, fixed)}"
            )
        return self.parent_joint(frame)[1]

    def to_root_frame(self, goal: Goal) -> Goal:
        """Return a goal in the root frame. Its quaternion keeps its sign, which policies see."""
        frame = self.fixed_pose(goal.frame)
        if not (np.isfinite(goal.position).all() and is_unit_quaternion(goal.quaternion_xyzw)):
            raise InputError("it needs a finite position and a quaternion of length 1.")
        turned = pin.Quaternion(frame.rotation) * pin.Quaternion(goal.quaternion_xyzw.astype(float))
        return Goal(frame.act(goal.position.astype(float)), np.array(turned.coeffs()), self.root)


def _infinite_if_unstated(limits: Vector) -> Vector:
    return np.where(limits > 0, limits, np.inf)
