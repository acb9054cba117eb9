"""`sim2real replay`: recompute a recording, or simulate on from its state."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from sim2real_ros import __version__
from sim2real_ros.cli import options, terminal
from sim2real_ros.cli.terminal import print_line
from sim2real_ros.core.errors import InputError

if TYPE_CHECKING:
    from sim2real_ros.recording.recorded_run import RecordedRun

_MAX_TIMELINE_ENTRIES = 40


def replay(
    run: Annotated[Path, Argument(help="A run folder, an incident or a bag.")],
    policy: Annotated[Path | None, Option(help="Another bundle, on the same inputs.")] = None,
    deployment: Annotated[
        Path | None, Option(help="Another deployment; a bag of your own needs one.")
    ] = None,
    resim: Annotated[
        bool, Option("--resim", help="Run closed-loop in the simulator from its state.")
    ] = False,
    site: options.Site = None,
    start: Annotated[
        float | None, Option(min=0, max=1e7, help="The second at which --resim starts.")
    ] = None,
    repair: Annotated[
        bool, Option("--repair", help="First repair a bag whose recorder was killed.")
    ] = False,
    csv: Annotated[Path | None, Option(help="A new file for each tick's targets.")] = None,
    as_json: options.Json = False,
) -> None:
    """Recompute every tick of a recording through the live code, without ROS, and compare."""
    from sim2real_ros.recording.recorded_run import find_recording
    from sim2real_ros.tools.replay.session import ReplaySession, load_replacement, repair_all

    if not resim and (site or start is not None):
        raise InputError("--site and --start are for --resim. Add that, or leave them out.")
    if resim and csv:
        raise InputError("--csv is of the recorded inputs, and --resim makes its own. Give one.")
    if start is not None and math.isnan(start):
        raise InputError("--start is not a number. Give the second at which to start.")
    recording = find_recording(run)
    with _new_csv_file(csv) as csv_file:
        if recording is None:
            result = _replay_user_bag(run, deployment, policy, csv_file, needs_run=resim or repair)
        else:
            for path, count in repair_all(recording).items() if repair else ():
                terminal.print_message(f"Repaired {path}, with {count} messages.")
            session = ReplaySession(recording)
            if resim:
                replacement = load_replacement(recording, deployment, policy)
                result = session.resimulate(replacement, site, start)
            elif policy or deployment or csv_file:
                replacement = load_replacement(recording, deployment, policy)
                result = session.compare_with(replacement, csv_file)
            else:
                result = session.verify()
            _print_caveats(recording, result["tolerance"], repair)
    (terminal.print_json if as_json else _print_result)(result)
    if resim:
        failed = result["resim"].get("fault") or result["resim"].get("recurs")
    else:
        failed = result["identical"] is False
    raise Exit(1 if failed else 0)


def _replay_user_bag(
    bag: Path, deployment: Path | None, policy: Path | None, csv: IO[str] | None, needs_run: bool
) -> dict[str, Any]:
    """Run a deployment's policy over a bag from `ros2 bag record`, which has no journal."""
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.policy.bundle import load_bundle
    from sim2real_ros.tools.replay.user_bags import run_policy_over_bag

    if needs_run or deployment is None:
        raise InputError(
            f"{bag}: this is no run folder or incident, nor a bag in one. Give one of those; or, "
            "for a bag from 'ros2 bag record', add --deployment and no --resim or --repair."
        )
    loaded = load_deployment(deployment, load_bundle(policy) if policy else None)
    return run_policy_over_bag(bag, loaded, csv)


def _print_caveats(recording: "RecordedRun", tolerance: float, repaired: bool) -> None:
    """Report other library versions than the recording's, and bags that are not whole."""
    if differences := recording.version_differences:
        versions = [f"{name} {old}, here {new}" for name, (old, new) in differences.items()]
        comparison = f"It is compared within {tolerance:g}."
        terminal.print_message(f"It was recorded with {'; '.join(versions)}. {comparison}")
    for file in recording.files:
        if file.damaged:
            terminal.print_warnings([f"{file.path} is damaged, and was read as far as it can be."])
        elif not (file.finished or repaired):
            terminal.print_message(
                f"warning: {file.path} is cut short, as by a kill, and was read as it is. "
                "--repair makes it whole for other tools."
            )


@contextmanager
def _new_csv_file(path: Path | None) -> Iterator[IO[str] | None]:
    """Create the file of `--csv`, never over an existing one, and remove it on bad input."""
    if path is None:
        yield None
        return
    try:
        stream = path.open("x", newline="", encoding="utf-8")
    except OSError as error:
        raise InputError(f"{path}: cannot be made ({error.strerror}). Name a new file.") from None
    try:
        with stream:
            yield stream
    except InputError:
        path.unlink()
        raise


def _print_result(result: dict[str, Any]) -> None:
    """Print a result in the form of `replay --json`: the verdict first, then the details."""
    print_line(_describe_verdict(result))
    if result.get("differs_by_release"):
        print_line(
            f"The difference comes from the release: sim2real_ros {result['release']} recorded "
            f"this run, and {__version__} acts differently there. The timeline is what happened."
        )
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
    terminal.print_table(["target of", "RMS difference", "largest"], rows)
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
