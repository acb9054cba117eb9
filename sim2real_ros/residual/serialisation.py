"""Named arrays as bytes, for topics and for disk. They are safetensors, which hold no code."""

from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from sim2real_ros.core.disk import MIB
from sim2real_ros.core.errors import InputError, NewerFormatError

MAX_PACKED_BYTES = 4 * MIB
_FORMAT = 1

Arrays = dict[str, NDArray[Any]]


def pack_arrays(arrays: Arrays) -> bytes:
    versioned = arrays | {"format": np.array(_FORMAT)}
    return safetensors.numpy.save({key: np.array(x, order="C") for key, x in versioned.items()})


def unpack_arrays(content: bytes, limit: int = MAX_PACKED_BYTES) -> Arrays:
    """Every value is finite. An InputError's cause reads on from 'as'."""
    if len(content) > limit:
        raise InputError(f"it is larger than the limit of {limit // MIB} MiB")
    try:
        arrays = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise InputError("it is not in the safetensors format") from None
    if take_array(arrays, "format", (), np.int64) != _FORMAT:
        raise NewerFormatError(f"it is in a format after {_FORMAT}, this release's")
    for name, array in arrays.items():
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            raise InputError(f"its '{name}' is not finite")
    return {name: arrays[name] for name in sorted(arrays) if name != "format"}


def unusable_file_error(path: Path, error: InputError, fix: str) -> InputError:
    """For the file that held them. The `fix` is for one that is damaged or out of place."""
    fix = "Upgrade sim2real_ros" if isinstance(error, NewerFormatError) else fix
    return type(error)(f"{path}: cannot be used, as {error}. {fix}.")


def take_array(
    arrays: Arrays, name: str, shape: tuple[int, ...] | None, dtype: type
) -> NDArray[Any]:
    """One array, refused unless it has that type, and that shape if one is given."""
    array = arrays.get(name)
    if array is None or shape not in (None, array.shape) or array.dtype != dtype:
        raise InputError(f"it has no '{name}' of the right shape and of type {np.dtype(dtype)}")
    return array


def take_count(arrays: Arrays, name: str) -> int:
    count = int(take_array(arrays, name, (), np.int64))
    if not 0 <= count < 2**53:
        raise InputError(f"its '{name}' is out of range")
    return count


def bytes_to_array(content: bytes) -> NDArray[np.uint8]:
    return np.frombuffer(content, np.uint8)


def take_bytes(arrays: Arrays, name: str, length: int | None = None) -> bytes:
    return take_array(arrays, name, None if length is None else (length,), np.uint8).tobytes()


def as_group(group: str, arrays: Arrays) -> Arrays:
    return {f"{group}.{name}": array for name, array in arrays.items()}


def take_group(arrays: Arrays, group: str) -> Arrays:
    start = f"{group}."
    return {name.removeprefix(start): x for name, x in arrays.items() if name.startswith(start)}
