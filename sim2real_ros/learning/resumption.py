"""Decides which residual a deployment starts with: the one it names, or the last promoted one."""

import json
from dataclasses import dataclass
from pathlib import Path

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.residual_setup import (
    known_provenance,
    layer_provenances,
    load_weights,
    require_fit,
)
from sim2real_ros.core import schema
from sim2real_ros.core.disk import MIB, read_bytes
from sim2real_ros.core.errors import InputError
from sim2real_ros.learning.promoted_store import APPLIED_FILE, STORE_NAME, AppliedShare
from sim2real_ros.recording.record_dir import find_stores_dir, runs_without_origin
from sim2real_ros.recording.run_folder import DIGEST_FILE, RESIDUAL_DIR, SETUP_DIR, read_manifest
from sim2real_ros.residual import storage
from sim2real_ros.residual.provenance import SIMULATED_KEY
from sim2real_ros.residual.section import ResidualSection
from sim2real_ros.residual.weights import Weights

_MAX_DIGEST_BYTES = 256 * MIB


@dataclass(frozen=True)
class RobotIdentity:
    """One of the robots that a deployment runs; by default, the real one.

    Attributes:
        store_suffix: Ends the names of the files that it keeps between runs.
        namespace: That of its graph.
        site: The name of its simulated site, or None if it is real.
    """

    store_suffix: str = ""
    namespace: str = "/sim2real"
    site: str | None = None


@dataclass(frozen=True)
class StartingResidual:
    """The `folder` of the weights that a deployment starts with, and what to tell the operator."""

    folder: Path | None = None
    message: str | None = None


_REAL_ROBOT = RobotIdentity()


def starting_residual(
    loaded: LoadedDeployment, robot: RobotIdentity = _REAL_ROBOT
) -> StartingResidual:
    """Decide which weights that robot would start with now. Nothing is written."""
    section = loaded.deployment.residual
    if section is None:
        return StartingResidual()
    if section.weights:
        return StartingResidual(section.weights, _describe_stated(loaded, section.weights, robot))
    store = find_stores_dir(loaded) / f"{STORE_NAME}{robot.store_suffix}"
    folder = _find_in_store(loaded, store) if store.is_dir() else _find_in_old_runs(loaded, robot)
    if folder is None:
        return StartingResidual()
    try:
        _require_wanted(loaded, section)
        weights = _load_fitting(loaded, folder)
        if store.is_dir():
            _require_not_turned_down(store, section.scale)
        else:
            _require_acting_at_the_end(folder.parent)
    except InputError as error:
        reason = str(error).rstrip(".")
        message = f"The last promoted residual is not taken up, as {reason}. It is in {folder}"
        return StartingResidual(None, message)
    return StartingResidual(
        folder,
        f"The last promoted residual is taken up: {_name(weights)}, from {folder}. "
        "To start without it, set residual.resume: false.",
    )


def _name(weights: dict[str, Weights]) -> str:
    return " and ".join(f"version {x.version} of {x.provenance.learner}" for x in weights.values())


def _describe_stated(loaded: LoadedDeployment, folder: Path, robot: RobotIdentity) -> str | None:
    """Say which weights the deployment names, and what is not known to suit this robot."""
    if not (weights := load_weights(loaded, folder)):
        return None
    message = f"It starts with residual.weights, and no promoted residual: {_name(weights)}."
    if not all(known_provenance(folder, each).setup for each in weights.values()):
        return f"{message} They record no set-up, so only the policy's model was checked."
    simulated = any(each.provenance.setup.get(SIMULATED_KEY) for each in weights.values())
    if simulated and robot.site is None:
        return f"{message} They were learned in simulation."
    return message


def _find_in_store(loaded: LoadedDeployment, store: Path) -> Path | None:
    """Return the policy's own folder, or else another's newest, to say why that is not used."""
    own = store / next(iter(layer_provenances(loaded).values())).policy_key
    if own.is_dir():
        return own
    others = store.glob(f"*/{storage.DESCRIPTION_FILE}")
    newest = max(others, key=lambda path: path.stat().st_mtime_ns, default=None)
    return newest.parent if newest else None


def _find_in_old_runs(loaded: LoadedDeployment, robot: RobotIdentity) -> Path | None:
    """Release 0.1.0 kept live weights only in its runs. Return those that it promoted last."""
    record = loaded.deployment.record
    site = record.site or robot.site
    for run in reversed(runs_without_origin(loaded, simulated=robot.site is not None)):
        manifest, folder = read_manifest(run), run / RESIDUAL_DIR
        if (manifest.namespace, manifest.site) != (robot.namespace, site):
            continue
        if record.unit not in (None, manifest.unit):
            continue
        # The files of weights are named by their hash. Those in the set-up were not promoted.
        names = {path.name for path in folder.glob("*.safetensors")}
        stated = {path.name for path in (run / SETUP_DIR / RESIDUAL_DIR).glob("*.safetensors")}
        if names - stated or (folder / storage.FORMER_FOLDER).is_dir():
            return folder
    return None


def _require_wanted(loaded: LoadedDeployment, section: ResidualSection) -> None:
    """This and the other checks raise InputError with a clause, which follows "..., as"."""
    if not section.resume:
        raise InputError("residual.resume is false")
    if section.mode == "off":
        raise InputError("residual.mode is off")
    if loaded.deployment.release:
        raise InputError("a release runs only the weights that it names")


def _load_fitting(loaded: LoadedDeployment, folder: Path) -> dict[str, Weights]:
    base_sha256, present = storage.stored_base_sha256(folder), layer_provenances(loaded)
    if base_sha256 is None:
        raise InputError("it was demoted when its results fell")
    stored = storage.load_residual(folder, base_sha256)
    if not all(known_provenance(folder, weights).setup for weights in stored.values()):
        raise InputError("the set-up of its run cannot be read")
    require_fit(folder, stored, present)
    if not stored.keys() & present.keys():
        raise InputError(f"the deployment no longer has its learner: it is {_name(stored)}")
    return {layer: weights for layer, weights in stored.items() if layer in present}


def _require_not_turned_down(store: Path, scale: float) -> None:
    if not (store / APPLIED_FILE).exists():
        raise InputError("whether it had been switched off could not be stored")
    applied = schema.load(store / APPLIED_FILE, AppliedShare).scale
    if applied == 0:
        raise InputError("it had been switched off")
    if applied < scale:
        raise InputError(f"it last ran with a residual.scale of {applied:g}, and not {scale:g}")


def _require_acting_at_the_end(run: Path) -> None:
    """Release 0.1.0 left weights in a run's folder when they were switched off, or frozen."""
    digest = run / DIGEST_FILE
    lines = read_bytes(digest, _MAX_DIGEST_BYTES).splitlines() if digest.exists() else []
    for line in reversed(lines):
        try:
            summary = json.loads(line)
            if not (summary["episodes"] or summary["residual"]):
                continue
            acted = any(largest for *_, largest in summary["residual"].values())
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            continue
        if not acted:
            raise InputError("it no longer acted at the end of its run")
        return
