"""Where an ONNX graph runs, and the interface of a loaded one. Does not import ONNX Runtime."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Provider = Literal["cpu", "cuda", "tensorrt"]
PROVIDER_NAMES: dict[Provider, str] = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}


class Model(Protocol):
    """A loaded graph that answers within a tick, in this process or in a worker.

    `run` is that of ONNX Runtime's InferenceSession, which therefore needs no wrapper.
    """

    def run(self, output_names: None, feed: dict[str, Any], /) -> Sequence[Any]:
        """Return all outputs, in order. Raises InferenceTimeoutError past a worker's deadline."""


class Session(Model, Protocol):
    """A `Model` that was loaded in this process, and can describe its inputs and outputs."""

    def get_inputs(self) -> Sequence[Any]:
        """Return the graph's inputs, each with a `name`, a `shape` and a `type`."""

    def get_outputs(self) -> Sequence[Any]:
        """Return the graph's outputs, each with a `name`, a `shape` and a `type`."""


@dataclass(frozen=True)
class Engine:
    """An ONNX Runtime execution provider and a precision. Only TensorRT can convert to `fp16`."""

    provider: Provider = "cpu"
    fp16: bool = False

    @property
    def label(self) -> str:
        """The name for messages, such as "TensorrtExecutionProvider in FP16"."""
        return PROVIDER_NAMES[self.provider] + (" in FP16" if self.fp16 else "")

    @property
    def cli_name(self) -> str:
        """The name on a command line, such as "tensorrt-fp16"."""
        return self.provider + ("-fp16" if self.fp16 else "")


CPU = Engine()
ENGINES = {
    engine.cli_name: engine
    for engine in (CPU, Engine("cuda"), Engine("tensorrt"), Engine("tensorrt", fp16=True))
}
