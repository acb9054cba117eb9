"""Writes an identified site into a copy of the robot's URDF or MJCF, for `latency.model`."""

import copy
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.disk import write_atomically
from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.recording.archive import copy_model
from sim2real_ros.robot import mjcf
from sim2real_ros.robot.signals import Vector
from sim2real_ros.robot.urdf import format_numbers
from sim2real_ros.sim.mujoco_backend.physics import PAYLOAD
from sim2real_ros.sim.site import Conditions
from sim2real_ros.tools.identify.rollouts import load_mujoco

# The row and column of each entry that URDF states of an inertia tensor.
_INERTIA_ENTRIES = ((0, 0), (1, 1), (2, 2), (0, 1), (0, 2), (1, 2))


def write_corrected_model(loaded: LoadedDeployment, site: Conditions, folder: Path) -> Path:
    """Write the model in its original format, and return its path. It has no delay or backlash."""
    physics, joints, file = load_mujoco(loaded), loaded.model.joints, loaded.model.file
    physics.set_conditions(site)
    model, dofs = physics.model, physics.servos.dofs
    dynamics = {
        "friction": model.dof_frictionloss[dofs],
        "damping": model.dof_damping[dofs],
        "armature": model.dof_armature[dofs],
        "strength": expand_per_joint(site.motor_strength, joints, "motor_strength", default=1.0),
    }
    carrier, inertia = _payload_carrier(load_mujoco(loaded.with_scene(None)).model, site.payload)
    if file.is_mjcf:
        path = folder / copy_model(file, folder)
        _correct_mjcf(path, loaded, dynamics, carrier, inertia)
        return path
    tree = copy.deepcopy(file.tree)
    for element in tree:
        name = element.get("name", "")
        if element.tag == "joint" and name in joints:
            row = {key: format_numbers([dynamics[key][joints.index(name)]]) for key in dynamics}
            _replace_child(element, "dynamics", row)
        elif element.tag == "link" and name == carrier:
            _set_urdf_inertia(element, inertia)
    indent(tree)
    return folder / copy_model(replace(file, tree=tree), folder)


def _payload_carrier(model: mujoco.MjModel, payload: float) -> tuple[str, pin.Inertia]:
    """Return the nearest body above the payload that has a mass, and its inertia with the load."""
    body, offset = model.body(PAYLOAD), pin.SE3.Identity()
    while body.name == PAYLOAD or not (body.mass[0] or body.jntnum[0]):
        offset = _pose(body.pos, body.quat) * offset
        body = model.body(body.parentid[0])
    unloaded = pin.Inertia(float(body.mass[0]), np.zeros(3), np.diag(body.inertia))
    point_mass = pin.Inertia(payload, offset.translation, np.zeros((3, 3)))
    return body.name, _pose(body.ipos, body.iquat).act(unloaded) + point_mass


def _pose(position: Vector, wxyz: Vector) -> pin.SE3:
    return pin.XYZQUATToSE3(np.r_[position, np.roll(wxyz, -1)])


def _replace_child(parent: Element, tag: str, attributes: dict[str, str]) -> Element:
    for child in parent.findall(tag):
        parent.remove(child)
    return SubElement(parent, tag, attributes)


def _set_urdf_inertia(link: Element, inertia: pin.Inertia) -> None:
    inertial = _replace_child(link, "inertial", {})
    SubElement(inertial, "origin", xyz=format_numbers(inertia.lever), rpy="0 0 0")
    SubElement(inertial, "mass", value=format_numbers([inertia.mass]))
    tensor = SubElement(inertial, "inertia")
    for row, column in _INERTIA_ENTRIES:
        tensor.set(f"i{'xyz'[row]}{'xyz'[column]}", format_numbers([inertia.inertia[row, column]]))


def _correct_mjcf(
    path: Path,
    loaded: LoadedDeployment,
    dynamics: dict[str, Vector],
    carrier: str,
    inertia: pin.Inertia,
) -> None:
    """Rewrite an MJCF file with the joints' dynamics and the carrier body's inertia."""
    robot = loaded.model
    spec, compiled = mjcf.load_mjcf(path)
    for index, name in enumerate(robot.joints):
        joint = spec.joint(name)
        joint.frictionloss = dynamics["friction"][index]
        joint.armature = dynamics["armature"][index]
        # Newer releases of MuJoCo keep a polynomial here.
        damping = np.zeros_like(joint.damping, dtype=float)
        damping.flat[0] = dynamics["damping"][index]
        joint.damping = damping if damping.ndim else float(damping)
        # If a servo states no damping, the joint's damping would be read as the servo's.
        for actuator in mjcf.actuators_of(compiled, compiled.joint(name).id):
            servo = spec.actuators[actuator]
            if servo.biasprm[1] and not servo.biasprm[2]:
                servo.biasprm[2] = -loaded.bundle.servo.damping[index]
        strength_name = mjcf.STRENGTH_PREFIX + name
        if existing := spec.numeric(strength_name):
            spec.delete(existing)
        spec.add_numeric(name=strength_name, size=1, data=[dynamics["strength"][index]])
    # A body with no name is found as the floating base, or by the tool's joint.
    last_joint = compiled.joint(robot.parent_joint(robot.tool_candidates[0])[0] or robot.joints[-1])
    unnamed = mjcf.floating_base(compiled) or last_joint.bodyid[0]
    body = spec.body(carrier) if carrier else spec.bodies[unnamed]
    moments, axes = np.linalg.eigh(inertia.inertia)
    body.explicitinertial = True
    body.mass, body.ipos, body.inertia = inertia.mass, inertia.lever, moments
    body.iquat = np.roll(pin.Quaternion(axes * np.linalg.det(axes)).coeffs(), 1)
    body.fullinertia[0] = np.nan  # MuJoCo's mark for "not stated"
    spec.compile()
    write_atomically(path, spec.to_xml().encode())
