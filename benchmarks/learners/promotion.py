"""Measures how often a residual's trial promotes a candidate, and how long that takes.

    PYTHONPATH=test:benchmarks .venv/bin/python -m learners.promotion

The attempts are drawn, not simulated. It prints a table, and exits with 1 if an error rate is above
the one that docs/learning.md states.
"""

import argparse

from promotion_trials import FAST, SLOW, Side, run_trials

# Every success of the candidate is far faster, so that only its failures speak against it.
_VERY_SLOW = (0.9, 1.0)
_SPEEDS = {FAST: "the same", SLOW: "faster", _VERY_SLOW: "far faster"}
_RATES = (1.0, 0.99, 0.95, 0.9, 0.8, 0.6, 0.4, 0.2)
# The live side, the candidate, and the most that it may be promoted.
_CASES = [
    *((Side(x, costs), Side(x - 0.1), 0.02) for costs in (FAST, _VERY_SLOW) for x in _RATES),
    (Side(0.99), Side(0.9), 0.02),
    *((Side(x, costs), Side(x, costs), 0.05) for costs in (FAST, SLOW) for x in (1, 0.9, 0.5)),
    *((Side(x), Side(1), 1) for x in (0.1, 0.5, 0.8)),
    *((Side(x, SLOW), Side(1), 1) for x in (0.55, 0.83, 1)),
]


def main() -> None:
    """Print a row for each case."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000, help="for each row")
    trials, missed = parser.parse_args().trials, False
    print("| Live | Candidate | Its successes are | Promoted | Median attempts to that |")
    print("|---|---|---|---|---|")
    for live, candidate, most in _CASES:
        share, attempts = run_trials(live, candidate, trials)
        speed = _SPEEDS[FAST if live.costs == candidate.costs else live.costs]
        cells = f"{live.rate:.0%}", f"{candidate.rate:.0%}", speed, f"{share:.1%}"
        print("|", " | ".join(cells), f"| {attempts:g} |" if attempts else "| |", flush=True)
        missed |= share > most
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
