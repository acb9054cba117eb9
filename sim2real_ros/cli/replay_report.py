"""A replay's result, for a terminal."""

from typing import Any

from sim2real_ros.cli import common
from sim2real_ros.core.errors import printable

_ENTRIES = 40


def print_replay(result: dict[str, Any]) -> None:
    _show(_verdict(result))
    for topic, count in result.get("refused", {}).items():
        _show(f"{count} messages on {topic} could not be used.")
    if differences := result.get("differences"):
        _print_differences(differences)
    if "timeline" in result:
        _print_timeline(result)
    if resim := result.get("resim"):
        _show(_resimulated(resim, result["fault"]))


def _show(line: str) -> None:
    print(printable(line))


def _verdict(result: dict[str, Any]) -> str:
    ticks, first = result["ticks"], result["first_divergence"]
    if result["identical"] is None:
        return f"The policy ran for {ticks} ticks. Only a run's whole folder lets them be checked."
    counts = f"{ticks} ticks and {result['commands']} commands"
    if first:
        return (
            f"Of {counts}, the first to differ is tick {first['tick']}, at {first['time_s']} s, "
            f"in the {first['node']}'s {first['signal']}."
        )
    same = f"within {result['max_error']:.1g}" if result["max_error"] else "bit for bit"
    skipped = f" {result['skipped_ticks']} ticks are outside what can be replayed."
    return f"{counts} are the same, {same}.{skipped * bool(result['skipped_ticks'])}"


def _print_differences(differences: dict[str, Any]) -> None:
    joints = differences["joints"].items()
    rows = [[name, f"{each['rms']:.4f}", f"{each['max']:.4f}"] for name, each in joints]
    common.print_table(["target of", "RMS difference", "largest"], rows)
    for each in differences["largest"]:
        _show(
            f"{each['time_s']:9.3f} s  tick {each['tick']}: "
            f"{each['joint']} differs by {each['difference']:.4f}"
        )


def _print_timeline(result: dict[str, Any]) -> None:
    """It ends with the last fault, if there is one, and counts what came after."""
    fault, entries = result["fault"], result["timeline"]
    site = f" at {result['site']}" if result["site"] else ""
    _show(f"{result['run']}: {result['seconds']:.1f} s of {result['unit']}{site}")
    shown = entries[-_ENTRIES:]
    if len(shown) < len(entries):
        _show(f"{len(entries) - len(shown)} earlier entries are in --json.")
    for entry in shown:
        _show(f"{entry['time_s']:9.3f} s  {entry['event']}")
    if fault and shown[-1]["event"] != fault["cause"]:
        _show(f"At {fault['time_s']:.3f} s, its last {fault['cause']}")


def _resimulated(resim: dict[str, Any], fault: dict[str, Any] | None) -> str:
    start = f"Simulated from {resim['from_s']} s, with {1000 * resim['delay_s']:.0f} ms of delay"
    if resim["delay_guessed"]:
        start += " (none was measured: give yours in a --site)"
    if resim["attempts"]:
        start += f", {resim['successes']} of {resim['attempts']} attempts succeeding"
    if resim["fault"]:
        how = "the fault recurs" if resim["recurs"] else "there is another fault"
        return f"{start}: {how} after {resim['seconds']} s. {resim['cause'] or resim['fault']}"
    return (
        f"{start}: {'the fault does not recur' if fault else 'no fault'} in {resim['seconds']} s."
    )
