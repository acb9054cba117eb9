"""Runs a bundle on a trace's sensor readings, and compares each stage with what was recorded."""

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
    """The values that a bundle computes and those that its trace holds, each with a row a step."""

    computed: Vector
    recorded: Vector

    @property
    def error(self) -> float:
        """The largest absolute difference; infinite if a value is NaN."""
        gaps = np.abs(self.computed - self.recorded)
        return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0.0))

    def first_step_over(self, tolerance: float) -> int:
        """Return the first step with a difference beyond the tolerance."""
        gaps = np.abs(self.computed - self.recorded).reshape(len(self.computed), -1)
        return int(np.argmin((gaps <= tolerance).all(axis=1)))


@dataclass(frozen=True)
class PlacedTerm:
    """An observation term, its `index` in the input `group`, and its (frames, size) `columns`."""

    group: str
    index: int
    term: Term
    columns: Any


class TraceReplay:
    """The result of running a bundle over a whole trace. `network` saves loading its graph again.

    The recorded actions are fed back, not the computed ones, so that a mistake in one term does not
    spread to the others.

    Attributes:
        inputs: The comparison of each graph input that the trace has.
        terms: The observation terms of those inputs.
        action: The comparison of the graph's output.
        targets: The comparison of the joint targets, with a column for each of `driven_joints`.
    """

    def __init__(
        self, bundle: Bundle, robot: RobotFile, trace: Trace, network: Network | None = None
    ) -> None:
        self.bundle, self.robot, self.trace = bundle, robot, trace
        layout = bundle.layout
        self.model = layout.model(robot)
        policy = LoadedPolicy(bundle, self.model, network.session if network else None)
        self.network = policy.network
        observations = trace.observations(bundle, self.model)
        actions = trace.rows("action", layout.action_size)
        policy.reset(observations[0].joints.position)
        steps = [policy.step(*pair) for pair in zip(observations, actions, strict=True)]
        self.inputs: dict[str, Comparison] = {}
        for group in layout.groups:
            if group == MAIN_INPUT or group in trace.arrays:
                computed = np.array([step.inputs[group].ravel() for step in steps])
                recorded = trace.rows("obs" if group == MAIN_INPUT else group, computed.shape[1])
                self.inputs[group] = Comparison(computed, recorded)
        self.terms = [
            PlacedTerm(group, index, stack.terms[index], columns)
            for group, stack in policy.observation_builder.stacks.items()
            for index, columns in enumerate(stack.columns())
            if group in self.inputs
        ]
        raw = np.array([step.output for step in steps])
        clipped = np.array([policy.observation_builder.action_map.clip(row) for row in raw])
        # Some recorders take the action before its clip, and some after.
        pairs = Comparison(raw, actions), Comparison(clipped, actions)
        self.action = min(pairs, key=lambda pair: pair.error)
        self.driven_joints = driven = [
            name
            for action in layout.action
            for name in action.joints or layout.joints
            if not isinstance(action, ToolIncrement) and "joint_targets" in trace.arrays
        ]
        targets = np.array([step.mapped.targets for step in steps])
        targets = targets[:, [layout.joints.index(name) for name in driven]]
        recorded = trace.by_joint("joint_targets", driven) if driven else targets
        self.targets = Comparison(targets, recorded)

    @property
    def max_error(self) -> float:
        """The largest difference in any input, the action or the targets."""
        return max(pair.error for pair in (*self.inputs.values(), self.action, self.targets))

    def compare_term(self, placed: PlacedTerm) -> Comparison:
        """Return one term's values, (steps, frames, size)."""
        pair = self.inputs[placed.group]
        return Comparison(pair.computed[:, placed.columns], pair.recorded[:, placed.columns])

    def with_changes(self, trace: Trace | None = None, **changes: Any) -> "TraceReplay | None":
        """Replay again with another trace, or with keys of the layout changed; None if invalid."""
        layout = self.bundle.layout.model_copy(update=changes)
        try:
            bundle = replace(self.bundle, layout=layout, servo=layout.servo(self.bundle.source))
            return TraceReplay(bundle, self.robot, trace or self.trace, self.network)
        except InputError:
            return None

    def with_term(self, placed: PlacedTerm, term: Term) -> "TraceReplay | None":
        """Replay again with one term replaced; None if that is invalid."""
        layout = self.bundle.layout
        terms = list(layout.groups[placed.group].observations)
        terms[placed.index] = term
        if placed.group == MAIN_INPUT:
            return self.with_changes(observations=terms)
        group = layout.inputs[placed.group].model_copy(update={"observations": terms})
        return self.with_changes(inputs=layout.inputs | {placed.group: group})
