"""What makes a run folder or an incident complete in itself: its manifest and its set-up."""

import os
import platform
import shutil
import socket
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from sim2real_ros import __version__
from sim2real_ros.deployment.setup import Setup
from sim2real_ros.files import schema
from sim2real_ros.files.disk import write_atomically
from sim2real_ros.policy.bundle import DESCRIPTION_FILE, MODEL_FILE, Bundle
from sim2real_ros.policy.engine import CPU, Engine
from sim2real_ros.records.model_copy import copy_model
from sim2real_ros.records.run_folder import DEPLOYMENT, MANIFEST, SETUP, SWAPPED
from sim2real_ros.residual.folder import load_residual, save_residual
from sim2real_ros.residual.names import SHIPPED

_LIBRARIES = ("numpy", "onnxruntime", "onnxruntime-gpu", "pin", "mujoco", "opencv-python-headless")


class RunInfo(schema.File):
    """`incident` is the reason of one: fault, attempt or snapshot."""

    namespace: str
    unit: str
    site: str | None = None
    simulated: bool = False
    versions: dict[str, str]
    incident: str | None = None


def versions(engines: Iterable[Engine] = (CPU,)) -> dict[str, str]:
    """Whatever can change the last bit of a result."""
    found = {"sim2real_ros": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {
        "provider": ", ".join(dict.fromkeys(x.label for x in engines)),
        "processor": _processor(),
    }


def write_archive(folder: Path, setup: Setup, namespace: str, site: str | None) -> None:
    """`site` is the simulated one, if it is, and stands in for a name that the deployment does not
    give. The manifest comes last.
    """
    own, deployment = folder / SETUP, setup.deployment
    own.mkdir(parents=True, exist_ok=True)
    data = deployment.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    data["robot"].pop("xacro_args", None)
    data["robot"]["model"] = model = copy_model(setup.model.file, own)
    copy_bundle(setup.bundle, own / "bundle", f"../{model}")
    data["policy"] = "bundle"
    for key in ("policy_dirs", "release"):
        data.pop(key, None)
    if setup.corrected:
        (own / "corrected").mkdir(exist_ok=True)
        data["latency"]["model"] = (
            f"corrected/{copy_model(setup.corrected.file, own / 'corrected')}"
        )
    data.get("record", {}).pop("dir", None)
    if (keys := deployment.residual) and keys.weights:
        (own / "residual").mkdir(exist_ok=True)
        save_residual(own / "residual", load_residual(keys.weights, setup.bundle.sha256))
        data["residual"]["weights"] = "residual"
    if keys and not set(keys.learners) <= set(SHIPPED):
        # A replay runs a plug-in's actors, and must not need the plug-in.
        data["residual"]["remote"] = True
    schema.save_data(own / DEPLOYMENT, data)
    manifest = RunInfo(
        format=1,
        namespace=namespace,
        unit=deployment.record.unit or socket.gethostname(),
        site=deployment.record.site or site,
        simulated=site is not None,
        versions=versions([setup.engine, setup.residual_engine]),
    )
    schema.save(folder / MANIFEST, manifest)


def archive_swapped(run: Path, bundle: Bundle) -> None:
    """It appears whole, since an incident may be copying the set-up."""
    kept, draft = run / SETUP / SWAPPED / bundle.fingerprint, run / f".bundle-{os.getpid()}"
    if kept.exists():
        return
    try:
        copy_bundle(bundle, draft, None)
        kept.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(kept)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def copy_setup(run: Path, incident: Path) -> None:
    """Again, it adds the bundles that have been swapped in since."""
    shutil.copytree(run / SETUP, incident / SETUP, copy_function=_link_or_copy, dirs_exist_ok=True)


def copy_archive(run: Path, incident: Path, reason: str) -> None:
    copy_setup(run, incident)
    manifest = schema.load(run / MANIFEST, RunInfo)
    schema.save(incident / MANIFEST, manifest.model_copy(update={"incident": reason}))


def copy_bundle(bundle: Bundle, folder: Path, robot: str | None, **changes: object) -> None:
    for name, content in {MODEL_FILE: bundle.model, **bundle.weights}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / name, content)
    # As it was loaded: the file may have been replaced since.
    described = bundle.layout.model_dump(mode="json", exclude_unset=True)
    schema.save_data(folder / DESCRIPTION_FILE, described | {"robot": robot} | changes)


def _link_or_copy(source: str, target: str) -> None:
    """A model is large, and failed attempts are many."""
    try:
        os.link(source, target)
    except FileExistsError:
        pass
    except OSError:
        shutil.copyfile(source, target)


def _processor() -> str:
    """A virtual machine gives several processors one name, so the vector units are told too: the
    libraries choose their routines by those.
    """
    facts: dict[str, str] = {}
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            key, _, value = line.partition(":")
            facts.setdefault(key.strip(), value.strip())
    name = facts.get("model name") or facts.get("CPU part", "")
    features = (facts.get("flags") or facts.get("Features", "")).split()
    units = [unit for unit in ("avx2", "avx512f", "sve") if unit in features]
    return " ".join(filter(None, [platform.machine(), name, *units]))
