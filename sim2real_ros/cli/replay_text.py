"""Prints the JSON object of `sim2real replay` for a person to read."""

from collections.abc import Iterator
from typing import Any

from sim2real_ros import __version__
from sim2real_ros.cli import terminal
from sim2real_ros.cli.terminal import print_line

_NEWEST_ENTRIES = 40
# Entries of these kinds are left out unless they are among the newest.
_ROUTINE_KINDS = ("state", "note")
# The parts of a wall time in ISO 8601, such as 2026-03-01T03:07:40.120+01:00.
_DATE = slice(0, 10)
_TIME_OF_DAY = slice(11, 23)
_ZONE = slice(23, None)

Result = dict[str, Any]


def print_result(result: Result) -> None:
    """Print the verdict and the timeline, and end with the fault's cause and the next command."""
    print_line(_describe_verdict(result))
    if result.get("differs_by_release"):
        print_line(
            f"The difference comes from the release: sim2real_ros {result['release']} recorded "
            f"this run, and {__version__} acts differently there. The timeline is what happened."
        )
    for topic, count in result.get("refused", {}).items():
        print_line(f"{count} messages on {topic} could not be used.")
    if (differences := result.get("differences")) and differences["largest"]:
        _print_differences(differences)
    if "timeline" not in result:
        return
    _print_timeline(result)
    if clamps := result.get("guard", {}).get("clamps"):
        rows = [[name, str(x["recorded"]), str(x["replayed"])] for name, x in clamps.items()]
        terminal.print_table(["commands clamped by", "recorded", "with the change"], rows)
    for line in _conclusions(result):
        print_line(line)
    for step in result["next"]:
        print_line(f"{step['purpose']}: {step['command']}")


def _describe_verdict(result: Result) -> str:
    ticks = result["ticks"]
    if "timeline" not in result:
        return f"The policy ran for {ticks} ticks. Only a run's whole folder lets them be checked."
    if result["identical"] is None:
        return "The recorder lost messages, so no tick is recomputed. The timeline is as recorded."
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


def _print_differences(differences: Result) -> None:
    joints = differences["joints"].items()
    rows = [[name, f"{joint['rms']:.4f}", f"{joint['max']:.4f}"] for name, joint in joints]
    terminal.print_table(["target of", "RMS difference", "largest"], rows)
    for tick in differences["largest"]:
        print_line(
            f"{tick['time_s']:9.3f} s  tick {tick['tick']}: "
            f"{tick['joint']} differs by {tick['difference']:.4f}"
        )


def _print_timeline(result: Result) -> None:
    kind, began = "simulated" if result["simulated"] else "real", result["began"]
    site = f" at {result['site']}" if result["site"] else ""
    print_line(
        f"{result['run']}: {result['seconds']:.1f} s of the {kind} robot {result['unit']}{site}, "
        f"on {began[_DATE]} (UTC{began[_ZONE]})"
    )
    earlier, newest = result["timeline"][:-_NEWEST_ENTRIES], result["timeline"][-_NEWEST_ENTRIES:]
    kept = [entry for entry in earlier if entry["kind"] not in _ROUTINE_KINDS]
    if hidden := len(earlier) - len(kept):
        print_line(f"{hidden} earlier states and notes are only in --json.")
    date = began[_DATE]
    for entry in kept + newest:
        if entry["wall_time"][_DATE] != date:
            print_line(date := entry["wall_time"][_DATE])
        print_line(f"{entry['wall_time'][_TIME_OF_DAY]} {entry['time_s']:9.3f} s  {entry['event']}")


def _conclusions(result: Result) -> Iterator[str]:
    fault = result["fault"]
    if fault:
        yield _describe_cause(fault)
    if ignored := result.get("ignored_parameters"):
        yield (
            f"The recorded changes of {', '.join(ignored)} are not applied: "
            "your deployment's values hold throughout."
        )
    if guard := result.get("guard"):
        yield from _describe_guard(guard)
        if fault:
            yield _describe_recurrence(guard, fault)
    if resim := result.get("resim"):
        yield _describe_resimulation(resim, fault)


def _describe_cause(fault: Result) -> str:
    cause = f"The last fault is {fault['reason']}, at {fault['wall_time'][_TIME_OF_DAY]}."
    if not fault["parameters"]:
        return cause
    names, recurs = " and ".join(fault["parameters"]), fault.get("recurs_without_parameters")
    if recurs is None:
        return f"{cause} Its likely cause is the change of {names} by parameter."
    if recurs:
        return f"{cause} It would have come without the change of {names} too."
    return (
        f"{cause} Its cause is the change of {names} by parameter: "
        "under the deployment's own limits the guard does not raise it."
    )


def _describe_guard(guard: Result) -> Iterator[str]:
    if reason := guard.get("not_compared"):
        yield f"The guard cannot be tried on the recorded inputs, as {reason}."
        return
    if (since := guard["commands_differ_s"]) is not None:
        yield f"From {since} s the commands differ, so the robot would have moved differently."
    if guard["stop_differs"]:
        yield "The guard would have stopped the robot in another way."
    for refusal in guard["refused_enables"]:
        yield f"At {refusal['time_s']} s it would have refused to enable. {refusal['cause']}"
    for fault in guard["new_faults"]:
        when = "would have come" if fault["certain"] else "comes if the robot moves as recorded"
        yield f"At {fault['time_s']} s a new fault {when}: {fault['cause']}"
    for fault in guard["avoided_faults"][: -1 if guard["recurs"] is False else None]:
        yield f"At {fault['time_s']} s the fault {fault['reason']} would not have come."


def _describe_recurrence(guard: Result, fault: Result) -> str:
    subject = f"the recorded fault {fault['reason']}"
    if guard["recurs"] is None:
        return f"The recorded inputs cannot show whether {subject} would still happen."
    instead = guard["fault"]
    if guard["recurs"]:
        return f"With this change, {subject} would still happen, at {instead['time_s']} s."
    if instead:
        return f"With this change, {instead['reason']} would stop the robot before {subject}."
    return (
        f"With this change, {subject} would not happen. "
        "The robot was stopped there, so the recording does not show what would follow."
    )


def _describe_resimulation(resim: Result, recorded_fault: Result | None) -> str:
    setup = f"Simulated from {resim['from_s']} s, with {1000 * resim['delay_s']:.0f} ms of delay"
    if resim["delay_guessed"]:
        setup += " (none was measured: give yours in a --site)"
    if resim["attempts"]:
        setup += f", {resim['successes']} of {resim['attempts']} attempts succeeding"
    if resim["fault"]:
        outcome = "the fault recurs" if resim["recurs"] else "there is another fault"
        return f"{setup}: {outcome} after {resim['seconds']} s. {resim['cause'] or resim['fault']}"
    outcome = "the fault does not recur" if recorded_fault else "no fault"
    controls = {
        True: " It does recur without your change, so that is a fix.",
        False: " Nor does it without your change, so this shows nothing about a fix.",
        None: "",
    }
    return f"{setup}: {outcome} in {resim['seconds']} s.{controls[resim.get('recurs_unchanged')]}"
