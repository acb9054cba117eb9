"""The reader of Unitree's deploy.yaml, as written from Isaac Lab and from mjlab."""

import re
from typing import Any

from sim2real_ros.tools.importing import reader
from sim2real_ros.tools.importing.mjlab import MjlabReader
from sim2real_ros.tools.importing.reader import Data, UnstatedError, compact, with_processing

_TERMS = {
    "base_ang_vel": "gyro",
    "projected_gravity": "projected_gravity",
    "velocity_commands": "velocity_command",
    "keyboard_velocity_commands": "velocity_command",
    "joint_pos": "joint_position",
    "joint_pos_rel": "joint_position_relative",
    "joint_vel_rel": "joint_velocity",
    "last_action": "last_action",
}
_ACTIONS = {"JointPositionAction": "joint_position", "JointVelocityAction": "joint_velocity"}
_GROUP_FLAGS = ("scale_first", "use_gym_history")
# The motors of Unitree's quadrupeds, in the SDK's order, which their model files do not follow.
_LEGS = ("FR", "FL", "RR", "RL")
_QUADRUPED_MOTORS = [f"{leg}_{part}" for leg in _LEGS for part in ("hip", "thigh", "calf")]
_QUADRUPED_MOTORS += [f"{leg}_foot" for leg in _LEGS]


class UnitreeReader(reader.ExportReader):
    """Reads deploy.yaml, which lists gains by motor number and all else in the policy's order."""

    def rate(self) -> float:
        """Return the control rate, in Hz."""
        return round(1 / self.data["step_dt"], 6)

    def joints(self) -> list[str]:
        """Return the joint names in the policy's order, from the metadata or the motor numbers."""
        motors = self.data["joint_ids_map"]
        named = self.context.metadata.get("joint_names", "").split(",")
        if len(named) == len(motors) > 1:
            return named
        by_motor = self.context.robot.joints
        stems = {re.sub(r"_joint$", "", name): name for name in by_motor}
        if stems.keys() <= set(_QUADRUPED_MOTORS):
            by_motor = [stems[stem] for stem in _QUADRUPED_MOTORS if stem in stems]
        elif len(by_motor) == len(motors):
            self.context.notes.append(
                f"{self.path.name} numbers the motors and does not name them. They are taken to "
                f"be in the order of {self.context.robot.path.name}, as in Unitree's own models."
            )
        if len(by_motor) != len(motors):
            raise UnstatedError(
                f"it has {len(motors)} motors, and the model {len(by_motor)} joints. Name them in "
                "the policy's order, which is that of joint_ids_map"
            )
        # A robot with fewer joints than its siblings leaves gaps in the numbers.
        return [by_motor[sorted(motors).index(motor)] for motor in motors]

    def default_position(self) -> Any:
        """Return the default joint positions."""
        return self.data["default_joint_pos"]

    def gains(self) -> Data:
        """Return the stiffness and damping, in the policy's joint order."""
        motors, gains = self.data["joint_ids_map"], {}
        for key in ("stiffness", "damping"):
            listed = self.data[key]
            indices = motors if len(listed) > max(motors) else map(sorted(motors).index, motors)
            gains[key] = compact([listed[index] for index in indices])
        return gains

    def action(self) -> list[Data]:
        """Return the action terms, in the order of the network's outputs."""
        actions = []
        for name, stated in self.data["actions"].items():
            if name not in _ACTIONS:
                raise UnstatedError(f"its action '{name}' is not understood")
            scale, offset = stated.get("scale"), stated.get("offset")
            actions.append(
                {
                    "kind": _ACTIONS[name],
                    "joints": self._subset(stated.get("joint_ids")),
                    "scale": 1.0 if scale is None else compact(scale),
                    "offset": 0.0 if offset is None else compact(offset),
                    "target_clip": reader.target_clip(stated.get("clip")),
                }
            )
        return actions

    def commands(self) -> Data | None:
        """Return the ranges of the velocity command, if they are stated."""
        stated = (self.data.get("commands") or {}).get("base_velocity")
        return {"velocity": reader.velocity_ranges(stated["ranges"])} if stated else None

    def observations(self) -> list[Data]:
        """Return the observation terms of the graph's first input."""
        return next(iter(self._groups().values()))["observations"]

    def history(self) -> Data | None:
        """Return the history that all terms of the first input share, if they do."""
        return next(iter(self._groups().values())).get("history")

    def inputs(self) -> Data | None:
        """Return the observation groups of the graph's other inputs, by input name."""
        return dict(list(self._groups().items())[1:]) or None

    def _groups(self) -> dict[str, Data]:
        """Return the groups of terms. The file lists terms directly, or under each graph input."""
        stated = self.data["observations"]
        grouped = all(name in self.context.inputs for name in stated if name not in _GROUP_FLAGS)
        groups = stated if grouped else {"": stated}
        return {
            name: self._group(group) for name, group in groups.items() if name not in _GROUP_FLAGS
        }

    def _group(self, stated: Data) -> Data:
        clip_first = not stated.get("scale_first")
        terms = [
            with_processing(self._term(name, settings), settings, clip_first)
            for name, settings in stated.items()
            if name not in _GROUP_FLAGS
        ]
        by_frame = stated.get("use_gym_history")
        lengths = {term.get("history", 1) for term in terms}
        if len(lengths) > 1 and by_frame:
            raise UnstatedError("its history is by frame, but its terms' lengths differ")
        if len(lengths) > 1 or lengths == {1}:
            return {"observations": terms}
        history = {"length": lengths.pop(), "by": "frame" if by_frame else "term"}
        return {"observations": [term | {"history": None} for term in terms], "history": history}

    def _term(self, name: str, settings: Data) -> Data:
        parameters = settings.get("params") or {}
        if name == "gait_phase":
            self.context.notes.append(
                "The gait clock runs on at a zero command. If training stopped it, say so with "
                "the term's 'standing'."
            )
            return {"term": "gait_clock", "period": parameters["period"]}
        if name.startswith("motion_"):
            clip = MjlabReader(self.path, self.context.metadata, self.context)
            return clip.motion_term(name)
        if name not in _TERMS:
            raise UnstatedError(f"its term '{name}' is not understood")
        chosen = self._subset((parameters.get("asset_cfg") or {}).get("joint_ids"))
        return {"term": _TERMS[name], **({"joints": chosen} if chosen and "joint" in name else {})}

    def _subset(self, ids: Any) -> list[str] | None:
        if ids is None or ids == slice(None) or ids == []:
            return None
        joints = self.context.joints
        return joints[ids] if isinstance(ids, slice) else [joints[index] for index in ids]
