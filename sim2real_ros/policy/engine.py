"""Where a model runs."""

from dataclasses import dataclass
from typing import Literal

Provider = Literal["cpu", "cuda", "tensorrt"]
PROVIDER_NAMES: dict[Provider, str] = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}


@dataclass(frozen=True)
class Engine:
    """Only TensorRT can run a model in `fp16` that was not exported so."""

    provider: Provider = "cpu"
    fp16: bool = False

    @property
    def label(self) -> str:
        return PROVIDER_NAMES[self.provider] + " in FP16" * self.fp16

    @property
    def cli_name(self) -> str:
        """For a command line."""
        return self.provider + "-fp16" * self.fp16


CPU = Engine()
ENGINES = {
    x.cli_name: x for x in (CPU, Engine("cuda"), Engine("tensorrt"), Engine("tensorrt", True))
}
