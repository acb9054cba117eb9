"""Bounded reads, and writes that leave either the old state or the whole new one."""

import errno
import fcntl
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from sim2real_ros.core.errors import InputError

MIB = 1024 * 1024
# A kernel without preemption keeps the core for a whole read or write, so each is kept short.
_CHUNK_BYTES = MIB // 4
_NO_ROOM_ERRORS = (errno.ENOSPC, errno.EDQUOT)
# Inside a folder that existed before `build_folder`: the draft, and the names moved out of it.
_INNER_DRAFT = ".sim2real.partial"
_MOVED_NAMES = ".sim2real.moved"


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


def is_disk_full(error: BaseException) -> bool:
    """Return whether an error means that the disk, or the user's share of it, is full."""
    return isinstance(error, OSError) and error.errno in _NO_ROOM_ERRORS


def describe_os_error(error: OSError) -> str:
    """Word an error of the operating system with its file, cause and fix."""
    where = f"{error.filename}: " if error.filename else ""
    if is_disk_full(error):
        return f"{where}the disk is full ({error.strerror}). Make room, and run the command again."
    return f"{where}{error.strerror or error}. Correct that, and run the command again."


@contextmanager
def open_atomically(path: Path, text: bool = False) -> Iterator[IO[Any]]:
    """Open a stream whose content replaces a file only once the block has ended without error.

    A crash or a power loss leaves either the old or the new content. With `text` the stream takes
    UTF-8 and leaves newlines as they are. A device or a pipe is written directly.
    """
    mode, encoding, newline = ("w", "utf-8", "") if text else ("wb", None, None)
    if path.exists() and not path.is_file():
        with path.open(mode, encoding=encoding, newline=newline) as stream:
            yield stream
        return
    target = Path(os.path.realpath(path))
    partial = partial_path(target)
    try:
        with partial.open(mode, encoding=encoding, newline=newline) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except BaseException as error:
        with suppress(OSError):
            partial.unlink()
        if isinstance(error, OSError) and error.filename in (None, str(partial)):
            error.filename = str(path)
        raise
    _sync_folder(target.parent)


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file so that a crash or a power loss leaves either the old or the new content."""
    with open_atomically(path) as stream:
        for start in range(0, len(content), _CHUNK_BYTES):
            stream.write(content[start : start + _CHUNK_BYTES])


def overwrite_in_place(path: Path, text: bytes) -> None:
    """Overwrite a text file of under one block, which needs no free room on most file systems."""
    with path.open("r+b", buffering=0) as stream:
        # Padded and not truncated, so that one write changes it all.
        stream.write(text.ljust(path.stat().st_size))
        os.fsync(stream.fileno())


def partial_path(path: Path) -> Path:
    """Return the hidden name that a file or folder has until it is whole."""
    return path.with_name(f".{path.name}.partial")


def make_folder(path: Path) -> None:
    """Create a folder and prove it writable, so that long work cannot fail at its very end."""
    try:
        path.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        fix = "Make room, or choose another." if is_disk_full(error) else "Choose another."
        raise InputError(f"{path}: cannot write to this folder ({error.strerror}). {fix}") from None


def make_empty_folder(path: Path) -> None:
    """Create a writable folder for new results, and raise InputError if it holds any files."""
    make_folder(path)
    if any(path.iterdir()):
        raise InputError(f"{path}: this folder is not empty. Choose a new one, or remove it first.")


@contextmanager
def lock_folder(path: Path, wait: bool = False) -> Iterator[None]:
    """Create a folder, and keep other writers out of it until the block or the process ends.

    If another has the lock, `wait` for it or else raise InputError. The lock leaves no file.
    """
    if not path.is_dir():
        make_folder(path)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise InputError(
                f"{path}: another command is writing to this folder. "
                "Wait until it has ended, or choose another folder."
            ) from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def build_folder(path: Path) -> Iterator[Path]:
    """Yield an empty draft folder, whose content appears at `path` if the block ends without error.

    Raises InputError at once if `path` holds files or is being built. What a killed attempt left
    is removed. A relative path in the draft's files must start from `path`, not from the draft.
    """
    path = path.absolute()
    # An existing folder may be a mount point or a shell's working directory, so it is not replaced.
    in_place = os.path.lexists(path)
    draft = path / _INNER_DRAFT if in_place else partial_path(path)
    with lock_folder(path if in_place else draft):
        try:
            if in_place:
                _undo_moves(path)
                make_empty_folder(path)
                draft.mkdir()
            for leftover in draft.iterdir():
                _remove(leftover)
            yield draft
            if in_place:
                _move_out_of_draft(path)
            else:
                draft.rename(path)
                _sync_folder(path.parent)
        except OSError as error:
            error.filename = str(error.filename or path).replace(str(draft), str(path))
            raise
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def _move_out_of_draft(folder: Path) -> None:
    """Move the inner draft's entries into the folder, noting them first for `_undo_moves`."""
    entries = list((folder / _INNER_DRAFT).iterdir())
    write_atomically(folder / _MOVED_NAMES, b"\0".join(os.fsencode(e.name) for e in entries))
    for entry in entries:
        entry.rename(folder / entry.name)
    (folder / _INNER_DRAFT).rmdir()
    (folder / _MOVED_NAMES).unlink()
    _sync_folder(folder)


def _undo_moves(folder: Path) -> None:
    """Remove what a killed `build_folder` left inside a folder, and nothing else."""
    note = folder / _MOVED_NAMES
    names = os.fsdecode(note.read_bytes()).split("\0") if note.is_file() else []
    for entry in folder.iterdir():
        if entry.name in (*names, _INNER_DRAFT, partial_path(note).name):
            _remove(entry)
    note.unlink(missing_ok=True)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()


def _sync_folder(path: Path) -> None:
    """Sync a folder, or a power loss could undo a rename in it. Some file systems cannot."""
    descriptor = os.open(path, os.O_RDONLY)
    with suppress(OSError):
        os.fsync(descriptor)
    os.close(descriptor)
