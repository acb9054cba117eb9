"""sim2real report"""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import InputError, printable


def report(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, or folders above them.")],
    output: Annotated[
        Path, typer.Option("-o", "--output", help="The page. JSON and CSV go beside it.")
    ] = Path("report.html"),
    episodes: Annotated[
        int, typer.Option(min=0, max=100_000, help="Simulated episodes a policy; 0 for none.")
    ] = 20,
    site: Annotated[
        Path | None, typer.Option(help="A site to simulate beside the nominal one.")
    ] = None,
    trace: Annotated[
        Path | None, typer.Option(help="A trace from training, for the observations' ranges.")
    ] = None,
    seed: common.SeedOption = 0,
    as_json: common.JsonOption = False,
) -> None:
    """Summarise runs on one page: results, timing, the gap to the simulator, and the fleet."""
    from sim2real_ros.tools.check.trace import load_trace
    from sim2real_ros.tools.report.files import report_paths, write_report
    from sim2real_ros.tools.report.gap import SimulationPlan, compare_with_simulator
    from sim2real_ros.tools.report.runs import read_runs
    from sim2real_ros.tools.report.summary import summarise_runs

    if (site or trace) and not episodes:
        raise InputError("--site and --trace need a simulation. Give --episodes above 0.")
    warnings: list[str] = []
    found, paths = read_runs(runs, warnings.append), report_paths(output)
    plan = SimulationPlan(episodes, seed, site, load_trace(trace) if trace else None)
    with common.progress("simulating") as update:
        compared = compare_with_simulator(
            found, plan, warnings.append, lambda share: update(share, "of the policies")
        )
    result = summarise_runs(found) | compared | {"warnings": warnings}
    write_report(paths, result, found)
    for warning in warnings:
        common.print_message(f"warning: {warning}")
    common.print_message(f"Wrote {', '.join(map(str, paths))}")
    if as_json:
        print(json.dumps(result))
    else:
        _print(result)


def _print(result: dict[str, Any]) -> None:
    from sim2real_ros.tools.report.page import describe_outlier

    caption = f"Runs: {result['runs']}; of a simulated robot: {result['simulated_runs']}."
    common.print_results({"runs": result}, caption)
    for group in result["fleet"]["outliers"]:
        print(printable(f"Stands out: {describe_outlier(group)}."))
