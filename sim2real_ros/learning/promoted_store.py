"""Keeps the weights that a robot has promoted on disk, for its next start.

A deployment has one store for each robot, and a simulated site is another robot. A store has a
residual's folder for each policy, and a file with the share of the correction that was applied.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from typing_extensions import override

from sim2real_ros.core import schema
from sim2real_ros.recording.restart_stores import RestartStore
from sim2real_ros.residual import storage
from sim2real_ros.residual.layer import ResidualLayer
from sim2real_ros.residual.weights import Weights
from sim2real_ros.runtime.residual_layers import ResidualLayers

STORE_NAME = "promoted"
APPLIED_FILE = "applied.yaml"


class AppliedShare(schema.FileSchema):
    """The `scale` with which the promoted weights last acted; 0 if the residual was off."""

    scale: schema.NonNegative


class PromotedStore(RestartStore):
    """Follows the residuals of the policy node, and writes each change in the background.

    Weights that the deployment names are not stored, as the robot did not promote them. Weights
    that it started with count as promoted if they were `resumed`.
    """

    subject = "the residual"

    def __init__(
        self, root: Path, warn: Callable[[str], object], residuals: ResidualLayers, resumed: bool
    ) -> None:
        super().__init__(root / APPLIED_FILE, warn)
        self._root, self._residuals = root, residuals
        self._stated = [] if resumed else [layer.promotion.live for layer in residuals.layers]
        self._saved: dict[str, dict[str, Weights]] = {}  # by the policy's key, then by layer
        self._saved_scale: float | None = None

    def update(self) -> None:
        """Store whatever has been promoted, demoted or turned down since the last call."""
        layers, settings = self._residuals.layers, self._residuals.settings
        key = layers[0].provenance.policy_key
        live = {layer.name: weights for layer in layers if (weights := self._promoted(layer))}
        former = self._saved.get(key, {})
        if [*map(id, live.values())] != [*map(id, former.values())]:
            self._saved[key] = live
            tied = {x.name: _tied_to(x, live[x.name]) for x in layers if x.name in live}
            self._writer.submit(self._save_weights, self._root / key, former, tied)
        scale = 0.0 if settings.mode == "off" else settings.scale
        if self._saved and scale != self._saved_scale:
            self._saved_scale = scale
            self._store(AppliedShare(format=1, scale=scale))

    @override
    def _write(self, content: schema.FileSchema) -> None:
        try:
            super()._write(content)
        except OSError:
            # With no record of the scale, no weights return.
            self._path.unlink(missing_ok=True)
            raise

    def _promoted(self, layer: ResidualLayer) -> Weights | None:
        live = layer.promotion.live
        return None if any(live is stated for stated in self._stated) else live

    def _save_weights(
        self, folder: Path, former: dict[str, Weights], live: dict[str, Weights]
    ) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            storage.replace_residual(folder, former, live)
        except OSError as error:
            # Even on a full disk, weights that were demoted must not return.
            if former.keys() - live.keys():
                with suppress(OSError):
                    (folder / storage.DESCRIPTION_FILE).unlink()
            self._warn(f"a restart may not remember {self.subject}: {error}")


def _tied_to(layer: ResidualLayer, weights: Weights) -> Weights:
    """Give weights of release 0.1.0, which know of no set-up, the one that they now run in."""
    return weights if weights.provenance.setup else replace(weights, provenance=layer.provenance)
