"""Building a policy's inputs and applying its action, the same way in training and on the robot."""

from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.action_map import ActionMap, MappedAction
from sim2real_ros.policy.array_sizes import stated_array_sizes
from sim2real_ros.policy.declared_inputs import CheckedSituation, declared_inputs
from sim2real_ros.policy.layout import InputGroup, Layout
from sim2real_ros.policy.situation import PolicyHistory, Situation
from sim2real_ros.policy.terms import BUILT_IN
from sim2real_ros.policy.terms.base import Requirement, Term
from sim2real_ros.policy.terms.feedback import MAX_LAG
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector

Arrays = Mapping[str, Vector]
MAX_INPUT_VALUES = 50_000_000


@snapshot_state("term_stack")
class TermStack:
    """One input of the graph: the values of a group of terms, stacked with their history.

    Attributes:
        terms: The group's terms. They never change, but `PolicyHistory` refers to them.
    """

    terms: list[Term]
    _newest_cache: list[Vector] | None
    _input: Vector | None  # only where some term has a history
    _frame_size: int
    _shift_cache: NDArray[np.intp] | None

    def __init__(self, group: InputGroup) -> None:
        self.terms = group.observations
        self._history = group.history
        self._lengths = [term.history or group.history.length for term in self.terms]
        self._has_history = max(self._lengths) > 1
        self.reads_current_outputs = any(term.reads_current_outputs for term in self.terms)
        self._newest_cache = self._input = self._shift_cache = None
        self._frame_size = 0

    @property
    def newest(self) -> list[Vector]:
        """Each term's value at the last `push`."""
        return self._newest_cache or []

    def push(self, situation: Situation, declared: frozenset[Requirement]) -> Vector:
        """Evaluate the terms, add their values to the history, and return the input.

        The input is flat, unless it is one term with no history, which keeps its shape. A
        plug-in's term may read only its own `needs` and the `declared` inputs.
        """
        newest: list[Vector] = []
        self._newest_cache = newest
        for term in self.terms:
            built_in = term.term in BUILT_IN
            shown = situation if built_in else CheckedSituation(situation, term, declared)
            try:
                newest.append(term.value(shown))
            except InputError as error:
                raise InputError(f"in the term {term.term}, {error}") from None
        if self._lengths == [1]:
            # A plug-in may later change the array that it returned.
            return newest[0].copy() if newest[0].flags.writeable else newest[0]
        if not self._has_history:
            joined = np.concatenate(newest, axis=None)
            self._require_first_size(joined.size)
            return joined
        if self._input is None:
            self._input = self._first_input()
        if self._shift_cache is None:
            self._shift_cache = self._shift_indices(self._input.size)
        old_and_new = np.concatenate((self._input, *newest), axis=None)
        self._require_first_size(old_and_new.size - self._input.size)
        self._input = old_and_new.take(self._shift_cache)
        return self._input

    def columns(self) -> list[NDArray[np.intp]]:
        """Return the indices of each term's values in the input: (frames, size), oldest first."""
        sizes = [value.size for value in self.newest]
        step = 1 if self._history.order == "oldest_first" else -1
        starts = np.cumsum([0, *sizes])
        if self._history.by == "frame":
            frames = np.arange(starts[-1] * self._lengths[0]).reshape(self._lengths[0], -1)
            return [frames[::step, first:end] for first, end in pairwise(starts)]
        starts = np.cumsum([0, *np.multiply(sizes, self._lengths)])
        return [
            np.arange(*ends).reshape(length, -1)[::step]
            for ends, length in zip(pairwise(starts), self._lengths, strict=True)
        ]

    def _require_first_size(self, size: int) -> None:
        self._frame_size = self._frame_size or size
        if size != self._frame_size:
            raise InputError("a term has changed its size. Each must keep that of its first value.")

    def _first_input(self) -> Vector:
        """Return the history before the first push: copies of the first values, or zeros."""
        sizes = [value.size for value in self.newest]
        total = sum(size * length for size, length in zip(sizes, self._lengths, strict=True))
        if total > MAX_INPUT_VALUES:
            raise InputError(f"an input passes the limit of {MAX_INPUT_VALUES} values. Shorten it.")
        self._frame_size = sum(sizes)
        filled = np.zeros(total, np.result_type(*self.newest))
        for columns, value in zip(self.columns(), self.newest, strict=True):
            filled[columns] = value.ravel() if self._history.fill == "first" else 0.0
        return filled

    def _shift_indices(self, size: int) -> NDArray[np.intp]:
        """Return the indices that take the next input from the last one plus the new values."""
        indices = np.empty(size, np.intp)
        first_new = size
        for columns in self.columns():
            indices[columns[:-1]] = columns[1:]
            indices[columns[-1]] = first_new + np.arange(columns.shape[1])
            first_new += columns.shape[1]
        return indices


@snapshot_state("observation_builder")
class ObservationBuilder:
    """Builds a policy's graph inputs from its terms, and keeps the history that they depend on.

    Each step is one call of `observe` and then one of `apply_action`. It runs no graph itself.

    Attributes:
        past: The actions and targets since the last reset.
        stacks: The graph's inputs, by the name of their group of terms.
        array_sizes: How many values each array sensor has, by its name. The owner completes it.
    """

    past: PolicyHistory
    stacks: dict[str, TermStack]

    def __init__(self, layout: Layout, model: RobotModel, servo: Servo) -> None:
        self._layout, self._model, self._servo = layout, model, servo
        self.action_map = ActionMap(layout, model, servo.home)
        self._declared = declared_inputs(layout)
        self.array_sizes = stated_array_sizes(layout)
        self.reset(servo.home)

    def reset(self, position: Vector, outputs: Arrays | None = None) -> None:
        """Clear the history, as if a previous step had the targets `position` and `outputs`."""
        no_actions = [np.zeros(self._layout.action_size)] * (MAX_LAG + 1)
        targets = np.where(self._servo.mode_masks["position"], position, 0.0)
        self.past = PolicyHistory(no_actions, no_actions, targets, outputs=outputs or {})
        self.stacks = {name: TermStack(group) for name, group in self._layout.groups.items()}

    def observe(
        self, observation: RobotObservation, run_graph: Callable[[Arrays], Arrays] = dict
    ) -> dict[str, Vector]:
        """Return the graph's inputs for this step, by group name.

        If a term reads this step's outputs, `run_graph` first computes them from the other inputs.
        """
        home, period = self._servo.home, self._layout.period
        situation = Situation(observation, self.past, self._model, home, period)
        situation.array_sizes = self.array_sizes
        inputs = {}
        for name, stack in self.stacks.items():
            if not stack.reads_current_outputs:
                inputs[name] = stack.push(situation, self._declared)
        if len(inputs) < len(self.stacks):
            situation.outputs_now = run_graph(inputs)
            for name, stack in self.stacks.items():
                if stack.reads_current_outputs:
                    inputs[name] = stack.push(situation, self._declared)
        return inputs

    def apply_action(self, output: Vector, joints: JointSample) -> MappedAction:
        """End the step: add the graph's action output to the history, and map it to targets."""
        past = self.past
        mapped = self.action_map.apply(output, past.targets, joints)
        past.actions = [mapped.action, *past.actions[:-1]]
        past.raw_actions = [output, *past.raw_actions[:-1]]
        past.targets = mapped.targets
        past.step += 1
        return mapped

    def override_last_action(self, targets: Vector, output: Vector | None) -> None:
        """Rewrite the last step to have given `targets`, by `output` or else by the inverse map."""
        past = self.past
        if output is None:
            output = self.action_map.invert(targets, past.raw_actions[0])
        past.raw_actions = [output, *past.raw_actions[1:]]
        past.actions = [self.action_map.clip(output), *past.actions[1:]]
        past.targets = targets
