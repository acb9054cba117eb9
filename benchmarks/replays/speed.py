"""How fast a replay with no prediction runs, and whether its memory grows with the bag."""

from collections.abc import Iterator
from pathlib import Path

from campaign import robots

from replays.graphs import sim2real

# An attempt of the insertion and the way to the next take about this long, in s.
_ATTEMPT = 1.9


def speed(root: Path, folder: Path) -> Iterator[str]:
    site = robots.write(folder / "site.yaml", robots.SITE)
    go1 = robots.go1(root / "playground_go1", folder)
    for name, minutes in (("Go1", 1), ("Go1", 10), ("insertion", 1)):
        deployment, episodes = robots.arm(), round(60 * minutes / _ATTEMPT)
        if name == "Go1":
            deployment, episodes = go1 | {"task": {"kind": "walk", "seconds": 60 * minutes}}, 1
        path = robots.write(folder / "deployment.yaml", deployment | {"latency": {"delay": 0}})
        made = sim2real("eval", path, "--site", site, "--episodes", episodes, "--record", folder)
        result = sim2real("replay", made["run"])
        yield (
            f"{name}, {result['seconds']:.0f} s: identical {result['identical']}, "
            f"{result['seconds'] / result['wall_s']:.1f} x real time, {result['peak_mb']:.0f} MB"
        )
