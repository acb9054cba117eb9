"""Parsing an ONNX file without running it, and resolving its external weight files."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import onnx

from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import weight_file_path


def parse_graph(content: bytes, path: Path) -> onnx.ModelProto:
    """Parse the contents of the ONNX file at `path`, or raise InputError."""
    try:
        model = onnx.load_from_string(content)
    except Exception:  # protobuf's errors differ with its build
        model = onnx.ModelProto()
    if not model.graph.output:
        raise InputError(
            f"{path}: cannot be loaded, as it is cut short or is no ONNX file. "
            "Copy or export it again."
        )
    return model


def weight_files(model: onnx.ModelProto, path: Path) -> dict[str, Path]:
    """Return the path of each external weight file that the model at `path` names, by name."""
    names = {_entries(tensor).get("location", "") for tensor in _external_tensors(model)}
    return {name: weight_file_path(path.parent, name, path) for name in sorted(names)}


def embed_weights(content: bytes, weights: Mapping[str, bytes], path: Path) -> bytes:
    """Return the model with its weights inside, so that ONNX Runtime reads only verified bytes."""
    model = parse_graph(content, path)
    names = weight_files(model, path)
    if unlisted := sorted(names.keys() - weights.keys()):
        raise InputError(
            f"{path}: has weights in '{unlisted[0]}', which no hash covers. Import it again."
        )
    for tensor in list(_external_tensors(model)):
        entries = _entries(tensor)
        stored = weights[entries["location"]]
        offset = entries.get("offset", "0")
        length = entries.get("length", str(len(stored)))
        if not (offset.isdecimal() and length.isdecimal()):
            raise InputError(f"{path}: '{tensor.name}' has no valid place. Export it again.")
        tensor.raw_data = stored[int(offset) : int(offset) + int(length)]
        tensor.data_location = onnx.TensorProto.DEFAULT
        del tensor.external_data[:]
    return bytes(model.SerializeToString()) if names else content


def _entries(tensor: onnx.TensorProto) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _external_tensors(message: Any) -> Iterator[onnx.TensorProto]:
    """Yield tensors with external data at any depth: attributes, functions and subgraphs too."""
    if isinstance(message, onnx.TensorProto):
        if message.data_location == onnx.TensorProto.EXTERNAL:
            yield message
        return
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _external_tensors(child)
