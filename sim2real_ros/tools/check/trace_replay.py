"""Running a bundle over a trace's sensors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.actions import ToolIncrement
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.loaded_policy import LoadedPolicy
from sim2real_ros.policy.network import Network
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.robot.description import RobotFile
from sim2real_ros.robot.signals import Vector
from sim2real_ros.tools.check.trace import Trace


@dataclass(frozen=True)
class Comparison:
    """What the bundle computes and what the trace holds, with one row a step."""

    computed: Vector
    recorded: Vector

    @property
    def error(self) -> float:
        gaps = np.abs(self.computed - self.recorded)
        return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0.0))

    def first_step_over(self, tolerance: float) -> int:
        gaps = np.abs(self.computed - self.recorded).reshape(len(self.computed), -1)
        return int(np.argmin((gaps <= tolerance).all(axis=1)))


@dataclass(frozen=True)
class PlacedTerm:
    """A term, and the (frames, size) columns that it fills in the input `group`."""

    group: str
    index: int
    term: Term
    columns: Any


class TraceReplay:
    """The trace's own actions are acted on, so that one mistake does not spread to other terms."""

    def __init__(
        self, bundle: Bundle, robot: RobotFile, trace: Trace, network: Network | None = None
    ) -> None:
        self.bundle, self.robot, self.trace = bundle, robot, trace
        layout = bundle.layout
        self.model = layout.model(robot)
        policy = LoadedPolicy(bundle, self.model, network and network.session)
        self.network = policy.network
        senses, actions = (
            trace.observations(bundle, self.model),
            trace.rows("action", layout.action_size),
        )
        policy.reset(senses[0].joints.position)
        steps = [policy.step(*pair) for pair in zip(senses, actions, strict=True)]
        self.inputs: dict[str, Comparison] = {}
        for group in layout.groups:
            ours = np.array([step.inputs[group].ravel() for step in steps])
            if group == MAIN_INPUT or group in trace.arrays:
                self.inputs[group] = Comparison(
                    ours, trace.rows("obs" if group == MAIN_INPUT else group, ours.shape[1])
                )
        self.terms = [
            PlacedTerm(group, index, stack.terms[index], columns)
            for group, stack in policy.observer.stacks.items()
            for index, columns in enumerate(stack.columns())
            if group in self.inputs
        ]
        raw = np.array([step.output for step in steps])
        # Recorders differ in which side of the raw clip they take the action from.
        clipped = np.array([policy.observer.action_map.clip(row) for row in raw])
        self.action = min(
            Comparison(raw, actions), Comparison(clipped, actions), key=lambda pair: pair.error
        )
        self.driven_joints = [
            name
            for action in layout.action
            for name in action.joints or layout.joints
            if not isinstance(action, ToolIncrement) and "joint_targets" in trace.arrays
        ]
        targets = np.array([step.demand.targets for step in steps])
        targets = targets[:, [layout.joints.index(name) for name in self.driven_joints]]
        recorded = (
            trace.by_joint("joint_targets", self.driven_joints) if self.driven_joints else targets
        )
        self.targets = Comparison(targets, recorded)

    @property
    def max_error(self) -> float:
        return max(pair.error for pair in (*self.inputs.values(), self.action, self.targets))

    def compare_term(self, placed: PlacedTerm) -> Comparison:
        """(steps, frames, size)"""
        pair = self.inputs[placed.group]
        return Comparison(pair.computed[:, placed.columns], pair.recorded[:, placed.columns])

    def with_changes(self, trace: Trace | None = None, **changes: Any) -> "TraceReplay | None":
        """With those keys of the layout changed; None if they then do not fit."""
        layout = self.bundle.layout.model_copy(update=changes)
        try:
            bundle = replace(self.bundle, layout=layout, servo=layout.servo(self.bundle.source))
            return TraceReplay(bundle, self.robot, trace or self.trace, self.network)
        except InputError:
            return None

    def with_term(self, placed: PlacedTerm, term: Term) -> "TraceReplay | None":
        layout = self.bundle.layout
        terms = list(layout.groups[placed.group].observations)
        terms[placed.index] = term
        if placed.group == MAIN_INPUT:
            return self.with_changes(observations=terms)
        group = layout.inputs[placed.group].model_copy(update={"observations": terms})
        return self.with_changes(inputs=layout.inputs | {placed.group: group})
