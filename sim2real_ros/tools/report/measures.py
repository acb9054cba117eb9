"""The measures by which the report compares policies, and how each is shown."""

from collections.abc import Iterable
from typing import Any, NamedTuple


class Measure(NamedTuple):
    """How to show one figure of a summary of trials: in a table, and on a plot's axis."""

    heading: str
    axis_label: str
    # From the summary's SI unit to the unit of `template`.
    factor: float
    template: str


MEASURES = {
    "success": Measure("success", "success", 100, "{:.1f}%"),
    "mean_cycle_s": Measure("mean cycle", "mean cycle (s)", 1, "{:.2f} s"),
    "median_error_m": Measure("median error", "median error (m)", 1000, "{:.1f} mm"),
    "peak_force_n": Measure("peak force", "peak force (N)", 1, "{:.1f} N"),
    "velocity_rmse": Measure("velocity RMSE", "velocity RMSE (m/s)", 1, "{:.3f} m/s"),
}


def get_measure(summary: dict[str, Any] | None, name: str) -> float | None:
    """Return a measure of a summary in the form of `eval --json`, or None if it has none."""
    if summary is None:
        return None
    if name == "success":
        return summary["successes"] / summary["episodes"]
    return summary.get(name, summary["metrics"].get(name))


def available_measures(summaries: Iterable[dict[str, Any]]) -> list[str]:
    """Return the names of the measures that at least one of the summaries has."""
    counted = [summary for summary in summaries if summary["episodes"]]
    return [name for name in MEASURES if any(get_measure(s, name) is not None for s in counted)]


def format_measure(summary: dict[str, Any], name: str) -> str:
    """Return a measure as the text of a table cell."""
    value = get_measure(summary, name)
    return "-" if value is None else MEASURES[name].template.format(value * MEASURES[name].factor)
