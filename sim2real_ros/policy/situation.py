"""All that an observation term may look at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pinocchio as pin

from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.robot.base_motion import BaseMotion, motion_at_frame
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import Goal, JointSample, Pixels, Vector


@dataclass(frozen=True)
class RobotObservation:
    """The robot and its commands at one tick. `goal` is in the root frame, `image` is RGB."""

    joints: JointSample
    base: BaseMotion = field(default_factory=BaseMotion)
    velocity_command: Vector = field(default_factory=lambda: np.zeros(3))
    goal: Goal = field(default_factory=lambda: Goal(np.zeros(3), np.array([0.0, 0, 0, 1])))
    image: Pixels = field(default_factory=lambda: np.zeros((1, 1, 3), np.uint8))
    force: Vector = field(default_factory=lambda: np.zeros(3))

    # For every tick, where `dataclasses.replace` would take several times as long.
    def with_velocity_command(self, velocity: Vector) -> "RobotObservation":
        return RobotObservation(self.joints, self.base, velocity, self.goal, self.image, self.force)

    def with_robot_state(self, joints: JointSample, base: BaseMotion) -> "RobotObservation":
        return RobotObservation(
            joints, base, self.velocity_command, self.goal, self.image, self.force
        )


@dataclass
class PolicyHistory:
    """What the policy has done since its reset. Lists run from the newest back."""

    actions: list[Vector]
    raw_actions: list[Vector]
    targets: Vector
    step: int = 0
    outputs: Mapping[str, Vector] = field(default_factory=dict)
    term_memories: list[tuple[object, dict[str, Any]]] = field(default_factory=list)

    def memory(self, term: object) -> dict[str, Any]:
        for owner, memory in self.term_memories:
            if owner is term:
                return memory
        self.term_memories.append((term, {}))
        return self.term_memories[-1][1]


@dataclass
class Situation:
    """`outputs_now` holds the graph's outputs for this very step, for the terms that need them."""

    senses: RobotObservation
    past: PolicyHistory
    model: RobotModel
    default_position: Vector
    period: float
    outputs_now: Mapping[str, Vector] = field(default_factory=dict)
    _sensed: dict[str, BaseMotion] = field(default_factory=dict)

    def memory(self, term: object) -> dict[str, Any]:
        """A term's own state. It is empty after each reset."""
        return self.past.memory(term)

    def motion(self, frame: str | None) -> tuple[pin.SE3, pin.Motion]:
        """A frame's pose in the root frame, and its twist in its own axes. None is the tool."""
        return self.model.motion(frame or self.model.tool, self.senses.joints)

    def base_at(self, frame: str) -> BaseMotion:
        """The base's motion as a sensor in that frame has it, in its own axes."""
        if frame not in self._sensed:
            self._sensed[frame] = motion_at_frame(
                self.model, frame, self.senses.base, self.senses.joints
            )
        return self._sensed[frame]

    def indices(self, joints: Sequence[str] | None) -> list[int] | slice:
        """Where those joints are in a joint vector; None is all of them."""
        if joints is None:
            return slice(None)
        known = self.model.joints
        if unknown := [name for name in joints if name not in known]:
            raise InputError(f"unknown joint '{unknown[0]}'. {suggest(unknown[0], known)}")
        return [known.index(name) for name in joints]
