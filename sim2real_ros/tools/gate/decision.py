"""One verdict from the suite, the incidents and the real trials."""

import json
from collections.abc import Iterator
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
    """The JSON object of `gate`. `simulated` is what the suite gave. It adds to the `warnings`."""
    new, old = suite.candidate, suite.live
    incidents = recorded_runs.resimulate_incidents(runs, new, old, site, warnings.append)
    worse, real = (
        recorded_runs.is_worse_in_incidents(incidents),
        recorded_runs.compare_real_trials(runs, new, old, margin),
    )
    # The simulator builds its robot from these, and so takes each to be right.
    untried = (
        new.hashes["calibration"] != old.hashes["calibration"] or new.model.urdf != old.model.urdf
    )
    verdicts = {simulated["verdict"], FAIL if worse else PASS}
    verdicts.add(real["verdict"] if real else OPEN if untried else PASS)
    warnings += _cautions(suite, simulated, site)
    if untried and not real:
        warnings.append("Only real trials can show another model or calibration. Give --runs.")
    elif runs and not real:
        warnings.append("No run is of the candidate alone, so no real trial counts.")
    elif real and any(run.simulated for run in runs):
        warnings.append("Runs of a simulated robot are counted among the real trials.")
    return {
        "verdict": next(each for each in (FAIL, OPEN, PASS) if each in verdicts),
        "margin": margin,
        "site": suite.site.model_dump(mode="json", exclude_defaults=True),
        "suite": simulated,
        "incidents": incidents,
        "worse_in_incidents": worse,
        "real": real,
        "warnings": warnings,
    }


def _cautions(suite: Suite, simulated: dict[str, Any], site: Path | None) -> Iterator[str]:
    if site is None:
        yield "With no --site, every trial is in the nominal simulator."
    elif suite.live.deployment.insertion and not (
        any(suite.site.goal_bias) or suite.site.goal_noise
    ):
        yield "The site has no goal_bias or goal_noise, so no peg ever misses its hole. Add yours."
    if not simulated["candidate"]["successes"]:
        yield "The candidate never succeeded in the suite, so it cannot pass."


# Writing the release manifest of a candidate that has passed, and its results beside it.


def require_new_manifest(manifest: Path) -> None:
    """An earlier manifest may be what the robot runs on, so none is replaced."""
    if (path := manifest if manifest.exists() else _results(manifest)).exists():
        raise InputError(f"{path}: exists already. Name a new manifest with -o.")
    make_folder(manifest.parent)


def write_manifest(manifest: Path, pins: dict[str, str], results: dict[str, Any]) -> None:
    content = json.dumps({"format": schema.FORMAT} | results, indent=1).encode()
    pinned = {"file": _results(manifest).name, "sha256": sha256(content)}
    try:
        write_atomically(_results(manifest), content)
        schema.save_data(manifest, {"sha256": pins, "results": pinned})
    except OSError as error:
        raise InputError(f"{manifest}: {error.strerror}. Name another with -o.") from None


def _results(manifest: Path) -> Path:
    return manifest.with_name(f"{manifest.stem}.results.json")
