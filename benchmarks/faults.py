"""The fault campaign in docs/results.md: each case, live over DDS, against its expected outcome.

.venv/bin/python benchmarks/faults.py GO1_FOLDER

The folder has the policy.onnx and robot.xml of config/policies/playground_go1.yaml.
"""

import argparse
import gc
import re
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

from campaign import robots
from campaign.cases import CASES, Case
from campaign.live import private_graph
from campaign.trial import Result, Rig

from sim2real_ros.ros.priority import set_real_time_priority, thread_ids


def row(case: Case, results: list[Result]) -> str:
    latencies = [each.latency * 1e3 for each in results if each.latency is not None]
    gaps = [each.gap * 1e3 for each in results if each.gap is not None]
    others = sorted({each.outcome for each in results if not each.meets(case)})
    cells = [
        case.name,
        case.robot,
        case.expected,
        ", ".join([f"{sum(each.meets(case) for each in results)} of {len(results)}", *others]),
        f"{statistics.median(latencies):.1f}, {max(latencies):.1f}" if latencies else "",
        f"{max(gaps):.0f}" if gaps else "",
    ]
    return f"| {' | '.join(cells)} |"


def freeze_recorder(rig: Rig, times: int) -> str:
    rig.activate()
    recorder, began = rig.processes.children["recorder"], time.monotonic()
    rig.witness.states = ["active"]
    for number in range(times):
        recorder.send_signal(signal.SIGSTOP)
        # Now and then for long enough that its socket's buffer fills.
        rig.pause(5.0 if number % 50 == 0 else 0.3)
        recorder.send_signal(signal.SIGCONT)
        rig.pause(0.1)
    gap = rig.witness.longest_gap(began)
    return (
        f"Recorder frozen {times} times: the longest gap between commands was {gap * 1e3:.0f} ms, "
        f"{gap / rig.limits.period:.1f} periods. States: {', '.join(rig.witness.states)}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--times", type=int, default=10)
    parser.add_argument("--freezes", type=int, default=200)
    parser.add_argument("--only", default="", help="a pattern for the robot and name of the cases")
    options = parser.parse_args()
    gc.disable()
    print("| Case | Robot | Expected | Met | Stop after, ms: median, worst | Longest gap, ms |")
    print("|---" * 6 + "|")
    done: list[tuple[Case, Result]] = []
    notes = []
    for robot in ("walker", "arm", "bare_arm"):
        cases = [
            c
            for c in CASES.values()
            if c.robot == robot and re.search(options.only, f"{robot} {c.name}")
        ]
        if not cases:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder, source = Path(scratch), options.folder.resolve()
            deployment = (
                robots.go1(source, folder) if robot == "walker" else getattr(robots, robot)()
            )
            before_dds = thread_ids()
            with private_graph(folder, deployment, robots.SITE) as (remote, graph):
                # It stands in for the driver. Below the nodes, it would see a stop only after
                # all that they do about the fault.
                set_real_time_priority("sim", thread_ids() - before_dds)
                rig = Rig(remote, graph, folder / "log")
                try:
                    for case in cases:
                        results = [rig.run(case) for _ in range(options.times)]
                        done += [(case, each) for each in results]
                        print(row(case, results), flush=True)
                        gc.collect()
                    if robot == "walker" and options.freezes:
                        notes.append(freeze_recorder(rig, options.freezes))
                finally:
                    rig.processes.end()
                notes += [f"Not ordered, on the {robot}: {each}" for each in rig.unordered_faults]
    latencies = [result.latency for _, result in done if result.latency is not None]
    met = sum(result.meets(case) for case, result in done)
    print(f"\n{met} of {len(done)} trials had the outcome expected.")
    print(f"{sum(each.violations for _, each in done)} commands were outside their limits.")
    print(f"{sum(each <= 0.02 for each in latencies)} of {len(latencies)} stops came within 20 ms.")
    print("\n".join(notes))
    sys.exit(met != len(done))


if __name__ == "__main__":
    main()
