"""How often `status` warns of a steady or a learning robot, and how soon of a real fall.

    python benchmarks/performance_warnings.py

The episodes are drawn at random. No robot is simulated.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from sim2real_ros.recording.performance import PerformanceMonitor

ROBOTS = 40
EPISODES = 500
EPISODES_BEFORE_FALL = 150
EPISODES_AFTER_FALL = 300
# Each is a function of the episode's number, and gives the keywords of `draw_episode`.
HEALTHY = {
    "steady, 99%": lambda _: {"success": 0.99},
    "steady, 90%": lambda _: {"success": 0.9},
    "steady, 50%": lambda _: {"success": 0.5},
    "steady, widely spread cycle and force": lambda _: {"spread": 0.8},
    "learning from 30% and 5 s": lambda n: {
        "success": 0.98 - 0.68 * np.exp(-n / 40),
        "cycle": 1 + 4 * np.exp(-n / 40),
    },
}
FALLS = {
    "cycle 5 times as long": {"cycle": 5},
    "cycle 1.5 times as long": {"cycle": 1.5},
    "force doubled": {"force": 20},
    "success from 98% to 20%": {"success": 0.2},
    "success from 98% to 70%": {"success": 0.7},
}


def draw_episode(
    rng: np.random.Generator,
    success: float = 0.98,
    cycle: float = 1.0,
    force: float = 10.0,
    spread: float = 0.2,
) -> dict[str, Any]:
    """Draw an episode, whose cycle (s) and force (N) are log-normal around these medians."""
    factors = np.exp(spread * rng.normal(size=2)).tolist()
    return {
        "success": bool(rng.random() < success),
        "seconds": float(cycle) * factors[0],
        "measures": {"peak_force_n": force * factors[1]},
    }


def count_warnings(seed: int, robot: Callable[[int], dict[str, float]], episodes: int) -> int:
    """Return how many times a warning begins."""
    rng, monitor = np.random.default_rng(seed), PerformanceMonitor(has_cycle=True)
    warnings = 0
    for number in range(episodes):
        before = monitor.falls().keys()
        monitor.add(draw_episode(rng, **robot(number)))
        warnings += bool(monitor.falls().keys() - before)
    return warnings


def episodes_until_warning(seed: int, fall: dict[str, float]) -> float:
    """Return how many episodes after the fall bring a warning; infinity if none comes."""
    rng, monitor = np.random.default_rng(seed), PerformanceMonitor(has_cycle=True)
    for _ in range(EPISODES_BEFORE_FALL):
        monitor.add(draw_episode(rng))
    for number in range(1, EPISODES_AFTER_FALL + 1):
        monitor.add(draw_episode(rng, **fall))
        if monitor.falls():
            return number
    return np.inf


def main() -> None:
    """Print the false warnings of each healthy robot, and the delay of each true one."""
    for name, robot in HEALTHY.items():
        warnings = sum(count_warnings(seed, robot, EPISODES) for seed in range(ROBOTS))
        print(f"{name}: {warnings} warnings in {ROBOTS * EPISODES} episodes")
    for name, fall in FALLS.items():
        delays = [episodes_until_warning(seed, fall) for seed in range(ROBOTS)]
        print(f"{name}: warned after {np.median(delays):g} episodes, at most {max(delays):g}")


if __name__ == "__main__":
    main()
