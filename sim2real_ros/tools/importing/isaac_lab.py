"""Readers of what Isaac Lab saves: its IO descriptors, env.yaml and agent.yaml."""

import itertools
import re
from typing import Any

import numpy as np

from sim2real_ros.policy.commands import quaternion_from_rpy
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.tools.importing import reader
from sim2real_ros.tools.importing.reader import Data, UnstatedError, compact, with_processing

# The bundle's equivalents of Isaac Lab's built-in observation functions and action classes.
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
_POSE_COMMAND = {"term": "goal_pose", "form": "wxyz"}
_ACTIONS: dict[str, Data] = {
    "JointPositionAction": {"kind": "joint_position"},
    "RelativeJointPositionAction": {"kind": "joint_position", "adds_to": "measured"},
    "JointVelocityAction": {"kind": "joint_velocity"},
    "JointEffortAction": {"kind": "joint_effort"},
    "BinaryJointPositionAction": {"kind": "joint_switch"},
}
# A repeated group, or many repeats, could take exponential time to match.
_SLOW_PATTERN = re.compile(r"\)[*+{]|([*+{].*){5}|(\?.*){9}")


class IsaacDescriptorReader(reader.ExportReader):
    """Reads an `*IO_descriptors.yaml`, which unlike env.yaml states the joints' order."""

    @property
    def _robot(self) -> Data:
        return self.data["articulations"]["robot"]

    def rate(self) -> float:
        """Return the control rate, in Hz."""
        return round(1 / self.data["scene"]["dt"], 6)

    def joints(self) -> list[str]:
        """Return the joint names, in the policy's order."""
        return self._robot["joint_names"]

    def default_position(self) -> Data:
        """Return the default joint positions, by name."""
        return self._by_name("default_joint_pos")

    def gains(self) -> Data:
        """Return the stiffness and damping, by joint name."""
        gains = {key: self._by_name(f"default_joint_{key}") for key in ("stiffness", "damping")}
        if not any(value for by_joint in gains.values() for value in by_joint.values()):
            raise UnstatedError("its gains are all zero, as they are for an explicit actuator")
        return gains

    def action(self) -> list[Data]:
        """Return the action terms, in the order of the network's outputs."""
        actions = []
        for stated in self.data["actions"]:
            action = _action_for(stated["full_path"])
            if action["kind"] == "joint_switch":
                raise UnstatedError("it does not give the poses of its gripper")
            # A scale that differs by joint is written once for each simulated robot.
            numbers = {key: compact(compact(stated[key])) for key in ("scale", "offset")}
            clip = reader.target_clip(stated.get("clip"))
            actions.append(action | numbers | {"joints": self._subset(stated), "target_clip": clip})
        return actions

    def observations(self) -> list[Data]:
        """Return the terms of the `policy` observation group, in order."""
        return [
            with_processing(self._term(term), term.get("overloads") or {}, clip_first=True)
            for term in self.data["observations"]["policy"]
        ]

    def _term(self, stated: Data) -> Data:
        name = _builtin_name(stated["full_path"])
        if (stated.get("extras") or {}).get("modifiers"):
            raise UnstatedError(f"its term '{name}' has modifiers")
        if name != "generated_commands":
            return _term_for(name, self._subset(stated))
        if stated["shape"] not in ([3], [7]):
            raise UnstatedError(f"its command of shape {stated['shape']} is not understood")
        return {"term": "velocity_command"} if stated["shape"] == [3] else _POSE_COMMAND

    def _subset(self, stated: Data) -> Any:
        names = stated.get("joint_names")
        return None if names == self.context.joints else names

    def _by_name(self, key: str) -> Data:
        values = dict(zip(self.joints(), self._robot[key], strict=True))
        return {name: values[name] for name in self.context.joints}


class IsaacEnvReader(reader.ExportReader):
    """Reads env.yaml, which selects joints by regular expression and does not state their order."""

    @property
    def _robot(self) -> Data:
        return self.data["scene"].get("robot") or self.data.get("robot") or self.data["robot_cfg"]

    def rate(self) -> float:
        """Return the control rate, in Hz."""
        # mjlab writes a file of this name too, with its step one level down.
        step = self.data["sim"].get("dt") or self.data["sim"]["mujoco"]["timestep"]
        return round(1 / (step * self.data["decimation"]), 6)

    def joints(self) -> list[str]:
        """Raise UnstatedError, which says where to find the joints' order."""
        raise UnstatedError("it does not state their order. In Isaac Lab, print robot.joint_names")

    def default_position(self) -> Any:
        """Return the initial joint positions, in the policy's joint order."""
        return _expand(self._robot["init_state"]["joint_pos"], self.context.joints, 0.0)

    def gains(self) -> Data:
        """Return the actuators' stiffness and damping, in the policy's joint order."""
        joints = self.context.joints
        gains: Data = {}
        for key in ("stiffness", "damping"):
            by_joint: Data = {}
            for actuator in self._robot["actuators"].values():
                actuated = _matching(actuator["joint_names_expr"], joints)
                by_joint |= zip(actuated, _expand(actuator[key], actuated, None), strict=True)
            if absent := [name for name in joints if by_joint.get(name) is None]:
                raise UnstatedError(f"it gives no {key} for {', '.join(absent)}")
            gains[key] = compact([by_joint[name] for name in joints])
        return gains

    def action(self) -> list[Data]:
        """Return the action terms, in the order of the network's outputs."""
        if "actions" not in self.data:
            raise UnstatedError("a task of the direct workflow keeps its action in code")
        return [self._action(stated) for stated in self.data["actions"].values() if stated]

    def gravity_compensation(self) -> bool:
        """Return whether the robot was trained with gravity disabled."""
        physics = (self._robot.get("spawn") or {}).get("rigid_props") or {}
        return bool(physics.get("disable_gravity"))

    def goal_hemisphere(self) -> list[float] | None:
        """Return a quaternion (w, x, y, z) in whose hemisphere all training goals lay, if any."""
        command = self._command("UniformPoseCommand")
        if command is None or command.get("make_quat_unique"):
            return [1.0, 0.0, 0.0, 0.0] if command else None
        ranges = [command["ranges"][angle] for angle in ("roll", "pitch", "yaw")]
        middle = quaternion_from_rpy(np.mean(ranges, axis=1))
        grid = itertools.product(*(np.linspace(low, high, 5) for low, high in ranges))
        one_side = all(quaternion_from_rpy(np.array(rpy)) @ middle > -1e-6 for rpy in grid)
        return np.roll(middle, 1).round(9).tolist() if one_side else None

    def tool(self) -> str | None:
        """Return the link that the pose command moves, if the robot's model has it."""
        body = (self._command("UniformPoseCommand") or {}).get("body_name")
        if body and body not in self.context.robot.links:
            self.context.notes.append(f"The model has no '{body}'. Name the tool as 'tool'.")
            return None
        return body

    def commands(self) -> Data | None:
        """Return the ranges of the velocity and pose commands in training."""
        commands: Data = {}
        if walk := self._command("VelocityCommand"):
            ranges = walk.get("limit_ranges") or walk["ranges"]
            commands["velocity"] = reader.velocity_ranges(ranges)
        if pose := self._command("UniformPoseCommand"):
            ranges = {key.removeprefix("pos_"): ends for key, ends in pose["ranges"].items()}
            commands["pose"] = ranges | {"seconds": min(pose["resampling_time_range"][1], 600)}
        return commands or None

    def observations(self) -> list[Data]:
        """Return the terms of the `policy` observation group, in order."""
        if "observations" not in self.data:
            raise UnstatedError("a task of the direct workflow keeps its terms in code")
        group, terms = self.data["observations"]["policy"], []
        for stated in group.values():
            if isinstance(stated, dict) and "func" in stated:
                if group.get("history_length") is not None:
                    stated = stated | {"history_length": group["history_length"]}
                terms.append(with_processing(self._term(stated), stated, clip_first=True))
        return terms

    def _term(self, stated: Data) -> Data:
        name, parameters = _builtin_name(stated["func"]), stated.get("params") or {}
        if stated.get("modifiers") or parameters.get("action_name"):
            raise UnstatedError(f"its term '{name}' has modifiers, or picks one action")
        if name != "generated_commands":
            return _term_for(name, self._subset(parameters.get("asset_cfg") or {}))
        command = self.data["commands"][parameters["command_name"]]
        if command["class_type"].endswith("VelocityCommand"):
            return {"term": "velocity_command"}
        if command["class_type"].endswith("UniformPoseCommand"):
            return _POSE_COMMAND
        raise UnstatedError(f"its command {command['class_type']} is not understood")

    def _action(self, stated: Data) -> Data:
        action = _action_for(stated["class_type"]) | {"joints": self._subset(stated)}
        names = action["joints"] or self.context.joints
        if action["kind"] == "joint_switch":
            poses = {"negative": "close_command_expr", "otherwise": "open_command_expr"}
            return action | {key: _expand(stated[name], names, None) for key, name in poses.items()}
        action["scale"] = compact(_expand(stated["scale"], names, 1.0))
        if not (stated.get("use_default_offset") or stated.get("use_zero_offset")):
            action["offset"] = compact(_expand(stated["offset"], names, 0.0))
        if stated.get("clip"):
            pairs = _expand(stated["clip"], names, ("-inf", "inf"))
            action["target_clip"] = reader.target_clip(pairs)
        return action

    def _subset(self, stated: Data) -> list[str] | None:
        """Return the joints that a term or an action selects, or None for all in their order."""
        joints, patterns = self.context.joints, stated.get("joint_names")
        if patterns is None:
            ids = stated.get("joint_ids")
            return [joints[index] for index in ids] if isinstance(ids, list) else None
        patterns = [patterns] if isinstance(patterns, str) else patterns
        groups = [[pattern] for pattern in patterns] if stated.get("preserve_order") else [patterns]
        chosen = [name for group in groups for name in _matching(group, joints)]
        if not chosen:
            raise UnstatedError(f"none of the joints matches {patterns}")
        return None if chosen == joints else chosen

    def _command(self, suffix: str) -> Data | None:
        stated = filter(None, (self.data.get("commands") or {}).values())
        return next((item for item in stated if item.get("class_type", "").endswith(suffix)), None)


class AgentYamlReader(reader.ExportReader):
    """Reads the trainer's agent.yaml, whose clips act between the environment and the network."""

    def action_clip(self) -> float | None:
        """Return the bound on the network's outputs, if there is one."""
        return self._setting("clip_actions")

    def observation_clip(self) -> float | None:
        """Return the bound on the network's inputs, if there is one."""
        return self._setting("clip_observations")

    def _setting(self, key: str) -> Any:
        """Return a numeric setting, which rsl_rl has at the top, and rl_games further down."""
        value = self.data.get(key) or self.data.get("params", {}).get("env", {}).get(key)
        return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _builtin_name(path: str) -> str:
    """Return the last name in the Python path of one of Isaac Lab's own functions or classes.

    Any other path raises UnstatedError, since a user's function of that name could do anything.
    """
    if not re.match(r"(isaaclab|omni\.isaac\.lab)\.envs\.mdp\.", path):
        raise UnstatedError(f"it uses {path}, which is the task's own code")
    return re.split(r"[:.]", path)[-1]


def _term_for(name: str, joints: list[str] | None) -> Data:
    """Return the observation term for a function's name. `joints` of None means all."""
    if name in _BODY_TERMS:
        return {"term": _BODY_TERMS[name], "frame": BASE_LINK}
    if name in _JOINT_TERMS:
        return {"term": _JOINT_TERMS[name], "joints": joints}
    if name == "last_action":
        return {"term": name}
    raise UnstatedError(f"its term '{name}' is not understood")


def _action_for(path: str) -> Data:
    """Return the action term for the Python path of an action class."""
    name = _builtin_name(path)
    if name not in _ACTIONS:
        raise UnstatedError(f"its action {name} is not understood")
    return dict(_ACTIONS[name])


def _matching(patterns: list[str], names: list[str]) -> list[str]:
    for pattern in filter(_SLOW_PATTERN.search, patterns):
        raise UnstatedError(f"the pattern '{pattern}' repeats too much to be matched")
    return [name for name in names if any(re.fullmatch(pattern, name) for pattern in patterns)]


def _expand(stated: Any, names: list[str], default: Any) -> list[Any]:
    """Return a value for each name, from a single value or from one for each pattern."""
    if not isinstance(stated, dict):
        return [stated] * len(names)
    for key in (key for key in stated if not _matching([key], names)):
        raise UnstatedError(f"its '{key}' matches none of the joints, which must have its names")
    by_joint = {name: value for key, value in stated.items() for name in _matching([key], names)}
    return [by_joint.get(name, default) for name in names]
