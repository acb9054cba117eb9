"""Named arrays as bytes, for topics and for disk. They are safetensors, which hold no code."""

from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from sim2real_ros.errors import InputError
from sim2real_ros.files.disk import MIB

MAX_BYTES = 4 * MIB
_FORMAT = 1

Arrays = dict[str, NDArray[Any]]


def pack(arrays: Arrays) -> bytes:
    versioned = arrays | {"format": np.array([_FORMAT])}
    return safetensors.numpy.save({key: np.ascontiguousarray(a) for key, a in versioned.items()})


def unpack(content: bytes) -> Arrays:
    if len(content) > MAX_BYTES:
        raise InputError(f"it is larger than the limit of {MAX_BYTES // MIB} MiB")
    try:
        arrays = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise InputError("it is not in the safetensors format") from None
    if take(arrays, "format", (1,), np.int64)[0] != _FORMAT:
        raise InputError(f"it is not in format {_FORMAT}")
    return arrays


def take(arrays: Arrays, name: str, shape: tuple[int, ...], dtype: type) -> NDArray[Any]:
    """One array, refused unless it has that shape and type, and is finite."""
    array = arrays.get(name)
    if array is None or array.shape != shape or array.dtype != dtype:
        raise InputError(f"it has no '{name}' of shape {shape} and type {np.dtype(dtype)}")
    if not np.isfinite(array).all():
        raise InputError(f"its '{name}' is not finite")
    return array
