"""A learner's state and its newest episodes on disk. Each file appears whole or not at all."""

import re
import shutil
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from sim2real_ros.core.disk import MIB, make_folder, read_bytes, write_atomically
from sim2real_ros.core.errors import InputError
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.serialisation import (
    Arrays,
    as_group,
    pack_arrays,
    take_group,
    unpack_arrays,
    unusable_file_error,
)
from sim2real_ros.residual.weights import Provenance

_STATE, _LIMIT = "state.safetensors", 512 * MIB
_FOLDERS, _FOLDER = 8, re.compile("[0-9a-f]{16}-[0-9a-f]{8}")


def prepare_checkpoint_folder(memory: Path, name: str, other: Path | None) -> Path:
    """That checkpoint's folder below `memory`. One that only the `other` memory has is copied.

    Those that were used longest ago make room.
    """
    folder, draft = memory / name, memory / f".{name}.partial"
    if other and (other / name).is_dir() and not folder.exists():
        shutil.copytree(other / name, draft, dirs_exist_ok=True)
        draft.rename(folder)
    make_folder(folder)
    rest = [each for each in memory.iterdir() if _FOLDER.fullmatch(each.name) and each != folder]
    for old in sorted(rest, key=lambda each: each.stat().st_mtime_ns)[: 1 - _FOLDERS]:
        shutil.rmtree(old)
    return folder


class Checkpoint:
    def __init__(self, folder: Path, author: Provenance, keeps: int) -> None:
        """It `keeps` episodes of that many steps in all."""
        self.folder, self._author, self._keeps = folder, author, keeps
        self._kept: deque[tuple[Path, int]] = deque()
        self._steps = self._next = 0

    def load_episodes(self) -> Iterator[Episode]:
        """Those of an earlier process, oldest first."""
        for path in sorted(self.folder.glob(f"episode-{'[0-9]' * 9}.safetensors")):
            arrays = self._read(path)
            episode = Episode(take_group(arrays, "steps"), take_group(arrays, "ending"))
            self._next = int(path.stem.removeprefix("episode-"))
            self._keep(path, len(episode))
            yield episode

    def load_state(self) -> Arrays | None:
        return self._read(self.folder / _STATE) if (self.folder / _STATE).exists() else None

    def set_state_aside(self) -> None:
        """A state that the learner no longer takes."""
        (self.folder / _STATE).replace(self.folder / f"former-{_STATE}")

    def save_episode(self, episode: Episode) -> None:
        path = self.folder / f"episode-{self._next:09}.safetensors"
        self._write(path, as_group("steps", episode.steps) | as_group("ending", episode.ending))
        self._keep(path, len(episode))

    def save_state(self, state: Arrays) -> None:
        self._write(self.folder / _STATE, state)

    def _keep(self, path: Path, steps: int) -> None:
        self._kept.append((path, steps))
        self._steps, self._next = self._steps + steps, self._next + 1
        while self._steps > self._keeps and len(self._kept) > 1:
            oldest, length = self._kept.popleft()
            self._steps -= length
            oldest.unlink(missing_ok=True)

    def _write(self, path: Path, arrays: Arrays) -> None:
        write_atomically(path, pack_arrays(arrays | self._author.to_arrays()))

    def _read(self, path: Path) -> Arrays:
        content = read_bytes(path, _LIMIT)
        try:
            arrays = unpack_arrays(content, _LIMIT)
            if Provenance.from_arrays(arrays) != self._author:
                raise InputError("it is of another learner or base policy")
        except InputError as error:
            raise unusable_file_error(path, error, "Remove that file") from None
        return arrays
