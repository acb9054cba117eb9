"""Terminal output that several commands share: messages, progress bars, tables and results.

Results go to stdout and everything else to stderr. Control characters in users' text are escaped.
"""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from sim2real_ros.core.errors import printable

if TYPE_CHECKING:
    from sim2real_ros.sim.statistics import Trial

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

# Progress is logged this many times when stderr is not a terminal.
_PROGRESS_LINES = 10
# The width of a table that is piped to a file, so that its cells are not folded.
_PIPED_TABLE_COLUMNS = 200
# Each metric that has a column: its heading, the factor from SI units, and its format.
_METRIC_COLUMNS = {
    "peak_force_n": ("peak force", 1, "{:.1f} N"),
    "velocity_rmse": ("velocity RMSE", 1, "{:.3f} m/s"),
    "joint_rmse": ("joint RMSE", 1, "{:.3f} rad"),
    "median_error_m": ("median error", 1000, "{:.1f} mm"),
    "mean_error_m": ("mean error", 1000, "{:.1f} mm"),
    "p90_error_m": ("90th percentile", 1000, "{:.1f} mm"),
}


def print_line(line: str) -> None:
    """Print one line of a result to stdout."""
    print(printable(line))


def print_json(result: Mapping[str, Any]) -> None:
    """Print a command's result to stdout, as one line of JSON."""
    print(json.dumps(result))


def print_message(message: str) -> None:
    """Print one line that is not part of the result to stderr."""
    stderr.print(printable(message))


def print_warnings(warnings: Iterable[str]) -> None:
    """Print each warning to stderr."""
    for warning in warnings:
        print_message(f"warning: {warning}")


@contextmanager
def progress(title: str) -> Iterator[Callable[[float, str], None]]:
    """Show progress, as a bar on a terminal and otherwise as a few lines.

    Yields:
        A function that takes the fraction done (0 to 1) and a note to show beside it.
    """
    columns = (
        TextColumn("{task.description:<30}", markup=False),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    lines_logged = 0
    with Progress(*columns, console=stderr, disable=not stderr.is_terminal) as bar:
        task = bar.add_task(title, total=1, note="")

        def update(fraction: float, note: str) -> None:
            nonlocal lines_logged
            bar.update(task, completed=fraction, note=note)
            if not stderr.is_terminal and int(fraction * _PROGRESS_LINES) > lines_logged:
                lines_logged = int(fraction * _PROGRESS_LINES)
                stderr.print(f"{title}: {min(fraction, 1):.0%} done, {note}")

        yield update


def describe_successes(trials: "Sequence[Trial]") -> str:
    """Return a progress note such as "3 of 4 succeeded"."""
    return f"{sum(trial.success for trial in trials)} of {len(trials)} succeeded"


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], caption: str | None = None
) -> None:
    """Print a table to stdout."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, caption=caption)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else _PIPED_TABLE_COLUMNS
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def print_results(
    summaries: Mapping[str, Mapping[str, Any]], caption: str = "Results from a simulated robot."
) -> None:
    """Print summaries of trials, in the form of `eval --json`, as a table with a row for each."""
    metrics = [
        key for key in _METRIC_COLUMNS if any(key in s["metrics"] for s in summaries.values())
    ]
    headings = ["", "success", "exact 95% interval", "mean cycle"]
    headings += [_METRIC_COLUMNS[key][0] for key in metrics]
    rows = [
        [
            name,
            f"{summary['successes']} of {summary['episodes']}",
            "{:.1%} to {:.1%}".format(*summary["ci95"]),
            _format_cell(summary["mean_cycle_s"], 1, "{:.2f} s"),
            *(_format_cell(summary["metrics"].get(k), *_METRIC_COLUMNS[k][1:]) for k in metrics),
        ]
        for name, summary in summaries.items()
    ]
    print_table(headings, rows, caption)
    for name, summary in summaries.items():
        if delay_ms := round(1000 * (summary["delay_s"] or 0)):
            print(f"{name}: ran with a delay of {delay_ms} ms")
        if renderer := summary.get("renderer"):
            print(f"{name}: images drawn by {renderer}")
        if count := summary["latency"].get("predictor_off"):
            print(f"{name}: {count} ended with the predictor off, as it did worse than none")
        for reason, count in summary["faults"].items():
            print_line(f"{name}: {count} ended in the fault {reason}")
        if count := summary["metrics"].get("misjudged"):
            print(f"{name}: {count} were judged seated but were not, and count as failed")


def _format_cell(value: float | None, factor: float, template: str) -> str:
    return "-" if value is None else template.format(value * factor)
