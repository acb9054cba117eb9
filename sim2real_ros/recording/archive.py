"""A copy of a robot's model that needs no file outside its folder."""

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
from sim2real_ros.core.disk import write_atomically
from sim2real_ros.core.xml_text import read_mjcf_tree
from sim2real_ros.policy.bundle import DESCRIPTION_FILE, MODEL_FILE, Bundle
from sim2real_ros.policy.engine import CPU, Engine
from sim2real_ros.recording.run_folder import DEPLOYMENT_FILE, MANIFEST_FILE, SETUP_DIR, SWAPPED_DIR
from sim2real_ros.residual.registry import SHIPPED
from sim2real_ros.residual.storage import load_residual, save_residual
from sim2real_ros.robot.description import RobotFile

# The compiler's attribute that says where each kind of asset lies.
_FOLDERS = {"mesh": "meshdir", "hfield": "meshdir", "skin": "meshdir", "texture": "texturedir"}


def copy_model(robot: RobotFile, folder: Path) -> str:
    """Gives the name of the file."""
    if not robot.is_mjcf:
        write_atomically(folder / "robot.urdf", robot.text)
        return "robot.urdf"
    homes: dict[ElementTree.Element, Path] = {}
    tree = read_mjcf_tree(robot.path, robot.path.parent, homes)
    stated: dict[str, str] = {
        key: compiler.attrib.pop(key)
        for compiler in tree.iter("compiler")
        for key in ("assetdir", "meshdir", "texturedir", "strippath")
        if key in compiler.attrib
    }
    for number, element in enumerate(homes):
        below = stated.get(_FOLDERS.get(element.tag, ""), stated.get("assetdir", ""))
        for key in [key for key in element.attrib if key.startswith("file")]:
            name = Path(element.attrib[key])
            name = Path(name.name) if stated.get("strippath") == "true" else name
            # MuJoCo names an asset after its file, so each keeps that name in a folder of its own.
            copy = Path("assets", f"{number}-{key}", name.name)
            element.set(key, str(copy))
            places = (robot.path.parent / below / name, homes[element] / name)
            if source := next((place for place in places if place.is_file()), None):
                (folder / copy).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, folder / copy)
    write_atomically(folder / "robot.xml", ElementTree.tostring(tree, encoding="utf-8"))
    return "robot.xml"


# What makes a run folder or an incident complete in itself: its manifest and its set-up.


_LIBRARIES = ("numpy", "onnxruntime", "onnxruntime-gpu", "pin", "mujoco", "opencv-python-headless")


class RunManifest(schema.FileSchema):
    """`incident` is the reason of one: fault, attempt or snapshot."""

    namespace: str
    unit: str
    site: str | None = None
    simulated: bool = False
    versions: dict[str, str]
    incident: str | None = None


def library_versions(engines: Iterable[Engine] = (CPU,)) -> dict[str, str]:
    """Whatever can change the last bit of a result."""
    found = {"sim2real_ros": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {
        "provider": ", ".join(dict.fromkeys(x.label for x in engines)),
        "processor": _processor(),
    }


def write_archive(folder: Path, loaded: LoadedDeployment, namespace: str, site: str | None) -> None:
    """`site` is the simulated one, if it is, and stands in for a name that the deployment does not
    give. The manifest comes last.
    """
    own, deployment = folder / SETUP_DIR, loaded.deployment
    own.mkdir(parents=True, exist_ok=True)
    data = deployment.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    data["robot"].pop("xacro_args", None)
    data["robot"]["model"] = model = copy_model(loaded.model.file, own)
    copy_bundle(loaded.bundle, own / "bundle", f"../{model}")
    data["policy"] = "bundle"
    for key in ("policy_dirs", "release"):
        data.pop(key, None)
    if loaded.predictor_model:
        (own / "corrected").mkdir(exist_ok=True)
        data["latency"]["model"] = (
            f"corrected/{copy_model(loaded.predictor_model.file, own / 'corrected')}"
        )
    data.get("record", {}).pop("dir", None)
    if (keys := deployment.residual) and keys.weights:
        (own / "residual").mkdir(exist_ok=True)
        save_residual(own / "residual", load_residual(keys.weights, loaded.bundle.sha256))
        data["residual"]["weights"] = "residual"
    if keys and not set(keys.learners) <= set(SHIPPED):
        # A replay runs a plug-in's actors, and must not need the plug-in.
        data["residual"]["remote"] = True
    schema.save_data(own / DEPLOYMENT_FILE, data)
    manifest = RunManifest(
        format=1,
        namespace=namespace,
        unit=deployment.record.unit or socket.gethostname(),
        site=deployment.record.site or site,
        simulated=site is not None,
        versions=library_versions([loaded.engine, loaded.residual_engine]),
    )
    schema.save(folder / MANIFEST_FILE, manifest)


def archive_swapped_bundle(run: Path, bundle: Bundle) -> None:
    """It appears whole, since an incident may be copying the set-up."""
    kept, draft = run / SETUP_DIR / SWAPPED_DIR / bundle.fingerprint, run / f".bundle-{os.getpid()}"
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
    shutil.copytree(
        run / SETUP_DIR, incident / SETUP_DIR, copy_function=_link_or_copy, dirs_exist_ok=True
    )


def copy_archive(run: Path, incident: Path, reason: str) -> None:
    copy_setup(run, incident)
    manifest = schema.load(run / MANIFEST_FILE, RunManifest)
    schema.save(incident / MANIFEST_FILE, manifest.model_copy(update={"incident": reason}))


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
