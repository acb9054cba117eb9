"""Sessions on an NVIDIA GPU, which either run there or are refused."""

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

# These name the board or the card, and the driver. An engine is good for no other.
_DEVICE_FILES = (
    "proc/device-tree/model",
    "etc/nv_tegra_release",
    "proc/driver/nvidia/version",
    "proc/driver/nvidia/gpus/*/information",
)


class ProviderError(InputError):
    """The model may be sound, and it is the provider that is not there."""


class GpuSession:
    """Its inputs keep their buffers on the `device`, so that a run allocates none."""

    def __init__(self, session: ort.InferenceSession, device: str) -> None:
        self._session, self._device, self._binding = session, device, session.io_binding()
        self._buffers: dict[str, tuple[Any, Any]] = {}
        self.get_inputs, self.get_outputs = session.get_inputs, session.get_outputs

    def run(self, _: None, feed: Mapping[str, Any]) -> list[Any]:
        """Gives every output, as a session's own does."""
        for name, values in feed.items():
            array = np.require(values, requirements="C")
            form, buffer = self._buffers.get(name, (None, None))
            if buffer is not None and form == (array.shape, array.dtype):
                buffer.update_inplace(array)
                continue
            # On the CPU it would share the caller's array, and later write into that.
            buffer = ort.OrtValue.ortvalue_from_numpy(array.copy(), self._device, 0)
            self._buffers[name] = (array.shape, array.dtype), buffer
            self._binding.bind_ortvalue_input(name, buffer)
            # Their shapes may follow the inputs'.
            for output in self.get_outputs():
                self._binding.bind_output(output.name, self._device)
        self._session.run_with_iobinding(self._binding)
        return [np.array(each) for each in self._binding.copy_outputs_to_cpu()]


def open_on_gpu(model: bytes, options: ort.SessionOptions, engine: Engine) -> GpuSession:
    name = PROVIDER_NAMES[engine.provider]
    if name not in ort.get_available_providers():
        raise ProviderError(
            f"provider {engine.provider} is not in this ONNX Runtime. Install onnxruntime-gpu in "
            "place of onnxruntime (on a Jetson, NVIDIA's build), or use provider cpu."
        )
    # What TensorRT cannot take goes to CUDA. TF32 would round where FP32 was asked for.
    providers: list[Any] = [
        (PROVIDER_NAMES["cuda"], {"use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"})
    ]
    if engine.provider == "tensorrt":
        providers.insert(0, (name, tensorrt_options(model, engine)))
    session, cause = None, "it fell back to another"
    with _overheard() as said:
        try:
            with suppress(AttributeError):
                ort.preload_dlls()
            session = ort.InferenceSession(model, options, providers=providers, enable_fallback=0)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            cause = " ".join(str(error).split())[-300:]
    if session is None or session.get_providers()[0] != name:
        missing = re.search(r"(\S+): cannot open shared object", "".join(said))
        cause = f"{missing[1]} is missing" if missing else cause
        raise ProviderError(
            f"provider {engine.provider} did not load ({cause}). Install the GPU's driver, and the "
            "CUDA, cuDNN and TensorRT that this ONNX Runtime needs; or use provider cpu."
        )
    session.disable_fallback()
    return _warmed(GpuSession(session, "cuda"), engine)


def _warmed(session: GpuSession, engine: Engine) -> GpuSession:
    """A first run loads libraries and builds kernels, so it is slow, and it is what may fail.

    A graph with an axis of no fixed size gets that run from whoever knows the size.
    """
    inputs = session.get_inputs()
    if all(x.type == "tensor(float)" and {*map(type, x.shape)} <= {int} for x in inputs):
        with as_provider_error(engine):
            session.run(None, {x.name: np.zeros(x.shape, np.float32) for x in inputs})
    return session


@contextmanager
def as_provider_error(engine: Engine) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ProviderError(
            f"provider {engine.provider} loads, but does not run "
            f"({' '.join(str(error).split())[-300:]}). Install the build of ONNX Runtime that is "
            "for this GPU, or use provider cpu."
        ) from None


@contextmanager
def _overheard() -> Iterator[list[str]]:
    """ONNX Runtime says only on the terminal why a provider fails. The list gets that, after."""
    said: list[str] = []
    # From another thread, it would swallow what the node logs meanwhile.
    if threading.current_thread() is not threading.main_thread():
        yield said
        return
    former = os.dup(2)
    with tempfile.TemporaryFile("w+", errors="replace") as file, redirect_stdout(io.StringIO()):
        os.dup2(file.fileno(), 2)
        try:
            yield said
        finally:
            os.dup2(former, 2)
            os.close(former)
            file.seek(0)
            said += file.readlines()


def tensorrt_options(model: bytes, engine: Engine, root: Path = Path("/")) -> dict[str, Any]:
    """TensorRT's own names for its engines do not change with a model's weights."""
    files = [file for pattern in _DEVICE_FILES for file in sorted(root.glob(pattern))]
    lines = [
        x for file in files for x in file.read_bytes().splitlines() if not x.startswith(b"IRQ")
    ]
    device = sha256(b"\n".join([*lines, ort.__version__.encode()]))
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sim2real_ros"
    make_folder(folder := home / f"{sha256(model)[:16]}-{device[:16]}-{engine.cli_name}")
    return {
        "trt_engine_cache_enable": True,
        "trt_engine_cache_path": str(folder),
        "trt_fp16_enable": engine.fp16,
    }


# ONNX Runtime, set up for small networks in a control loop.


if TYPE_CHECKING:
    import onnx

_OPSET = 17
_IR_VERSION = 8
_FATAL_ONLY = 4


def open_session(model: bytes, engine: Engine = CPU) -> Any:
    """Raises ProviderError if it cannot run on that engine."""
    options = ort.SessionOptions()
    # The default thread pool spins on a whole core and is no faster at this size.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    if engine != CPU:
        return open_on_gpu(model, options, engine)
    return ort.InferenceSession(model, options, providers=[CPU.label])


def serialise_graph(graph: "onnx.GraphProto") -> bytes:
    """A graph of our own, in a version of ONNX that the runtimes on Jetsons also read."""
    import onnx

    opsets = [onnx.helper.make_opsetid("", _OPSET)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())
