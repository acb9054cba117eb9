"""The page's pictures, as PNG: no name that is drawn into one can become markup."""

import io
import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sim2real_ros.tools.report.gap import MEASURES, get_measure
from sim2real_ros.tools.report.runs import Run

_BLUE, _ORANGE, _GREY = "#1f6fb2", "#c9690c", "#8c8c8c"
_MOST_POINTS = 2000
_LABELS = {
    "success": "success",
    "mean_cycle_s": "mean cycle (s)",
    "median_error_m": "median error (m)",
    "velocity_rmse": "velocity RMSE (m/s)",
}


def cycles(runs: list[Run]) -> bytes | None:
    seconds = [each.seconds for run in runs for each in run.episodes if each.success]
    if len(seconds) < 2 or np.ptp(seconds) < 0.01:
        return None
    figure = _figure(1)
    axes = figure.subplots()
    # Cycles come in whole ticks, which narrow bins would show as a comb.
    axes.hist(seconds, bins=min(len(np.unique(np.round(seconds, 2))) // 3 + 2, 30), color=_BLUE)
    axes.set(xlabel="cycle of a success (s)", ylabel="episodes")
    return _png(figure)


def end_points(runs: list[Run]) -> bytes:
    ends = 1000 * np.array([end for run in runs for end in run.end_points])
    shown, figure = ends[:: 1 + len(ends) // _MOST_POINTS], _figure(2)
    for axes, other in zip(figure.subplots(1, 2), (1, 2), strict=True):
        axes.scatter(shown[:, 0], shown[:, other], 10, _BLUE, alpha=0.5, label="end points")
        axes.scatter(*ends.mean(axis=0)[[0, other]], 70, _ORANGE, marker="X", label="their centre")
        axes.scatter(0, 0, 110, "black", marker="+", label="the goal")
        axes.set(xlabel="x (mm)", ylabel=f"{'xyz'[other]} (mm)")
        axes.set_aspect("equal", "datalim")
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    return _png(figure)


def learning_curve(points: list[dict[str, Any]]) -> bytes:
    names = [name for name in MEASURES if any(get_measure(x, name) is not None for x in points)]
    figure, until = _figure(len(names)), [each["until_episode"] for each in points]
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        axes.plot(until, np.array([get_measure(x, name) for x in points], float), ".-", color=_BLUE)
        axes.set(
            xlabel="episodes", ylabel=_LABELS[name], ylim=(0, 1.05 if name == "success" else None)
        )
    return _png(figure)


def correlations(result: dict[str, Any]) -> bytes | None:
    found = result["correlation"]
    names = [x for x in MEASURES if any(each[x] is not None for each in found.values())]
    if not names:
        return None
    figure, rows = _figure(len(names)), [x for x in result["policies"] if not x["residual"]]
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for where, colour in zip(found, (_ORANGE, _BLUE), strict=False):
            pairs = [[get_measure(row.get(side), name) for side in (where, "real")] for row in rows]
            axes.scatter(*np.array(pairs, float).T, 25, colour, label=where)
        axes.axline((axes.get_xlim()[0],) * 2, slope=1, color=_GREY, linewidth=1)
        axes.set(xlabel=f"simulated {_LABELS[name]}", ylabel="in the runs")
        axes.legend(frameon=False)
    return _png(figure)


def _figure(columns: int) -> Figure:
    return Figure(figsize=(max(3.6 * columns, 6), 3.1), layout="constrained")


def _png(figure: Figure) -> bytes:
    with io.BytesIO() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        figure.savefig(stream, format="png", dpi=100)
        return stream.getvalue()
