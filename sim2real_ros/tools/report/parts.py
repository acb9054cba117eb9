"""Divides a report into a part for the real runs and one for the simulated, which never mix."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from sim2real_ros.tools.report.gap import SimulationPlan, compare_with_simulator
from sim2real_ros.tools.report.runs import Run
from sim2real_ros.tools.report.summary import summarise_runs


@dataclass(frozen=True)
class ReportPart:
    """The real runs or the simulated runs, with their `figures` as JSON."""

    runs: list[Run]
    figures: dict[str, Any]

    @property
    def label(self) -> str:
        """Which kind of runs these are, in words."""
        return "simulated runs" if self.runs[0].simulated else "real runs"


def build_parts(
    runs: list[Run],
    plan: SimulationPlan,
    warn: Callable[[str], None],
    on_progress: Callable[[float], None],
) -> list[ReportPart]:
    """Return the part of the real runs and then that of the simulated, each if it has any."""
    parts = []
    for simulated in (False, True):
        if chosen := [run for run in runs if run.simulated == simulated]:
            gap = compare_with_simulator(chosen, plan, warn, on_progress)
            parts.append(ReportPart(chosen, summarise_runs(chosen) | gap))
            # A trace is of one policy only: the first part's most tried.
            plan = replace(plan, trace=None)
    return parts


def report_json(parts: list[ReportPart], warnings: list[str]) -> dict[str, Any]:
    """Return the object of `report --json`: the first part's figures, with the second's inside."""
    runs = [run for part in parts for run in part.runs]
    return parts[0].figures | {
        "runs": len(runs),
        "simulated_runs": sum(run.simulated for run in runs),
        "simulated_results": parts[1].figures if len(parts) > 1 else None,
        "warnings": warnings,
    }
