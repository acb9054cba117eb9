"""Makes a run folder or incident self-contained, with a manifest and a copy of the set-up.

The set-up is everything that a replay loads: deployment, robot model, scene, bundles and residual.
"""

import os
import platform
import shutil
import socket
from collections.abc import Iterable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from xml.etree import ElementTree

from sim2real_ros import __version__
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import open_atomically, sha256, write_atomically
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.xml_text import read_mjcf_tree
from sim2real_ros.policy.bundle import DESCRIPTION_FILE, MODEL_FILE, Bundle
from sim2real_ros.policy.engine import CPU, Engine
from sim2real_ros.recording.run_folder import (
    BUNDLE_DIR,
    DEPLOYMENT_FILE,
    MANIFEST_FILE,
    SETUP_DIR,
    SWAPPED_DIR,
    RunManifest,
    write_origin,
)
from sim2real_ros.residual.registry import SHIPPED_LEARNERS
from sim2real_ros.residual.storage import load_residual, save_residual
from sim2real_ros.robot.description import RobotFile

# For each kind of MJCF asset, the attribute of <compiler> that names its folder.
_ASSET_DIRS = {"mesh": "meshdir", "hfield": "meshdir", "skin": "meshdir", "texture": "texturedir"}
_ASSET_TAG_LENGTH = 12
_LIBRARIES = ("numpy", "onnxruntime", "onnxruntime-gpu", "pin", "mujoco", "opencv-python-headless")


def library_versions(engines: Iterable[Engine] = (CPU,)) -> dict[str, str]:
    """Describe the software and hardware that can change the last bit of a result."""
    versions = {"sim2real_ros": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    providers = ", ".join(dict.fromkeys(engine.label for engine in engines))
    return versions | {"provider": providers, "processor": _describe_processor()}


def write_archive(folder: Path, loaded: LoadedDeployment, namespace: str, site: str | None) -> None:
    """Copy the set-up into a run folder, and then write the manifest.

    `site` is the name of the simulated site, or None on a real robot. The deployment's
    `record.site` takes precedence over it in the manifest.
    """
    setup, deployment = folder / SETUP_DIR, loaded.deployment
    setup.mkdir(parents=True, exist_ok=True)
    write_origin(folder, loaded.path)
    data = deployment.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    data["robot"].pop("xacro_args", None)
    data["robot"]["model"] = model = copy_model(loaded.model.file, setup)
    copy_bundle(loaded.bundle, setup / BUNDLE_DIR, f"../{model}")
    data["policy"] = BUNDLE_DIR
    if deployment.scene and deployment.scene.model:
        data["scene"]["model"] = _copy_scene(deployment.scene.model, loaded.model.file, setup)
    for key in ("policy_dirs", "release"):
        data.pop(key, None)
    if loaded.predictor_model:
        (setup / "corrected").mkdir(exist_ok=True)
        corrected = copy_model(loaded.predictor_model.file, setup / "corrected")
        data["latency"]["model"] = f"corrected/{corrected}"
    data.get("record", {}).pop("dir", None)
    residual = deployment.residual
    if residual and residual.weights:
        (setup / "residual").mkdir(exist_ok=True)
        save_residual(setup / "residual", load_residual(residual.weights, loaded.bundle.sha256))
        data["residual"]["weights"] = "residual"
    if residual and not set(residual.learners) <= set(SHIPPED_LEARNERS):
        # A replay runs a plug-in learner's actors, and must not need the plug-in itself.
        data["residual"]["remote"] = True
    schema.save_data(setup / DEPLOYMENT_FILE, data)
    schema.save(folder / MANIFEST_FILE, make_manifest(loaded, namespace, site))


def make_manifest(loaded: LoadedDeployment, namespace: str, site: str | None) -> RunManifest:
    """Describe a run that begins now. The arguments are those of `write_archive`."""
    return RunManifest(
        format=1,
        namespace=namespace,
        unit=loaded.deployment.record.unit or socket.gethostname(),
        site=loaded.deployment.record.site or site,
        simulated=site is not None,
        versions=library_versions([loaded.engine, loaded.residual_engine]),
    )


def archive_swapped_bundle(run: Path, bundle: Bundle) -> None:
    """Add a bundle to a run's set-up, atomically, since an incident may be copying the set-up."""
    target = run / SETUP_DIR / SWAPPED_DIR / bundle.fingerprint
    if target.exists():
        return
    draft = run / f".bundle-{os.getpid()}"
    try:
        copy_bundle(bundle, draft, None)
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def copy_setup(run: Path, incident: Path) -> None:
    """Copy a run's set-up into an incident. A second call adds the bundles swapped in since."""
    for source in (run / SETUP_DIR).rglob("*"):
        if source.is_file():
            _copy_if_missing(source, incident / source.relative_to(run))


def copy_archive(run: Path, incident: Path, reason: str) -> None:
    """Give a new incident the run's set-up, and a manifest that states the incident's reason."""
    copy_setup(run, incident)
    manifest = schema.load(run / MANIFEST_FILE, RunManifest)
    schema.save(incident / MANIFEST_FILE, manifest.model_copy(update={"incident": reason}))


def copy_bundle(bundle: Bundle, folder: Path, robot: str | None, **changes: object) -> None:
    """Write a bundle from memory, since its files may have been replaced after it was loaded.

    `robot` and `changes` replace those keys of the bundle's description.
    """
    for name, content in {MODEL_FILE: bundle.model, **bundle.weights}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(folder / name, content)
    description = bundle.layout.model_dump(mode="json", exclude_unset=True)
    schema.save_data(folder / DESCRIPTION_FILE, description | {"robot": robot} | changes)


def copy_model(robot: RobotFile, folder: Path) -> str:
    """Copy a robot model, with its includes and assets, into a folder. Return its file name."""
    if not robot.is_mjcf:
        write_atomically(folder / "robot.urdf", robot.text)
        return "robot.urdf"
    _copy_mjcf(robot.path, folder, "robot.xml")
    return "robot.xml"


def _copy_scene(scene: Path, robot: RobotFile, folder: Path) -> str:
    """Copy a scene's model beside the robot's, and return the path to name it by.

    A real robot runs without its scene, so one that cannot be read keeps its own path.
    """
    if scene == robot.path and robot.is_mjcf:
        return "robot.xml"
    try:
        _copy_mjcf(scene, folder, "scene.xml")
    except InputError:
        return str(scene)
    return "scene.xml"


def _copy_mjcf(path: Path, folder: Path, name: str, depth: int = 0) -> None:
    """Write an MJCF file into `folder` as one file. All that are written there share `assets/`."""
    source_dirs: dict[ElementTree.Element, Path] = {}
    tree = read_mjcf_tree(path, path.parent, source_dirs, depth)
    settings: dict[str, str] = {
        key: compiler.attrib.pop(key)
        for compiler in tree.iter("compiler")
        for key in ("assetdir", "meshdir", "texturedir", "strippath")
        if key in compiler.attrib
    }
    for element, source_dir in source_dirs.items():
        attached = element.tag == "model"
        asset_dir = settings.get(_ASSET_DIRS.get(element.tag, ""), settings.get("assetdir", ""))
        for key in [key for key in element.attrib if key.startswith("file")]:
            stated = Path(element.attrib[key])
            stated = Path(stated.name) if settings.get("strippath") == "true" else stated
            candidates = (path.parent / ("" if attached else asset_dir), source_dir)
            sources = [(candidate / stated).resolve() for candidate in candidates]
            source = next(filter(Path.is_file, sources), sources[0])
            # MuJoCo names an asset after its file, so each file keeps its name in its own folder.
            tag = sha256(os.fsencode(source))[:_ASSET_TAG_LENGTH]
            if attached and source.suffix == ".xml":
                element.set(key, f"{tag}-{stated.name}")
                _copy_mjcf(source, folder, element.attrib[key], depth + 1)
            else:
                element.set(key, f"assets/{tag}/{stated.name}")
                if source.is_file() and os.access(source, os.R_OK):
                    _copy_if_missing(source, folder / element.attrib[key])
    write_atomically(folder / name, ElementTree.tostring(tree, encoding="utf-8"))


def _copy_if_missing(source: Path, target: Path) -> None:
    """Copy a file whole or not at all. A hard link would let an edit of one change the other."""
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with source.open("rb") as original, open_atomically(target) as copy:
            shutil.copyfileobj(original, copy)


def _describe_processor() -> str:
    """Name the CPU and its vector extensions, by which the libraries choose their routines.

    The name alone is not enough: a virtual machine reports different CPUs under one name.
    """
    info: dict[str, str] = {}
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            key, _, value = line.partition(":")
            info.setdefault(key.strip(), value.strip())
    name = info.get("model name") or info.get("CPU part", "")
    features = (info.get("flags") or info.get("Features", "")).split()
    extensions = [feature for feature in ("avx2", "avx512f", "sve") if feature in features]
    return " ".join(filter(None, [platform.machine(), name, *extensions]))
