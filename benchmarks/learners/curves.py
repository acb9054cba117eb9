"""The learning curves: every attempt made while learning, trials of candidates included."""

import csv
import math
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from learners.cases import Case
from learners.jobs import Jobs
from learners.table import learned
from sim2real_ros.sim.progress import CURVE_FILE

_COLUMNS = 3
_POINTS = 10


def draw(jobs: Jobs, cases: list[Case], path: Path) -> None:
    """Save a plot with a panel for each case and a line for each seed."""
    rows = math.ceil(len(cases) / _COLUMNS)
    figure = Figure(figsize=(12, 3.2 * rows), layout="constrained")
    figure.suptitle("Learning in the simulator, a line for each seed")
    for number, case in enumerate(cases, 1):
        axes = figure.add_subplot(rows, _COLUMNS, number)
        for seed in case.seeds:
            with (learned(jobs, case, seed).folder / CURVE_FILE).open() as stream:
                _draw_line(axes, case, list(csv.DictReader(stream)))
        label = "velocity RMSE (m/s)" if case.learner == "tracking" else "mean attempt (s); 6 fails"
        axes.set(title=f"{case.learner}: {case.name}", xlabel="robot minutes", ylabel=label)
        axes.set_ylim(None if case.learner == "tracking" else 0)
    figure.savefig(path, dpi=80)


def _draw_line(axes: Axes, case: Case, attempts: list[dict[str, str]]) -> None:
    column = "error" if case.learner == "tracking" else "cycle_s"
    minutes, values = np.array(
        [(float(row["robot_s"]) / 60, float(row[column] or "nan")) for row in attempts]
    ).T
    bins = (minutes / case.minutes * _POINTS).astype(int)
    means = [(minutes[bins == x].mean(), values[bins == x].mean()) for x in np.unique(bins)]
    axes.plot(*np.transpose(means), marker=".")
