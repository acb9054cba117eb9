"""The result of a trial, and the statistics that `eval` reports over many."""

import statistics
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

# For each reported statistic: the trials' measure that it comes from, and how they are combined.
# A measure that is in neither table is reported as its mean.
_Table = dict[str, tuple[str, Callable[[list[float]], float]]]
_METRICS: _Table = {
    "peak_force_n": ("peak_force_n", max),
    "misjudged": ("misjudged", sum),
    "median_error_m": ("error_m", statistics.median),
    "mean_error_m": ("error_m", statistics.fmean),
    "p90_error_m": ("error_m", lambda errors: float(np.percentile(errors, 90))),
}
_LATENCY: _Table = {
    **{name: (name, statistics.median) for name in ("delay_s", "jitter_s", "camera_delay_s")},
    "confidence": ("confidence", statistics.median),
    "predictor_off": ("predictor_off", sum),
}
# These measures describe the site and the runtime's estimate of it, and not how well a task went.
LATENCY_MEASURES = frozenset(_LATENCY)


@dataclass(frozen=True)
class Trial:
    """The result of one episode, simulated or recorded.

    Attributes:
        success: Whether it succeeded.
        seconds: Its cycle time.
        measures: Numbers by name. One is None if it has no meaning, as a velocity error in a fall.
        fault: The name of the fault that ended it, if any.
        end: The tool's final position less the goal's, in m in the root frame, if known.
        renderer: What drew its images, if it had any.
    """

    success: bool
    seconds: float
    measures: Mapping[str, float | None] = field(default_factory=dict)
    fault: str | None = None
    end: Sequence[float] | None = None
    renderer: str | None = None


def exact_interval(successes: int, trials: int) -> tuple[float, float]:
    """Return the two-sided 95% Clopper-Pearson interval of a success rate."""
    # Slow to import, and a plug-in's scene needs only `Trial`.
    from scipy.stats import binomtest

    if trials == 0:
        return 0.0, 1.0
    low, high = binomtest(successes, trials).proportion_ci(method="exact")
    return float(low), float(high)


def summarise(trials: Sequence[Trial]) -> dict[str, Any]:
    """Return the JSON object of `eval` for these trials."""
    cycles = [trial.seconds for trial in trials if trial.success]
    latency = _combined(trials, _LATENCY)
    listed = LATENCY_MEASURES | {measure for measure, _ in _METRICS.values()}
    others = sorted({name for trial in trials for name in trial.measures} - listed)
    means: _Table = {name: (name, statistics.fmean) for name in others}
    return {
        "episodes": len(trials),
        "successes": len(cycles),
        "ci95": [round(end, 6) for end in exact_interval(len(cycles), len(trials))],
        "mean_cycle_s": round(statistics.fmean(cycles), 4) if cycles else None,
        "metrics": _combined(trials, means | _METRICS),
        "faults": dict(Counter(trial.fault for trial in trials if trial.fault)),
        "delay_s": latency.pop("delay_s", 0.0),
        "latency": latency,
        **({"renderer": trials[0].renderer} if trials and trials[0].renderer else {}),
    }


def _combined(trials: Sequence[Trial], table: _Table) -> dict[str, float | None]:
    """Compute those statistics of a table whose measure some trial has."""
    results = {}
    for name, (measure, combine) in table.items():
        if measured := [trial.measures[measure] for trial in trials if measure in trial.measures]:
            values = [value for value in measured if value is not None]
            results[name] = round(combine(values), 6) if values else None
    return results
