"""The registry of observation terms, and parsing a term's entry in `policy.yaml`."""

from typing import Annotated, Any, get_args

from pydantic import BeforeValidator, SerializeAsAny

from sim2real_ros.core import plugins
from sim2real_ros.core.errors import suggest
from sim2real_ros.policy.terms import array, body, clocks, feedback, image, joints, objects, tool
from sim2real_ros.policy.terms.base import Requirement, Term

BUILT_IN: dict[str, type[Term]] = {
    "joint_position": joints.JointPosition,
    "joint_position_relative": joints.JointPositionRelative,
    "joint_position_normalised": joints.JointPositionNormalised,
    "joint_position_error": joints.JointPositionError,
    "joint_velocity": joints.JointVelocity,
    "joint_effort": joints.JointEffort,
    "last_target": joints.LastTarget,
    "gyro": body.Gyro,
    "projected_gravity": body.ProjectedGravity,
    "base_velocity": body.BaseVelocity,
    "base_rotation": body.BaseRotation,
    "tool_position": tool.ToolPosition,
    "tool_rotation": tool.ToolRotation,
    "tool_pose": tool.ToolPose,
    "tool_linear_velocity": tool.ToolLinearVelocity,
    "tool_angular_velocity": tool.ToolAngularVelocity,
    "tool_force": tool.ToolForce,
    "goal_position": tool.GoalPosition,
    "goal_rotation": tool.GoalRotation,
    "goal_pose": tool.GoalPose,
    "tool_position_error": tool.ToolPositionError,
    "tool_rotation_error": tool.ToolRotationError,
    "object_position": objects.ObjectPosition,
    "object_rotation": objects.ObjectRotation,
    "object_pose": objects.ObjectPose,
    "velocity_command": clocks.VelocityCommand,
    "gait_clock": clocks.GaitClock,
    "step_count": clocks.StepCount,
    "first_step": clocks.FirstStep,
    "constant": clocks.Constant,
    "last_action": feedback.LastAction,
    "graph_output": feedback.GraphOutput,
    "reference_rotation": feedback.ReferenceRotation,
    "image": image.ImageTerm,
    "depth": image.DepthTerm,
    "array": array.ArrayTerm,
}


def parse_term(data: Any) -> Term:
    """Return the built-in or plug-in term that an entry names, or raise ValueError."""
    if isinstance(data, Term):
        return data
    data = {"term": data} if isinstance(data, str) else data
    name = data.get("term") if isinstance(data, dict) else None
    if not isinstance(name, str):
        raise ValueError("should name its term, as in {term: joint_velocity}")
    if name in BUILT_IN:
        return BUILT_IN[name].model_validate(data)
    installed = plugins.installed_names(plugins.TERM_GROUP)
    if name not in installed:
        hint = suggest(name, [*BUILT_IN, *installed])[:-1]
        raise ValueError(f"names an unknown term '{name}'. {hint}")
    kind = plugins.load_plugin(plugins.TERM_GROUP, name, Term)
    if unknown := [need for need in kind.needs if need not in get_args(Requirement)]:
        hint = suggest(unknown[0], get_args(Requirement))[:-1]
        raise ValueError(f"has the plug-in '{name}', whose needs name '{unknown[0]}'. {hint}")
    return kind.model_validate(data)


AnyTerm = Annotated[SerializeAsAny[Term], BeforeValidator(parse_term)]
