"""Where a live run keeps its learned weights: one folder for each base policy."""

from pathlib import Path

from sim2real_ros.core.disk import make_folder
from sim2real_ros.recording.run_folder import RESIDUAL_DIR
from sim2real_ros.residual import storage


class RunResidualFolders:
    """The residual folders of a run: `main` for its first policy, and one for each swapped in."""

    def __init__(self, run: Path) -> None:
        self.main = run / RESIDUAL_DIR
        self._main_sha256: str | None = None
        make_folder(self.main)

    def start_with(self, base_sha256: str, weights: Path | None) -> None:
        """Assign `main` to that policy. Unless the run is resumed, copy the `weights` into it."""
        self._main_sha256 = base_sha256
        if not (self.main / storage.DESCRIPTION_FILE).exists():
            live = storage.load_residual(weights, base_sha256) if weights else {}
            storage.save_residual(self.main, live)

    def resume(self) -> None:
        """Assign `main` to the policy whose weights it already holds, if any."""
        self._main_sha256 = storage.stored_base_sha256(self.main)

    def folder_for(self, base_sha256: str) -> Path:
        """Return a base policy's folder. If `main` is unassigned, that policy gets it."""
        self._main_sha256 = self._main_sha256 or base_sha256
        if base_sha256 == self._main_sha256:
            return self.main
        return self.main.with_name(f"{RESIDUAL_DIR}-{base_sha256[:16]}")
