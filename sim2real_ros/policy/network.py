"""A bundle's graph, matched to its description: named inputs, shapes and recurrent state."""

import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim2real_ros.core.errors import InferenceTimeoutError, InputError, suggest
from sim2real_ros.policy.bundle import MODEL_FILE, Bundle
from sim2real_ros.policy.engine import CPU, Engine
from sim2real_ros.policy.layout import MAIN_INPUT
from sim2real_ros.policy.session import ProviderError, open_session
from sim2real_ros.robot.signals import Vector

_TYPE_NAMES = {"float": "float32", "double": "float64"}
# The key under which a tensor names its weight file.
_NAMES_A_FILE = b"location"
_USUAL_OUTPUTS = ("actions", "action", "continuous_actions")


@dataclass(frozen=True)
class _Port:
    shape: list[Any]
    type: str


class Network:
    """`runs` counts its runs, so that a replay can be told which one was `overdue`."""

    def __init__(self, bundle: Bundle, session: Any = None, engine: Engine = CPU) -> None:
        self._path, self._source = bundle.graph_path, bundle.source
        self.session = session or self._open(bundle, engine)
        layout = bundle.layout
        self._inputs = {x.name: _Port(x.shape, x.type) for x in self.session.get_inputs()}
        self._outputs = {x.name: _Port(x.shape, x.type) for x in self.session.get_outputs()}
        self.runs = self.overdue_run = 0
        self._state = layout.state
        self._require("input", [*layout.inputs, *layout.state], self._inputs)
        named = [*layout.state.values(), layout.output, layout.reference]
        self._require("output", list(filter(None, named)), self._outputs)
        self.input_names = {MAIN_INPUT: self._main_input([*layout.inputs, *layout.state])}
        self.input_names |= {name: name for name in layout.inputs}
        self.action_output = layout.output or self._action_output()
        self._types = {name: self._dtype(name) for name in self._inputs}
        self._shapes = {name: _fixed(each.shape) for name, each in self._inputs.items()}
        self.reset()

    def reset(self) -> None:
        self.state = {name: np.zeros(self._shapes[name], self._types[name]) for name in self._state}

    def blank_outputs(self) -> dict[str, Vector]:
        return {name: np.zeros(_fixed(each.shape)) for name, each in self._outputs.items()}

    def resolve_shape(self, group: str, shape: tuple[int, ...]) -> None:
        """Settle an input's dynamic axes for what its terms give, or refuse them."""
        name = self.input_names[group]
        wanted, size = self._inputs[name].shape, math.prod(shape)
        fitted = _fixed(wanted)
        dynamic = [axis for axis, side in enumerate(wanted) if not isinstance(side, int)]
        if len(shape) > 1 and len(wanted) >= len(shape):
            # An image: its axes must agree one by one, since the wrong order has the right size.
            padded = [1] * (len(wanted) - len(shape)) + list(shape)
            fitted = [
                padded[axis] if axis in dynamic else fitted[axis] for axis in range(len(padded))
            ]
            size = size if fitted == padded else -1
        elif dynamic and (dynamic[-1] > 0 or len(wanted) == 1):
            fitted[dynamic[-1]] = size // math.prod(fitted)
        if len(fitted) > 1 < fitted[0] and math.prod(fitted[1:]) == size:
            raise InputError(
                f"{self._path}: takes a batch of {fitted[0]}. Export it for one robot."
            )
        if math.prod(fitted) != size:
            raise InputError(
                f"{self._source}: describes {' by '.join(map(str, shape))} values for the input "
                f"'{name}', but {MODEL_FILE} takes {wanted}. Correct its terms or its history."
            )
        self._shapes[name] = fitted

    def run_stateless(self, groups: Mapping[str, Vector]) -> dict[str, Vector]:
        """Run it and leave its state alone. Inputs that are left out are zero."""
        self.runs += 1
        if self.runs == self.overdue_run:
            raise InferenceTimeoutError
        return self._ask(groups)

    def time_run(self) -> float:
        """The seconds that a run on zeros takes. It leaves no trace."""
        began = time.monotonic()
        self._ask({})
        return time.monotonic() - began

    def build_feed(self, groups: Mapping[str, Vector]) -> dict[str, Any]:
        feed = dict(self.state)
        for group, name in self.input_names.items():
            shape, kind = self._shapes[name], self._types[name]
            given = groups.get(group)
            feed[name] = (
                np.zeros(shape, kind) if given is None else given.astype(kind).reshape(shape)
            )
        return feed

    def random_feed(self, rng: np.random.Generator) -> dict[str, Any]:
        """With inputs and a state of about the size that a trainer scales them to."""
        spans = {name: (0, 256) if x == np.uint8 else (-1, 1) for name, x in self._types.items()}
        return {
            name: rng.uniform(*spans[name], self._shapes[name]).astype(kind)
            for name, kind in self._types.items()
        }

    def _ask(self, groups: Mapping[str, Vector]) -> dict[str, Vector]:
        feed = self.build_feed(groups)
        try:
            return dict(zip(self._outputs, self.session.run(None, feed), strict=True))
        except InferenceTimeoutError:
            raise
        except Exception as error:
            raise InputError(
                f"{self._path}: fails on its inputs ({error}). Correct {self._source.name}."
            ) from None

    def run(self, groups: Mapping[str, Vector]) -> dict[str, Vector]:
        outputs = self.run_stateless(groups)
        if self._state:
            self.state = {name: outputs[output] for name, output in self._state.items()}
        return outputs

    def _open(self, bundle: Bundle, engine: Engine) -> Any:
        if _NAMES_A_FILE not in bundle.model:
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
        rest = [name for name in self._outputs if name not in self._state.values()]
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


def _fixed(shape: list[Any]) -> list[int]:
    """Dynamic axes become 1: a robot is a batch of one."""
    return [side if isinstance(side, int) else 1 for side in shape]
