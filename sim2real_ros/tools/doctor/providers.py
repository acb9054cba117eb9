"""The check of which ONNX Runtime execution providers can really run a model."""

from collections.abc import Iterator

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper

from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.engine import PROVIDER_NAMES, Engine
from sim2real_ros.policy.session import open_session, serialise_graph
from sim2real_ros.tools.doctor.machine import Finding


def check_providers() -> Iterator[Finding]:
    """Run a one-node model on each listed provider. Warn of those that fail; name the rest."""
    x, y = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 4])] for name in "xy")
    graph = helper.make_graph([helper.make_node("Tanh", ["x"], ["y"])], "probe", x, y)
    model = serialise_graph(graph)
    working = []
    for name, ort_name in PROVIDER_NAMES.items():
        if ort_name not in ort.get_available_providers():
            continue
        try:
            open_session(model, Engine(name)).run(None, {"x": np.ones((1, 4), np.float32)})
            working.append(name)
        except InputError as error:
            yield Finding(f"provider {name}", "warning", "listed, but does not load", str(error))
    yield Finding("ONNX Runtime", "ok", f"{ort.__version__}, which runs on {', '.join(working)}")
