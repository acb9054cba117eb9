"""What `eval` and `gate` run of a deployment: its policy, its search and its residual's weights."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.residual_setup import load_weights
from sim2real_ros.learning.resumption import starting_residual


@dataclass(frozen=True)
class FrozenDeployment:
    """A deployment in which nothing learns.

    Attributes:
        loaded: The deployment, whose `residual.weights` are those that run.
        search: Whether the task's search is on.
        versions: The version of each residual layer that has weights. Empty if no residual runs.
    """

    loaded: LoadedDeployment
    search: bool
    versions: dict[str, int]

    @classmethod
    def as_stated(cls, loaded: LoadedDeployment) -> "FrozenDeployment":
        """Freeze a deployment with its own search, and its `residual.weights` unless it is off."""
        section = loaded.deployment.residual
        folder = section.weights if section and section.mode != "off" else None
        stored = load_weights(loaded, folder) if folder else {}
        versions = {layer: weights.version for layer, weights in stored.items()}
        return cls(loaded, loaded.task.search_enabled, versions)

    @classmethod
    def as_started(
        cls, loaded: LoadedDeployment, notify: Callable[[str], None]
    ) -> "FrozenDeployment":
        """Freeze a deployment as `up` would start it now, perhaps with its last promoted residual.

        `notify` is told if a promoted residual is taken up, or why it is not.
        """
        section = loaded.deployment.residual
        if section and not section.weights:
            start = starting_residual(loaded)
            loaded = loaded.with_residual(weights=start.folder)
            if start.message:
                notify(start.message)
        return cls.as_stated(loaded)

    @property
    def weights(self) -> Path | None:
        """The folder of the residual that runs, if one does."""
        section = self.loaded.deployment.residual
        return section.weights if section and self.versions else None

    @property
    def label(self) -> str:
        """A short name for a row of results."""
        return "residual" if self.versions else "base with search" if self.search else "base"

    def describe(self) -> str:
        """Say what runs, such as "the policy walk, with no residual"."""
        layers = " and ".join(f"{layer} version {n}" for layer, n in self.versions.items())
        parts = [f"the residual in {self.weights} ({layers})" if layers else "no residual"]
        if self.loaded.task.has_search:
            parts.append(f"the search {'on' if self.search else 'off'}")
        return f"the policy {self.loaded.bundle.folder.name}, with {' and '.join(parts)}"

    def to_json(self) -> dict[str, Any]:
        """Return the `ran` of `eval --json` and `gate --json`."""
        return {
            "policy": self.loaded.bundle.folder.name,
            "search": self.search,
            "weights": self.weights and str(self.weights),
            "versions": self.versions,
        }
