"""Loading MJCF with MuJoCo and converting it to URDF. Pinocchio's reader refuses many files."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.mujoco_coupling import all_couplings, joint_name, motor_moments
from sim2real_ros.robot.signals import Vector
from sim2real_ros.robot.urdf import UNLIMITED_RANGE, add_joint, format_numbers

_HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)
_SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
_FREE = int(mujoco.mjtJoint.mjJNT_FREE)
_MIN_MASS_KG = 1e-4
_MIN_INERTIA_KG_M2 = 1e-8
# This and a joint's name is the name of the custom <numeric> that holds its motor's strength.
STRENGTH_PREFIX = "strength/"

# MuJoCo warns that it could not save such a model. A scene attaches its robot in that way.
warnings.filterwarnings("ignore", "Attaching a spec with an empty prefix")


def load_mjcf(
    path: Path, with_masses: bool = False, with_assets: bool = False
) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    """Load and compile an MJCF file, without its meshes and textures if their files are missing.

    With `with_masses`, it is an InputError if a moving body's mass depends on a missing mesh.
    With `with_assets`, any missing file is one.
    """
    try:
        # MuJoCo opens only files with its own suffix. In any other, includes are not found.
        if path.suffix == ".xml":
            spec = mujoco.MjSpec.from_file(str(path))
        else:
            spec = mujoco.MjSpec.from_string(path.read_text("utf-8-sig"))
        spec.compiler.fusestatic = False
        try:
            return spec, spec.compile()
        except ValueError:
            if with_assets:
                raise
            if with_masses:
                _require_masses(spec, path)
            _drop_assets(spec)
            return spec, spec.compile()
    except ValueError as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path}: MuJoCo cannot read it ({cause}). Fix the file.") from None


def _require_masses(spec: mujoco.MjSpec, path: Path) -> None:
    for body in spec.bodies[1:]:
        meshes = [geom for geom in body.geoms if geom.meshname and geom.mass != 0 and geom.density]
        if meshes and body.joints and not body.explicitinertial:
            raise InputError(
                f"{path}: '{body.name}' takes its mass from a mesh, and the meshes do not load. "
                "To simulate it, put them back or give the body an <inertial>."
            )


def _drop_assets(spec: mujoco.MjSpec) -> None:
    for geom in spec.geoms:
        geom.material = ""
    for site in spec.sites:
        site.material = ""
    meshed = [geom for geom in spec.geoms if geom.meshname or geom.hfieldname]
    for item in (*meshed, *spec.meshes, *spec.hfields, *spec.skins, *spec.materials):
        spec.delete(item)
    for texture in list(spec.textures):
        spec.delete(texture)
    spec.compiler.boundmass = max(spec.compiler.boundmass, _MIN_MASS_KG)
    spec.compiler.boundinertia = max(spec.compiler.boundinertia, _MIN_INERTIA_KG_M2)


def floating_base(model: mujoco.MjModel, joints: Sequence[str] = ()) -> int:
    """Return the id of the robot's free body, or 0. Any other free body is an object.

    The robot has the most of `joints`, or else of the actuated joints, or else of all joints.
    """
    trees = model.body_rootid[model.jnt_bodyid]
    movable = np.flatnonzero(np.isin(model.jnt_type, (_HINGE, _SLIDE))).tolist()
    named = [joint for joint in movable if model.joint(joint).name in joints]
    actuated = [joint for joint in movable if actuators_of(model, joint)]
    largest = int(np.bincount(trees[named or actuated or movable], minlength=1).argmax())
    return largest if largest in trees[model.jnt_type == _FREE] else 0


def base_and_floor(model: mujoco.MjModel, joints: Sequence[str] = ()) -> tuple[slice, slice, float]:
    """Return a floating base's slices of `qpos` and of `qvel`, and the floor's height (m)."""
    joint = model.body_jntadr[floating_base(model, joints)]
    data = mujoco.MjData(model)
    pose, twist = model.jnt_qposadr[joint], model.jnt_dofadr[joint]
    mujoco.mj_kinematics(model, data)
    planes = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    floor = float(data.geom_xpos[planes][0, 2]) if planes.any() else 0.0
    return slice(pose, pose + 7), slice(twist, twist + 6), floor


def actuators_of(model: mujoco.MjModel, joint: int) -> list[int]:
    """Return the ids of the actuators that act directly on a joint."""
    on_joints = model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT)
    return np.flatnonzero(on_joints & (model.actuator_trnid[:, 0] == joint)).tolist()


def to_urdf(path: Path) -> Element:
    """Convert an MJCF file to a URDF tree, in which its bodies and sites are links."""
    return _UrdfWriter(load_mjcf(path)[1]).tree


class _UrdfWriter:
    """Builds `tree`, the URDF of a compiled MuJoCo model. Loose objects are left out."""

    def __init__(self, model: mujoco.MjModel) -> None:
        self._model = model
        self.tree = Element("robot", name="robot")
        self._links: dict[str, Element] = {}
        self._couplings = all_couplings(model)
        self._moments = motor_moments(model)
        root = floating_base(model)
        loose = set(model.jnt_bodyid[model.jnt_type == _FREE]) - {root}
        self._names = {root: self._add_link(model.body(root).name or "base")}
        for body in range(root + 1, model.nbody):
            if model.body_parentid[body] in self._names and body not in loose:
                self._add_body(body)
        for body in filter(None, self._names):
            self._add_inertia(body)
            self._add_contacts(body)
        self._add_sites()
        if root:
            SubElement(self.tree, "floating")

    def _add_link(self, name: str) -> str:
        while name in self._links:
            name += "_"
        self._links[name] = SubElement(self.tree, "link", name=name)
        return name

    def _add_joint(self, name: str | None, parent: str, child: str, origin: pin.SE3) -> Element:
        rpy = pin.rpy.matrixToRpy(origin.rotation)
        name = name or f"{child}/fixed"
        return add_joint(self.tree, name, parent, child, origin.translation, rpy)

    def _add_body(self, body: int) -> None:
        model = self._model
        parent = self._names[model.body_parentid[body]]
        origin = _pose(model.body_pos[body], model.body_quat[body])
        self._names[body] = name = self._add_link(model.body(body).name or f"body{body}")
        movable = np.isin(model.jnt_type, (_HINGE, _SLIDE))
        joints = np.flatnonzero((model.jnt_bodyid == body) & movable).tolist()
        for joint in joints:
            # A URDF joint sits at its link's origin, and one link has one joint.
            direct = joint == joints[-1] and not model.jnt_pos[joint].any()
            child = name if direct else self._add_link(f"{name}/axis{joint}")
            self._add_movable(joint, parent, child, origin * _pose(model.jnt_pos[joint]))
            parent, origin = child, _pose(-model.jnt_pos[joint])
        if parent != name:
            self._add_joint(None, parent, name, origin)

    def _add_movable(self, joint: int, parent: str, child: str, origin: pin.SE3) -> None:
        model = self._model
        axis, hinge = model.jnt_axis[joint], model.jnt_type[joint] == _HINGE
        # MJCF draws a body where it is at the joint's `ref`, and URDF where it is at zero.
        to_zero = -model.qpos0[model.jnt_qposadr[joint]] * axis
        origin = origin * (pin.SE3(pin.exp3(to_zero), np.zeros(3)) if hinge else _pose(to_zero))
        element = self._add_joint(joint_name(model, joint), parent, child, origin)
        element.set("type", "revolute" if hinge else "prismatic")
        SubElement(element, "axis", xyz=format_numbers(axis))
        unlimited = (-UNLIMITED_RANGE, UNLIMITED_RANGE)
        lower, upper = model.jnt_range[joint] if model.jnt_limited[joint] else unlimited
        effort = self._effort_limit(joint)
        _add_numbers(element, "limit", lower=lower, upper=upper, effort=effort, velocity=0)
        if mimic := self._couplings.mimics.get(joint_name(model, joint)):
            _add_numbers(element, "mimic", multiplier=mimic.multiplier, offset=mimic.offset)
            element[-1].set("joint", mimic.leader)
        dof = model.jnt_dofadr[joint]
        passive = model.dof_damping[dof]
        for actuator in actuators_of(model, joint):
            _, stiffness, damping = -model.actuator_biasprm[actuator, :3]
            if stiffness > 0:
                # A servo with no damping of its own has it in the joint.
                damping, passive = (damping, passive) if damping else (passive, 0.0)
                _add_numbers(element, "servo", stiffness=stiffness, damping=damping)
        dynamics = {"damping": passive, "friction": model.dof_frictionloss[dof]}
        dynamics["armature"] = model.dof_armature[dof]
        with suppress(KeyError):
            dynamics["strength"] = model.numeric(STRENGTH_PREFIX + model.joint(joint).name).data[0]
        _add_numbers(element, "dynamics", **dynamics)

    def _effort_limit(self, joint: int) -> float:
        """Return the tightest limit (N m) of the joint and its actuators, or 0 if none.

        A joint with no actuator of its own gets the whole force of the one that moves its group.
        """
        model = self._model
        limits = [model.jnt_actfrcrange[joint]] * int(model.jnt_actfrclimited[joint])
        gears = {index: model.actuator_gear[index, 0] for index in actuators_of(model, joint)}
        for actuator, gear in (gears or self._group_gears(joint)).items():
            if model.actuator_forcelimited[actuator]:
                limits.append(gear * model.actuator_forcerange[actuator])
            elif model.actuator_ctrllimited[actuator] and not model.actuator_biastype[actuator]:
                gain = model.actuator_gainprm[actuator, 0]
                limits.append(gear * gain * model.actuator_ctrlrange[actuator])
        return float(min((np.abs(limit).max() for limit in limits), default=0))

    def _group_gears(self, joint: int) -> dict[int, float]:
        """Return the torque on a joint for a unit force of each actuator of its coupled group."""
        leader = [joint_name(self._model, joint)]
        names = (joint_name(self._model, other) for other in range(self._model.njnt))
        mimics = [self._couplings.follow(name, leader) for name in names]
        if sum(mimic is not None for mimic in mimics) == 1:
            return {}
        gears = self._moments @ [mimic.multiplier if mimic else 0.0 for mimic in mimics]
        return {int(actuator): float(gears[actuator]) for actuator in np.flatnonzero(gears)}

    def _add_inertia(self, body: int) -> None:
        model = self._model
        if not model.body_mass[body]:
            return
        inertial = SubElement(self._links[self._names[body]], "inertial")
        _add_origin(inertial, _pose(model.body_ipos[body], model.body_iquat[body]))
        _add_numbers(inertial, "mass", value=model.body_mass[body])
        moments = zip(("ixx", "iyy", "izz"), model.body_inertia[body], strict=True)
        diagonal = {key: format_numbers([value]) for key, value in moments}
        SubElement(inertial, "inertia", diagonal, ixy="0", ixz="0", iyz="0")

    def _add_contacts(self, body: int) -> None:
        """Add boxes and spheres for the colliding shapes: enough to find where a floor touches."""
        model, kinds = self._model, mujoco.mjtGeom
        paired = np.isin(range(model.ngeom), [model.pair_geom1, model.pair_geom2])
        colliding = ((model.geom_contype | model.geom_conaffinity) != 0) | paired
        for geom in np.flatnonzero((model.geom_bodyid == body) & colliding):
            pose, size = _pose(model.geom_pos[geom], model.geom_quat[geom]), model.geom_size[geom]
            centre, half_size = np.split(model.geom_aabb[geom], 2)
            shapes = [(centre, "box", {"size": format_numbers(2 * half_size)})]
            if model.geom_type[geom] in (int(kinds.mjGEOM_SPHERE), int(kinds.mjGEOM_CAPSULE)):
                ends = [np.array([0, 0, z]) for z in sorted({-size[1], size[1]})]
                shapes = [(end, "sphere", {"radius": format_numbers(size[:1])}) for end in ends]
            for offset, shape, attributes in shapes:
                collision = SubElement(self._links[self._names[body]], "collision")
                _add_origin(collision, pose * _pose(offset))
                SubElement(SubElement(collision, "geometry"), shape, attributes)

    def _add_sites(self) -> None:
        model = self._model
        gyros = model.sensor_objid[model.sensor_type == int(mujoco.mjtSensor.mjSENS_GYRO)]
        for site in range(model.nsite):
            if model.site_bodyid[site] in self._names and model.site(site).name:
                name = self._add_link(model.site(site).name)
                origin = _pose(model.site_pos[site], model.site_quat[site])
                self._add_joint(None, self._names[model.site_bodyid[site]], name, origin)
                if site in gyros[:1]:
                    SubElement(self.tree, "imu", link=name)


def _pose(position: Vector, wxyz: Vector | None = None) -> pin.SE3:
    return pin.XYZQUATToSE3(np.r_[position, [0, 0, 0, 1] if wxyz is None else np.roll(wxyz, -1)])


def _add_numbers(parent: Element, tag: str, **numbers: float) -> None:
    SubElement(parent, tag, {key: format_numbers([value]) for key, value in numbers.items()})


def _add_origin(element: Element, pose: pin.SE3) -> None:
    rpy = pin.rpy.matrixToRpy(pose.rotation)
    SubElement(element, "origin", xyz=format_numbers(pose.translation), rpy=format_numbers(rpy))
