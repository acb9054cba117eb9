"""Writes the release manifest that records a pass, so that no interruption blocks a retry."""

import itertools
import json
from pathlib import Path
from typing import Any

from sim2real_ros.config.release import ReleaseManifest, manifest_differences, read_results
from sim2real_ros.core import schema
from sim2real_ros.core.disk import lock_folder, make_folder, sha256, write_atomically
from sim2real_ros.core.errors import InputError


def require_new_manifest(manifest: Path, hashes: dict[str, str], inputs: object) -> None:
    """Refuse to replace a manifest, since a robot may be running on it.

    One that a gate with the same `inputs` wrote for the same `hashes` is accepted, and stays.
    """
    if not manifest.exists():
        make_folder(manifest.parent)
    elif not _is_of_same_gate(manifest, hashes, inputs):
        raise InputError(f"{manifest}: exists already. Name a new manifest with -o.")


def write_manifest(manifest: Path, hashes: dict[str, str], results: dict[str, Any]) -> None:
    """Write the gate's results, and then a manifest that pins them and the release's `hashes`."""
    content = json.dumps({"format": schema.FORMAT} | results, indent=1).encode()
    # Another gate may have taken the name while this one was simulating.
    with lock_folder(manifest.parent, wait=True):
        require_new_manifest(manifest, hashes, results.get("inputs"))
        if manifest.exists():
            return
        path = _results_path(manifest, content)
        if not path.exists():
            write_atomically(path, content)
        pinned = {"file": path.name, "sha256": sha256(content)}
        schema.save_data(manifest, {"sha256": hashes, "results": pinned})


def _is_of_same_gate(manifest: Path, hashes: dict[str, str], inputs: object) -> bool:
    try:
        if manifest_differences(manifest, hashes):
            return False
        results = json.loads(read_results(schema.load(manifest, ReleaseManifest)))
    except (InputError, ValueError):
        return False
    return isinstance(results, dict) and results.get("inputs") == inputs


def _results_path(manifest: Path, content: bytes) -> Path:
    """Return the first name that is free, or holds these very results from an interrupted gate.

    Other results are never replaced, since a manifest that was renamed may still pin them.
    """
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (manifest.with_name(f"{manifest.stem}.results{suffix}.json") for suffix in suffixes)
    return next(path for path in paths if not path.exists() or _holds(path, content))


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content
