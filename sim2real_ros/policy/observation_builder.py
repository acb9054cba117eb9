"""What a policy sees and what its output means, the same in training and on the robot."""

from collections.abc import Callable, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.action_map import ActionMap, MappedAction
from sim2real_ros.policy.layout import InputGroup, Layout
from sim2real_ros.policy.situation import PolicyHistory, RobotObservation, Situation
from sim2real_ros.policy.terms.feedback import MAX_LAG
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector

Arrays = Mapping[str, Vector]
MAX_INPUT_VALUES = 50_000_000


class TermStack:
    """One input's terms and their history. `newest` has each term's last value."""

    def __init__(self, group: InputGroup) -> None:
        self.terms, self._history = group.observations, group.history
        self._lengths = [term.history or group.history.length for term in self.terms]
        self.looks_ahead = any(term.reads_current_outputs for term in self.terms)
        self.newest: list[Vector] = []
        self._input: Vector | None = None
        self._frame_size = 0
        self._sources_cache: NDArray[np.intp] | None = None

    def push(self, situation: Situation) -> Vector:
        """Flat, but for a term that has the input to itself, which keeps its shape."""
        self.newest = values = []
        for term in self.terms:
            try:
                values.append(term.value(situation))
            except InputError as error:
                raise InputError(f"in the term {term.term}, {error}") from None
        if self._lengths == [1]:
            # A plug-in may go on to change the array that it gave.
            return values[0].copy()
        if self._input is None:
            self._input = self._filled()
        if self._sources_cache is None:
            self._sources_cache = self._sources(self._input.size)
        known = np.concatenate((self._input, *values), axis=None)
        if known.size != self._input.size + self._frame_size:
            raise InputError("a term has changed its size. Each must keep that of its first value.")
        self._input = known.take(self._sources_cache)
        return self._input

    def columns(self) -> list[NDArray[np.intp]]:
        """For each term, (frames, size): the places of its values in the input, oldest first."""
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

    def _filled(self) -> Vector:
        size = sum(x.size * n for x, n in zip(self.newest, self._lengths, strict=True))
        if size > MAX_INPUT_VALUES:
            raise InputError(f"an input passes the limit of {MAX_INPUT_VALUES} values. Shorten it.")
        self._frame_size, filled = sum(value.size for value in self.newest), np.zeros(size)
        for columns, value in zip(self.columns(), self.newest, strict=True):
            filled[columns] = value.ravel() if self._history.fill == "first" else 0.0
        return filled

    def _sources(self, size: int) -> NDArray[np.intp]:
        """Where each value of the next input is, in the last one followed by the terms' values."""
        sources, first = np.empty(size, np.intp), size
        for columns in self.columns():
            sources[columns[:-1]] = columns[1:]
            sources[columns[-1]] = first + np.arange(columns.shape[1])
            first += columns.shape[1]
        return sources


class ObservationBuilder:
    def __init__(self, layout: Layout, model: RobotModel, servo: Servo) -> None:
        self._layout, self._model, self._servo = layout, model, servo
        self.action_map = ActionMap(layout, model, servo.home)
        self.reset(servo.home)

    def reset(self, position: Vector, outputs: Arrays | None = None) -> None:
        """`position` is the first last target. `outputs` stand in for a previous step's."""
        nothing = [np.zeros(self._layout.action_size)] * (MAX_LAG + 1)
        targets = np.where(self._servo.mode_masks["position"], position, 0.0)
        self.past = PolicyHistory(nothing, nothing, targets, outputs=outputs or {})
        self.stacks = {name: TermStack(group) for name, group in self._layout.groups.items()}

    def observe(
        self, senses: RobotObservation, peek: Callable[[Arrays], Arrays] = dict
    ) -> dict[str, Vector]:
        """Each input. `peek` runs the graph on those that do not wait for its outputs."""
        situation = Situation(senses, self.past, self._model, self._servo.home, self._layout.period)
        inputs = {
            n: stack.push(situation) for n, stack in self.stacks.items() if not stack.looks_ahead
        }
        if len(inputs) < len(self.stacks):
            situation.outputs_now = peek(inputs)
            inputs |= {
                n: stack.push(situation) for n, stack in self.stacks.items() if stack.looks_ahead
            }
        return inputs

    def override_last_action(self, targets: Vector, output: Vector | None) -> None:
        """Remember its last step as having asked for `targets`, by that `output` if known."""
        past = self.past
        if output is None:
            output = self.action_map.invert(targets, past.raw_actions[0])
        past.raw_actions = [output, *past.raw_actions[1:]]
        past.actions, past.targets = [self.action_map.clip(output), *past.actions[1:]], targets

    def apply_action(self, output: Vector, joints: JointSample) -> MappedAction:
        """End the step: remember the network's output, and give what it asks for."""
        past = self.past
        demand = self.action_map.apply(output, past.targets, joints)
        past.actions = [demand.action, *past.actions[:-1]]
        past.raw_actions = [output, *past.raw_actions[:-1]]
        past.targets, past.step = demand.targets, past.step + 1
        return demand
