"""The report's figures from the runs alone: results, latency, the residual and the fleet."""

import time
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from sim2real_ros.sim.statistics import summarise
from sim2real_ros.tools.comparisons import bias_and_spread, failure_summary, outliers
from sim2real_ros.tools.report.digest_lines import DigestLine
from sim2real_ros.tools.report.history import incident_rows, problem_rows, timeline_rows
from sim2real_ros.tools.report.runs import Run

# The ways to group a fleet's episodes. Of two groups with the same episodes, the one whose
# grouping comes first here is reported as the outlier.
FLEET_GROUPINGS = (("unit",), ("site",), ("day",), ("site", "day"))
PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "max": 100}
_MAX_CURVE_POINTS = 20
_MIN_EPISODES_PER_POINT = 5

# The keys and values that name one group, such as (("site", "lab"), ("day", "2026-01-31")).
_GroupName = tuple[tuple[str, str], ...]


def summarise_runs(runs: list[Run]) -> dict[str, Any]:
    """Return the keys of `eval --json` over all episodes, plus what only a recording shows.

    The runs must be all simulated or all real.
    """
    lines = [line for run in runs for line in run.lines]
    clamps = Counter[str]()
    for line in lines:
        clamps.update(line.clamps)
    return summarise([episode.trial for run in runs for episode in run.episodes]) | {
        "simulated": runs[0].simulated,
        "runs": len(runs),
        "incomplete": problem_rows(runs),
        "incidents": incident_rows(runs),
        "timeline": timeline_rows(runs),
        "latency_s": _latency_percentiles(lines),
        "clamps": dict(clamps),
        "residual": {"size": _residual_sizes(lines), "curve": _learning_curve(runs)},
        "end_point": bias_and_spread([end for run in runs for end in run.end_points]),
        "fleet": _fleet_summary(runs),
    }


def day_of(unix_time: float) -> str:
    """Return the date in UTC, as YYYY-MM-DD."""
    return time.strftime("%Y-%m-%d", time.gmtime(unix_time))


def _latency_percentiles(lines: list[DigestLine]) -> dict[str, dict[str, float]]:
    """Merge the histograms (ms) of each latency, and return its percentiles in s."""
    histograms = defaultdict[str, Counter[float]](Counter)
    for line in lines:
        for name, histogram in line.latency.items():
            histograms[name].update(histogram)
    return {name: _percentiles(counts) for name, counts in sorted(histograms.items()) if counts}


def _percentiles(counts: Counter[float]) -> dict[str, float]:
    """Return the percentiles (s) of a histogram (ms), by the nearest rank."""
    bins_ms = sorted(counts)
    cumulative = np.cumsum([counts[value] for value in bins_ms])
    ranks = {label: cumulative[-1] * percent / 100 for label, percent in PERCENTILES.items()}
    return {
        label: round(bins_ms[np.searchsorted(cumulative, rank)] / 1000, 6)
        for label, rank in ranks.items()
    }


def _residual_sizes(lines: list[DigestLine]) -> dict[str, dict[str, float]]:
    """Return the mean and the largest size of each kind of correction that was ever applied."""
    sizes = {}
    for name in sorted({name for line in lines for name in line.residual}):
        rows = [line.residual[name] for line in lines if name in line.residual]
        ticks, means, peaks = np.transpose(rows)
        if peaks.any():
            mean = np.average(means, weights=ticks)
            sizes[name] = {"mean": float(mean), "max": float(max(peaks))}
    return sizes


def _learning_curve(runs: list[Run]) -> list[dict[str, Any]]:
    """Summarise the episodes of the runs that had a residual, in time order and in equal parts."""
    with_residual = [run for run in runs if any(any(e.versions) for e in run.episodes)]
    episodes = sorted((e for run in with_residual for e in run.episodes), key=lambda e: e.time)
    if not episodes:
        return []
    parts = min(max(len(episodes) // _MIN_EPISODES_PER_POINT, 1), _MAX_CURVE_POINTS)
    points = []
    for indices in np.array_split(np.arange(len(episodes)), parts):
        summary = summarise([episodes[index].trial for index in indices])
        figures = {k: summary[k] for k in ("episodes", "successes", "mean_cycle_s", "metrics")}
        points.append({"until_episode": int(indices[-1]) + 1} | figures)
    return points


def _fleet_summary(runs: list[Run]) -> dict[str, Any]:
    """Return the failure rate of each unit, site and day, and the groups that stand out."""
    episodes = [(run, episode) for run in runs for episode in run.episodes]
    members = defaultdict[_GroupName, list[int]](list)
    for index, (run, episode) in enumerate(episodes):
        values = {"unit": run.unit, "site": run.site, "day": day_of(episode.time)}
        for grouping in FLEET_GROUPINGS:
            members[tuple((key, values[key]) for key in grouping)].append(index)
    names = sorted(members, key=lambda name: (FLEET_GROUPINGS.index(tuple(dict(name))), name))
    groups = {name: np.array(members[name]) for name in names}
    failed = np.array([not episode.success for _, episode in episodes], bool)
    fleet: dict[str, Any] = {"_".join(grouping): [] for grouping in FLEET_GROUPINGS}
    for name, indices in groups.items():
        counts = failure_summary(int(failed[indices].sum()), len(indices))
        fleet["_".join(dict(name))].append(dict(name) | counts)
    run_numbers = np.repeat(np.arange(len(runs)), [len(run.episodes) for run in runs])
    worst = outliers(groups, failed, run_numbers)
    return fleet | {"outliers": [dict(name) | facts for name, facts in worst]}
