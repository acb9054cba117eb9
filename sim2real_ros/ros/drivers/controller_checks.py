"""Compares what a ros2_control controller says of itself with its entry of `robot.command`."""

from collections.abc import Mapping
from typing import Any

from sim2real_ros.config.command_channels import CommandChannel

# The parameters of a controller that `settings_problem` reads.
PARAMETERS = ("joint", "joints", "interface_name", "allow_partial_joints_goal")
_STANDARD_FIELDS = ("position", "velocity", "effort")


def settings_problem(
    controller: str, parameters: Mapping[str, Any], channel: CommandChannel, topic: str
) -> str | None:
    """Explain why the controller would misread or drop the commands, or return None.

    ros2_control's controllers are known by `interface_name` or `allow_partial_joints_goal`. Another
    driver may share its `joints` among several topics, so only their order is checked.

    Args:
        controller: The name of the controller's node.
        parameters: Those of `PARAMETERS` that it has.
        channel: The entry that commands it.
        topic: Its topic, as the entry spells it.
    """
    settings = channel.settings
    if settings.is_gripper_action and (joint := parameters.get("joint")):
        return _missing_joint_problem(controller, [str(joint)], channel.names, partial=False)
    joints = parameters.get("joints")
    if not (joints and isinstance(joints, list)):
        return None
    if settings.interface == "trajectory":
        partial = parameters.get("allow_partial_joints_goal")
        if partial is None:
            return None
        return _missing_joint_problem(controller, joints, channel.names, partial)
    if settings.interface != "forward" and not settings.topics:
        return None
    fields = {name: field for field, name in (settings.topics or {}).items()}
    sent, taken = fields.get(topic, channel.field), parameters.get("interface_name")
    if taken in _STANDARD_FIELDS and taken != sent:
        return (
            f"{controller} takes each value as a joint's {taken}, but it would be sent the {sent}. "
            f"Give robot.command the topic of a {sent} controller."
        )
    if joints != channel.names and sorted(joints) == sorted(channel.names):
        return (
            f"{controller} has its joints in another order. "
            f"In robot.command, set joints: [{', '.join(joints)}]."
        )
    if taken is None:
        return None
    return _missing_joint_problem(controller, joints, channel.names, partial=False)


def _missing_joint_problem(
    controller: str, joints: list[str], sent: list[str], partial: bool
) -> str | None:
    """If `partial`, the controller accepts a command for only some of its joints."""
    if lacking := [name for name in sent if name not in joints]:
        return (
            f"{controller} has no joint {', '.join(lacking)}; it has {', '.join(joints)}. "
            "Correct the joints of robot.command, or the controller's."
        )
    if not partial and (extra := [name for name in joints if name not in sent]):
        return (
            f"{controller} also needs a command for {', '.join(extra)}, and would get none. "
            "Take that out of the controller's 'joints'."
        )
    return None
