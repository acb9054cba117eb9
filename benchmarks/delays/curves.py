"""The plot of error against delay, with and without compensation."""

from concurrent.futures import Executor
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from delays.cases import POLICIES, Case

_DELAYS_MS = np.array([0, 20, 40, 60, 80, 100, 125, 150])
_EPISODES = 5
_SECONDS = 10.0
_AXES = {
    "velocity_rmse": ("velocity RMSE, m/s", 1),
    "joint_rmse": ("joint RMSE, rad", 1),
    "median_error_m": ("median error, mm", 1000),
}
_LINES = {False: ("delay: 0", "#c0392b"), True: ("delay: auto", "#1f7fbf")}


def draw_curves(root: Path, pool: Executor, path: Path) -> None:
    """Evaluate each policy at each delay, and save the plot to `path`."""
    figure = Figure(figsize=(11, 6), layout="constrained")
    figure.suptitle(
        f"Error against delay in simulation, {_EPISODES} episodes a point. "
        "A number counts falls and faults; a cross means that none ended well."
    )
    for axes, policy in zip(figure.subplots(2, 3).flat, POLICIES, strict=True):
        metric = POLICIES[policy][2]
        label, unit = _AXES[metric]
        for compensated, (name, colour) in _LINES.items():
            cases = [
                Case(root, policy, ms / 1e3, compensated, True, _EPISODES, _SECONDS)
                for ms in _DELAYS_MS.tolist()
            ]
            results = list(pool.map(Case.run, cases))
            errors = [unit * (result["metrics"][metric] or np.nan) for result in results]
            axes.plot(_DELAYS_MS, errors, "o-", color=colour, label=name, markersize=4)
            for ms, error, result in zip(_DELAYS_MS, errors, results, strict=True):
                walks = metric != "median_error_m"
                lost = _EPISODES - result["successes"] if walks else sum(result["faults"].values())
                if np.isnan(error):
                    top = axes.get_xaxis_transform()
                    axes.plot(ms, 0.96 - 0.05 * compensated, "x", color=colour, transform=top)
                elif lost:
                    axes.annotate(lost, (ms, error), (3, 4), textcoords="offset points", c=colour)
        axes.set(title=policy, xlabel="round trip, ms", ylabel=label, xlim=(-5, 158))
        axes.set_ylim(0, 1.15 * axes.get_ylim()[1])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    figure.savefig(path, dpi=90)
