"""The arguments and the output that several commands share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

if TYPE_CHECKING:
    from sim2real_ros.analysis.statistics import Trial

DeploymentArgument = Annotated[Path, typer.Argument(help="The deployment file.")]
SiteOption = Annotated[Path | None, typer.Option(help="What the simulated robot gets wrong.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Decides the random draws.")]
OutputOption = Annotated[Path, typer.Option("-o", "--output", help="A new or empty folder.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
NamespaceOption = Annotated[str, typer.Option(help="The namespace of the graph.")]

messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

_LOGGED_STEPS = 10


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
    with Progress(*columns, console=messages, disable=not messages.is_terminal) as bar:
        task = bar.add_task(title, total=1, note="")

        def update(share: float, note: str) -> None:
            nonlocal logged
            bar.update(task, completed=share, note=note)
            if not messages.is_terminal and int(share * _LOGGED_STEPS) > logged:
                logged = int(share * _LOGGED_STEPS)
                messages.print(f"{title}: {min(share, 1):.0%}, {note}")

        yield update


def tally(trials: "Sequence[Trial]") -> str:
    return f"{sum(trial.success for trial in trials)} of {len(trials)} succeeded"


def print_results(rows: Mapping[str, Mapping[str, Any]]) -> None:
    """Each row is a summary as `eval` gives it."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, caption="Results from a simulated cell.")
    for heading in ("", "success", "exact 95% interval", "mean cycle", "peak force"):
        table.add_column(heading)
    for name, row in rows.items():
        low, high = row["ci95"]
        cycle, force = row["mean_cycle_s"], row["metrics"]["peak_force_n"]
        table.add_row(
            name,
            f"{row['successes']} of {row['episodes']}",
            f"{low:.1%} to {high:.1%}",
            "-" if cycle is None else f"{cycle:.2f} s",
            "-" if force is None else f"{force:.1f} N",
        )
    console = Console(markup=False, highlight=False)
    console.print(table)
    for name, row in rows.items():
        for reason, count in row["faults"].items():
            console.print(f"{name}: {count} ended in the fault {reason}")
        if misjudged := row["metrics"].get("misjudged"):
            console.print(
                f"{name}: {misjudged} were judged seated but were not, and count as failed"
            )
