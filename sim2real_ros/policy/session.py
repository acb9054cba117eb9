"""ONNX Runtime, set up for small networks in a control loop."""

from typing import TYPE_CHECKING

import onnxruntime as ort

if TYPE_CHECKING:
    import onnx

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


def serialise(graph: "onnx.GraphProto") -> bytes:
    """A graph of our own, in a version of ONNX that the runtimes on Jetsons also read."""
    import onnx

    opsets = [onnx.helper.make_opsetid("", _OPSET)]
    model = onnx.helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    return bytes(model.SerializeToString())
