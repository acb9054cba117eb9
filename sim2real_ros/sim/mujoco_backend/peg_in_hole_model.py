"""Builds the MuJoCo model of a peg-in-hole task: the user's arm, a peg at its tool, and a part."""

import mujoco
import numpy as np

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.mujoco_scene import explain_model_errors
from sim2real_ros.robot.mujoco_servos import add_armature, add_couplings, add_servos
from sim2real_ros.robot.servo import Servo
from sim2real_ros.sim.mujoco_backend.clutter import add_clutter
from sim2real_ros.sim.mujoco_backend.physics import add_backlash, add_payload
from sim2real_ros.sim.physics import MAX_TIMESTEP_S
from sim2real_ros.tasks.insertion.task import InsertionSection

# MuJoCo pushes overlapping boxes apart the shortest way, so whatever depth an impact reaches acts
# as a chamfer. Short steps and a stiff contact keep that depth under a tenth of a millimetre.
SUBSTEPS = 4
# The geom group of the peg, the part and the clutter.
VISIBLE_GROUP = 2
PEG = "sim_peg"

_WRIST_SITE = "sim_wrist"
_WALL_THICKNESS_M = 0.011
_EXTRA_HOLE_DEPTH_M = 0.005
_EXTRA_PEG_LENGTH_M = 0.02
_TABLE_HALF_SIZE_M = (0.15, 0.15, 0.01)
_SLIDING_FRICTION = 0.25
_CONTACT_TIME_CONSTANT_S = 2 * MAX_TIMESTEP_S / SUBSTEPS
# The compliance of the peg in the gripper, which no encoder measures.
_GRIP_STIFFNESS = (20_000.0, 20_000.0, 10_000.0)  # N/m, along the tool's axes
_GRIP_DAMPING = 40.0  # N s/m
_GRIP_MASS_KG = 0.05


def build_model(
    robot: RobotModel, servo: Servo, task: InsertionSection, clutter: int
) -> mujoco.MjModel:
    """Compile the model, with `clutter` objects. Only the peg and the part can collide."""
    with explain_model_errors(robot):
        spec = mujoco.MjSpec.from_string(robot.urdf)
        spec.compiler.fusestatic = False
        spec.option.timestep = MAX_TIMESTEP_S / SUBSTEPS
        spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        # A pyramid would make friction depend on the direction of sliding.
        spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
        for geom in spec.geoms:
            geom.conaffinity = 0
        for body in spec.bodies[1:]:
            body.gravcomp = float(servo.gravity_compensation)
        _add_peg(spec, robot.tool, task)
        _add_part(spec, task)
        add_clutter(spec, clutter, VISIBLE_GROUP)
        add_backlash(spec, robot)
        add_armature(spec, robot)
        add_servos(spec, robot)
        if robot.file.couplings:
            add_couplings(spec, spec.compile(), robot)
        model = spec.compile()
    grip = grip_joints(model)
    model.jnt_stiffness[grip] = _GRIP_STIFFNESS
    model.dof_damping[grip] = _GRIP_DAMPING
    model.dof_armature[grip] = _GRIP_MASS_KG
    return model


def grip_joints(model: mujoco.MjModel) -> slice:
    """Return the indices of the three slide joints between the gripper and the peg."""
    first = model.body(PEG).dofadr[0]
    return slice(first, first + 3)


def part_size(task: InsertionSection) -> tuple[float, float, float]:
    """Return the hole's half width, the part's half width and the part's height, in m."""
    hole = task.peg_width / 2 + task.play
    return hole, hole + _WALL_THICKNESS_M, task.depth + _EXTRA_HOLE_DEPTH_M


def _add_peg(spec: mujoco.MjSpec, tool: str, task: InsertionSection) -> None:
    """Add the peg with its tip at the tool frame, a torque sensor, and the payload."""
    # Weightless, so that the force on the peg reads as from a tared sensor.
    peg = spec.body(tool).add_body(name=PEG, gravcomp=1)
    for axis in np.eye(3):
        peg.add_joint(type=mujoco.mjtJoint.mjJNT_SLIDE, axis=axis)
    half_length = (task.depth + _EXTRA_PEG_LENGTH_M) / 2
    half_size = (task.peg_width / 2, task.peg_width / 2, half_length)
    _add_box(peg, (0, 0, -half_length), half_size, (0.85, 0.65, 0.25)).conaffinity = 0
    peg.add_site(name=_WRIST_SITE)
    torque = mujoco.mjtSensor.mjSENS_TORQUE
    spec.add_sensor(type=torque, objtype=mujoco.mjtObj.mjOBJ_SITE, objname=_WRIST_SITE)
    add_payload(spec.body(tool), (0, 0, 0))


def _add_part(spec: mujoco.MjSpec, task: InsertionSection) -> None:
    """Add a table, and four boxes that give the hole sharp edges.

    Their frame is the hole's opening, with z pointing in.
    """
    part = spec.worldbody.add_body(name="sim_part", mocap=True)
    hole, outer, height = part_size(task)
    half_wall, half_height = _WALL_THICKNESS_M / 2, height / 2
    steel = (0.7, 0.72, 0.75)
    for middle in (hole + half_wall, -hole - half_wall):
        _add_box(part, (middle, 0, half_height), (half_wall, outer, half_height), steel)
        _add_box(part, (0, middle, half_height), (outer, half_wall, half_height), steel)
    _add_box(part, (0, 0, height + _TABLE_HALF_SIZE_M[2]), _TABLE_HALF_SIZE_M, (0.2, 0.3, 0.35))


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
        friction=[_SLIDING_FRICTION, 0.005, 0.0001],
        solref=[_CONTACT_TIME_CONSTANT_S, 1],
        solimp=[0.9999, 0.9999, 0.001, 0.5, 2],
    )
