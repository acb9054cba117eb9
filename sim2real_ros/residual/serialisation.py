"""Named arrays as bytes, for topics and for disk. The format is safetensors, which holds no code.

The message of an InputError from this module is a clause, which the caller puts after "..., as".
"""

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
    """Serialise the arrays, with the number of the format."""
    arrays = arrays | {"format": np.array(_FORMAT)}
    return safetensors.numpy.save({name: np.array(arrays[name], order="C") for name in arrays})


def unpack_arrays(content: bytes, max_bytes: int = MAX_PACKED_BYTES) -> Arrays:
    """Invert `pack_arrays`. Raises InputError for content that is broken, too big or not finite."""
    if len(content) > max_bytes:
        raise InputError(f"it is larger than the limit of {max_bytes // MIB} MiB")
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
    """Expand an error's clause into a message that names the file and the fix."""
    fix = "Upgrade sim2real_ros" if isinstance(error, NewerFormatError) else fix
    return type(error)(f"{path}: cannot be used, as {error}. {fix}.")


def take_array(
    arrays: Arrays, name: str, shape: tuple[int, ...] | None, dtype: type
) -> NDArray[Any]:
    """Return one array. Raises InputError unless it has that type, and that shape if given."""
    array = arrays.get(name)
    if array is None or shape not in (None, array.shape) or array.dtype != dtype:
        raise InputError(f"it has no '{name}' of the right shape and of type {np.dtype(dtype)}")
    return array


def take_count(arrays: Arrays, name: str) -> int:
    """Return a scalar as a non-negative integer that JSON can hold, or raise InputError."""
    count = int(take_array(arrays, name, (), np.int64))
    if not 0 <= count < 2**53:
        raise InputError(f"its '{name}' is out of range")
    return count


def bytes_to_array(content: bytes) -> NDArray[np.uint8]:
    """Wrap bytes in an array, so that they can be packed."""
    return np.frombuffer(content, np.uint8)


def take_bytes(arrays: Arrays, name: str, length: int | None = None) -> bytes:
    """Return the bytes that `bytes_to_array` wrapped, or raise InputError."""
    return take_array(arrays, name, None if length is None else (length,), np.uint8).tobytes()


def as_group(group: str, arrays: Arrays) -> Arrays:
    """Prefix each array's name with that of a group."""
    return {f"{group}.{name}": array for name, array in arrays.items()}


def take_group(arrays: Arrays, group: str) -> Arrays:
    """Invert `as_group`: return the arrays of one group, without the prefix."""
    prefix = f"{group}."
    return {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
