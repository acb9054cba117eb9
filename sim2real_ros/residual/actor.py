"""A residual's network, run in ONNX Runtime.

Its parameters are inputs of the graph, so new weights need no new session. The message of an
InputError from this module is a clause, which the caller puts after "..., as".
"""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sim2real_ros.core.disk import MIB
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.state import snapshot_state
from sim2real_ros.policy.engine import CPU, Engine
from sim2real_ros.policy.session import open_session
from sim2real_ros.residual.graph_checks import check_graph, check_values
from sim2real_ros.residual.registry import ACTION_OUTPUT, GOAL_OUTPUT, TORQUE_OUTPUT
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.signals import Vector

MAX_GRAPH_BYTES = 1 * MIB
MAX_PARAMETER_BYTES = 2 * MIB

_engine = CPU  # where this process runs its actors


@snapshot_state("actor")
@dataclass(frozen=True)
class Actor:
    """A learned correction, as an ONNX graph and its weights. docs/learners.md lists the signals.

    Attributes:
        graph: A serialised ONNX model. Its one output is named for what it corrects. Its inputs
            are the parameters and any of an episode's signals, in float32 with a batch of one.
        parameters: The weights, by input name.
        explore: The noise to add during its trial, as a share of the bound on an action.
    """

    graph: bytes
    parameters: Arrays = field(default_factory=dict)
    explore: float = 0.0

    @property
    def corrects(self) -> str:
        """The name of the graph's output: goal, action or torque."""
        return _load(self.graph).output

    def run(self, step: Arrays) -> Vector:
        """Return the flat output for one step's signals. Raises InputError if they do not fit."""
        loaded = _load(self.graph)
        try:
            signals = (name for name in loaded.input_shapes if name not in self.parameters)
            feed = {name: np.asarray(step[name], np.float32)[None] for name in signals}
            return np.asarray(loaded.session.run(None, self.parameters | feed)[0], float).ravel()
        except KeyError as error:
            raise InputError(f"it reads {error}, which this robot does not give") from None
        except Exception as error:
            raise InputError(f"it does not run: {' '.join(str(error).split())[:200]}") from None

    def check(self) -> None:
        """Raise InputError unless the graph and the parameters are fit to run in a tick."""
        if len(self.graph) > MAX_GRAPH_BYTES:
            raise InputError(f"its graph is larger than the limit of {MAX_GRAPH_BYTES // MIB} MiB")
        if sum(values.nbytes for values in self.parameters.values()) > MAX_PARAMETER_BYTES:
            raise InputError(f"its weights exceed the limit of {MAX_PARAMETER_BYTES // MIB} MiB")
        if not 0 <= self.explore <= 1:
            raise InputError("its exploration is not from 0 to 1")
        shapes = _load(self.graph).input_shapes
        for name, values in self.parameters.items():
            if values.dtype != np.float32 or shapes.get(name) != list(values.shape):
                raise InputError(f"its graph takes no '{name}' of that shape, or it is not float32")
            check_values(name, values)


class _LoadedGraph(NamedTuple):
    session: Any
    input_shapes: dict[str, list[Any]]
    output: str


def prepare_actor_engine(engine: Engine) -> None:
    """Choose where this process runs its actors. Call it before the robot moves.

    It also imports ONNX, which takes most of a second.
    """
    import onnx  # noqa: F401

    global _engine
    if engine != _engine:
        _engine = engine
        _load.cache_clear()


@lru_cache(maxsize=16)
def _load(graph: bytes) -> _LoadedGraph:
    try:
        check_graph(graph)
        session = open_session(graph, _engine)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"its graph does not load: {' '.join(str(error).split())[:200]}") from None
    outputs = [output.name for output in session.get_outputs()]
    if outputs not in ([GOAL_OUTPUT], [ACTION_OUTPUT], [TORQUE_OUTPUT]):
        raise InputError("its graph must have one output, named goal, action or torque")
    return _LoadedGraph(session, {arg.name: arg.shape for arg in session.get_inputs()}, outputs[0])
