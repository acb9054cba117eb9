"""Finds the joints that a MuJoCo model moves together, by an equality, a linkage or a tendon."""

from collections.abc import Iterator

import mujoco
import numpy as np

from sim2real_ros.robot.coupling import Couplings, Mimic
from sim2real_ros.robot.signals import Vector

# The names of the actuators that the simulator adds begin with this.
ADDED_PREFIX = "sim_"
_HINGE = int(mujoco.mjtJoint.mjJNT_HINGE)
_SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
_SAMPLES = 9  # positions of a leader at which its followers are compared with a straight line
_LINEAR_SHARE = 0.1  # of its travel, by which a follower may depart from that line
_LOOP_FREEDOM = 2  # the passive joints whose positions a planar loop decides
_LOOP_ITERATIONS = 5
_LOOP_GAP_M = 1e-4
_STILL_MULTIPLIER = 0.02  # a linkage's joint that moves less than this counts as fixed
_DECIMALS = 6

_Relations = Iterator[tuple[str, Mimic]]


def joint_name(model: mujoco.MjModel, joint: int) -> str:
    """Return a joint's name, or the one that it is given if it has none."""
    return str(model.joint(joint).name or f"joint{joint}")


def constrained_couplings(model: mujoco.MjModel) -> Couplings:
    """Return the joints that the model's equality constraints keep together."""
    equalities = list(_equalities(model))
    return Couplings([*equalities, *_linkages(model, Couplings(equalities))])


def all_couplings(model: mujoco.MjModel) -> Couplings:
    """Return `constrained_couplings`, and the joints that share their only motor by a tendon."""
    return Couplings([*constrained_couplings(model).mimics.items(), *_shared_motors(model)])


def motor_moments(model: mujoco.MjModel) -> Vector:
    """Return the (actuators, joints) torques for a unit force of each of the file's actuators."""
    moments = np.zeros((model.nu, model.njnt))
    for actuator in range(model.nu):
        kind, target = model.actuator_trntype[actuator], model.actuator_trnid[actuator, 0]
        if model.actuator(actuator).name.startswith(ADDED_PREFIX):
            continue
        if kind == int(mujoco.mjtTrn.mjTRN_JOINT):
            moments[actuator, target] = 1
        elif kind == int(mujoco.mjtTrn.mjTRN_TENDON):
            moments[actuator] = _tendon_coefficients(model, target)
    return moments * model.actuator_gear[:, :1]


def _tendon_coefficients(model: mujoco.MjModel, tendon: int) -> Vector:
    """Return each joint's share of a fixed tendon's length. They are zero for a spatial one."""
    path = model.tendon_adr[tendon] + np.arange(model.tendon_num[tendon])
    path = path[model.wrap_type[path] == int(mujoco.mjtWrap.mjWRAP_JOINT)]
    return np.bincount(model.wrap_objid[path], model.wrap_prm[path], model.njnt).astype(float)


def _active(model: mujoco.MjModel, kind: mujoco.mjtEq) -> list[int]:
    return np.flatnonzero((model.eq_type == int(kind)) & model.eq_active0.astype(bool)).tolist()


def _relation(model: mujoco.MjModel, joint: int, leader: int, ratio: float) -> tuple[str, Mimic]:
    """Relate two joints that move at this ratio from their reference positions."""
    start, leader_start = model.qpos0[model.jnt_qposadr[[joint, leader]]]
    ratio = round(float(ratio), _DECIMALS)
    mimic = Mimic(joint_name(model, leader), ratio, float(start - ratio * leader_start))
    return joint_name(model, joint), mimic


def _travel(model: mujoco.MjModel, joint: int) -> Vector:
    """Return positions across a joint's range, relative to its reference position."""
    start = model.qpos0[model.jnt_qposadr[joint]]
    low, high = model.jnt_range[joint] - start if model.jnt_limited[joint] else (-np.pi, np.pi)
    return np.linspace(low, high, _SAMPLES)


def _ratio(leader: Vector, follower: Vector) -> float:
    """Return the slope of the line through zero that fits the samples, or 0 if none does."""
    ratio = float(leader @ follower / (leader @ leader))
    error = np.abs(follower - ratio * leader).max()
    return ratio if error <= _LINEAR_SHARE * np.ptp(follower) else 0.0


def _equalities(model: mujoco.MjModel) -> _Relations:
    """Yield the equalities of two joints, and those that fix a tendon between two joints."""
    for index in _active(model, mujoco.mjtEq.mjEQ_JOINT):
        joint, leader = model.eq_obj1id[index], model.eq_obj2id[index]
        if leader >= 0:
            constant, *factors = model.eq_data[index, :5]
            travel = _travel(model, leader)
            ratio = _ratio(travel, np.polynomial.polynomial.polyval(travel, [0, *factors]))
            name, mimic = _relation(model, joint, leader, ratio)
            if mimic.multiplier:
                yield name, mimic._replace(offset=mimic.offset + float(constant))
    for index in _active(model, mujoco.mjtEq.mjEQ_TENDON):
        shares = _tendon_coefficients(model, model.eq_obj1id[index])
        joints = np.flatnonzero(shares)
        if model.eq_obj2id[index] < 0 and len(joints) == 2 and not model.eq_data[index, 0]:
            yield _relation(model, joints[1], joints[0], -shares[joints[0]] / shares[joints[1]])


def _shared_motors(model: mujoco.MjModel) -> _Relations:
    """Yield the joints of each motor that has several to itself. A differential's have two."""
    moments = motor_moments(model)
    motors = np.count_nonzero(moments, axis=0)
    for moment in moments:
        joints = np.flatnonzero(moment)
        for joint in joints[1:] if (motors[joints] == 1).all() else []:
            yield _relation(model, joint, joints[0], np.sign(moment[joint] * moment[joints[0]]))


def _linkages(model: mujoco.MjModel, equalities: Couplings) -> _Relations:
    """Yield the passive joints of each loop that a <connect> closes, and that one joint drives."""
    powered = np.flatnonzero(motor_moments(model).any(axis=0)).tolist()
    driven = {name for joint in powered for name in equalities.group(joint_name(model, joint))}
    for index in _active(model, mujoco.mjtEq.mjEQ_CONNECT):
        ends = _connected_points(model, index)
        loop = sorted(_joints_above(model, ends[0][0]) ^ _joints_above(model, ends[1][0]))
        drivers = [joint for joint in loop if joint_name(model, joint) in driven]
        if len(drivers) != 1 or not np.isin(model.jnt_type[loop], (_HINGE, _SLIDE)).all():
            continue
        passive = [joint for joint in loop if joint not in drivers]
        if len(passive) > _LOOP_FREEDOM:
            # An adaptive finger's spring holds its spare joint at an end stop until it wraps.
            passive = [joint for joint in passive if _travel(model, joint)[[0, -1]].all()]
        if 0 < len(passive) <= _LOOP_FREEDOM:
            ratios = _loop_ratios(model, ends, drivers[0], passive)
            for joint, ratio in zip(passive, ratios, strict=True):
                if abs(ratio) > _STILL_MULTIPLIER:
                    yield _relation(model, joint, drivers[0], ratio)


def _connected_points(model: mujoco.MjModel, index: int) -> list[tuple[int, Vector]]:
    """Return the two bodies of a <connect>, each with its anchor (m) in that body's frame."""
    objects = model.eq_obj1id[index], model.eq_obj2id[index]
    if model.eq_objtype[index] == int(mujoco.mjtObj.mjOBJ_SITE):
        return [(model.site_bodyid[site], model.site_pos[site]) for site in objects]
    return list(zip(objects, model.eq_data[index, :6].reshape(2, 3), strict=True))


def _joints_above(model: mujoco.MjModel, body: int) -> set[int]:
    joints: set[int] = set()
    while body:
        joints.update(np.flatnonzero(model.jnt_bodyid == body).tolist())
        body = model.body_parentid[body]
    return joints


def _loop_ratios(
    model: mujoco.MjModel, ends: list[tuple[int, Vector]], driver: int, passive: list[int]
) -> list[float]:
    """Close a loop across its driver's range, and return each passive joint's `_ratio`."""
    data = mujoco.MjData(model)
    angles, dofs = model.jnt_qposadr[passive], model.jnt_dofadr[passive]
    jacobians, points = np.zeros((2, 3, model.nv)), np.zeros((2, 3))
    travel, moved = _travel(model, driver), []
    for shift in travel:
        data.qpos[:] = model.qpos0
        # In small steps, so that the linkage does not fold the other way.
        for share in np.r_[np.linspace(0, 1, _LOOP_ITERATIONS)[1:], np.ones(_LOOP_ITERATIONS)]:
            address = model.jnt_qposadr[driver]
            data.qpos[address] = model.qpos0[address] + share * shift
            mujoco.mj_kinematics(model, data)
            mujoco.mj_comPos(model, data)
            for (body, anchor), point, jacobian in zip(ends, points, jacobians, strict=True):
                point[:] = data.xpos[body] + data.xmat[body].reshape(3, 3) @ anchor
                mujoco.mj_jac(model, data, jacobian, None, point, body)
            gap, slope = points[0] - points[1], (jacobians[0] - jacobians[1])[:, dofs]
            data.qpos[angles] -= np.linalg.lstsq(slope, gap, rcond=None)[0]
        if np.linalg.norm(gap) > _LOOP_GAP_M:
            return [0.0] * len(passive)
        moved.append(data.qpos[angles] - model.qpos0[angles])
    return [_ratio(travel, column) for column in np.transpose(moved)]
