"""`sim2real report`: summarise recorded runs as a page, with JSON and CSV beside it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.core.errors import InputError


def report(
    paths: Annotated[
        list[Path], Argument(metavar="RUNS...", help="Run folders, or folders above them.")
    ],
    output: Annotated[
        Path, Option("-o", "--output", help="The page. JSON and CSV go beside it.")
    ] = Path("report.html"),
    episodes: Annotated[
        int, Option(min=0, max=100_000, help="Simulated episodes per policy; 0 for none.")
    ] = 20,
    site: Annotated[Path | None, Option(help="A site to simulate beside the nominal one.")] = None,
    trace: Annotated[
        Path | None, Option(help="A trace from training, for the observations' ranges.")
    ] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Summarise runs on one page: results, timing, the gap to the simulator, and the fleet."""
    from sim2real_ros.tools.check.trace import load_trace
    from sim2real_ros.tools.report.files import report_paths, write_report
    from sim2real_ros.tools.report.gap import SimulationPlan, compare_with_simulator
    from sim2real_ros.tools.report.page import describe_outlier
    from sim2real_ros.tools.report.runs import read_runs
    from sim2real_ros.tools.report.summary import summarise_runs

    if (site or trace) and not episodes:
        raise InputError("--site and --trace need a simulation. Give --episodes above 0.")
    warnings: list[str] = []
    runs = read_runs(paths, warnings.append)
    files = report_paths(output)
    plan = SimulationPlan(episodes, seed, site, load_trace(trace) if trace else None)
    with terminal.progress("simulating") as update:
        gap = compare_with_simulator(
            runs, plan, warnings.append, lambda done: update(done, "of the policies")
        )
    result: dict[str, Any] = summarise_runs(runs) | gap | {"warnings": warnings}
    write_report(files, result, runs)
    terminal.print_warnings(warnings)
    terminal.print_message(f"Wrote {', '.join(map(str, files))}")
    if as_json:
        terminal.print_json(result)
        return
    caption = f"Runs: {result['runs']}; of a simulated robot: {result['simulated_runs']}."
    terminal.print_results({"runs": result}, caption)
    for group in result["fleet"]["outliers"]:
        terminal.print_line(f"Stands out: {describe_outlier(group)}.")
