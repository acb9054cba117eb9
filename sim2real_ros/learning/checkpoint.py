"""A learner's state and its newest episodes on disk. Every file is written atomically."""

import re
import shutil
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from sim2real_ros.core.disk import MIB, build_folder, make_folder, read_bytes, write_atomically
from sim2real_ros.core.errors import InputError
from sim2real_ros.residual import serialisation
from sim2real_ros.residual.experience import Episode
from sim2real_ros.residual.provenance import Provenance
from sim2real_ros.residual.serialisation import Arrays, as_group, take_group

_STATE_FILE = "state.safetensors"
_MAX_FILE_BYTES = 512 * MIB
_MAX_FOLDERS = 8
_FOLDER_NAME = re.compile("[0-9a-f]{16}-[0-9a-f]{8}")


def prepare_checkpoint_folder(root: Path, names: Sequence[str], initial_root: Path | None) -> Path:
    """Create and return a checkpoint folder in `root`, and delete the least recently used.

    It has the first of the `names`. If it is new, it takes over a folder with another of them, or
    else starts as a copy of a checkpoint in `initial_root` with any of them.
    """
    folder = root / names[0]
    for former in (root / name for name in names[1:]):
        if former.is_dir() and not folder.exists():
            former.rename(folder)
    for initial in (initial_root / name for name in names) if initial_root else ():
        if initial.is_dir() and not folder.exists():
            with build_folder(folder) as draft:
                shutil.copytree(initial, draft, dirs_exist_ok=True)
    make_folder(folder)
    others = {path for path in root.iterdir() if _FOLDER_NAME.fullmatch(path.name)} - {folder}
    for oldest in sorted(others, key=lambda path: path.stat().st_mtime_ns)[: 1 - _MAX_FOLDERS]:
        shutil.rmtree(oldest)
    return folder


class Checkpoint:
    """The folder from which one learner resumes: its state, and `max_steps` of its newest episodes.

    Each file carries the `provenance`, and one of another learner, policy or set-up is refused.
    """

    def __init__(self, folder: Path, provenance: Provenance, max_steps: int) -> None:
        self.folder = folder
        self._provenance = provenance
        self._max_steps = max_steps
        self._episodes: deque[tuple[Path, int]] = deque()
        self._steps = self._next_number = 0

    def load_episodes(self) -> Iterator[Episode]:
        """Yield the stored episodes, oldest first."""
        for path in sorted(self.folder.glob(f"episode-{'[0-9]' * 9}.safetensors")):
            arrays = self._read(path)
            episode = Episode(take_group(arrays, "steps"), take_group(arrays, "ending"))
            self._next_number = int(path.stem.removeprefix("episode-"))
            self._register(path, len(episode))
            yield episode

    def load_state(self) -> Arrays | None:
        """Return the stored state, if there is one."""
        path = self.folder / _STATE_FILE
        return self._read(path) if path.exists() else None

    def set_state_aside(self) -> None:
        """Rename a state that the learner can no longer restore."""
        (self.folder / _STATE_FILE).replace(self.folder / f"former-{_STATE_FILE}")

    def save_episode(self, episode: Episode) -> None:
        """Store an episode, and delete the oldest beyond `max_steps`."""
        path = self.folder / f"episode-{self._next_number:09}.safetensors"
        self._write(path, as_group("steps", episode.steps) | as_group("ending", episode.ending))
        self._register(path, len(episode))

    def save_state(self, state: Arrays) -> None:
        """Replace the stored state."""
        self._write(self.folder / _STATE_FILE, state)

    def _register(self, path: Path, steps: int) -> None:
        self._episodes.append((path, steps))
        self._steps += steps
        self._next_number += 1
        while self._steps > self._max_steps and len(self._episodes) > 1:
            oldest, length = self._episodes.popleft()
            self._steps -= length
            oldest.unlink(missing_ok=True)

    def _write(self, path: Path, arrays: Arrays) -> None:
        write_atomically(path, serialisation.pack_arrays(arrays | self._provenance.to_arrays()))

    def _read(self, path: Path) -> Arrays:
        content = read_bytes(path, _MAX_FILE_BYTES)
        try:
            arrays = serialisation.unpack_arrays(content, _MAX_FILE_BYTES)
            self._require_own(Provenance.from_arrays(arrays))
        except InputError as error:
            raise serialisation.unusable_file_error(path, error, "Remove that file") from None
        return arrays

    def _require_own(self, stored: Provenance) -> None:
        own = self._provenance
        if (stored.learner, stored.base_sha256) != (own.learner, own.base_sha256):
            raise InputError("it is of another learner or base policy")
        if stored.experience_key not in ("", own.experience_key):
            raise InputError("it is of another set-up")
