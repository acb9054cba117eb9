"""`sim2real report`: summarise recorded runs as a page, with JSON and CSV beside it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.core.errors import InputError

if TYPE_CHECKING:
    from sim2real_ros.tools.report.parts import ReportPart

# The terminal shows this many of the last incidents, and of the timeline's last entries.
_SHOWN_ROWS = 10


def report(
    paths: Annotated[
        list[Path],
        Argument(metavar="RUNS...", help="Runs, folders above them, or deployments."),
    ],
    output: Annotated[
        Path, Option("-o", "--output", help="The page. JSON and CSV go beside it.")
    ] = Path("report.html"),
    at: Annotated[
        str | None,
        Option(metavar="TIME", help="Only say what ran then: 03:07:40, with any date and zone."),
    ] = None,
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
    """Summarise runs on one page: results, incidents, changes, timing, the gap, and the fleet."""
    if at is not None:
        _print_what_ran(paths, at, as_json)
        return

    from sim2real_ros.tools.check.trace import load_trace
    from sim2real_ros.tools.report.files import report_paths, write_report
    from sim2real_ros.tools.report.gap import SimulationPlan
    from sim2real_ros.tools.report.parts import build_parts, report_json
    from sim2real_ros.tools.report.runs import read_runs

    if (site or trace) and not episodes:
        raise InputError("--site and --trace need a simulation. Give --episodes above 0.")
    warnings: list[str] = []
    runs = read_runs(paths, warnings.append)
    files = report_paths(output)
    plan = SimulationPlan(episodes, seed, site, load_trace(trace) if trace else None)
    with terminal.progress("simulating") as update:
        parts = build_parts(
            runs, plan, warnings.append, lambda done: update(done, "of the policies")
        )
    result = report_json(parts, warnings)
    write_report(files, result, parts)
    terminal.print_warnings(warnings)
    terminal.print_message(f"Wrote {', '.join(map(str, files))}")
    if as_json:
        terminal.print_json(result)
        return
    for part in parts:
        _print_part(part)


def _print_part(part: "ReportPart") -> None:
    from sim2real_ros.tools.report.page import describe_outlier, results_by_policy

    figures = part.figures
    caption = f"{part.label.capitalize()}: {len(part.runs)}."
    terminal.print_results(results_by_policy(figures), caption)
    if count := sum(bool(run.problems) for run in part.runs):
        terminal.print_line(f"Incomplete recordings: {count}. These figures may lack failures.")
    for group in figures["fleet"]["outliers"]:
        terminal.print_line(f"Stands out: {describe_outlier(group)}.")
    _print_last_rows(f"Timeline of {part.label}", figures["timeline"], ("time", "unit", "text"))
    _print_last_rows(
        f"Incidents of {part.label}", figures["incidents"], ("time", "cause", "folder")
    )


def _print_last_rows(title: str, rows: list[dict[str, Any]], keys: tuple[str, ...]) -> None:
    if rows:
        shown = rows[-_SHOWN_ROWS:]
        terminal.print_line(f"{title}, the last {len(shown)} of {len(rows)}:")
        for row in shown:
            terminal.print_line("".join(f"  {row[key] or 'unknown'}" for key in keys))


def _print_what_ran(paths: list[Path], at: str, as_json: bool) -> None:
    from sim2real_ros.tools.report.clock_time import parse_clock_time
    from sim2real_ros.tools.report.runs import read_runs
    from sim2real_ros.tools.report.what_ran import describe_answer, find_what_ran

    when = parse_clock_time(at)
    warnings: list[str] = []
    answer = find_what_ran(read_runs(paths, warnings.append), when)
    terminal.print_warnings(warnings)
    if as_json:
        terminal.print_json(answer | {"warnings": warnings})
        return
    for line in describe_answer(answer, at):
        terminal.print_line(line)
