"""The bundle's equivalents of Isaac Lab's built-in observation functions and action classes."""

import re

from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.tools.importing.reader import Data, UnstatedError

_BODY_TERMS = {
    "base_lin_vel": "base_velocity",
    "base_ang_vel": "gyro",
    "projected_gravity": "projected_gravity",
}
_JOINT_TERMS = {
    "joint_pos": "joint_position",
    "joint_pos_rel": "joint_position_relative",
    "joint_vel": "joint_velocity",
    "joint_vel_rel": "joint_velocity",
    "joint_effort": "joint_effort",
}
POSE_COMMAND = {"term": "goal_pose", "form": "wxyz"}
_ACTIONS: dict[str, Data] = {
    "JointPositionAction": {"kind": "joint_position"},
    "RelativeJointPositionAction": {"kind": "joint_position", "adds_to": "measured"},
    "JointVelocityAction": {"kind": "joint_velocity"},
    "JointEffortAction": {"kind": "joint_effort"},
    "BinaryJointPositionAction": {"kind": "joint_switch"},
}


def builtin_name(path: str) -> str:
    """Return the last name in the Python path of one of Isaac Lab's own functions or classes.

    Any other path raises UnstatedError, since a user's function of that name could do anything.
    """
    if not re.match(r"(isaaclab|omni\.isaac\.lab)\.envs\.mdp\.", path):
        raise UnstatedError(f"it uses {path}, which is the task's own code")
    return re.split(r"[:.]", path)[-1]


def term_for(name: str, joints: list[str] | None) -> Data:
    """Return the observation term for a function's name. `joints` of None means all."""
    if name in _BODY_TERMS:
        return {"term": _BODY_TERMS[name], "frame": BASE_LINK}
    if name in _JOINT_TERMS:
        return {"term": _JOINT_TERMS[name], "joints": joints}
    if name == "last_action":
        return {"term": name}
    raise UnstatedError(f"its term '{name}' is not understood")


def action_for(path: str) -> Data:
    """Return the action term for the Python path of an action class."""
    if builtin_name(path) not in _ACTIONS:
        raise UnstatedError(f"its action {builtin_name(path)} is not understood")
    return dict(_ACTIONS[builtin_name(path)])
