"""The report's plots. They are PNG, so that no name drawn into one can become markup."""

import io
import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sim2real_ros.tools.report.measures import MEASURES, available_measures, get_measure
from sim2real_ros.tools.report.runs import Run

_BLUE = "#1f6fb2"
_ORANGE = "#c9690c"
_GREY = "#8c8c8c"
_MAX_SCATTER_POINTS = 2000


def cycle_times(runs: list[Run]) -> bytes | None:
    """Plot a histogram of the successes' durations. None if they do not vary."""
    seconds = [episode.seconds for run in runs for episode in run.episodes if episode.success]
    if len(seconds) < 2 or np.ptp(seconds) < 0.01:
        return None
    figure, (axes,) = _new_figure(1)
    # Durations are whole ticks, so narrower bins would leave gaps.
    axes.hist(seconds, bins=min(len(np.unique(np.round(seconds, 2))) // 3 + 2, 30), color=_BLUE)
    axes.set(xlabel="cycle of a success (s)", ylabel="episodes")
    return _to_png(figure)


def end_points(runs: list[Run]) -> bytes:
    """Plot where the tool ended around its goal, in x-y and in x-z."""
    errors_mm = 1000 * np.array([end for run in runs for end in run.end_points])
    shown = errors_mm[:: 1 + len(errors_mm) // _MAX_SCATTER_POINTS]
    centre = errors_mm.mean(axis=0)
    figure, panels = _new_figure(2)
    for vertical, axes in enumerate(panels, start=1):
        axes.scatter(shown[:, 0], shown[:, vertical], 10, _BLUE, alpha=0.5, label="end points")
        axes.scatter(centre[0], centre[vertical], 70, _ORANGE, marker="X", label="their centre")
        axes.scatter(0, 0, 110, "black", marker="+", label="the goal")
        axes.set(xlabel="x (mm)", ylabel=f"{'xyz'[vertical]} (mm)")
        axes.set_aspect("equal", "datalim")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside upper center", ncols=3, frameon=False)
    return _to_png(figure)


def learning_curve(points: list[dict[str, Any]]) -> bytes:
    """Plot each measure against the number of episodes."""
    names = available_measures(points)
    episodes = [point["until_episode"] for point in points]
    figure, panels = _new_figure(len(names))
    for axes, name in zip(panels, names, strict=True):
        values = np.array([get_measure(point, name) for point in points], float)
        axes.plot(episodes, values, ".-", color=_BLUE)
        top = 1.05 if name == "success" else None
        axes.set(xlabel="episodes", ylabel=MEASURES[name].axis_label, ylim=(0, top))
    return _to_png(figure)


def correlations(result: dict[str, Any]) -> bytes | None:
    """Plot each policy's recorded results against its simulated ones. None with no correlation."""
    sides = result["correlation"]
    names = [name for name in MEASURES if any(r[name] is not None for r in sides.values())]
    if not names:
        return None
    policies = [policy for policy in result["policies"] if not policy["residual"]]
    figure, panels = _new_figure(len(names))
    for axes, name in zip(panels, names, strict=True):
        for side, colour in zip(sides, (_ORANGE, _BLUE), strict=False):
            pairs = [[get_measure(p.get(key), name) for key in (side, "real")] for p in policies]
            axes.scatter(*np.array(pairs, float).T, 25, colour, label=side)
        axes.axline((axes.get_xlim()[0],) * 2, slope=1, color=_GREY, linewidth=1)
        axes.set(xlabel=f"simulated {MEASURES[name].axis_label}", ylabel="in the runs")
        axes.legend(frameon=False)
    return _to_png(figure)


def _new_figure(columns: int) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(max(3.6 * columns, 6), 3.1), layout="constrained")
    return figure, list(figure.subplots(1, columns, squeeze=False)[0])


def _to_png(figure: Figure) -> bytes:
    with io.BytesIO() as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        figure.savefig(stream, format="png", dpi=100)
        return stream.getvalue()
