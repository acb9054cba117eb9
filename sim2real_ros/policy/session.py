"""ONNX Runtime, set up for small networks in a control loop."""

import numpy as np
import onnx
import onnxruntime as ort

from sim2real_ros.errors import InputError
from sim2real_ros.policy.bundle import DESCRIPTION_FILE, MODEL_FILE, Bundle
from sim2real_ros.robot.signals import Vector

PROVIDER = "CPUExecutionProvider"
_OPSET = 17
_IR_VERSION = 8
_FATAL_ONLY = 4


def open_session(model: bytes) -> ort.InferenceSession:
    options = ort.SessionOptions()
    # The default thread pool spins on a whole core and is no faster at this size.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    return ort.InferenceSession(model, options, providers=[PROVIDER])


def serialise(graph: onnx.GraphProto) -> bytes:
    """A graph of our own, in a version of ONNX that the runtimes on Jetsons also read."""
    opsets = [onnx.helper.make_opsetid("", _OPSET)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())


class BaseNetwork:
    """A bundle's network, proved on construction to fit its description, and warm."""

    def __init__(self, bundle: Bundle) -> None:
        path = bundle.folder / MODEL_FILE
        layout = bundle.layout
        try:
            tensors = onnx.load_from_string(bundle.model).graph.initializer
            if any(tensor.data_location == onnx.TensorProto.EXTERNAL for tensor in tensors):
                raise ValueError("its weights are in another file, which no hash covers")
            self._session = open_session(bundle.model)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            raise InputError(f"{path}: cannot be loaded ({error}). Export it again.") from None
        inputs = self._session.get_inputs()
        try:
            (self._input,) = [each.name for each in inputs]
            fits = self(np.zeros(layout.observation_size)).size == layout.action_size
        except Exception:
            fits = False
        if not fits:
            raise InputError(
                f"{path}: takes {[(each.type, each.shape) for each in inputs]} and gives "
                f"{[each.shape for each in self._session.get_outputs()]}, but {DESCRIPTION_FILE} "
                f"describes {layout.observation_size} float observations and "
                f"{layout.action_size} actions. Correct its terms or its axes."
            )

    def __call__(self, observation: Vector) -> Vector:
        outputs = self._session.run(None, {self._input: observation.astype(np.float32)[None]})
        return np.asarray(outputs[0], dtype=np.float64).ravel()
