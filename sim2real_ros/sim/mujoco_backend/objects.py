"""The objects of a MuJoCo world: every body that is not a part of the robot."""

from collections.abc import Mapping

import mujoco
import numpy as np
import pinocchio as pin
from typing_extensions import override

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.robot.servo import Mask
from sim2real_ros.robot.signals import Vector
from sim2real_ros.sim.physics import Objects
from sim2real_ros.sim.site import ObjectConditions

_FREE = int(mujoco.mjtJoint.mjJNT_FREE)
_SCALAR_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_RESTING_SPEED = 0.01  # m/s and rad/s
_MAX_OVERLAP_M = 0.001


def find_id(model: mujoco.MjModel, *kinds: str, name: str) -> tuple[str, int]:
    """Return the kind and id of the "body", "site", "joint", "camera" or "key" of that name.

    Of several `kinds`, the first that has the name wins. Raises InputError if none has.
    """
    names = []
    for kind in kinds:
        object_type = mujoco.mju_str2Type(kind)
        if (index := mujoco.mj_name2id(model, object_type, name)) >= 0:
            return kind, index
        count = getattr(model, {"joint": "njnt", "camera": "ncam"}.get(kind, f"n{kind}"))
        names += [mujoco.mj_id2name(model, object_type, number) for number in range(count)]
    what = " or ".join(kinds).replace("key", "keyframe")
    known = [known_name for known_name in dict.fromkeys(names) if known_name]
    hint = suggest(name, known) if known else f"Its model names no {what}."
    raise InputError(f"the simulator has no {what} '{name}'. {hint}")


def override_friction(model: mujoco.MjModel, geoms: Mask, friction: float) -> None:
    """Give every contact of these geoms that sliding friction.

    MuJoCo takes the larger value of two surfaces, unless one of them has the higher priority.
    """
    model.geom_friction[geoms, 0] = friction
    model.geom_priority[geoms] = model.geom_priority.max() + 1
    # The priority also decides whether a contact resists twisting, as a finger's pad may.
    model.geom_condim[geoms] = max(model.geom_condim.max(), 3)
    model.pair_friction[geoms[model.pair_geom1] | geoms[model.pair_geom2], :2] = friction


class MujocoObjects(Objects):
    """Moves and reads the objects of a compiled model. `robot_bodies` marks the other bodies.

    Attributes:
        robot_qpos: Which entries of `qpos` are the robot's.
        start_qpos: The `qpos` to which `restore` returns the objects.
        ground_geoms: Which geoms collide, and are fixed in the world or moved only by a reset.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, robot_bodies: Mask) -> None:
        self._model = model
        self._data = data
        self._robot_bodies = robot_bodies
        joint_of_qpos = np.searchsorted(model.jnt_qposadr, np.arange(model.nq), side="right") - 1
        self.robot_qpos = robot_bodies[model.jnt_bodyid[joint_of_qpos]]
        self._dofs = ~robot_bodies[model.dof_bodyid]
        colliding = (model.geom_contype | model.geom_conaffinity) != 0
        colliding[np.r_[model.pair_geom1, model.pair_geom2]] = True
        fixed = model.body_treeid < 0
        mounts = np.isin(model.body_rootid, model.body_rootid[robot_bodies])
        self.ground_geoms = colliding & (fixed & ~mounts)[model.geom_bodyid]
        self._body_poses = model.body_pos.copy(), model.body_quat.copy()
        self.start_qpos = model.qpos0.copy()
        self._start_mocap = data.mocap_pos.copy(), data.mocap_quat.copy()

    def start_from_keyframe(self, name: str) -> None:
        """Make `restore` put the objects where a keyframe has them."""
        model = self._model
        _, key = find_id(model, "key", name=name)
        self.start_qpos = model.key_qpos[key].copy()
        self._start_mocap = model.key_mpos[key].reshape(-1, 3), model.key_mquat[key].reshape(-1, 4)

    def set_conditions(self, conditions: Mapping[str, ObjectConditions]) -> None:
        """Give the named objects a site's mass and friction. The caller undoes earlier ones."""
        model = self._model
        for name, stated in conditions.items():
            try:
                bodies = subtree(self._model, self._object_id(name))
            except InputError as error:
                raise InputError(f"the site's objects.{name}: {error}") from None
            if stated.mass is not None and (mass := model.body_mass[bodies].sum()):
                model.body_mass[bodies] *= stated.mass / mass
                model.body_inertia[bodies] *= stated.mass / mass
            if stated.friction is not None:
                override_friction(model, bodies[model.geom_bodyid], stated.friction)

    @override
    def restore(self) -> None:
        model, data = self._model, self._data
        model.body_pos[:], model.body_quat[:] = self._body_poses
        data.mocap_pos[:], data.mocap_quat[:] = self._start_mocap
        data.qpos[~self.robot_qpos] = self.start_qpos[~self.robot_qpos]
        data.qvel[self._dofs] = 0
        mujoco.mj_forward(model, data)

    @override
    def move(self, body: str, pose: pin.SE3) -> None:
        model, data, index = self._model, self._data, self._object_id(body)
        position, wxyz = _position_and_wxyz(pose)
        if (mocap := model.body_mocapid[index]) >= 0:
            data.mocap_pos[mocap], data.mocap_quat[mocap] = position, wxyz
        elif self._is_free(index):
            joint = data.joint(model.body_jntadr[index])
            joint.qpos[:], joint.qvel[:] = np.r_[position, wxyz], 0
        else:
            parent = self._pose(model.body_parentid[index])
            mount = pin.XYZQUATToSE3(
                np.r_[model.body_pos[index], np.roll(model.body_quat[index], -1)]
            )
            moved = parent.actInv(pose * self._pose(index).inverse() * parent * mount)
            model.body_pos[index], model.body_quat[index] = _position_and_wxyz(moved)
        mujoco.mj_forward(model, data)

    @override
    def carrier(self, frame: str) -> str | None:
        model = self._model
        kind, index = find_id(model, "body", "site", name=frame)
        body = model.site_bodyid[index] if kind == "site" else index
        top = model.body_rootid[body]
        movable = top and not self._robot_bodies[subtree(self._model, top)].any()
        return (model.body(top).name or None) if movable else None

    @override
    def joint_position(self, joint: str) -> float:
        return float(self._data.joint(self._scalar_joint(joint)).qpos[0])

    @override
    def set_joint(self, joint: str, position: float) -> None:
        model, index = self._model, self._scalar_joint(joint)
        if self._robot_bodies[model.jnt_bodyid[index]]:
            raise InputError(f"'{joint}' is a joint of the robot. Use task.reset.through.")
        lower, upper = model.jnt_range[index]
        if model.jnt_limited[index] and not lower <= position <= upper:
            raise InputError(f"'{joint}' moves only from {lower:g} to {upper:g}. Stay within that.")
        self._data.joint(index).qpos[0], self._data.joint(index).qvel[0] = position, 0
        mujoco.mj_forward(model, self._data)

    @override
    def is_in_flight(self, frame: str) -> bool:
        model, data = self._model, self._data
        kind, index = find_id(model, "body", "site", name=frame)
        top = model.body_rootid[model.site_bodyid[index] if kind == "site" else index]
        if self._robot_bodies[top] or not self._is_free(top):
            return False
        dofs = slice(model.body_dofadr[top], model.body_dofadr[top] + 3)
        return bool(data.qacc[dofs].any() and not data.qfrc_constraint[dofs].any())

    @property
    @override
    def at_rest(self) -> bool:
        return bool(np.abs(self._data.qvel[self._dofs]).max(initial=0) < _RESTING_SPEED)

    @property
    @override
    def overlap(self) -> bool:
        model, contacts = self._model, self._data.contact
        bodies = model.geom_bodyid[contacts.geom[contacts.dist < -_MAX_OVERLAP_M]]
        loose = (model.body_treeid[bodies] >= 0) & ~self._robot_bodies[bodies]
        trees = model.body_treeid[bodies[loose.all(axis=1)]]
        return bool((trees[:, 0] != trees[:, 1]).any())

    def _object_id(self, name: str) -> int:
        _, index = find_id(self._model, "body", name=name)
        if self._robot_bodies[subtree(self._model, index)].any():
            raise InputError(f"'{name}' is a part of the robot, or carries it. Name an object.")
        return index

    def _scalar_joint(self, name: str) -> int:
        _, index = find_id(self._model, "joint", name=name)
        if self._model.jnt_type[index] not in _SCALAR_JOINTS:
            raise InputError(f"'{name}' is neither a hinge nor a slide joint. Name its body.")
        return index

    def _is_free(self, body: int) -> bool:
        model = self._model
        return bool(model.body_jntnum[body] and model.jnt_type[model.body_jntadr[body]] == _FREE)

    def _pose(self, body: int) -> pin.SE3:
        return pin.SE3(self._data.xmat[body].reshape(3, 3), self._data.xpos[body])


def subtree(model: mujoco.MjModel, top: int) -> Mask:
    """Return which bodies are `top` or hang from it."""
    inside = np.arange(model.nbody) == top
    for body in range(top + 1, model.nbody):
        inside[body] = inside[model.body_parentid[body]]
    return inside


def _position_and_wxyz(pose: pin.SE3) -> tuple[Vector, Vector]:
    values = pin.SE3ToXYZQUAT(pose)
    return values[:3], np.roll(values[3:], 1)
