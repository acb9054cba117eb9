"""The reader of Isaac Lab's IO descriptors."""

from typing import Any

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
    with_processing,
)


class IsaacDescriptorReader(ExportReader):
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
            action = action_for(stated["full_path"])
            if action["kind"] == "joint_switch":
                raise UnstatedError("it does not give the poses of its gripper")
            # A scale that differs by joint is written once for term simulated robot.
            numbers = {key: compact(compact(stated[key])) for key in ("scale", "offset")}
            clip = target_clip(stated.get("clip"))
            actions.append(action | numbers | {"joints": self._subset(stated), "target_clip": clip})
        return actions

    def observations(self) -> list[Data]:
        """Return the terms of the `policy` observation group, in order."""
        terms = self.data["observations"]["policy"]
        return [
            with_processing(self._term(term), term.get("overloads") or {}, True) for term in terms
        ]

    def _term(self, stated: Data) -> Data:
        name = builtin_name(stated["full_path"])
        if (stated.get("extras") or {}).get("modifiers"):
            raise UnstatedError(f"its term '{name}' has modifiers")
        if name != "generated_commands":
            return term_for(name, self._subset(stated))
        if stated["shape"] not in ([3], [7]):
            raise UnstatedError(f"its command of shape {stated['shape']} is not understood")
        return {"term": "velocity_command"} if stated["shape"] == [3] else POSE_COMMAND

    def _subset(self, stated: Data) -> Any:
        names = stated.get("joint_names")
        return None if names == self.context.joints else names

    def _by_name(self, key: str) -> Data:
        values = dict(zip(self.joints(), self._robot[key], strict=True))
        return {name: values[name] for name in self.context.joints}
