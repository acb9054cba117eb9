"""Produces the tables and the learning curves in docs/results.md.

.venv/bin/python benchmarks/learning.py FOLDER

FOLDER has the folders isaaclab_ur10_reach and playground_go1, each with policy.onnx and robot.xml.
Without it, only the shipped arm is run. If it is interrupted, the same command resumes.
"""

import argparse
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from learners import cases, curves, table
from learners.jobs import Jobs

# The sites and methods that are run with no residual.
_BASELINES = [("nominal", "none"), ("hard", "none"), ("hard", "search"), ("cluttered", "search")]


def main() -> None:
    """Run the chosen cases, print their tables, and draw their curves."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--output", type=Path, default=Path("runs/learning"))
    parser.add_argument("--only", default="", help="the cases whose learner or name has this in it")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    output = options.output.resolve()
    jobs = Jobs(output, threading.Semaphore(options.jobs))
    chosen = cases.insertion_cases()
    if options.folder:
        chosen += cases.tracking_cases(options.folder.resolve(), output / "robots")
    chosen = [case for case in chosen if options.only in f"{case.learner} {case.name}"]
    with ThreadPoolExecutor(options.jobs) as pool:
        rows = {kind: [] for kind in table.HEADERS}
        for case in chosen:
            kind = "joints" if case.learner == "tracking" else "task"
            rows[kind].append(pool.submit(table.row, jobs, case))
        if not options.only:
            rows["base"] = [pool.submit(table.base_row, jobs, *pair) for pair in _BASELINES]
        for kind in ("task", "joints", "base"):
            headers = table.HEADERS[kind]
            print(f"\n| {' | '.join(headers)} |\n{'|---' * len(headers)}|")
            for row in rows[kind]:
                print(f"| {' | '.join(row.result())} |", flush=True)
    if drawn := [case for case in chosen if case.curve]:
        curves.draw(jobs, drawn, output / "learning.png")
        print(f"\nThe curves: {output / 'learning.png'}")


if __name__ == "__main__":
    main()
