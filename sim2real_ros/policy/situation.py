"""Everything that an observation term may read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pinocchio as pin

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.robot.base_motion import BaseMotion, motion_at_frame
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Vector


@snapshot_state("policy_history")
@dataclass
class PolicyHistory:
    """What a policy has done since its reset.

    Attributes:
        actions: Its last few actions after clipping, newest first.
        raw_actions: The same actions before clipping.
        targets: Each joint's last target: a position, velocity or effort, as its mode says.
        step: The number of steps that it has taken.
        outputs: The graph's outputs of the previous step, by name.
        term_memories: Each term that keeps state, with that state.
    """

    actions: list[Vector]
    raw_actions: list[Vector]
    targets: Vector
    step: int = 0
    outputs: Mapping[str, Vector] = field(default_factory=dict)
    term_memories: list[tuple[object, dict[str, Any]]] = field(default_factory=list)

    def memory(self, term: object) -> dict[str, Any]:
        """Return the state of that very term. Two equal terms do not share it."""
        for owner, memory in self.term_memories:
            if owner is term:
                return memory
        self.term_memories.append((term, {}))
        return self.term_memories[-1][1]


@dataclass
class Situation:
    """The argument of an observation term: the robot's state and the policy's history at a tick.

    Attributes:
        senses: The sensors' values and the commands.
        past: What the policy has done since its reset.
        model: The robot, with the joints in the bundle's order.
        default_position: The bundle's default joint positions, in rad.
        period: The time between the policy's steps, in s.
        outputs_now: The graph's outputs for this step, for terms with `reads_current_outputs`.
        array_sizes: How many values each array sensor must have, by its name.
    """

    senses: RobotObservation
    past: PolicyHistory
    model: RobotModel
    default_position: Vector
    period: float
    outputs_now: Mapping[str, Vector] = field(default_factory=dict)
    array_sizes: Mapping[str, int] = field(default_factory=dict)
    _base_by_frame: dict[str, BaseMotion] = field(default_factory=dict)

    def memory(self, term: object) -> dict[str, Any]:
        """Return a dictionary for the term's own state, which is empty after each reset."""
        return self.past.memory(term)

    def motion(self, frame: str | None) -> tuple[pin.SE3, pin.Motion]:
        """Return a frame's pose in the root frame and its twist in its own axes. None: the tool."""
        return self.model.motion(frame or self.model.tool, self.senses.joints)

    def base_at(self, frame: str) -> BaseMotion:
        """Return the motion that a sensor fixed in `frame` would measure, in that frame's axes."""
        if frame not in self._base_by_frame:
            senses = self.senses
            motion = motion_at_frame(self.model, frame, senses.base, senses.joints)
            self._base_by_frame[frame] = motion
        return self._base_by_frame[frame]

    def indices(self, joints: Sequence[str] | None) -> list[int] | slice:
        """Return the indices of the named joints in a joint vector. None selects all joints."""
        if joints is None:
            return slice(None)
        known = self.model.joints
        if unknown := [name for name in joints if name not in known]:
            raise InputError(f"unknown joint '{unknown[0]}'. {suggest(unknown[0], known)}")
        return [known.index(name) for name in joints]
