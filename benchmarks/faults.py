"""The fault campaign in docs/results.md: every case, live over DDS, against its expected outcome.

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
from campaign.trial import CampaignRunner, Result

from sim2real_ros.ros.priority import set_real_time_priority, thread_ids


def row(case: Case, results: list[Result]) -> str:
    """Format one case's results as a row of a Markdown table."""
    latencies = [result.latency * 1e3 for result in results if result.latency is not None]
    gaps = [result.gap * 1e3 for result in results if result.gap is not None]
    others = sorted({result.outcome for result in results if not result.matches(case)})
    cells = [
        case.name,
        case.robot,
        case.expected,
        ", ".join(
            [f"{sum(result.matches(case) for result in results)} of {len(results)}", *others]
        ),
        f"{statistics.median(latencies):.1f}, {max(latencies):.1f}" if latencies else "",
        f"{max(gaps):.0f}" if gaps else "",
    ]
    return f"| {' | '.join(cells)} |"


def freeze_recorder(runner: CampaignRunner, times: int) -> str:
    """Suspend the recorder again and again, and report the longest gap between commands."""
    runner.activate()
    recorder, began = runner.processes.children["recorder"], time.monotonic()
    runner.observer.states = ["active"]
    for number in range(times):
        recorder.send_signal(signal.SIGSTOP)
        # Now and then for long enough that its socket's buffer fills.
        runner.pause(5.0 if number % 50 == 0 else 0.3)
        recorder.send_signal(signal.SIGCONT)
        runner.pause(0.1)
    gap = runner.observer.longest_gap(began)
    return (
        f"Recorder frozen {times} times: the longest gap between commands was {gap * 1e3:.0f} ms, "
        f"{gap / runner.limits.period:.1f} periods. States: {', '.join(runner.observer.states)}."
    )


def main() -> None:
    """Print the table, and exit with 1 unless every trial had its expected outcome."""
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
            case
            for case in CASES.values()
            if case.robot == robot and re.search(options.only, f"{robot} {case.name}")
        ]
        if not cases:
            continue
        with tempfile.TemporaryDirectory() as scratch:
            folder, source = Path(scratch), options.folder.resolve()
            deployment = (
                robots.go1(source, folder) if robot == "walker" else getattr(robots, robot)()
            )
            before_dds = thread_ids()
            with private_graph(folder, deployment, robots.SITE) as (client, graph):
                # This process takes the driver's place. At a lower priority than the nodes, it
                # would see a stop only after they had finished handling the fault.
                set_real_time_priority("sim", thread_ids() - before_dds)
                runner = CampaignRunner(client, graph, folder / "log")
                try:
                    for case in cases:
                        results = [runner.run(case) for _ in range(options.times)]
                        done += [(case, result) for result in results]
                        print(row(case, results), flush=True)
                        gc.collect()
                    if robot == "walker" and options.freezes:
                        notes.append(freeze_recorder(runner, options.freezes))
                finally:
                    runner.processes.end()
                notes += [
                    f"Unexpected, on the {robot}: {fault}" for fault in runner.unexpected_faults
                ]
    latencies = [result.latency for _, result in done if result.latency is not None]
    met = sum(result.matches(case) for case, result in done)
    print(f"\n{met} of {len(done)} trials had the outcome expected.")
    print(f"{sum(result.violations for _, result in done)} commands were outside their limits.")
    print(f"{sum(late <= 0.02 for late in latencies)} of {len(latencies)} stops came within 20 ms.")
    print("\n".join(notes))
    sys.exit(met != len(done))


if __name__ == "__main__":
    main()
