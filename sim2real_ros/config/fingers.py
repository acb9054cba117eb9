"""Deciding which of a deployment's joints grip, and so may be blocked by an object."""

from pathlib import Path

import numpy as np

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.robot.joint_roles import JointRoles
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Mask

_MAX_GRIPPER_FREEDOM = 2  # with more fingers that move on their own, an arm carries a hand


def find_fingers(
    path: Path,
    deployment: Deployment,
    profile: ControlProfile,
    model: RobotModel,
    roles: JointRoles,
    floating: bool,
    by_action: Mask,
) -> tuple[Mask, Mask]:
    """Return the joints of a simple gripper, and those of a hand.

    `by_action` marks the joints that a gripper action commands. `path` is the deployment's file.
    """
    groups = np.array([model.file.couplings.root(name) for name in model.joints])

    def with_coupled(joints: Mask) -> Mask:
        return np.isin(groups, groups[joints])

    found, simple = with_coupled(roles.fingers(floating)), model.fingers & (not floating)
    if (stated := deployment.limits.fingers) is not None:
        known = [*model.joints, *model.followers]
        for name in (name for name in stated if name not in known):
            raise InputError(
                f"{path}: limits.fingers has the unknown joint '{name}'. {suggest(name, known)}"
            )
        found = np.isin(groups, [model.file.couplings.root(name) for name in stated])
        simple &= found
    if len(set(groups[found])) <= _MAX_GRIPPER_FREEDOM and not found.all():
        simple |= found
    grips = with_coupled(((simple | profile.switched) & (not floating)) | by_action)
    return grips, with_coupled(found | profile.switched) & ~grips
