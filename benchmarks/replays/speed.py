"""Measures the speed of a replay with no prediction, and whether its memory grows with the bag."""

from collections.abc import Iterator
from pathlib import Path

from campaign import robots

from replays.graphs import sim2real

# About how long an insertion attempt and the move to the next one take.
_ATTEMPT_SECONDS = 1.9


def speed(root: Path, folder: Path) -> Iterator[str]:
    """Record runs of several lengths with `eval`, and time their replays."""
    site = robots.write(folder / "site.yaml", robots.SITE)
    go1 = robots.go1(root / "playground_go1", folder)
    for name, minutes in (("Go1", 1), ("Go1", 10), ("insertion", 1)):
        deployment, episodes = robots.arm(), round(60 * minutes / _ATTEMPT_SECONDS)
        if name == "Go1":
            deployment, episodes = go1 | {"task": {"kind": "walk", "seconds": 60 * minutes}}, 1
        path = robots.write(folder / "deployment.yaml", deployment | {"latency": {"delay": 0}})
        evaluation = sim2real(
            "eval", path, "--site", site, "--episodes", episodes, "--record", folder
        )
        result = sim2real("replay", evaluation["run"])
        yield (
            f"{name}, {result['seconds']:.0f} s: identical {result['identical']}, "
            f"{result['seconds'] / result['wall_s']:.1f} x real time, {result['peak_mb']:.0f} MB"
        )
