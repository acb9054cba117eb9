"""`sim2real gate`: decide whether a candidate may replace the live release."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.core.errors import InputError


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
        float | None,
        Option(
            min=0.001,
            max=0.5,
            help="The loss of success, or rise of faults, that must be ruled out. "
            "By default 0.02, and more if the live release often fails.",
        ),
    ] = None,
    allow: Annotated[
        list[str] | None,
        Option(metavar="MEASURE=LOSS", help="A loss to accept, such as cycle_s=0.5; repeatable."),
    ] = None,
    max_sites: Annotated[
        int, Option(min=1, max=1_000_000, help="The most sites to simulate.")
    ] = 3000,
    seed: options.Seed = 0,
    output: Annotated[
        Path, Option("-o", "--output", help="The new manifest, written on a pass.")
    ] = Path("release.yaml"),
    as_json: options.Json = False,
) -> None:
    """Pass or fail a candidate against the live release, and pin one that passes."""
    from sim2real_ros.cli.gate_text import print_verdict
    from sim2real_ros.sim.site import load_site
    from sim2real_ros.tools.gate.decision import decide
    from sim2real_ros.tools.gate.manifest import require_new_manifest, write_manifest
    from sim2real_ros.tools.gate.releases import load_candidate_and_live
    from sim2real_ros.tools.gate.suite import Suite, run_suite
    from sim2real_ros.tools.gate.verdicts import PASS
    from sim2real_ros.tools.report.runs import read_runs

    if margin is not None and math.isnan(margin):
        raise InputError("--margin is not a number. Give a share, such as 0.05.")
    allowances = dict(map(_parse_allowance, allow or ()))
    warnings: list[str] = []
    new, old = load_candidate_and_live(candidate, live, warnings.append)
    suite = Suite(new, old, load_site(site, new.loaded.model.joints), seed)
    criteria = suite.criteria(margin, allowances)
    recorded_runs = read_runs(runs, warnings.append) if runs else []
    inputs = {
        "live": old.loaded.hashes,
        "site": suite.site.model_dump(mode="json", exclude_defaults=True),
        "runs": [run.folder.name for run in recorded_runs],
        "seed": seed,
        "margin": margin,
        "allow": allowances,
        "max_sites": max_sites,
    }
    require_new_manifest(output, new.loaded.hashes, inputs)
    with terminal.progress("simulating") as update:
        simulated = run_suite(suite, criteria, max_sites, update)
    result = decide(suite, simulated, recorded_runs, site, criteria, warnings)
    passed = result["verdict"] == PASS
    result |= {"inputs": inputs, "manifest": output.name if passed else None}
    if passed:
        write_manifest(output, new.loaded.hashes, result)
    terminal.print_warnings(warnings)
    if as_json:
        terminal.print_json(result)
    else:
        terminal.print_line(f"The candidate is {new.describe()}.")
        terminal.print_line(f"The live release is {old.describe()}.")
        print_verdict(result, output)
    raise Exit(0 if passed else 1)


def _parse_allowance(text: str) -> tuple[str, float]:
    name, _, amount = text.partition("=")
    with suppress(ValueError):
        if 0 <= float(amount) < math.inf:
            return name, float(amount)
    raise InputError(f"--allow {text}: give a measure and a loss in its unit, as in cycle_s=0.5.")
