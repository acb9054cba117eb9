"""Bounded reads, and writes that leave either the old file or the new one."""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from sim2real_ros.core.errors import InputError

MIB = 1024 * 1024
# A kernel without preemption keeps the core for a whole read or write, so each is kept short.
_CHUNK_BYTES = MIB // 4


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a regular file of at most `limit` bytes, or raise InputError."""
    try:
        if not path.exists():
            raise InputError(f"{path}: no such file. Check the path.")
        if not path.is_file():
            raise InputError(f"{path}: this is not a regular file. Give the path of the file.")
        if path.stat().st_size > limit:
            raise InputError(f"{path}: larger than the limit of {limit // MIB} MiB for its kind.")
        with path.open("rb", buffering=0) as stream:
            return b"".join(iter(lambda: stream.read(_CHUNK_BYTES), b""))
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None


def read_verified(path: Path, limit: int, expected_sha256: str, stated_in: Path) -> bytes:
    """Read a file, and raise InputError unless it has the hash that `stated_in` gives for it."""
    content = read_bytes(path, limit)
    if sha256(content) != expected_sha256.lower():
        raise InputError(
            f"{path}: its SHA-256 is {sha256(content)}, but {stated_in.name} states "
            f"{expected_sha256}. The file is damaged or was replaced: copy it again."
        )
    return content


def sha256(content: bytes) -> str:
    """Return the SHA-256 in lower-case hexadecimal."""
    return hashlib.sha256(content).hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file so that a crash or a power loss leaves either the old or the new content."""
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as stream:
        for start in range(0, len(content), _CHUNK_BYTES):
            stream.write(content[start : start + _CHUNK_BYTES])
        stream.flush()
        os.fsync(stream.fileno())
    partial.replace(path)
    # Sync the folder too, or a power loss could undo the rename. Some file systems cannot.
    folder = os.open(path.parent, os.O_RDONLY)
    with suppress(OSError):
        os.fsync(folder)
    os.close(folder)


def make_folder(path: Path) -> None:
    """Create a folder and prove it writable, so that long work cannot fail at its very end."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise InputError(
            f"{path}: cannot write to this folder ({error.strerror}). Choose another."
        ) from None


def make_empty_folder(path: Path) -> None:
    """Create a writable folder for new results, and raise InputError if it holds any files."""
    make_folder(path)
    if any(path.iterdir()):
        raise InputError(f"{path}: this folder is not empty. Choose a new one, or remove it first.")
