"""The insertion table of docs/results.md: .venv/bin/python benchmarks/insertion.py"""

import argparse
import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from sim2real_ros.files.shipped import shipped

TRIALS = 200
MINUTES = 3
LEARNING_SEEDS = (1, 2, 3)
TRIAL_SEED = 100


def sim2real(command: str, site: str, *options: object) -> dict[str, Any]:
    arguments = [command, shipped("insertion.yaml"), "--site", shipped(f"sites/{site}.yaml")]
    line = [sys.executable, "-m", "sim2real_ros.cli.main", *arguments, *options, "--json"]
    return json.loads(subprocess.run(list(map(str, line)), capture_output=True, check=True).stdout)


def row(site: str, method: str, seed: int | None) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        residual: str | Path = {"base": "none", "base with search": "search"}.get(method, scratch)
        if seed is not None:
            sim2real("learn", site, "--minutes", MINUTES, "--seed", seed, "-o", scratch)
            method = f"{method}, seed {seed}"
        options = ("--episodes", TRIALS, "--seed", TRIAL_SEED, "--residual", residual)
        result = sim2real("eval", site, *options)
    cycle, metrics = result["mean_cycle_s"], result["metrics"]
    cells = [
        site,
        method,
        f"{result['successes']} of {result['episodes']}",
        "{:.1%} to {:.1%}".format(*result["ci95"]),
        f"{cycle:.2f} s" if cycle else "-",
        f"{metrics['peak_force_n']:.1f} N",
        str(sum(result["faults"].values())),
        str(metrics.get("misjudged", 0)),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    jobs = parser.parse_args().jobs
    cases: list[tuple[str, str, int | None]] = [("nominal", "base", None)]
    for site in ("mild", "hard"):
        cases += [(site, "base", None), (site, "base with search", None)]
        cases += [(site, "residual", seed) for seed in LEARNING_SEEDS]
    print(
        "| Site | Method | Success | 95% interval | Mean cycle | Peak force | Faults | Misjudged |"
    )
    print("|---" * 8 + "|")
    with ThreadPoolExecutor(jobs) as pool:
        for line in pool.map(lambda case: row(*case), cases):
            print(line, flush=True)


if __name__ == "__main__":
    main()
