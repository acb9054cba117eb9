"""The table of each policy's error with a compensated delay, against its error with no delay."""

from collections.abc import Iterator
from concurrent.futures import Executor
from pathlib import Path

from delays.cases import POLICIES, Case


def control_table(root: Path, pool: Executor) -> Iterator[str]:
    """Yield the lines of the Markdown table."""
    cases = []
    for policy in POLICIES:
        cases += [
            Case(root, policy, compensated=False),
            Case(root, policy),
            Case(root, policy, 0.06),
        ]
        if policy == "Go1":
            cases += [Case(root, policy, 0.1), Case(root, policy, 0.06, odometry=False)]
    yield "| Policy | Delay, ms | `latency.delay` | Success | Faults | Error | Ratio |"
    yield "|---" * 7 + "|"
    for case, result in zip(cases, pool.map(Case.run, cases), strict=True):
        metrics = result["metrics"]
        error = metrics[case.metric] or float("nan")
        if not case.compensated:
            undelayed = error
        shown = f"{error:.3f} {'rad' if case.metric == 'joint_rmse' else 'm/s'}"
        if case.metric == "median_error_m":
            shown = f"{1e3 * error:.1f} mm; 90th percentile {1e3 * metrics['p90_error_m']:.1f}"
        cells = [
            case.policy + ", no odometry" * (not case.odometry),
            f"{1e3 * case.delay:.0f}",
            "`auto`" if case.compensated else "0",
            f"{result['successes']} of {case.episodes}",
            str(sum(result["faults"].values())),
            shown,
            f"{error / undelayed:.2f}",
        ]
        yield f"| {' | '.join(cells)} |"
