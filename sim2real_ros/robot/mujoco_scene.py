"""The MuJoCo model of any robot by itself: an arm in the air, or a walker on a floor."""

import math
from collections.abc import Callable

import mujoco
import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot import mjcf
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_servos import add_armature, add_servos
from sim2real_ros.robot.servo import Servo

# A URDF has no rotor inertia, without which a light link chatters in contact; kg m^2.
_URDF_ARMATURE = 0.01
_SOLVER_PASSES = 30
_SHORTEST_STEP = 1e-4


def build_open_scene(
    robot: RobotModel,
    servo: Servo,
    floating: bool,
    timestep: float,
    extend: Callable[[mujoco.MjSpec, mujoco.MjModel, RobotModel], None] = lambda *_: None,
) -> tuple[mujoco.MjModel, int]:
    """The model, and how many of its steps make `timestep`. `extend` may add to it."""
    if floating and not Feet(robot, servo.home).has_soles:
        raise InputError(
            f"{robot.path}: has nothing to stand on without its meshes. "
            "Give its feet a collision sphere or box."
        )
    try:
        spec, own = (
            mjcf.load_mjcf(robot.path, with_masses=True)
            if robot.file.is_mjcf
            else _from_urdf(robot, floating)
        )
        if floating != bool(mjcf.floating_base(own)):
            raise InputError(f"{robot.path}: its base is not as robot.base says. Remove that key.")
        substeps = math.ceil(timestep / max(own.opt.timestep, _SHORTEST_STEP) - 1e-6)
        spec.option.timestep = timestep / substeps
        # Explicit integration cannot bear a stiff servo on a light wrist.
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        # Models made for a GPU may stop the solver after one pass, which other gains do not bear.
        spec.option.iterations = max(spec.option.iterations, _SOLVER_PASSES)
        spec.option.ls_iterations = max(spec.option.ls_iterations, _SOLVER_PASSES)
        spec.option.disableactuator = 0
        _lock_other_joints(spec, own, robot)
        if floating and int(mujoco.mjtGeom.mjGEOM_PLANE) not in own.geom_type:
            floor = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=[0, 0, 1])
            floor.contype = floor.conaffinity = 0xFFFF
        for body in spec.bodies[1:] if servo.gravity_compensation else []:
            body.gravcomp = 1.0
        # Only now: no driver cancels the weight of what its model does not know.
        extend(spec, own, robot)
        add_servos(spec, robot)
        model = spec.compile()
    except ValueError as error:
        raise InputError(
            f"{robot.path}: MuJoCo cannot simulate it ({' '.join(str(error).split())}). "
            "Every moving link needs a mass and an inertia."
        ) from None
    _retire_own_servos(model, robot, servo)
    _steady_light_joints(model, robot, servo)
    return model, substeps


def _steady_light_joints(model: mujoco.MjModel, robot: RobotModel, servo: Servo) -> None:
    """A saturated servo is integrated explicitly, and would rattle a joint with no rotor inertia
    at speeds that no robot has. Such a joint gets the inertia that one step of its damping needs.
    """
    dofs = np.array([model.joint(name).dofadr[0] for name in robot.joints])
    needed, own = servo.damping * model.opt.timestep, 1 / model.dof_invweight0[dofs]
    rattles = np.isfinite(robot.effort_limit) & (needed > 2 * own)
    model.dof_armature[dofs] += (needed - own) * rattles


def _from_urdf(robot: RobotModel, floating: bool) -> tuple[mujoco.MjSpec, mujoco.MjModel]:
    spec = mujoco.MjSpec.from_string(robot.urdf)
    spec.compiler.fusestatic = False
    spec.compiler.balanceinertia = True
    # A URDF does not say which of its overlapping links may touch, so only the floor does.
    for geom in spec.geoms:
        geom.conaffinity = 0
    if floating:
        for joint in spec.joints:
            joint.armature = _URDF_ARMATURE
        spec.body(robot.root).add_freejoint()
    add_armature(spec, robot)
    return spec, spec.compile()


def _lock_other_joints(spec: mujoco.MjSpec, own: mujoco.MjModel, robot: RobotModel) -> None:
    """At zero, where the runtime takes them to be, unless a spring or a linkage moves them."""
    for index, joint in enumerate(spec.joints):
        joint.name = joint.name or f"joint{index}"
        moved = own.neq or own.ntendon or own.jnt_stiffness[index]
        other = joint.name in robot.file.joints and joint.name not in robot.joints
        if robot.file.is_mjcf and other and (mjcf.actuators_of(own, index) or not moved):
            lock = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1=joint.name)
            lock.data[:5] = [-own.qpos0[own.jnt_qposadr[index]], 0, 0, 0, 0]
            lock.solref, lock.solimp = (
                [2 * spec.option.timestep, 1],
                [0.9999, 0.9999, 0.001, 0.5, 2],
            )


def _retire_own_servos(model: mujoco.MjModel, robot: RobotModel, servo: Servo) -> None:
    """The bundle's gains take their place. Some models keep the servo's damping in the joint."""
    for name, damping in zip(robot.joints, servo.damping, strict=True):
        joint = model.joint(name)
        own = mjcf.actuators_of(model, joint.id)[:-1]
        stated = robot.file.gains.get(name, (0.0, damping))[1]
        if not model.actuator_biasprm[own, 2].any() and np.isclose(joint.damping[0], stated):
            joint.damping[0] = 0
    own_ones = slice(-len(robot.joints))
    model.actuator_gainprm[own_ones] = model.actuator_biasprm[own_ones] = 0
