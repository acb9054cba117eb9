"""Loads the deployment's policy, and checks whether another bundle can be swapped in for it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from sim2real_ros.config.command_channels import GAIN_TOLERANCE
from sim2real_ros.config.driver_joints import fixed_joints
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.profile import ControlProfile
from sim2real_ros.config.required_inputs import find_required_inputs
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import resolve_path
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.actions import JointAction, ToolIncrement
from sim2real_ros.policy.bundle import DESCRIPTION_FILE, MODEL_FILE, Bundle, default_pose_problem
from sim2real_ros.policy.layout import Layout
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.policy.network import Network
from sim2real_ros.residual.section import ResidualSection
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import as_goal
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.tasks.bounds import CommandBounds

_RESTART_ADVICE = "Restart the graph with it as the deployment's policy."
# Default bounds on a residual action, in the policy's units. A policy pulls the tool back to its
# goal, so sideways the residual must be able to outweigh it. A switch, like a gripper's, gets none.
_TOOL_BOUNDS = {"x": 1.2, "y": 1.2, "z": 0.4, "rx": 0.15, "ry": 0.15, "rz": 0.15}
_JOINT_BOUND = 0.2


def load_initial_policy(loaded: LoadedDeployment) -> DeployedPolicy:
    """Load the deployment's own policy on its chosen inference engine."""
    bundle, model, deployment = loaded.bundle, loaded.model, loaded.deployment
    session = Network(bundle, engine=loaded.engine).session
    policy = LoadedPolicy(bundle, model, session, deployment.limits.force)
    bounds = action_bounds(bundle.layout, deployment.residual)
    commands = CommandBounds(bundle, model, loaded.limits.floating)
    initial = DeployedPolicy(
        policy, model, model.joints, loaded.profile, loaded.required_inputs, bounds, commands
    )
    initial.proven = True
    return initial


def load_candidate(loaded: LoadedDeployment, bundle: Bundle, session: Any = None) -> DeployedPolicy:
    """Load a bundle for a swap. `session` is its model, if that is already open.

    Raises:
        InputError: The running graph, its guard or its drivers cannot take the bundle.
    """
    deployment, joints = loaded.deployment, loaded.model.joints
    _require_same_joints(bundle, joints)
    robot = deployment.robot
    model = bundle.layout.model(loaded.model.file, robot.tool, robot.imu_mount)
    if problem := default_pose_problem(bundle, model):
        raise InputError(f"{bundle.source}: {problem}")
    profile = _with_driver_gains(loaded, bundle, ControlProfile.from_bundle(bundle, joints))
    _require_same_control(loaded, bundle, profile.servo, model)
    try:
        required = find_required_inputs(
            loaded.path, deployment, bundle, loaded.model, loaded.limits.floating
        )
        loaded.limits_for(profile)
    except InputError as error:
        raise InputError(f"{bundle.source}: does not suit the deployment. {error}") from None
    policy = LoadedPolicy(bundle, model, session, deployment.limits.force)
    bounds = action_bounds(bundle.layout, deployment.residual)
    commands = CommandBounds(bundle, model, loaded.limits.floating)
    candidate = DeployedPolicy(policy, model, joints, profile, required, bounds, commands)
    candidate.origin = bundle.fingerprint
    candidate.profile_key = "" if profile.key == loaded.profile.key else profile.key
    return candidate


def allowed_folder(loaded: LoadedDeployment, name: str) -> Path:
    """Resolve a bundle's path, and raise InputError if it leads outside `policy_dirs`."""
    deployment = loaded.deployment
    if not name.strip() or "\0" in name:
        raise InputError(f"{name!r} is no path. Give the folder of a bundle.")
    try:
        folder = resolve_path(name, loaded.path.parent)
    except ValueError as error:
        raise InputError(f"{name}: {error}.") from None
    if folder == deployment.policy:
        return folder
    roots = [deployment.policy.parent] if deployment.policy_dirs is None else deployment.policy_dirs
    for path in (folder, resolve_path(DESCRIPTION_FILE, folder), resolve_path(MODEL_FILE, folder)):
        if not any(map(path.is_relative_to, roots)):
            raise InputError(
                f"{name}: it leads to {path}, outside policy_dirs "
                f"({', '.join(map(str, roots)) or 'none'}). Copy the bundle below one of them."
            )
    return folder


def check_at_rest(policy: DeployedPolicy) -> None:
    """Step once in the default pose, at the goal. Raise InputError if the output is not finite."""
    home, model = policy.profile.servo.home, policy.model
    observation = RobotObservation(JointSample(0, home, np.zeros_like(home), np.zeros_like(home)))
    if len(model.tool_candidates) == 1:
        observation = observation.with_goal(as_goal(model.tool_pose(policy.bundle.servo.home)))
    if not policy.step(observation).targets.finite:
        raise InputError(
            f"{policy.bundle.graph_path}: its output is not finite (NaN or infinity) in its own "
            "default pose. Check the training and the export."
        )
    policy.reset(home)


def action_bounds(layout: Layout, residual: ResidualSection | None) -> Vector:
    """Return the most that a residual may add to each of the policy's outputs.

    A stated list of bounds that does not fit a swapped-in policy gives zeros.
    """
    stated = residual.max_action if residual else 0.0
    if stated is not None:
        fits = not isinstance(stated, list) or len(stated) == layout.action_size
        return np.zeros(layout.action_size) + (stated if fits else 0.0)
    return np.concatenate(
        [
            [_TOOL_BOUNDS[axis] for axis in action.axes]
            if isinstance(action, ToolIncrement)
            else [_JOINT_BOUND * isinstance(action, JointAction)] * action.size(layout.joints)
            for action in layout.action
        ]
    )


def _require_same_joints(bundle: Bundle, joints: tuple[str, ...]) -> None:
    extra = [name for name in bundle.layout.joints if name not in joints]
    absent = [name for name in joints if name not in bundle.layout.joints]
    if extra or absent:
        mismatch = f"has the joint '{extra[0]}'" if extra else f"lacks the joint '{absent[0]}'"
        raise InputError(
            f"{bundle.source}: it {mismatch}, and so is for another robot than the live policy. "
            f"Give a bundle for these joints, in any order: {', '.join(joints)}."
        )


def _require_same_control(
    loaded: LoadedDeployment, bundle: Bundle, servo: Servo, model: RobotModel
) -> None:
    """Refuse what only a restart can change: control modes, gravity compensation and the tool."""
    current = loaded.profile.servo
    for name, mode, before in zip(loaded.model.joints, servo.modes, current.modes, strict=True):
        if mode != before:
            raise InputError(
                f"{bundle.source}: it commands '{name}' by {mode}, and the graph does by "
                f"{before}. {_RESTART_ADVICE}"
            )
    if servo.gravity_compensation != current.gravity_compensation:
        raise InputError(
            f"{bundle.source}: its gains.gravity_compensation is not the live policy's, and no "
            f"command changes that in the driver. {_RESTART_ADVICE}"
        )
    needed = fixed_joints(loaded.deployment, bundle.layout, model).keys()
    for name in sorted(needed - loaded.joint_mapping.fixed.keys()):
        raise InputError(
            f"{bundle.source}: it needs '{name}' to stand still, which the guard is not watching. "
            f"{_RESTART_ADVICE}"
        )
    if loaded.task.handles_part:
        tool = loaded.model.tool_pose(servo.home)
        if not model.tool_pose(bundle.servo.home).isApprox(tool, 1e-6):
            raise InputError(f"{bundle.source}: its tool is not the task's. {_RESTART_ADVICE}")


def _with_driver_gains(
    loaded: LoadedDeployment, bundle: Bundle, profile: ControlProfile
) -> ControlProfile:
    """Keep the driver's gains where commands carry none, and refuse a bundle that needs others."""
    gains = {key: getattr(profile.servo, key).copy() for key in ("stiffness", "damping")}
    for channel in loaded.channels:
        if channel.field == "all":
            continue
        acting = {"position": list(gains), "velocity": ["damping"]}.get(channel.field, [])
        for key, values in gains.items():
            asked = values[channel.indices]
            fixed = getattr(loaded.profile.servo, key)[channel.indices]
            differs = ~np.isclose(asked, fixed, rtol=GAIN_TOLERANCE)
            if key in acting and differs.any():
                joint = differs.argmax()
                raise InputError(
                    f"{bundle.source}: its {key} for '{channel.names[joint]}' is {asked[joint]:g}, "
                    f"not {fixed[joint]:g}, and {channel.settings.topic} carries no gains. Use "
                    "the impedance interface, or set the driver's gains and restart the graph."
                )
            values[channel.indices] = fixed
    return replace(profile, servo=replace(profile.servo, **gains))
