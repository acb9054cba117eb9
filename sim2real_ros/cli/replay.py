"""`sim2real replay`: recompute a recording, or simulate on from its state."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from sim2real_ros.cli import options, terminal
from sim2real_ros.cli.replay_report import print_replay
from sim2real_ros.core.errors import InputError

if TYPE_CHECKING:
    from sim2real_ros.recording.recorded_run import RecordedRun


def replay(
    run: Annotated[Path, typer.Argument(help="A run folder, an incident or a bag.")],
    policy: Annotated[Path | None, typer.Option(help="Another bundle, on the same inputs.")] = None,
    deployment: Annotated[
        Path | None, typer.Option(help="Another deployment; a bag of your own needs one.")
    ] = None,
    resim: Annotated[
        bool, typer.Option("--resim", help="Run closed-loop in the simulator from its state.")
    ] = False,
    site: options.Site = None,
    start: Annotated[
        float | None, typer.Option(min=0, max=1e7, help="The second at which --resim starts.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="First repair a bag whose recorder was killed.")
    ] = False,
    csv: Annotated[Path | None, typer.Option(help="A new file for each tick's targets.")] = None,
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
    (terminal.print_json if as_json else print_replay)(result)
    if resim:
        failed = result["resim"].get("fault") or result["resim"].get("recurs")
    else:
        failed = result["identical"] is False
    raise typer.Exit(1 if failed else 0)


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
        versions = "; ".join(
            f"{name} {old}, here {new}" for name, (old, new) in differences.items()
        )
        terminal.print_message(
            f"It was recorded with {versions}. It is compared within {tolerance:g}."
        )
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
