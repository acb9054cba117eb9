"""Opening ONNX Runtime sessions, set up for small networks in a control loop.

A session for an NVIDIA GPU either runs there or is refused. It never falls back to the CPU.
"""

import io
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime as ort

from sim2real_ros.core.disk import make_folder, sha256
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.engine import CPU, PROVIDER_NAMES, Engine

if TYPE_CHECKING:
    import onnx

_OPSET = 17
_IR_VERSION = 8
_LOG_FATAL_ONLY = 4
# These identify the GPU and its driver. A cached TensorRT engine is valid for no other.
_DEVICE_FILES = (
    "proc/device-tree/model",
    "etc/nv_tegra_release",
    "proc/driver/nvidia/version",
    "proc/driver/nvidia/gpus/*/information",
)


class ProviderError(InputError):
    """The execution provider is missing or does not work. The model itself may be valid."""


class GpuSession:
    """An ONNX Runtime session whose input buffers stay on `device`, so a run allocates none."""

    def __init__(self, session: ort.InferenceSession, device: str) -> None:
        self._session, self._device = session, device
        self._binding = session.io_binding()
        self._buffers: dict[str, tuple[Any, Any]] = {}
        self.get_inputs, self.get_outputs = session.get_inputs, session.get_outputs

    def run(self, _: None, feed: Mapping[str, Any]) -> list[Any]:
        """Return all outputs in order, as `InferenceSession.run` does."""
        for name, values in feed.items():
            array = np.require(values, requirements="C")
            layout, buffer = self._buffers.get(name, (None, None))
            if buffer is not None and layout == (array.shape, array.dtype):
                buffer.update_inplace(array)
                continue
            # Copied, since a buffer on the CPU would share the caller's array and overwrite it.
            buffer = ort.OrtValue.ortvalue_from_numpy(array.copy(), self._device, 0)
            self._buffers[name] = (array.shape, array.dtype), buffer
            self._binding.bind_ortvalue_input(name, buffer)
            # The outputs' shapes may depend on the inputs'.
            for output in self.get_outputs():
                self._binding.bind_output(output.name, self._device)
        self._session.run_with_iobinding(self._binding)
        return [np.array(output) for output in self._binding.copy_outputs_to_cpu()]


def open_session(model: bytes, engine: Engine = CPU) -> Any:
    """Load an ONNX model as a `Session`. Raises ProviderError if the engine is not usable."""
    options = ort.SessionOptions()
    # The default thread pool spins on a whole core and is no faster at this size.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _LOG_FATAL_ONLY
    if engine != CPU:
        return open_on_gpu(model, options, engine)
    return ort.InferenceSession(model, options, providers=[CPU.label])


def serialise_graph(graph: "onnx.GraphProto") -> bytes:
    """Return a graph as an ONNX file, in a version that the runtimes on Jetsons also read."""
    import onnx

    opsets = [onnx.helper.make_opsetid("", _OPSET)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


def open_on_gpu(model: bytes, options: ort.SessionOptions, engine: Engine) -> GpuSession:
    """Load an ONNX model with CUDA or TensorRT and warm it up, or raise ProviderError."""
    name = PROVIDER_NAMES[engine.provider]
    if name not in ort.get_available_providers():
        raise ProviderError(
            f"provider {engine.provider} is not in this ONNX Runtime. Install onnxruntime-gpu in "
            "place of onnxruntime (on a Jetson, NVIDIA's build), or use provider cpu."
        )
    # What TensorRT cannot take goes to CUDA. TF32 would round where FP32 was asked for.
    cuda_options = {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"}
    providers: list[Any] = [(PROVIDER_NAMES["cuda"], cuda_options)]
    if engine.provider == "tensorrt":
        providers.insert(0, (name, tensorrt_options(model, engine)))
    session, cause = None, "it fell back to another"
    with _capture_stderr() as stderr:
        try:
            with suppress(AttributeError):
                ort.preload_dlls()
            session = ort.InferenceSession(model, options, providers=providers, enable_fallback=0)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            cause = " ".join(str(error).split())[-300:]
    if session is None or session.get_providers()[0] != name:
        missing = re.search(r"(\S+): cannot open shared object", "".join(stderr))
        cause = f"{missing[1]} is missing" if missing else cause
        raise ProviderError(
            f"provider {engine.provider} did not load ({cause}). Install the GPU's driver, and the "
            "CUDA, cuDNN and TensorRT that this ONNX Runtime needs; or use provider cpu."
        )
    session.disable_fallback()
    return _warm_up(GpuSession(session, "cuda"), engine)


def _warm_up(session: GpuSession, engine: Engine) -> GpuSession:
    """Do the first run, which loads libraries and builds kernels, and so is slow and may fail.

    A graph with a dynamic axis is left to the caller, who knows that axis's size.
    """
    inputs = session.get_inputs()
    if all(arg.type == "tensor(float)" and {*map(type, arg.shape)} <= {int} for arg in inputs):
        with as_provider_error(engine):
            session.run(None, {arg.name: np.zeros(arg.shape, np.float32) for arg in inputs})
    return session


@contextmanager
def as_provider_error(engine: Engine) -> Iterator[None]:
    """Turn any failure to run a model on the engine into a ProviderError."""
    try:
        yield
    except Exception as error:
        raise ProviderError(
            f"provider {engine.provider} loads, but does not run "
            f"({' '.join(str(error).split())[-300:]}). Install the build of ONNX Runtime that is "
            "for this GPU, or use provider cpu."
        ) from None


@contextmanager
def _capture_stderr() -> Iterator[list[str]]:
    """Fill a list, on exit, with stderr: the only place where a provider says why it failed."""
    stderr: list[str] = []
    # From another thread, it would swallow what the node logs meanwhile.
    if threading.current_thread() is not threading.main_thread():
        yield stderr
        return
    original = os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as file, redirect_stdout(io.StringIO()):
        os.dup2(file.fileno(), 2)
        try:
            yield stderr
        finally:
            os.dup2(original, 2)
            os.close(original)
            file.seek(0)
            stderr += file.readlines()


def tensorrt_options(model: bytes, engine: Engine, root: Path = Path("/")) -> dict[str, Any]:
    """Return TensorRT's options, with an engine cache folder for this model, GPU and precision.

    TensorRT's own names for cached engines do not change with a model's weights.
    """
    files = [file for pattern in _DEVICE_FILES for file in sorted(root.glob(pattern))]
    lines = [line for file in files for line in file.read_bytes().splitlines()]
    stable = [line for line in lines if not line.startswith(b"IRQ")]
    device = sha256(b"\n".join([*stable, ort.__version__.encode()]))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sim2real_ros"
    folder = cache / f"{sha256(model)[:16]}-{device[:16]}-{engine.cli_name}"
    make_folder(folder)
    return {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
        "trt_fp16_enable": engine.fp16,
    }
