"""Prints the result of `sim2real replay` for a person to read."""

from typing import Any

from sim2real_ros.cli.terminal import print_line, print_table

_MAX_TIMELINE_ENTRIES = 40


def print_replay(result: dict[str, Any]) -> None:
    """Print a result in the form of `replay --json`: the verdict first, then the details."""
    print_line(_describe_verdict(result))
    for topic, count in result.get("refused", {}).items():
        print_line(f"{count} messages on {topic} could not be used.")
    if differences := result.get("differences"):
        _print_differences(differences)
    if "timeline" in result:
        _print_timeline(result)
    if resim := result.get("resim"):
        print_line(_describe_resimulation(resim, result["fault"]))


def _describe_verdict(result: dict[str, Any]) -> str:
    ticks = result["ticks"]
    if result["identical"] is None:
        return f"The policy ran for {ticks} ticks. Only a run's whole folder lets them be checked."
    counts = f"{ticks} ticks and {result['commands']} commands"
    if first := result["first_divergence"]:
        return (
            f"Of {counts}, the first to differ is tick {first['tick']}, at {first['time_s']} s, "
            f"in the {first['node']}'s {first['signal']}."
        )
    precision = f"within {result['max_error']:.1g}" if result["max_error"] else "bit for bit"
    verdict = f"{counts} are the same, {precision}."
    if result["skipped_ticks"]:
        verdict += f" {result['skipped_ticks']} ticks are outside what can be replayed."
    return verdict


def _print_differences(differences: dict[str, Any]) -> None:
    joints = differences["joints"].items()
    rows = [[name, f"{joint['rms']:.4f}", f"{joint['max']:.4f}"] for name, joint in joints]
    print_table(["target of", "RMS difference", "largest"], rows)
    for tick in differences["largest"]:
        print_line(
            f"{tick['time_s']:9.3f} s  tick {tick['tick']}: "
            f"{tick['joint']} differs by {tick['difference']:.4f}"
        )


def _print_timeline(result: dict[str, Any]) -> None:
    """Print the newest entries, and end with the last fault if there is one."""
    site = f" at {result['site']}" if result["site"] else ""
    print_line(f"{result['run']}: {result['seconds']:.1f} s of {result['unit']}{site}")
    shown = result["timeline"][-_MAX_TIMELINE_ENTRIES:]
    if hidden := len(result["timeline"]) - len(shown):
        print_line(f"{hidden} earlier entries are in --json.")
    for entry in shown:
        print_line(f"{entry['time_s']:9.3f} s  {entry['event']}")
    fault = result["fault"]
    if fault and shown[-1]["event"] != fault["cause"]:
        print_line(f"At {fault['time_s']:.3f} s, its last {fault['cause']}")


def _describe_resimulation(resim: dict[str, Any], recorded_fault: dict[str, Any] | None) -> str:
    setup = f"Simulated from {resim['from_s']} s, with {1000 * resim['delay_s']:.0f} ms of delay"
    if resim["delay_guessed"]:
        setup += " (none was measured: give yours in a --site)"
    if resim["attempts"]:
        setup += f", {resim['successes']} of {resim['attempts']} attempts succeeding"
    if resim["fault"]:
        outcome = "the fault recurs" if resim["recurs"] else "there is another fault"
        return f"{setup}: {outcome} after {resim['seconds']} s. {resim['cause'] or resim['fault']}"
    outcome = "the fault does not recur" if recorded_fault else "no fault"
    return f"{setup}: {outcome} in {resim['seconds']} s."
