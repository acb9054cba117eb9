"""Isaac Lab's IO descriptors, which state the joints' order."""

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
    @property
    def _robot(self) -> Data:
        return self.data["articulations"]["robot"]

    def rate(self) -> float:
        return round(1 / self.data["scene"]["dt"], 6)

    def joints(self) -> list[str]:
        return self._robot["joint_names"]

    def default_position(self) -> Data:
        return self._by_name("default_joint_pos")

    def gains(self) -> Data:
        gains = {key: self._by_name(f"default_joint_{key}") for key in ("stiffness", "damping")}
        if not any(value for each in gains.values() for value in each.values()):
            raise UnstatedError("its gains are all zero, as they are for an explicit actuator")
        return gains

    def action(self) -> list[Data]:
        actions = []
        for stated in self.data["actions"]:
            action = action_for(stated["full_path"])
            if action["kind"] == "joint_switch":
                raise UnstatedError("it does not give the poses of its gripper")
            # A scale that differs by joint is written once for each simulated robot.
            numbers = {key: compact(compact(stated[key])) for key in ("scale", "offset")}
            own = {"joints": self._subset(stated), "target_clip": target_clip(stated.get("clip"))}
            actions.append(action | numbers | own)
        return actions

    def observations(self) -> list[Data]:
        terms = self.data["observations"]["policy"]
        return [
            with_processing(self._term(each), each.get("overloads") or {}, True) for each in terms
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
