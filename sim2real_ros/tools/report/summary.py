"""Failure rates by unit, site and day, and the groups that stand out."""

import time
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from sim2real_ros.sim.statistics import exact_interval, summarise
from sim2real_ros.tools.comparisons import bias_and_spread, outliers
from sim2real_ros.tools.report.runs import DigestLine, RecordedEpisode, Run

# Of two groups with the same episodes, the one of the earlier kind is named.
FLEET_GROUPINGS = (("unit",), ("site",), ("day",), ("site", "day"))


def day_of(seconds: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(seconds))


def fleet_summary(runs: list[Run]) -> dict[str, Any]:
    members = defaultdict[tuple[tuple[str, str], ...], list[int]](list)
    episodes = [(run, each) for run in runs for each in run.episodes]
    for place, (run, episode) in enumerate(episodes):
        names = {"unit": run.unit, "site": run.site, "day": day_of(episode.time)}
        for kind in FLEET_GROUPINGS:
            members[tuple((key, names[key]) for key in kind)].append(place)
    failed = np.array([not episode.success for _, episode in episodes], bool)
    groups = {name: np.array(members[name]) for name in sorted(members, key=_order)}
    result: dict[str, Any] = {"_".join(kind): [] for kind in FLEET_GROUPINGS}
    for name, places in groups.items():
        count = int(failed[places].sum())
        facts = {"failures": count, "episodes": len(places)}
        row = dict(name) | facts | {"ci95": exact_interval(count, len(places))}
        result["_".join(dict(name))].append(row)
    numbers = np.repeat(np.arange(len(runs)), [len(run.episodes) for run in runs])
    return result | {
        "outliers": [dict(k) | facts for k, facts in outliers(groups, failed, numbers)]
    }


def describe_group(group: dict[str, Any]) -> str:
    return ", ".join(
        f"{key} {group[key] or '(none)'}" for key in ("unit", "site", "day") if key in group
    )


def _order(name: tuple[tuple[str, str], ...]) -> tuple[int, Any]:
    return FLEET_GROUPINGS.index(tuple(dict(name))), name


# The JSON object of `report`: that of `eval`, and what only a recording shows.


PERCENTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}
_CURVE_POINTS, _FEWEST_IN_A_POINT = 20, 5


def summarise_runs(runs: list[Run]) -> dict[str, Any]:
    lines = [line for run in runs for line in run.lines]
    episodes = [each for run in runs for each in run.episodes]
    clamps = Counter[str]()
    for line in lines:
        clamps.update(line.clamps)
    return summarise([each.trial for each in episodes]) | {
        "runs": len(runs),
        "simulated_runs": sum(run.simulated for run in runs),
        "latency_s": _percentiles(lines),
        "clamps": dict(clamps),
        "residual": {"size": _sizes(lines), "curve": _curve(runs)},
        "end_point": bias_and_spread([end for run in runs for end in run.end_points]),
        "fleet": fleet_summary(runs),
    }


def _percentiles(lines: list[DigestLine]) -> dict[str, dict[str, float]]:
    counts = defaultdict[str, Counter[float]](Counter)
    for line in lines:
        for name, histogram in line.latency.items():
            counts[name].update(histogram)
    found = {}
    for name, own in sorted(counts.items()):
        values = sorted(own) or [0.0]
        below = np.cumsum([own[each] for each in values])
        places = np.searchsorted(below, below[-1] * np.array(list(PERCENTILES.values())))
        found[name] = {
            k: round(values[i] / 1000, 6) for k, i in zip(PERCENTILES, places, strict=True)
        }
    return found


def _sizes(lines: list[DigestLine]) -> dict[str, dict[str, float]]:
    found = {}
    for name in sorted({name for line in lines for name in line.residual}):
        ticks, means, peaks = np.transpose([x.residual[name] for x in lines if name in x.residual])
        if peaks.any():
            found[name] = {
                "mean": float(np.average(means, weights=ticks)),
                "max": float(max(peaks)),
            }
    return found


def _curve(runs: list[Run]) -> list[dict[str, Any]]:
    """The episodes of the runs that had a residual, in order and in equal parts."""
    helped = [run for run in runs if any(any(each.versions) for each in run.episodes)]
    episodes: list[RecordedEpisode] = sorted(
        (x for run in helped for x in run.episodes), key=lambda x: x.time
    )
    parts = min(max(len(episodes) // _FEWEST_IN_A_POINT, 1), _CURVE_POINTS, len(episodes))
    points = []
    for places in np.array_split(np.arange(len(episodes)), parts) if parts else ():
        own = summarise([episodes[each].trial for each in places])
        kept = {key: own[key] for key in ("episodes", "successes", "mean_cycle_s", "metrics")}
        points.append({"until_episode": int(places[-1]) + 1} | kept)
    return points
