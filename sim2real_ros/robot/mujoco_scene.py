"""The MuJoCo model of a robot with its servos: in free space, on a floor, or in a user's scene."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import mujoco
import numpy as np

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.xml_text import read_mjcf_tree
from sim2real_ros.robot import mjcf
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_coupling import (
    ADDED_PREFIX,
    all_couplings,
    joint_name,
    motor_moments,
)
from sim2real_ros.robot.mujoco_servos import add_armature, add_couplings, add_equality, add_servos
from sim2real_ros.robot.servo import Mask, Servo

# A URDF has no rotor inertia, without which a light link chatters in contact.
_URDF_ARMATURE = 0.01  # kg m^2
_MIN_SOLVER_ITERATIONS = 30
_MIN_TIMESTEP_S = 1e-4


@contextmanager
def explain_model_errors(robot: RobotModel) -> Iterator[None]:
    """Turn MuJoCo's refusal to build a model around this robot into an InputError."""
    try:
        yield
    except ValueError as error:
        raise InputError(
            f"{robot.path}: MuJoCo cannot simulate it ({' '.join(str(error).split())}). "
            "Every moving link needs a mass and an inertia."
        ) from None


def build_open_scene(
    robot: RobotModel,
    servo: Servo,
    floating: bool,
    timestep: float,
    extend: Callable[[mujoco.MjSpec, mujoco.MjModel, RobotModel], None] = lambda *_: None,
    scene: Path | None = None,
) -> tuple[mujoco.MjModel, int]:
    """Return the robot's MuJoCo model with its servos, and the number of its steps in `timestep`.

    Args:
        robot: The robot's model.
        servo: The bundle's gains, which replace any that the robot's file has.
        floating: Whether the base moves freely, above a floor.
        timestep: The time that the caller advances at once, in s.
        extend: May add to the spec. It also gets the file's own compiled model.
        scene: An MJCF with the robot in it, to simulate in place of the robot's own file.
    """
    if floating and not Feet(robot, servo.home).has_soles:
        raise InputError(
            f"{robot.path}: has nothing to stand on without its meshes. "
            "Give its feet a collision sphere or box."
        )
    with explain_model_errors(robot):
        if scene:
            spec, original = _from_scene(scene, robot, floating)
        elif robot.file.is_mjcf:
            spec, original = mjcf.load_mjcf(robot.path, with_masses=True)
        else:
            spec, original = _from_urdf(robot, floating)
        if floating != bool(mjcf.floating_base(original, robot.joints)):
            raise InputError(f"{robot.path}: its base is not as robot.base says. Remove that key.")
        substeps = math.ceil(timestep / max(original.opt.timestep, _MIN_TIMESTEP_S) - 1e-6)
        spec.option.timestep = timestep / substeps
        # Explicit integration is unstable with a stiff servo on a light wrist.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        # Models made for a GPU may allow one solver iteration, too few for other gains.
        spec.option.iterations = max(spec.option.iterations, _MIN_SOLVER_ITERATIONS)
        spec.option.ls_iterations = max(spec.option.ls_iterations, _MIN_SOLVER_ITERATIONS)
        spec.option.disableactuator = 0
        _lock_other_joints(spec, original, robot)
        add_couplings(spec, original, robot)
        if floating and not _has_ground(original, scene is not None):
            floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
            floor.contype = floor.conaffinity = 0xFFFF
        for body, moves in zip(spec.bodies, robot_bodies(original, robot), strict=True):
            if moves and servo.gravity_compensation:
                body.gravcomp = 1.0
        # After gravity compensation, since a driver does not cancel a load that its model lacks.
        extend(spec, original, robot)
        add_servos(spec, robot)
        model = spec.compile()
    _disable_original_servos(model, robot, servo, floating)
    _share_motors(model, robot, servo)
    _stabilise_light_joints(model, robot, servo)
    return model, substeps


def robot_bodies(model: mujoco.MjModel, robot: RobotModel) -> Mask:
    """Return which bodies are in a tree with a controlled joint, or with another robot motor."""
    joints = [model.joint(index) for index in range(model.njnt)]
    in_file = set(robot.file.joints)
    driven = [
        joint.bodyid[0]
        for joint in joints
        if joint.name in robot.joints
        or (joint.name in in_file and mjcf.actuators_of(model, joint.id))
    ]
    return np.isin(model.body_treeid, model.body_treeid[driven])


def _from_scene(
    path: Path, robot: RobotModel, floating: bool
) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    if (root := read_mjcf_tree(path, path.parent, {}).tag) != "mujoco":
        raise InputError(f"{path}: its root is <{root}>. Give an MJCF file as scene.model.")
    spec, original = mjcf.load_mjcf(path, with_assets=True)
    names = [joint.name for joint in spec.joints if joint.name]
    for name in robot.joints:
        if name not in names:
            hint = suggest(name, names) if names else ""
            raise InputError(
                f"{path}: has no joint '{name}', which the policy drives. Put the robot in it, "
                f'with <include> or with <attach prefix="">. {hint}'
            )
    if floating != bool(mjcf.floating_base(original, robot.joints)):
        fix = "Give its base a <freejoint/>" if floating else "Remove its base's free joint"
        raise InputError(f"{path}: its robot's base is not as {robot.path.name} has it. {fix}.")
    return spec, original


def _has_ground(model: mujoco.MjModel, is_scene: bool) -> bool:
    """Return whether the model has a plane or, if it is a scene, any fixed shape that collides."""
    fixed = model.body_treeid[model.geom_bodyid] < 0
    terrain = is_scene and (model.geom_contype | model.geom_conaffinity)[fixed].any()
    return bool(terrain) or int(mujoco.mjtGeom.mjGEOM_PLANE) in model.geom_type


def _stabilise_light_joints(model: mujoco.MjModel, robot: RobotModel, servo: Servo) -> None:
    """Give a very light joint the rotor inertia that one step of its servo's damping needs.

    A saturated servo is integrated explicitly, and would make it oscillate at impossible speeds.
    """
    dofs = np.array([model.joint(name).dofadr[0] for name in robot.joints])
    needed = servo.damping * model.opt.timestep
    inertia = 1 / model.dof_invweight0[dofs]
    too_light = np.isfinite(robot.effort_limit) & (needed > 2 * inertia)
    model.dof_armature[dofs] += (needed - inertia) * too_light


def _from_urdf(robot: RobotModel, floating: bool) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    spec = mujoco.MjSpec.from_string(robot.urdf)
    spec.compiler.fusestatic = False
    spec.compiler.balanceinertia = True
    # A URDF does not say which of its overlapping links may collide, so they only hit the floor.
    for geom in spec.geoms:
        geom.conaffinity = 0
    if floating:
        for joint in spec.joints:
            joint.armature = _URDF_ARMATURE
        spec.body(robot.root).add_freejoint()
    add_armature(spec, robot)
    return spec, spec.compile()


def _lock_other_joints(spec: mujoco.MjSpec, original: mujoco.MjModel, robot: RobotModel) -> None:
    """Lock uncontrolled joints where `RobotModel` has them, unless a spring or linkage acts."""
    of_robot = robot_bodies(original, robot)[original.jnt_bodyid]
    of_robot &= original.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE)
    moved = {*robot.joints, *robot.followers, *all_couplings(original).followers(robot.joints)}
    powered = np.count_nonzero(motor_moments(original), axis=0)
    for index, joint in enumerate(spec.joints):
        if not of_robot[index]:
            continue
        joint.name = joint_name(original, index)
        coupled = original.neq or original.ntendon or original.jnt_stiffness[index]
        if joint.name not in moved and (powered[index] or not coupled):
            start = original.qpos0[original.jnt_qposadr[index]]
            add_equality(spec, joint.name, robot.file.standing_position(joint.name) - start)


def _share_motors(model: mujoco.MjModel, robot: RobotModel, servo: Servo) -> None:
    """Divide the force limit of a gripper's one motor among its joints that have a servo."""
    modes = zip(robot.joints, servo.modes, strict=True)
    driven = {name for name, mode in modes if mode != "passive"}
    moments = motor_moments(model)
    for name in driven if robot.file.is_mjcf else ():
        group = driven.intersection(robot.file.couplings.group(name))
        motors = moments[:, [model.joint(other).id for other in group]].any(axis=1)
        if np.count_nonzero(motors) <= 1:
            model.actuator(ADDED_PREFIX + name).forcerange /= len(group)


def _disable_original_servos(
    model: mujoco.MjModel, robot: RobotModel, servo: Servo, floating: bool
) -> None:
    """Turn off the file's own actuators, and servo damping that the file keeps in a joint.

    No force limit cuts such damping, so it bounds the speed of a weak finger. On a fixed base, the
    joint's own actuator therefore stays as a damper, which `Servos` counts as part of the servo.
    """
    dampers = {}
    for name, damping in zip(robot.joints, servo.damping, strict=True):
        joint = model.joint(name)
        actuators = [
            index
            for index in mjcf.actuators_of(model, joint.id)
            if not model.actuator(index).name.startswith(ADDED_PREFIX)
        ]
        stated = robot.file.gains.get(name, (0.0, damping))[1]
        damped_by_actuator = model.actuator_biasprm[actuators, 2].any()
        if not damped_by_actuator and np.isclose(joint.damping[0], stated):
            if actuators and not floating:
                dampers[actuators[0]] = min(joint.damping[0], damping)
            joint.damping[0] = 0
    originals = slice(-len(robot.joints))
    model.actuator_gainprm[originals] = model.actuator_biasprm[originals] = 0
    for actuator, damping in dampers.items():
        model.actuator_biastype[actuator] = int(mujoco.mjtBias.mjBIAS_AFFINE)
        model.actuator_biasprm[actuator, 2] = -damping / model.actuator_gear[actuator, 0] ** 2
        model.actuator_forcelimited[actuator] = False
        model.jnt_actfrclimited[model.actuator_trnid[actuator, 0]] = False
