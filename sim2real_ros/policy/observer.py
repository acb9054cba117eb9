"""What a policy sees and what its output means, the same in training and on the robot."""

from collections import deque
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray

from sim2real_ros.errors import InputError
from sim2real_ros.policy.action_map import ActionMap, Demand
from sim2real_ros.policy.layout import Input, Layout
from sim2real_ros.policy.situation import Past, Senses, Situation
from sim2real_ros.policy.terms.feedback import MAX_LAG
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import Servo
from sim2real_ros.robot.signals import JointSample, Vector

Arrays = Mapping[str, Vector]
MAX_INPUT_VALUES = 50_000_000


class Stack:
    """One input's terms and their history."""

    def __init__(self, group: Input) -> None:
        self.terms, self._history = group.observations, group.history
        self.lengths = [term.history or group.history.length for term in self.terms]
        self.looks_ahead = any(term.looks_ahead for term in self.terms)
        self.frames: list[deque[Vector]] = []

    def push(self, situation: Situation) -> Vector:
        values = []
        for term in self.terms:
            try:
                values.append(term.value(situation))
            except InputError as error:
                raise InputError(f"in the term {term.term}, {error}") from None
        if not self.frames:
            self._fill(values)
        for frames, value in zip(self.frames, values, strict=True):
            frames.append(value)
        return self.arrange(self.frames)

    def arrange(self, frames: list[deque[Vector]]) -> Vector:
        """Flat, but for a term that has the input to itself, which keeps its shape."""
        if self.lengths == [1]:
            return frames[0][0]
        ordered = [
            list(each)[:: 1 if self._history.order == "oldest_first" else -1] for each in frames
        ]
        rows = zip(*ordered, strict=True) if self._history.by == "frame" else ordered
        return np.concatenate([value for row in rows for value in row], axis=None)

    def columns(self) -> list[NDArray[np.intp]]:
        """For each term, (frames, size): the places of its values in the input, oldest first."""
        numbered, first = [], 0
        for frames in self.frames:
            count = len(frames) * frames[0].size
            numbered.append(np.arange(first, first + count).reshape(len(frames), -1))
            first += count
        places = np.argsort(self.arrange([deque(each) for each in numbered]).ravel())
        return [places[each] for each in numbered]

    def _fill(self, values: list[Vector]) -> None:
        pairs = list(zip(values, self.lengths, strict=True))
        if sum(value.size * length for value, length in pairs) > MAX_INPUT_VALUES:
            raise InputError(f"an input passes the limit of {MAX_INPUT_VALUES} values. Shorten it.")
        for value, length in pairs:
            filler = value if self._history.fill == "first" else np.zeros_like(value)
            self.frames.append(deque([filler] * length, maxlen=length))


class Observer:
    def __init__(self, layout: Layout, model: RobotModel, servo: Servo) -> None:
        self._layout, self._model, self._servo = layout, model, servo
        self.actions = ActionMap(layout, model, servo.home)
        self.reset(servo.home)

    def reset(self, position: Vector, outputs: Arrays | None = None) -> None:
        """`position` is the first last target. `outputs` stand in for a previous step's."""
        nothing = [np.zeros(self._layout.action_size)] * (MAX_LAG + 1)
        targets = np.where(self._servo.by["position"], position, 0.0)
        self.past = Past(nothing, nothing, targets, outputs=outputs or {})
        self.stacks = {name: Stack(group) for name, group in self._layout.groups.items()}

    def observe(self, senses: Senses, peek: Callable[[Arrays], Arrays] = dict) -> dict[str, Vector]:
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

    def follow(self, targets: Vector, output: Vector | None) -> None:
        """Remember its last step as having asked for `targets`, by that `output` if known."""
        past = self.past
        if output is None:
            output = self.actions.asking_for(targets, past.raw_actions[0])
        past.raw_actions = [output, *past.raw_actions[1:]]
        past.actions, past.targets = [self.actions.clip(output), *past.actions[1:]], targets

    def act(self, output: Vector, joints: JointSample) -> Demand:
        """End the step: remember the network's output, and give what it asks for."""
        past = self.past
        demand = self.actions.demand(output, past.targets, joints)
        past.actions = [demand.action, *past.actions[:-1]]
        past.raw_actions = [output, *past.raw_actions[:-1]]
        past.targets, past.step = demand.targets, past.step + 1
        return demand
