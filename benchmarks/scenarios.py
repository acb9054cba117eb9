"""The scenario campaign: random robots, drivers, faults and operators around the real guard.

.venv/bin/python benchmarks/scenarios.py 10000 --jobs 2
.venv/bin/python benchmarks/scenarios.py 1000 --healthy
.venv/bin/python benchmarks/scenarios.py 1 --seed 4711 --shrink

It exits with 1 if a scenario breaks a rule, or if too few reach `active` to show anything. With
`--without`, it runs only the seeds that concern that fix, and exits with 1 unless it finds the
fix's fault again.
"""

import argparse
import json
import sys
import time
from pathlib import Path

# The campaign is the package test/scenarios, which must be found before this file.
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))

from scenarios.campaign import run_campaign, summarise
from scenarios.draw import draw
from scenarios.fixes import FIXES, without
from scenarios.shrink import shrink
from scenarios.world import Outcome, run

_MIN_ACTIVE_SHARE = 0.5
_MIN_COUNT_FOR_SHARE = 20  # of fewer scenarios, any share may reach `active` by chance
_SHOWN_SEEDS = 5  # for each rule


def parse_arguments() -> argparse.Namespace:
    """Read the command line."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("count", type=int, nargs="?", default=300, help="how many scenarios")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes")
    parser.add_argument("--healthy", action="store_true", help="let nothing go wrong")
    parser.add_argument("--without", choices=FIXES, help="take this fix out of the product")
    parser.add_argument("--shrink", action="store_true", help="print a test for each broken rule")
    parser.add_argument("--trace", action="store_true", help="print each cycle of the first seed")
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")
    return parser.parse_args()


def print_summary(summary: dict, outcomes: dict[int, Outcome], healthy: bool) -> None:
    """Print the counts, and the first failures of each rule."""
    print(
        "{scenarios} scenarios, {simulated_seconds} s simulated in {seconds} s: "
        "{reached_active} reached active, and {refused} met a refusal.".format(**summary)
    )
    faults = ", ".join(f"{name} {count}" for name, count in summary["faults"].items())
    print(f"Faults: {faults or 'none'}.")
    print(f"Failures: {sum(map(len, summary['failures'].values()))}.")
    for rule, seeds in summary["failures"].items():
        print(f"\n{rule}: {len(seeds)}")
        for seed in seeds[:_SHOWN_SEEDS]:
            print(f"  seed {seed}, {draw(seed, healthy).robot}: {outcomes[seed].violation}")
    for test in summary["tests"]:
        print(f"\n\n{test}")


def shrunk_test(seed: int, healthy: bool) -> str:
    """Return the text of the smallest test that breaks the same rule as a seed."""
    scenario = shrink(draw(seed, healthy))
    outcome = run(scenario)
    return f"# {outcome.violation}\n{scenario.as_test(outcome.rule)}"


def main() -> int:
    """Run the campaign, and return the exit status."""
    arguments = parse_arguments()
    seeds, healthy = range(arguments.seed, arguments.seed + arguments.count), arguments.healthy
    if fix := FIXES.get(arguments.without):
        healthy = fix.healthy
        seeds = [seed for seed in seeds if fix.concerns(draw(seed, healthy))]
    with without(arguments.without):
        if arguments.trace:
            print(scenario := draw(arguments.seed, healthy))
            run(scenario, print)
        began = time.monotonic()
        outcomes = run_campaign(seeds, healthy, arguments.jobs)
        summary = summarise(outcomes) | {"seconds": round(time.monotonic() - began, 1)}
        failing = [found[0] for found in summary["failures"].values() if arguments.shrink]
        summary["tests"] = [shrunk_test(seed, healthy) for seed in failing]
    if arguments.json:
        print(json.dumps(summary, indent=2))
    else:
        print_summary(summary, outcomes, healthy)
    if fix:
        return not summary["failures"].keys() & fix.rules
    empty = summary["reached_active"] < _MIN_ACTIVE_SHARE * len(seeds)
    return bool(summary["failures"]) or (empty and len(seeds) >= _MIN_COUNT_FOR_SHARE)


if __name__ == "__main__":
    sys.exit(main())
