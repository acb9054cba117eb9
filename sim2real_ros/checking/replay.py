"""Running a bundle over a trace's sensors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sim2real_ros.checking.trace import Trace
from sim2real_ros.errors import InputError
from sim2real_ros.policy.actions import ToolIncrement
from sim2real_ros.policy.bundle import Bundle
from sim2real_ros.policy.layout import MAIN
from sim2real_ros.policy.network import Network
from sim2real_ros.policy.runner import Policy
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.robot.description import RobotFile
from sim2real_ros.robot.signals import Vector


@dataclass(frozen=True)
class Pair:
    """What the bundle computes and what the trace holds, with one row a step."""

    ours: Vector
    theirs: Vector

    @property
    def error(self) -> float:
        gaps = np.abs(self.ours - self.theirs)
        return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0.0))

    def first_step_over(self, tolerance: float) -> int:
        gaps = np.abs(self.ours - self.theirs).reshape(len(self.ours), -1)
        return int(np.argmin((gaps <= tolerance).all(axis=1)))


@dataclass(frozen=True)
class Placed:
    """A term, and the (frames, size) columns that it fills in the input `group`."""

    group: str
    index: int
    term: Term
    columns: Any


class Replay:
    """The trace's own actions are acted on, so that one mistake does not spread to other terms."""

    def __init__(
        self, bundle: Bundle, robot: RobotFile, trace: Trace, network: Network | None = None
    ) -> None:
        self.bundle, self.robot, self.trace = bundle, robot, trace
        layout = bundle.layout
        self.model = layout.model(robot)
        policy = Policy(bundle, self.model, network and network.session)
        self.network = policy.network
        senses, actions = trace.senses(bundle, self.model), trace.rows("action", layout.action_size)
        policy.reset(senses[0].joints.position)
        steps = [policy.step(*pair) for pair in zip(senses, actions, strict=True)]
        self.inputs: dict[str, Pair] = {}
        for group in layout.groups:
            ours = np.array([step.inputs[group].ravel() for step in steps])
            if group == MAIN or group in trace.arrays:
                self.inputs[group] = Pair(
                    ours, trace.rows("obs" if group == MAIN else group, ours.shape[1])
                )
        self.terms = [
            Placed(group, index, stack.terms[index], columns)
            for group, stack in policy.observer.stacks.items()
            for index, columns in enumerate(stack.columns())
            if group in self.inputs
        ]
        raw = np.array([step.output for step in steps])
        # Recorders differ in which side of the raw clip they take the action from.
        clipped = np.array([policy.observer.actions.clip(row) for row in raw])
        self.action = min(Pair(raw, actions), Pair(clipped, actions), key=lambda pair: pair.error)
        self.driven = [
            name
            for action in layout.action
            for name in action.joints or layout.joints
            if not isinstance(action, ToolIncrement) and "joint_targets" in trace.arrays
        ]
        targets = np.array([step.demand.targets for step in steps])
        targets = targets[:, [layout.joints.index(name) for name in self.driven]]
        recorded = trace.by_joint("joint_targets", self.driven) if self.driven else targets
        self.targets = Pair(targets, recorded)

    @property
    def max_error(self) -> float:
        return max(pair.error for pair in (*self.inputs.values(), self.action, self.targets))

    def of(self, placed: Placed) -> Pair:
        """(steps, frames, size)"""
        pair = self.inputs[placed.group]
        return Pair(pair.ours[:, placed.columns], pair.theirs[:, placed.columns])

    def varied(self, trace: Trace | None = None, **changes: Any) -> "Replay | None":
        """With those keys of the layout changed; None if they then do not fit."""
        layout = self.bundle.layout.model_copy(update=changes)
        try:
            bundle = replace(self.bundle, layout=layout, servo=layout.servo(self.bundle.source))
            return Replay(bundle, self.robot, trace or self.trace, self.network)
        except InputError:
            return None

    def with_term(self, placed: Placed, term: Term) -> "Replay | None":
        layout = self.bundle.layout
        terms = list(layout.groups[placed.group].observations)
        terms[placed.index] = term
        if placed.group == MAIN:
            return self.varied(observations=terms)
        group = layout.inputs[placed.group].model_copy(update={"observations": terms})
        return self.varied(inputs=layout.inputs | {placed.group: group})
