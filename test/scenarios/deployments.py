"""Writes a robot's deployment and loads it with the real loader, and keeps the stated limits."""

import math
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from helpers import merged
from policies import linear, write, write_bundle, write_deployment

from scenarios.robots import ROBOTS
from sim2real_ros.config.loaded import load_deployment

ESTOP_TOPIC = "/estop"
RAIL_HEIGHT = 0.15  # m
FORCE_LIMIT = 40.0  # N
_NARROW_SPAN = 0.4  # rad to each side of the default pose
_SLOW_SHARE = 0.5  # of the URDF's speed limit
_ACCELERATION = 20.0  # rad/s^2
_WORKSPACE = ((0.45, -0.1, 0.15), (0.85, 0.35, 0.55))  # m; an arm's tool starts well inside

SETTINGS = {
    "estop": "inputs.estop names a button.",
    "calibrated": "robot.joints gives the driver's own names, signs and offsets.",
    "narrow_range": "limits.lower and limits.upper are well inside the URDF's range.",
    "low_speed": "limits.velocity is below the URDF's.",
    "acceleration": "limits.acceleration is stated, so that a stop brakes.",
    "workspace": "limits.workspace is a small box.",
    "rail": "The arm stands on a raised rail, which the driver reports and the policy ignores.",
    "stated_rail": "robot.joints gives the height of that rail.",
    "force": "limits.force is stated. With no wrench, it is estimated from the efforts.",
    "wrench": "robot.wrench names a wrist sensor.",
    "interpolate": "control.rate is the driver's, and commands are interpolated.",
}


@dataclass(frozen=True)
class StatedLimits:
    """What the URDF and the deployment say, in SI units. The oracle knows no other limit."""

    lower: np.ndarray
    upper: np.ndarray
    speed: np.ndarray
    acceleration: float
    effort: np.ndarray
    workspace: tuple | None
    force: float


@cache
def stated_limits(robot_name, settings):
    robot = ROBOTS[robot_name]
    home, span = robot.column("home"), robot.column("span")
    if "narrow_range" in settings:
        span = np.where(np.isfinite(span) & ~robot.column("grips"), _NARROW_SPAN, span)
    return StatedLimits(
        home - span,
        home + span,
        robot.column("speed") * (_SLOW_SHARE if "low_speed" in settings else 1.0),
        _ACCELERATION if "acceleration" in settings else math.inf,
        robot.column("effort"),
        _WORKSPACE if "workspace" in settings else None,
        FORCE_LIMIT if "force" in settings else math.inf,
    )


def calibration(robot, settings):
    """Return the driver's joint names, signs and offsets: model = sign * driver + offset."""
    index = np.arange(len(robot.joints))
    if "calibrated" not in settings:
        return robot.names, np.ones(len(index)), np.zeros(len(index))
    return [f"motor_{i}" for i in index], np.where(index % 2, -1.0, 1.0), 0.5 * (index % 3 == 1)


@cache
def load(robot_name, settings):
    """Return the loaded deployment. Raises InputError if the loader refuses it."""
    robot = ROBOTS[robot_name]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write(folder / "robot.urdf", robot.urdf("rail" in settings))
        count = len(robot.joints)
        graph = linear(np.zeros((count, count + 6 * robot.floating)))
        write_bundle(folder / "bundle", _bundle_spec(robot), graph, model)
        keys = {"robot": _robot_section(robot)}
        for setting in settings:
            keys = merged(keys, _keys_of(setting, robot, stated_limits(robot_name, settings)))
        return load_deployment(write_deployment(folder, model, **keys))


def _per_joint(robot, values):
    pairs = zip(robot.names, values.tolist(), strict=True)
    return {name: value for name, value in pairs if math.isfinite(value)}


def _bundle_spec(robot):
    gains = {key: _per_joint(robot, robot.column(key)) for key in ("stiffness", "damping")}
    return {
        "format": 1,
        "rate": robot.rate,
        "joints": robot.names,
        "default_position": _per_joint(robot, robot.column("home")),
        "gains": gains | {"gravity_compensation": robot.weightless},
        "observations": ["joint_position_relative", *["gyro", "velocity_command"] * robot.floating],
        "action": {"kind": f"joint_{robot.mode}", "scale": 1},
    }


def _robot_section(robot):
    command = {"interface": "impedance"} if robot.impedance else {"interface": "forward"}
    command |= {"joints": robot.names} | ({} if robot.impedance else {"field": robot.mode})
    if robot.mode == "effort":
        command["compensates_gravity"] = robot.weightless
    section = {"base": "floating" if robot.floating else "fixed", "command": command}
    return section | ({"tool": "tool"} if robot.kind == "arm" else {})


def _keys_of(setting, robot, limits):
    rows = zip(robot.names, *calibration(robot, ("calibrated",)), strict=True)
    joints = {
        joint: {"name": name, "sign": int(sign), "offset": float(offset)}
        for joint, name, sign, offset in rows
    }
    ends = {"lower": _per_joint(robot, limits.lower), "upper": _per_joint(robot, limits.upper)}
    box = {"lower": list(_WORKSPACE[0]), "upper": list(_WORKSPACE[1])}
    return {
        "estop": {"inputs": {"estop": ESTOP_TOPIC}},
        "calibrated": {"robot": {"joints": joints}},
        "narrow_range": {"limits": ends},
        "low_speed": {"limits": {"velocity": _per_joint(robot, limits.speed)}},
        "acceleration": {"limits": {"acceleration": _ACCELERATION}},
        "workspace": {"limits": {"workspace": box}},
        "rail": {},
        "stated_rail": {"robot": {"joints": {"rail": {"fixed_at": RAIL_HEIGHT}}}},
        "force": {"limits": {"force": FORCE_LIMIT}},
        "wrench": {"robot": {"wrench": "/wrench"}},
        "interpolate": {"control": {"rate": 100, "between": "interpolate"}},
    }[setting]
