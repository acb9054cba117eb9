"""The reader of the metadata that mjlab puts in its ONNX files."""

from typing import Any

from sim2real_ros.tools.importing import reader
from sim2real_ros.tools.importing.reader import Data, UnstatedError, compact, with_processing

_TERMS = {
    "base_lin_vel": "base_velocity",
    "base_ang_vel": "gyro",
    "projected_gravity": "projected_gravity",
    # Relative, although its name does not say so.
    "joint_pos": "joint_position_relative",
    "joint_vel": "joint_velocity",
    "actions": "last_action",
}
_VELOCITY_COMMANDS = ("twist", "base_velocity")
_STEP_INPUT = "time_step"


class MjlabReader(reader.ExportReader):
    """Reads an ONNX model's metadata, whose values are comma-separated lists."""

    def joints(self) -> list[str]:
        """Return the joint names, in the policy's order."""
        return self._items("joint_names")

    def default_position(self) -> Any:
        """Return the default joint positions."""
        return self._numbers("default_joint_pos")

    def gains(self) -> Data:
        """Return the joints' stiffness and damping."""
        return {key: self._numbers(f"joint_{key}") for key in ("stiffness", "damping")}

    def action(self) -> Data:
        """Return the action, which in mjlab is always scaled joint positions."""
        return {"kind": "joint_position", "scale": self._numbers("action_scale")}

    def observations(self) -> list[Data]:
        """Return the observation terms, in order."""
        names = self._items("observation_names")
        if "observation_terms_scale" not in self.data:
            self.context.notes.append(
                "The metadata states no scale, clip or history for any term, so none has one. "
                "'check --trace' proves that."
            )
        keys = ("scale", "clip", "history_length")
        stated = {key: self._for_each_term(key, len(names)) for key in keys}
        terms = []
        for index, name in enumerate(names):
            settings = {key: stated[key][index] for key in keys}
            terms.append(with_processing(self._term(name), settings, clip_first=True))
        return terms

    def inputs(self) -> Data | None:
        """Return the step counter that a motion-tracking graph takes as a second input."""
        if _STEP_INPUT not in self.context.inputs:
            return None
        return {_STEP_INPUT: {"observations": ["step_count"]}}

    def reference(self) -> str | None:
        """Return the output with the joint positions of the motion clip, if there is one."""
        has_clip = _STEP_INPUT in self.context.inputs and "joint_pos" in self.context.outputs
        return "joint_pos" if has_clip else None

    def motion_term(self, name: str) -> Data:
        """Return a term of a motion-tracking policy, whose ONNX model must hold the motion clip."""
        if not self.reference():
            raise UnstatedError(f"its term '{name}' needs a motion clip, and the graph holds none")
        if name in ("command", "motion_command"):
            return {"term": "graph_output", "output": ["joint_pos", "joint_vel"], "step": "same"}
        if name != "motion_anchor_ori_b":
            raise UnstatedError(
                f"its term '{name}' needs the base's position, which nothing measures"
            )
        anchor = self.data["anchor_body_name"]
        row = self._items("body_names").index(anchor)
        term = {"term": "reference_rotation", "form": "6d_rows"}
        return term | {"output": "body_quat_w", "row": row, "frame": anchor}

    def _term(self, name: str) -> Data:
        if name in _TERMS:
            return {"term": _TERMS[name]}
        commands = self._items("command_names")
        if name == "command" and len(commands) == 1 and commands[0] in _VELOCITY_COMMANDS:
            return {"term": "velocity_command"}
        if name.startswith("motion_") or (name == "command" and commands == ["motion"]):
            return self.motion_term(name)
        raise UnstatedError(f"its term '{name}' is not understood")

    def _items(self, key: str) -> list[str]:
        return [word.strip() for word in self.data[key].split(",")]

    def _numbers(self, key: str) -> Any:
        exported, given = self.joints(), self.context.joints
        if exported != given and sorted(exported) == sorted(given):
            raise UnstatedError("the spec's joints are in another order than the export's")
        return compact([float(word) for word in self._items(key)])

    def _for_each_term(self, setting: str, count: int) -> list[Any]:
        """Return each term's setting. An entry is one number, or several joined by semicolons."""
        key = f"observation_terms_{setting}"
        if key not in self.data:
            return [None] * count
        entries = [[float(word) for word in entry.split(";")] for entry in self._items(key)]
        if len(entries) != count:
            raise UnstatedError(f"its {key} does not have one entry a term")
        if setting != "clip":
            return [compact(entry) for entry in entries]
        unbounded = [-float("inf"), float("inf")]
        return [
            None if ends == unbounded else [max(ends[0], -1e9), min(ends[1], 1e9)]
            for ends in entries
        ]
