"""`sim2real replay`: recompute a recording, or simulate on from its state."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.cli.replay_text import print_result
from sim2real_ros.core.disk import open_atomically
from sim2real_ros.core.errors import InputError

if TYPE_CHECKING:
    from sim2real_ros.recording.recorded_run import RecordedRun


RUN_HELP = "A run, an incident or a bag; or a deployment or folder, for its newest real run."


def replay(
    run: Annotated[Path, Argument(help=RUN_HELP)],
    policy: Annotated[Path | None, Option(help="Another bundle, on the same inputs.")] = None,
    deployment: Annotated[
        Path | None, Option(help="Another deployment to try; a bag of your own needs one.")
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
    from sim2real_ros.tools.replay.next_commands import next_commands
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
            session, replaced = ReplaySession(recording), bool(deployment or policy)
            other = load_replacement(recording, deployment, policy)
            # The user's deployment is the fix, which recorded changes of parameters must not undo.
            keep_parameters = deployment is None
            if resim:
                simulate = session.try_fix if replaced else session.resimulate
                result = simulate(other, site, start, keep_parameters)
            elif replaced or csv_file:
                result = session.compare_with(other, csv_file, keep_parameters)
            else:
                result = session.verify()
            result["next"] = next_commands(recording, result, deployment, policy)
    if recording:
        _print_caveats(recording, result["tolerance"], repair)
    (terminal.print_json if as_json else print_result)(result)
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
    """Report the choice of a run, other library versions, and bags that are not whole."""
    if recording.choice:
        terminal.print_message(recording.choice)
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
    """Write the file of `--csv`, which appears only when it is whole and never replaces another.

    A file that already has this very content is accepted, so the command can be run again.
    """
    if path is None:
        yield None
    elif not os.path.lexists(path):
        with open_atomically(path, text=True) as stream:
            yield stream
    else:
        table = io.StringIO(newline="")
        yield table
        content = table.getvalue().encode()
        same_size = path.is_file() and path.stat().st_size == len(content)
        if not (same_size and path.read_bytes() == content):
            raise InputError(f"{path}: exists, and is not replaced. Name a new file.")
