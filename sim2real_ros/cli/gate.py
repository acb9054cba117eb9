"""sim2real gate"""

import json
import math
from pathlib import Path
from typing import Annotated, Any

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import InputError, printable


def gate(
    candidate: Annotated[
        Path, typer.Argument(help="A deployment, or a bundle for the live one's place.")
    ],
    live: Annotated[Path, typer.Option(help="The deployment of the live release.")],
    site: Annotated[
        Path | None, typer.Option(help="The identified site, around which others are drawn.")
    ] = None,
    runs: Annotated[
        list[Path] | None, typer.Option(help="Runs with incidents and real trials; repeatable.")
    ] = None,
    margin: Annotated[
        float, typer.Option(min=0.001, max=0.5, help="The loss of success that must be ruled out.")
    ] = 0.1,
    max_sites: Annotated[
        int, typer.Option(min=1, max=1_000_000, help="The most sites to simulate.")
    ] = 1500,
    seed: common.SeedOption = 0,
    output: Annotated[
        Path, typer.Option("-o", "--output", help="The new manifest, written on a pass.")
    ] = Path("release.yaml"),
    as_json: common.JsonOption = False,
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
    recorded = read_runs(runs, warnings.append) if runs else []
    require_new_manifest(output)
    with common.progress("simulating") as update:
        simulated = run_suite(suite, margin, max_sites, update)
    result = decide(suite, simulated, recorded, site, margin, warnings)
    result["manifest"] = output.name if result["verdict"] == PASS else None
    if result["manifest"]:
        write_manifest(output, new.hashes, result)
    for warning in warnings:
        common.print_message(f"warning: {warning}")
    if as_json:
        print(json.dumps(result))
    else:
        _print(result, output)
    raise typer.Exit(int(not result["manifest"]))


def _print(result: dict[str, Any], manifest: Path) -> None:
    suite, real = result["suite"], result["real"]
    common.print_results({name: suite[name] for name in ("candidate", "live")})
    print(f"Simulated: {_weighed(suite, 'sites would settle it; raise --max-sites')}")
    for each in result["incidents"]:
        outcomes = ", ".join(f"{k} {each[k] or 'comes through'}" for k in ("candidate", "live"))
        print(printable(f"{each['incident']}: {outcomes}."))
    if result["worse_in_incidents"]:
        print("Incidents: fail. The candidate comes through them worse.")
    if real:
        counts = (
            "{} {successes} of {episodes}".format(k, **real[k]) for k in ("candidate", "live")
        )
        print(
            f"In the runs, {', '.join(counts)}: {_weighed(real, 'trials of each would settle it')}"
        )
    endings = {
        "pass": f"Passed. Name {manifest} as 'release' in the deployment.",
        "fail": "Failed.",
        "open": "Not settled, so not passed.",
    }
    print(printable(endings[result["verdict"]]))


def _weighed(found: dict[str, Any], remedy: str) -> str:
    low, high = (100 * end for end in found["interval"])
    more = f" About {found['more_trials']} more {remedy}." if found["more_trials"] else ""
    return (
        f"{found['verdict']}. The candidate differs by {100 * found['difference']:+.1f} points, "
        f"{100 * found['confidence']:g}% interval {low:+.1f} to {high:+.1f}.{more}"
    )
