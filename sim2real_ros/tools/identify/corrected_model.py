"""The robot's model with an identified site written into it, for `latency.model`."""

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
from sim2real_ros.robot.mujoco_servos import Servos
from sim2real_ros.robot.signals import Vector
from sim2real_ros.robot.urdf import format_numbers
from sim2real_ros.sim.mujoco_physics import PAYLOAD
from sim2real_ros.sim.sim_robot import build_plant
from sim2real_ros.sim.site import Conditions

_PRODUCTS = {
    "ixx": (0, 0),
    "iyy": (1, 1),
    "izz": (2, 2),
    "ixy": (0, 1),
    "ixz": (0, 2),
    "iyz": (1, 2),
}


def write_corrected_model(loaded: LoadedDeployment, site: Conditions, folder: Path) -> Path:
    """In the format of the original. No model can hold the delay or the backlash."""
    plant, joints, file = build_plant(loaded), loaded.model.joints, loaded.model.file
    plant.set_conditions(site)
    model, dofs = plant.model, Servos(plant.model, loaded.model).dofs
    dynamics = {
        "friction": model.dof_frictionloss[dofs],
        "damping": model.dof_damping[dofs],
        "armature": model.dof_armature[dofs],
        "strength": expand_per_joint(site.motor_strength, joints, "motor_strength", default=1.0),
    }
    carrier, inertia = _loaded_body(model, site.payload)
    if file.is_mjcf:
        path = folder / copy_model(file, folder)
        _correct_mjcf(path, loaded, dynamics, carrier, inertia)
        return path
    tree = copy.deepcopy(file.tree)
    for joint in (each for each in tree.findall("joint") if each.get("name") in joints):
        index = joints.index(joint.attrib["name"])
        _replace(
            joint, "dynamics", {key: format_numbers([x[index]]) for key, x in dynamics.items()}
        )
    for link in (each for each in tree.findall("link") if each.get("name") == carrier):
        inertial = _replace(link, "inertial", {})
        SubElement(inertial, "origin", xyz=format_numbers(inertia.lever), rpy="0 0 0")
        SubElement(inertial, "mass", value=format_numbers([inertia.mass]))
        products = {
            key: format_numbers([inertia.inertia[place]]) for key, place in _PRODUCTS.items()
        }
        SubElement(inertial, "inertia", products)
    indent(tree)
    return folder / copy_model(replace(file, tree=tree), folder)


def _loaded_body(model: mujoco.MjModel, payload: float) -> tuple[str, pin.Inertia]:
    """The nearest body above the payload that has a mass, and its inertia with the payload."""
    body, place = model.body(PAYLOAD), pin.SE3.Identity()
    while body.name == PAYLOAD or not (body.mass[0] or body.jntnum[0]):
        place, body = _placement(body.pos, body.quat) * place, model.body(body.parentid[0])
    own = pin.Inertia(float(body.mass[0]), np.zeros(3), np.diag(body.inertia))
    point = pin.Inertia(payload, place.translation, np.zeros((3, 3)))
    return body.name, _placement(body.ipos, body.iquat).act(own) + point


def _placement(position: Vector, wxyz: Vector) -> pin.SE3:
    return pin.XYZQUATToSE3(np.r_[position, np.roll(wxyz, -1)])


def _replace(parent: Element, tag: str, attributes: dict[str, str]) -> Element:
    for former in parent.findall(tag):
        parent.remove(former)
    return SubElement(parent, tag, attributes)


def _correct_mjcf(
    path: Path,
    loaded: LoadedDeployment,
    dynamics: dict[str, Vector],
    carrier: str,
    inertia: pin.Inertia,
) -> None:
    spec, own = mjcf.load_mjcf(path)
    for index, name in enumerate(loaded.model.joints):
        joint = spec.joint(name)
        joint.frictionloss, joint.armature = (dynamics[k][index] for k in ("friction", "armature"))
        # Newer MuJoCos keep a polynomial here.
        damping = np.zeros_like(joint.damping, dtype=float)
        damping.flat[0] = dynamics["damping"][index]
        joint.damping = damping if damping.ndim else float(damping)
        # A servo with no damping of its own would take the joint's for it.
        for servo in (spec.actuators[i] for i in mjcf.actuators_of(own, own.joint(name).id)):
            if servo.biasprm[1] and not servo.biasprm[2]:
                servo.biasprm[2] = -loaded.bundle.servo.damping[index]
        if former := spec.numeric(mjcf.STRENGTH_PREFIX + name):
            spec.delete(former)
        spec.add_numeric(
            name=mjcf.STRENGTH_PREFIX + name, size=1, data=[dynamics["strength"][index]]
        )
    moments, axes = np.linalg.eigh(inertia.inertia)
    turn = pin.Quaternion(axes * np.linalg.det(axes))
    # A body with no name is found by its joint.
    last = own.joint(
        loaded.model.parent_joint(loaded.model.tool_candidates[0])[0] or loaded.model.joints[-1]
    )
    body = spec.body(carrier) if carrier else spec.bodies[mjcf.floating_base(own) or last.bodyid[0]]
    body.explicitinertial, body.mass, body.ipos = True, inertia.mass, inertia.lever
    body.fullinertia[0], body.inertia, body.iquat = np.nan, moments, np.roll(turn.coeffs(), 1)
    spec.compile()
    write_atomically(path, spec.to_xml().encode())
