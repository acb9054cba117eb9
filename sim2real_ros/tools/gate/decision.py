"""The gate's final verdict, from the simulated suite, the incidents and the real trials."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sim2real_ros.tools.gate.incidents import is_worse_in_incidents, resimulate_incidents
from sim2real_ros.tools.gate.measures import SUCCESS, Criteria
from sim2real_ros.tools.gate.real_trials import compare_real_trials
from sim2real_ros.tools.gate.suite import Suite
from sim2real_ros.tools.gate.verdicts import FAIL, OPEN, PASS, worst
from sim2real_ros.tools.report.runs import Run


def decide(
    suite: Suite,
    simulated: dict[str, Any],
    runs: list[Run],
    site: Path | None,
    criteria: Criteria,
    warnings: list[str],
) -> dict[str, Any]:
    """Combine the suite, the incidents and the real trials into the JSON object of `gate`.

    The verdict is the worst of the three. `simulated` is the result of `run_suite`. What limits
    the evidence is appended to `warnings`.
    """
    new, old = suite.candidate.loaded, suite.live.loaded
    incidents = resimulate_incidents(runs, new, old, site, warnings.append)
    worse = is_worse_in_incidents(incidents)
    real = compare_real_trials(runs, suite.candidate, suite.live, criteria)
    # The simulator builds its robot from the model and calibration, so it cannot test either.
    needs_real_trials = (
        new.hashes["calibration"] != old.hashes["calibration"] or new.model.urdf != old.model.urdf
    )
    without_real_trials = OPEN if needs_real_trials else PASS
    real_verdict = real["verdict"] if real else without_real_trials
    warnings += _suite_warnings(suite, simulated, site)
    if count := sum(run.simulated for run in runs):
        warnings.append(f"{count} of {len(runs)} runs are simulated, and give no real trials.")
    if needs_real_trials and not real:
        warnings.append(
            "Only real trials can show another model or calibration. "
            "Run both releases on the robot, and give those runs as --runs."
        )
    elif runs and not real:
        warnings.append("No real run is of the candidate alone, so no real trial counts.")
    return {
        "verdict": worst([simulated["verdict"], FAIL if worse else PASS, real_verdict]),
        "margin": simulated["measures"][SUCCESS]["margin"],
        "ran": {"candidate": suite.candidate.to_json(), "live": suite.live.to_json()},
        "site": suite.site.model_dump(mode="json", exclude_defaults=True),
        "suite": simulated,
        "incidents": incidents,
        "worse_in_incidents": worse,
        "real": real,
        "warnings": warnings,
    }


def _suite_warnings(suite: Suite, simulated: dict[str, Any], site: Path | None) -> Iterator[str]:
    live = suite.live.loaded
    sensors = live.deployment.scene.sensors.values() if live.deployment.scene else ()
    handles_part = live.task.handles_part or any(x.site or x.body for x in sensors)
    if site is None:
        yield "With no --site, every trial is in the nominal simulator."
    elif handles_part and not (any(suite.site.goal_bias) or suite.site.goal_noise):
        yield (
            "The site has no goal_bias or goal_noise, so the tool never misses its part. Add yours."
        )
    if not simulated["candidate"]["successes"]:
        yield "The candidate never succeeded in the suite, so it cannot pass."
    for name, measure in simulated["measures"].items():
        if measure["better"] is None and measure["verdict"] != PASS:
            yield (
                f"Any change of {name} counts as a loss, as its scene does not say which way is "
                "better. State that in the scene's 'better'."
            )
