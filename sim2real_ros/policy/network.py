"""A bundle's ONNX graph, matched to its layout: named inputs, shapes and recurrent state."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sim2real_ros.core.errors import InferenceTimeoutError, InputError, suggest
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.policy.bundle import MODEL_FILE, Bundle
from sim2real_ros.policy.engine import CPU, Engine, Session
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.session import ProviderError, open_session
from sim2real_ros.robot.signals import Vector

_TYPE_NAMES = {"float": "float32", "double": "float64"}
# The ONNX key under which a tensor names its external weight file.
_EXTERNAL_DATA_KEY = b"location"
_USUAL_OUTPUTS = ("actions", "action", "continuous_actions")


class _Port(NamedTuple):
    """A graph input or output. Unlike ONNX Runtime's own description, it can be pickled."""

    shape: list[Any]
    type: str


@snapshot_state("network")
class Network:
    """Runs a bundle's ONNX graph on groups of terms, and carries its recurrent state.

    It casts and reshapes each group's values to the graph input that the group feeds.

    Attributes:
        session: The loaded graph.
        input_names: The graph input that each group of terms feeds.
        action_output: The name of the output that holds the action.
        state: The recurrent inputs for the next run, by name.
        runs: The number of runs so far.
        overdue_run: A replay sets this to the number of a run that timed out when it was
            recorded. That run then raises InferenceTimeoutError again.
    """

    state: dict[str, Any]
    runs: int
    overdue_run: int

    def __init__(
        self, bundle: Bundle, session: Session | None = None, engine: Engine = CPU
    ) -> None:
        self._path, self._source = bundle.graph_path, bundle.source
        self.session = session or self._open(bundle, engine)
        layout = bundle.layout
        self._inputs = {arg.name: _Port(arg.shape, arg.type) for arg in self.session.get_inputs()}
        self._outputs = {arg.name: _Port(arg.shape, arg.type) for arg in self.session.get_outputs()}
        self.runs = self.overdue_run = 0
        self._feedback = layout.state
        self._require("input", [*layout.inputs, *layout.state], self._inputs)
        named = [*layout.state.values(), layout.output, layout.reference]
        self._require("output", list(filter(None, named)), self._outputs)
        self.input_names = {MAIN_INPUT: self._main_input([*layout.inputs, *layout.state])}
        self.input_names |= {name: name for name in layout.inputs}
        self.action_output = layout.output or self._action_output()
        self._types = {name: self._dtype(name) for name in self._inputs}
        self._shapes = {name: _static_shape(port.shape) for name, port in self._inputs.items()}
        self.reset()

    def reset(self) -> None:
        """Set the recurrent state to zero."""
        shapes, types = self._shapes, self._types
        self.state = {name: np.zeros(shapes[name], types[name]) for name in self._feedback}

    def blank_outputs(self) -> dict[str, Vector]:
        """Return zeros in the shape of each output."""
        return {name: np.zeros(_static_shape(port.shape)) for name, port in self._outputs.items()}

    def input_size(self, group: str) -> int | None:
        """Return how many values a group's input takes, or None if the graph leaves that open."""
        declared = self._inputs[self.input_names[group]].shape
        fixed = all(isinstance(side, int) for side in declared[1:] or declared)
        return math.prod(_static_shape(declared)) if declared and fixed else None

    def resolve_shape(self, group: str, shape: tuple[int, ...]) -> None:
        """Fix an input's dynamic axes to fit the `shape` of its terms, or raise InputError."""
        name = self.input_names[group]
        declared = self._inputs[name].shape
        size = math.prod(shape)
        fitted = _static_shape(declared)
        dynamic = [axis for axis, side in enumerate(declared) if not isinstance(side, int)]
        if len(shape) > 1 and len(declared) >= len(shape):
            # An image: its axes must agree one by one, since the wrong order has the right size.
            padded = [1] * (len(declared) - len(shape)) + list(shape)
            fitted = [padded[axis] if axis in dynamic else side for axis, side in enumerate(fitted)]
            size = size if fitted == padded else -1
        elif dynamic and (dynamic[-1] > 0 or len(declared) == 1):
            fitted[dynamic[-1]] = size // math.prod(fitted)
        if len(fitted) > 1 and fitted[0] > 1 and math.prod(fitted[1:]) == size:
            raise InputError(
                f"{self._path}: takes a batch of {fitted[0]}. Export it for one robot."
            )
        if math.prod(fitted) != size:
            raise InputError(
                f"{self._source}: describes {' by '.join(map(str, shape))} values for the input "
                f"'{name}', but {MODEL_FILE} takes {declared}. Correct its terms or its history."
            )
        self._shapes[name] = fitted

    def run(self, groups: Mapping[str, Vector]) -> dict[str, Vector]:
        """Run the graph, advance its recurrent state, and return all of its outputs by name."""
        outputs = self.run_stateless(groups)
        if self._feedback:
            self.state = {name: outputs[output] for name, output in self._feedback.items()}
        return outputs

    def run_stateless(self, groups: Mapping[str, Vector]) -> dict[str, Vector]:
        """Run the graph without advancing its recurrent state. Omitted groups are zero."""
        self.runs += 1
        if self.runs == self.overdue_run:
            raise InferenceTimeoutError
        return self._infer(groups)

    def time_run(self) -> float:
        """Return the seconds that a run on zeros takes. It changes no state and is not counted."""
        began = time.monotonic()
        self._infer({})
        return time.monotonic() - began

    def build_feed(self, groups: Mapping[str, Vector]) -> dict[str, Any]:
        """Return all of the graph's inputs by name: the groups' values and the recurrent state."""
        feed = dict(self.state)
        for group, name in self.input_names.items():
            shape, dtype = self._shapes[name], self._types[name]
            if group in groups:
                feed[name] = groups[group].astype(dtype, copy=False).reshape(shape)
            else:
                feed[name] = np.zeros(shape, dtype)
        return feed

    def random_feed(self, rng: np.random.Generator) -> dict[str, Any]:
        """Return random inputs and state, of about the magnitude that a trainer scales them to."""
        feed = {}
        for name, dtype in self._types.items():
            low, high = (0, 256) if dtype == np.uint8 else (-1, 1)
            feed[name] = rng.uniform(low, high, self._shapes[name]).astype(dtype)
        return feed

    def _infer(self, groups: Mapping[str, Vector]) -> dict[str, Vector]:
        feed = self.build_feed(groups)
        try:
            return dict(zip(self._outputs, self.session.run(None, feed), strict=True))
        except InferenceTimeoutError:
            raise
        except Exception as error:
            raise InputError(
                f"{self._path}: fails on its inputs ({error}). Correct {self._source.name}."
            ) from None

    def _open(self, bundle: Bundle, engine: Engine) -> Session:
        if _EXTERNAL_DATA_KEY not in bundle.model:
            with suppress(Exception):
                return open_session(bundle.model, engine)
        # Imported only for weight files or to explain a failure, since it takes most of a second.
        from sim2real_ros.policy.onnx_file import embed_weights

        model = embed_weights(bundle.model, bundle.weights, self._path)
        try:
            return open_session(model, engine)
        except ProviderError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise InputError(
                f"{self._path}: cannot be loaded ({error}). Export it again."
            ) from None

    def _require(self, kind: str, names: list[str], present: Mapping[str, Any]) -> None:
        for name in names:
            if name not in present:
                raise InputError(
                    f"{self._source}: names the {kind} '{name}', which {MODEL_FILE} does not have. "
                    f"{suggest(name, present)}"
                )

    def _main_input(self, described: list[str]) -> str:
        rest = [name for name in self._inputs if name not in described]
        if len(rest) != 1:
            raise InputError(
                f"{self._source}: 'observations' is for one input, and {MODEL_FILE} has "
                f"{len(rest)} that nothing else describes: {', '.join(rest)}. Describe the rest "
                f"under 'inputs', or feed them from outputs ({', '.join(self._outputs)}) with "
                "'state: {input: output}'."
            )
        return rest[0]

    def _action_output(self) -> str:
        rest = [name for name in self._outputs if name not in self._feedback.values()]
        chosen = rest if len(rest) == 1 else [name for name in rest if name in _USUAL_OUTPUTS]
        if len(chosen) != 1:
            raise InputError(
                f"{self._source}: does not say which of {', '.join(rest)} is the action. "
                "Name it as 'output'."
            )
        return chosen[0]

    def _dtype(self, name: str) -> np.dtype[Any]:
        stated = self._inputs[name].type.removeprefix("tensor(").removesuffix(")")
        if not re.fullmatch(r"float(16)?|double|u?int(8|16|32|64)|bool", stated):
            raise InputError(f"{self._path}: its input '{name}' is {stated}. Export it as float.")
        return np.dtype(_TYPE_NAMES.get(stated, stated))


def _static_shape(shape: list[Any]) -> list[int]:
    """Return a shape with its dynamic axes set to 1: a robot is a batch of one."""
    return [side if isinstance(side, int) else 1 for side in shape]
