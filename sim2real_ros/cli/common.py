"""The arguments and the output that several commands share."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from sim2real_ros.core.errors import InputError, printable

if TYPE_CHECKING:
    from sim2real_ros.robot.description import RobotFile
    from sim2real_ros.sim.statistics import Trial

DeploymentArgument = Annotated[Path, typer.Argument(help="The deployment file.")]
SiteOption = Annotated[Path | None, typer.Option(help="What the simulated robot gets wrong.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides the random draws.")]
OutputOption = Annotated[Path, typer.Option("-o", "--output", help="A new or empty folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
NamespaceOption = Annotated[str, typer.Option(help="The namespace of the graph.")]
XacroOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME:=VALUE", help="An argument of a xacro model.")
]

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_LOGGED_STEPS = 10
# A table that is piped to a file is not folded.
_WIDE = 200
# The heading and the format of each metric that has a column.
_COLUMNS = {
    "peak_force_n": ("peak force", 1, "{:.1f} N"),
    "velocity_rmse": ("velocity RMSE", 1, "{:.3f} m/s"),
    "joint_rmse": ("joint RMSE", 1, "{:.3f} rad"),
    "median_error_m": ("median error", 1000, "{:.1f} mm"),
    "mean_error_m": ("mean error", 1000, "{:.1f} mm"),
    "p90_error_m": ("90th percentile", 1000, "{:.1f} mm"),
}


def print_message(message: str) -> None:
    stderr.print(printable(message))


def load_robot_file(model: str, xacro_arguments: list[str] | None) -> "RobotFile":
    from sim2real_ros.core.schema import resolve_path
    from sim2real_ros.robot.description import read_robot

    pairs = [argument.partition(":=") for argument in xacro_arguments or []]
    for name, _, _ in (pair for pair in pairs if not pair[1]):
        raise InputError(f"--xacro-arg is '{name}'. Write it as NAME:=VALUE.")
    try:
        path = resolve_path(model, Path.cwd())
    except ValueError as error:
        raise InputError(f"{model}: {error}.") from None
    return read_robot(path, {name: value for name, _, value in pairs})


@contextmanager
def progress(title: str) -> Iterator[Callable[[float, str], None]]:
    """Gives a function that takes the share done and a note: a bar on a terminal, else lines."""
    columns = (
        TextColumn("{task.description:<30}", markup=False),
        BarColumn(20),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    logged = 0
    with Progress(*columns, console=stderr, disable=not stderr.is_terminal) as bar:
        task = bar.add_task(title, total=1, note="")

        def update(share: float, note: str) -> None:
            nonlocal logged
            bar.update(task, completed=share, note=note)
            if not stderr.is_terminal and int(share * _LOGGED_STEPS) > logged:
                logged = int(share * _LOGGED_STEPS)
                stderr.print(f"{title}: {min(share, 1):.0%} done, {note}")

        yield update


def count_successes(trials: "Sequence[Trial]") -> str:
    return f"{sum(trial.success for trial in trials)} of {len(trials)} succeeded"


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], caption: str | None = None
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, caption=caption)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*map(printable, row))
    width = None if sys.stdout.isatty() else _WIDE
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def print_results(
    rows: Mapping[str, Mapping[str, Any]], caption: str = "Results from a simulated robot."
) -> None:
    """Each row is a summary as `eval` gives it."""
    shown = [key for key in _COLUMNS if any(key in row["metrics"] for row in rows.values())]
    lines = []
    for name, row in rows.items():
        cells = [name, f"{row['successes']} of {row['episodes']}"]
        cells.append("{:.1%} to {:.1%}".format(*row["ci95"]))
        values = [(row["mean_cycle_s"], 1, "{:.2f} s")]
        values += [(row["metrics"].get(key), *_COLUMNS[key][1:]) for key in shown]
        lines.append(
            cells + ["-" if v is None else form.format(v * unit) for v, unit, form in values]
        )
    headings = ["", "success", "exact 95% interval", "mean cycle"]
    headings += [_COLUMNS[key][0] for key in shown]
    print_table(headings, lines, caption)
    for name, row in rows.items():
        if delay := round(1000 * (row["delay_s"] or 0)):
            print(f"{name}: ran with a delay of {delay} ms")
        if off := row["latency"].get("predictor_off"):
            print(f"{name}: {off} ended with the predictor off, as it did worse than none")
        for reason, count in row["faults"].items():
            print(printable(f"{name}: {count} ended in the fault {reason}"))
        if misjudged := row["metrics"].get("misjudged"):
            print(f"{name}: {misjudged} were judged seated but were not, and count as failed")
