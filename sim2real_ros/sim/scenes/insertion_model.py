"""The MuJoCo model of an insertion cell: the user's arm, a peg at its tool, and a part."""

import mujoco
import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.model import RobotModel, displacement
from sim2real_ros.robot.mujoco_servos import add_armature, add_servos
from sim2real_ros.robot.servo import Servo
from sim2real_ros.sim.mujoco_physics import add_backlash, add_payload
from sim2real_ros.sim.scenes.clutter import add_clutter
from sim2real_ros.tasks.sections import InsertionSection

TIMESTEP = 0.002
# MuJoCo pushes overlapping boxes apart the shortest way, so whatever depth an impact reaches acts
# as a chamfer. Short steps and a stiff contact keep it under a tenth of a millimetre.
SUBSTEPS = 4
VISIBLE_GROUP = 2
PEG, PART, WRIST = "sim_peg", "sim_part", "sim_wrist"

_WALL = 0.011
_SPARE_DEPTH = 0.005
_SPARE_PEG = 0.02
_TABLE_HALF_SIZE = (0.15, 0.15, 0.01)
_FRICTION = 0.25
_CONTACT_TIME_CONSTANT = 2 * TIMESTEP / SUBSTEPS
_HOME_CLEARANCE = 0.015
# Of the peg in the gripper, sideways and along it: N/m, N s/m and kg.
_GRIP_STIFFNESS, _GRIP_DAMPING, _GRIP_MASS = (20_000.0, 20_000.0, 10_000.0), 40.0, 0.05


def nominal_hole_pose(model: RobotModel, servo: Servo, task: InsertionSection) -> pin.SE3:
    """The middle of the area where parts lie: straight ahead of the tool at its default pose."""
    ahead = np.array([0, 0, task.standoff + _HOME_CLEARANCE])
    return model.tool_pose(servo.home) * displacement(ahead)


def build_insertion_model(
    model: RobotModel, servo: Servo, task: InsertionSection, clutter: int = 0
) -> mujoco.MjModel:
    try:
        spec = mujoco.MjSpec.from_string(model.urdf)
        spec.compiler.fusestatic = False
        spec.option.timestep = TIMESTEP / SUBSTEPS
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        # A pyramid would make friction depend on the direction of sliding.
        spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
        for geom in spec.geoms:
            geom.conaffinity = 0
        for body in spec.bodies[1:]:
            body.gravcomp = float(servo.gravity_compensation)
        _add_tool(spec, model.tool, task)
        _add_part(spec, task)
        add_clutter(spec, clutter, VISIBLE_GROUP)
        add_backlash(spec, model)
        add_armature(spec, model)
        add_servos(spec, model)
        compiled = spec.compile()
    except ValueError as error:
        raise InputError(
            f"{model.path}: MuJoCo cannot simulate it ({' '.join(str(error).split())}). "
            "Every moving link needs a mass and an inertia."
        ) from None
    grip = grip_joints(compiled)
    compiled.jnt_stiffness[grip] = _GRIP_STIFFNESS
    compiled.dof_damping[grip] = _GRIP_DAMPING
    compiled.dof_armature[grip] = _GRIP_MASS
    return compiled


def grip_joints(compiled: mujoco.MjModel) -> slice:
    """The three slides between the gripper and the peg, along the tool's axes."""
    first = compiled.body(PEG).dofadr[0]
    return slice(first, first + 3)


def _add_tool(spec: mujoco.MjSpec, tool: str, task: InsertionSection) -> None:
    # Weightless, so that the force on it reads as from a tared sensor.
    peg = spec.body(tool).add_body(name=PEG, gravcomp=1)
    # A gripper gives a little, which no encoder sees.
    for axis in np.eye(3):
        peg.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
    half_length = (task.depth + _SPARE_PEG) / 2
    half_size = (task.peg_width / 2, task.peg_width / 2, half_length)
    _add_box(peg, (0, 0, -half_length), half_size, (0.85, 0.65, 0.25)).conaffinity = 0
    peg.add_site(name=WRIST)
    torque = mujoco.mjtSensor.mjSENS_TORQUE
    spec.add_sensor(type=torque, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=WRIST)
    add_payload(spec.body(tool), (0, 0, 0))


def part_size(task: InsertionSection) -> tuple[float, float, float]:
    """In m: half the width of its hole, half its own, and its height above the table."""
    hole = task.peg_width / 2 + task.play
    return hole, hole + _WALL, task.depth + _SPARE_DEPTH


def _add_part(spec: mujoco.MjSpec, task: InsertionSection) -> None:
    """Its frame is the mouth of the hole, with z pointing in. Four boxes make sharp edges."""
    part = spec.worldbody.add_body(name=PART, mocap=True)
    hole, outer, height = part_size(task)
    half_depth = height / 2
    steel = (0.7, 0.72, 0.75)
    for middle in (hole + _WALL / 2, -hole - _WALL / 2):
        _add_box(part, (middle, 0, half_depth), (_WALL / 2, outer, half_depth), steel)
        _add_box(part, (0, middle, half_depth), (outer, _WALL / 2, half_depth), steel)
    table = (0, 0, 2 * half_depth + _TABLE_HALF_SIZE[2])
    _add_box(part, table, _TABLE_HALF_SIZE, (0.2, 0.3, 0.35))


def _add_box(
    body: mujoco.MjsBody,
    centre: tuple[float, ...],
    half_size: tuple[float, ...],
    colour: tuple[float, ...],
) -> mujoco.MjsGeom:
    return body.add_geom(
        type=mujoco.mjtGeom.mjGEOM_BOX,
        pos=centre,
        size=half_size,
        rgba=[*colour, 1],
        group=VISIBLE_GROUP,
        friction=[_FRICTION, 0.005, 0.0001],
        solref=[_CONTACT_TIME_CONSTANT, 1],
        solimp=[0.9999, 0.9999, 0.001, 0.5, 2],
    )
