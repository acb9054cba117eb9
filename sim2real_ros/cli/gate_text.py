"""Prints the verdict of `sim2real gate` for a person: what was shown, and what was ruled out."""

from pathlib import Path
from typing import Any

from sim2real_ros.cli import terminal

_SIDES = ("candidate", "live")
_HEADINGS = ("measure", *_SIDES, "ruled out: worse by over", "margin", "verdict")
_RATES = ("success", "fault", "misjudged")


def print_verdict(result: dict[str, Any], manifest: Path) -> None:
    """Print the JSON object of `gate`, whose pass was written to `manifest`."""
    suite = result["suite"]
    terminal.print_results({side: suite[side] for side in _SIDES})
    title = f"Simulated on {suite['sites']} sites"
    _print_comparison(title, suite, "sites would settle it; raise --max-sites")
    for incident in result["incidents"]:
        outcomes = ", ".join(f"{side} {incident[side] or 'comes through'}" for side in _SIDES)
        origin = " (simulated)" if incident["simulated"] else ""
        terminal.print_line(f"{incident['incident']}{origin}: {outcomes}.")
    if result["worse_in_incidents"]:
        print("Incidents: fail. The candidate comes through them worse.")
    if real := result["real"]:
        counts = ", ".join("{} {successes} of {episodes}".format(s, **real[s]) for s in _SIDES)
        _print_comparison(f"On the robot, {counts}", real, "trials of each would settle it")
    conclusions = {
        "pass": f"Passed. Name {manifest} as 'release' in the deployment.",
        "fail": "Failed.",
        "open": "Not settled, so not passed.",
    }
    terminal.print_line(conclusions[result["verdict"]])


def _print_comparison(title: str, comparison: dict[str, Any], remedy: str) -> None:
    measures = comparison["measures"]
    rows = [
        [
            name,
            *(_value(name, measure[side]) for side in _SIDES),
            *(_loss(name, measure[key]) for key in ("ruled_out", "margin")),
            measure["verdict"],
        ]
        for name, measure in measures.items()
    ]
    confidence = f"{comparison['ruled_out_confidence']:.0%} confidence"
    terminal.print_table(_HEADINGS, rows, f"Means. Each loss is ruled out with {confidence}.")
    more_trials = comparison["more_trials"]
    advice = f" About {more_trials} more {remedy}." if more_trials else ""
    print(f"{title}: {comparison['verdict']}.{advice}")
    for name, measure in measures.items():
        if measure["verdict"] == "fail":
            shown, tolerance = (_loss(name, measure[key]) for key in ("shown", "tolerance"))
            terminal.print_line(f"  {name} is worse by at least {shown}; {tolerance} is tolerated.")
    if names := ", ".join(comparison["not_compared"]):
        terminal.print_line(f"  Not compared, as too few trials have them: {names}.")
    if not more_trials:
        for name in comparison["lacking"]:
            terminal.print_line(f"  No pass without {name}. To leave it out: --allow {name}=0.")


def _value(name: str, value: float) -> str:
    return f"{value:.1%}" if name in _RATES else f"{value:.3g}"


def _loss(name: str, loss: float) -> str:
    return f"{100 * loss:.1f} points" if name in _RATES else f"{loss:.3g}"
