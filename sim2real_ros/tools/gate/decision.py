"""The gate's final verdict, and the release manifest that records a pass."""

import json
from pathlib import Path
from typing import Any

from sim2real_ros.core import schema
from sim2real_ros.core.disk import make_folder, sha256, write_atomically
from sim2real_ros.core.errors import InputError
from sim2real_ros.tools.gate import recorded_runs
from sim2real_ros.tools.gate.suite import Suite
from sim2real_ros.tools.gate.verdicts import FAIL, OPEN, PASS
from sim2real_ros.tools.report.runs import Run


def decide(
    suite: Suite,
    simulated: dict[str, Any],
    runs: list[Run],
    site: Path | None,
    margin: float,
    warnings: list[str],
) -> dict[str, Any]:
    """Combine the suite, the incidents and the real trials into the JSON object of `gate`.

    The verdict is the worst of the three. `simulated` is the result of `run_suite`. What limits
    the evidence is appended to `warnings`.
    """
    new, old = suite.candidate, suite.live
    incidents = recorded_runs.resimulate_incidents(runs, new, old, site, warnings.append)
    worse = recorded_runs.is_worse_in_incidents(incidents)
    real = recorded_runs.compare_real_trials(runs, new, old, margin)
    # The simulator builds its robot from the model and calibration, so it cannot test either.
    needs_real_trials = (
        new.hashes["calibration"] != old.hashes["calibration"] or new.model.urdf != old.model.urdf
    )
    verdicts = {simulated["verdict"], FAIL if worse else PASS}
    verdicts.add(real["verdict"] if real else OPEN if needs_real_trials else PASS)
    if site is None:
        warnings.append("With no --site, every trial is in the nominal simulator.")
    elif old.task.handles_part and not (any(suite.site.goal_bias) or suite.site.goal_noise):
        warnings.append(
            "The site has no goal_bias or goal_noise, so the tool never misses its part. Add yours."
        )
    if not simulated["candidate"]["successes"]:
        warnings.append("The candidate never succeeded in the suite, so it cannot pass.")
    if needs_real_trials and not real:
        warnings.append("Only real trials can show another model or calibration. Give --runs.")
    elif runs and not real:
        warnings.append("No run is of the candidate alone, so no real trial counts.")
    elif real and any(run.simulated for run in runs):
        warnings.append("Runs of a simulated robot are counted among the real trials.")
    return {
        "verdict": min(verdicts, key=(FAIL, OPEN, PASS).index),
        "margin": margin,
        "site": suite.site.model_dump(mode="json", exclude_defaults=True),
        "suite": simulated,
        "incidents": incidents,
        "worse_in_incidents": worse,
        "real": real,
        "warnings": warnings,
    }


def require_new_manifest(manifest: Path) -> None:
    """Refuse to replace a manifest or its results, since a robot may be running on them."""
    path = manifest if manifest.exists() else _results_path(manifest)
    if path.exists():
        raise InputError(f"{path}: exists already. Name a new manifest with -o.")
    make_folder(manifest.parent)


def write_manifest(manifest: Path, hashes: dict[str, str], results: dict[str, Any]) -> None:
    """Write the gate's results, and a manifest that pins them and the release's `hashes`."""
    content = json.dumps({"format": schema.FORMAT} | results, indent=1).encode()
    pinned = {"file": _results_path(manifest).name, "sha256": sha256(content)}
    try:
        write_atomically(_results_path(manifest), content)
        schema.save_data(manifest, {"sha256": hashes, "results": pinned})
    except OSError as error:
        raise InputError(f"{manifest}: {error.strerror}. Name another with -o.") from None


def _results_path(manifest: Path) -> Path:
    return manifest.with_name(f"{manifest.stem}.results.json")
