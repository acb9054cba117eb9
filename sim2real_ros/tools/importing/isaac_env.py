"""Readers of the env.yaml and agent.yaml that Isaac Lab saves with a training run."""

import itertools
import re
from typing import Any

import numpy as np

from sim2real_ros.policy.commands import quaternion_from_rpy
from sim2real_ros.tools.importing.isaac_terms import (
    POSE_COMMAND,
    action_for,
    builtin_name,
    term_for,
)
from sim2real_ros.tools.importing.reader import (
    Data,
    ExportReader,
    UnstatedError,
    compact,
    target_clip,
    velocity_ranges,
    with_processing,
)

_ANGLES = ("roll", "pitch", "yaw")
# A repeated group, or many repeats, could take exponential time to match.
_SLOW_PATTERN = re.compile(r"\)[*+{]|([*+{].*){5}|(\?.*){9}")


class IsaacEnvReader(ExportReader):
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
        ranges = [command["ranges"][angle] for angle in _ANGLES]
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
            commands["velocity"] = velocity_ranges(walk.get("limit_ranges") or walk["ranges"])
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
        name, parameters = builtin_name(stated["func"]), stated.get("params") or {}
        if stated.get("modifiers") or parameters.get("action_name"):
            raise UnstatedError(f"its term '{name}' has modifiers, or picks one action")
        if name != "generated_commands":
            return term_for(name, self._subset(parameters.get("asset_cfg") or {}))
        command = self.data["commands"][parameters["command_name"]]
        if command["class_type"].endswith("VelocityCommand"):
            return {"term": "velocity_command"}
        if command["class_type"].endswith("UniformPoseCommand"):
            return POSE_COMMAND
        raise UnstatedError(f"its command {command['class_type']} is not understood")

    def _action(self, stated: Data) -> Data:
        action = action_for(stated["class_type"]) | {"joints": self._subset(stated)}
        names = action["joints"] or self.context.joints
        if action["kind"] == "joint_switch":
            poses = {"negative": "close_command_expr", "otherwise": "open_command_expr"}
            return action | {key: _expand(stated[name], names, None) for key, name in poses.items()}
        action["scale"] = compact(_expand(stated["scale"], names, 1.0))
        if not (stated.get("use_default_offset") or stated.get("use_zero_offset")):
            action["offset"] = compact(_expand(stated["offset"], names, 0.0))
        if stated.get("clip"):
            action["target_clip"] = target_clip(_expand(stated["clip"], names, ("-inf", "inf")))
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


class AgentYamlReader(ExportReader):
    """Reads the trainer's agent.yaml, whose clips act between the environment and the network."""

    def action_clip(self) -> float | None:
        """Return the bound on the network's outputs, if there is one."""
        return self._setting("clip_actions")

    def observation_clip(self) -> float | None:
        """Return the bound on the network's inputs, if there is one."""
        return self._setting("clip_observations")

    def _setting(self, key: str) -> Any:
        """rsl_rl has it at the top, and rl_games further down."""
        value = self.data.get(key) or self.data.get("params", {}).get("env", {}).get(key)
        return value if isinstance(value, int | float) and not isinstance(value, bool) else None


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
