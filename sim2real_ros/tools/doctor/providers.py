"""What `doctor` checks of ONNX Runtime: which of its providers really run a model."""

from collections.abc import Iterator

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper

from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.engine import PROVIDER_NAMES, Engine
from sim2real_ros.policy.session import open_session, serialise_graph
from sim2real_ros.tools.doctor.machine import Finding


def check_providers() -> Iterator[Finding]:
    given, taken = ([helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 4])] for x in "xy")
    model = serialise_graph(
        helper.make_graph([helper.make_node("Tanh", ["x"], ["y"])], "probe", given, taken)
    )
    loaded = []
    for provider in (
        each for each in PROVIDER_NAMES if PROVIDER_NAMES[each] in ort.get_available_providers()
    ):
        try:
            open_session(model, Engine(provider)).run(None, {"x": np.ones((1, 4), np.float32)})
            loaded.append(provider)
        except InputError as error:
            yield Finding(
                f"provider {provider}", "warning", "listed, but does not load", str(error)
            )
    yield Finding("ONNX Runtime", "ok", f"{ort.__version__}, which runs on {', '.join(loaded)}")
