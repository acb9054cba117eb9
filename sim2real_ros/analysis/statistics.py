"""What a set of trials shows."""

import statistics
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from scipy.stats import binomtest


@dataclass(frozen=True)
class Trial:
    """`misjudged` is None where there is no truth to check the cell's own verdict against."""

    success: bool
    seconds: float
    peak_force_n: float
    fault: str | None = None
    misjudged: bool | None = None


def exact_interval(successes: int, trials: int) -> tuple[float, float]:
    """The two-sided 95% Clopper-Pearson interval."""
    if trials == 0:
        return 0.0, 1.0
    low, high = binomtest(successes, trials).proportion_ci(method="exact")
    return float(low), float(high)


def summarise(trials: Sequence[Trial], delay: float) -> dict[str, Any]:
    """The JSON object of `eval`. `delay` is the one that was compensated, in seconds."""
    cycles = [trial.seconds for trial in trials if trial.success]
    metrics: dict[str, float | None] = {
        "peak_force_n": max((round(trial.peak_force_n, 2) for trial in trials), default=None)
    }
    if checked := [trial.misjudged for trial in trials if trial.misjudged is not None]:
        metrics["misjudged"] = sum(checked)
    return {
        "episodes": len(trials),
        "successes": len(cycles),
        "ci95": [round(end, 6) for end in exact_interval(len(cycles), len(trials))],
        "mean_cycle_s": round(statistics.fmean(cycles), 4) if cycles else None,
        "metrics": metrics,
        "faults": dict(Counter(trial.fault for trial in trials if trial.fault)),
        "delay_s": delay,
    }
