"""A residual's network in ONNX Runtime. Parameters are inputs, so new ones need no new session."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from sim2real_ros.core.disk import MIB
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.engine import CPU, Engine
from sim2real_ros.policy.session import open_session
from sim2real_ros.residual.graph_checks import check_graph, check_values
from sim2real_ros.residual.serialisation import Arrays
from sim2real_ros.robot.signals import Vector

GOAL_OUTPUT, ACTION_OUTPUT, TORQUE_OUTPUT = "goal", "action", "torque"
MAX_GRAPH_BYTES, MAX_PARAMETER_BYTES = 1 * MIB, 2 * MIB


@dataclass(frozen=True)
class Actor:
    """An ONNX `graph`, and the `parameters` among its inputs. The others are named as an episode's
    steps are, with a batch of one. The name of its one output says what it corrects.

    `explore` is the noise that it is to be tried with, as a share of the bound on an action.
    """

    graph: bytes
    parameters: Arrays = field(default_factory=dict)
    explore: float = 0.0

    @property
    def corrects(self) -> str:
        return _open(self.graph).output

    def run(self, step: Arrays) -> Vector:
        """Raises InputError if it does not fit the step."""
        opened = _open(self.graph)
        try:
            feed = {
                name: np.asarray(step[name], np.float32)[None]
                for name in opened.inputs
                if name not in self.parameters
            }
            return np.asarray(opened.session.run(None, self.parameters | feed)[0], float).ravel()
        except KeyError as error:
            raise InputError(f"it reads {error}, which this robot does not give") from None
        except Exception as error:
            raise InputError(f"it does not run: {' '.join(str(error).split())[:200]}") from None

    def check(self) -> None:
        """Raises InputError, with a cause that reads on from 'as'."""
        if len(self.graph) > MAX_GRAPH_BYTES:
            raise InputError(f"its graph is larger than the limit of {MAX_GRAPH_BYTES // MIB} MiB")
        if sum(each.nbytes for each in self.parameters.values()) > MAX_PARAMETER_BYTES:
            raise InputError(f"its weights exceed the limit of {MAX_PARAMETER_BYTES // MIB} MiB")
        if not 0 <= self.explore <= 1:
            raise InputError("its exploration is not from 0 to 1")
        inputs = _open(self.graph).inputs
        for name, values in self.parameters.items():
            if values.dtype != np.float32 or inputs.get(name) != list(values.shape):
                raise InputError(f"its graph takes no '{name}' of that shape, or it is not float32")
            check_values(name, values)


@dataclass(frozen=True)
class _Opened:
    session: Any
    inputs: dict[str, list[Any]]
    output: str


# Where this process runs its actors.
_engine = [CPU]


def prepare_actor_engine(engine: Engine) -> None:
    """Importing ONNX takes most of a second, which a robot that moves does not have."""
    import onnx  # noqa: F401

    if _engine != [engine]:
        _engine[0] = engine
        _open.cache_clear()


@lru_cache(maxsize=16)
def _open(graph: bytes) -> _Opened:
    try:
        check_graph(graph)
        session = open_session(graph, _engine[0])
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"its graph does not load: {' '.join(str(error).split())[:200]}") from None
    outputs = [each.name for each in session.get_outputs()]
    if outputs not in ([GOAL_OUTPUT], [ACTION_OUTPUT], [TORQUE_OUTPUT]):
        raise InputError(
            f"its graph must have one output, named {GOAL_OUTPUT}, {ACTION_OUTPUT} or {TORQUE_OUTPUT}"
        )
    return _Opened(session, {each.name: each.shape for each in session.get_inputs()}, outputs[0])
