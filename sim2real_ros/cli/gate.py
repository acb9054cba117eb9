"""`sim2real gate`: decide whether a candidate may replace the live release."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.core.errors import InputError

_SIDES = ("candidate", "live")


def gate(
    candidate: Annotated[
        Path, Argument(help="A deployment, or a bundle to replace the live one's.")
    ],
    live: Annotated[Path, Option(help="The deployment of the live release.")],
    site: Annotated[
        Path | None, Option(help="The identified site, around which others are drawn.")
    ] = None,
    runs: Annotated[
        list[Path] | None, Option(help="Runs with incidents and real trials; repeatable.")
    ] = None,
    margin: Annotated[
        float, Option(min=0.001, max=0.5, help="The loss of success that must be ruled out.")
    ] = 0.1,
    max_sites: Annotated[
        int, Option(min=1, max=1_000_000, help="The most sites to simulate.")
    ] = 1500,
    seed: options.Seed = 0,
    output: Annotated[
        Path, Option("-o", "--output", help="The new manifest, written on a pass.")
    ] = Path("release.yaml"),
    as_json: options.Json = False,
) -> None:
    """Pass or fail a candidate against the live release, and pin one that passes."""
    from sim2real_ros.sim.site import load_site
    from sim2real_ros.tools.gate.decision import decide, require_new_manifest, write_manifest
    from sim2real_ros.tools.gate.suite import Suite, load_candidate_and_live, run_suite
    from sim2real_ros.tools.gate.verdicts import PASS
    from sim2real_ros.tools.report.runs import read_runs

    if math.isnan(margin):
        raise InputError("--margin is not a number. Give a share, such as 0.1.")
    new, old = load_candidate_and_live(candidate, live)
    warnings: list[str] = []
    suite = Suite(new, old, load_site(site, new.model.joints), seed)
    recorded_runs = read_runs(runs, warnings.append) if runs else []
    require_new_manifest(output)
    with terminal.progress("simulating") as update:
        simulated = run_suite(suite, margin, max_sites, update)
    result = decide(suite, simulated, recorded_runs, site, margin, warnings)
    passed = result["verdict"] == PASS
    result["manifest"] = output.name if passed else None
    if passed:
        write_manifest(output, new.hashes, result)
    terminal.print_warnings(warnings)
    if as_json:
        terminal.print_json(result)
    else:
        _print_verdict(result, output)
    raise Exit(0 if passed else 1)


def _print_verdict(result: dict[str, Any], manifest: Path) -> None:
    suite = result["suite"]
    terminal.print_results({side: suite[side] for side in _SIDES})
    print(f"Simulated: {_describe_comparison(suite, 'sites would settle it; raise --max-sites')}")
    for incident in result["incidents"]:
        outcomes = ", ".join(f"{side} {incident[side] or 'comes through'}" for side in _SIDES)
        terminal.print_line(f"{incident['incident']}: {outcomes}.")
    if result["worse_in_incidents"]:
        print("Incidents: fail. The candidate comes through them worse.")
    if real := result["real"]:
        counts = ", ".join("{} {successes} of {episodes}".format(s, **real[s]) for s in _SIDES)
        comparison = _describe_comparison(real, "trials of each would settle it")
        print(f"In the runs, {counts}: {comparison}")
    conclusions = {
        "pass": f"Passed. Name {manifest} as 'release' in the deployment.",
        "fail": "Failed.",
        "open": "Not settled, so not passed.",
    }
    terminal.print_line(conclusions[result["verdict"]])


def _describe_comparison(comparison: dict[str, Any], remedy: str) -> str:
    low, high = (100 * end for end in comparison["interval"])
    more_trials = comparison["more_trials"]
    advice = f" About {more_trials} more {remedy}." if more_trials else ""
    return (
        f"{comparison['verdict']}. The candidate differs by {100 * comparison['difference']:+.1f} "
        f"points, {100 * comparison['confidence']:g}% interval {low:+.1f} to {high:+.1f}.{advice}"
    )
