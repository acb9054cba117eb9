"""sim2real replay"""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Any

import typer

from sim2real_ros.cli import common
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
    site: common.SiteOption = None,
    start: Annotated[
        float | None, typer.Option(min=0, max=1e7, help="The second at which --resim starts.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="First make a killed bag whole for other tools.")
    ] = False,
    csv: Annotated[Path | None, typer.Option(help="A new file for each tick's targets.")] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Recompute every tick of a recording through the live code, without ROS, and compare."""
    from sim2real_ros.recording.recorded_run import find_recording
    from sim2real_ros.tools.replay import session

    if not resim and (site or start is not None):
        raise InputError("--site and --start are for --resim. Add that, or leave them out.")
    if resim and csv:
        raise InputError("--csv is of the recorded inputs, and --resim makes its own. Give one.")
    if start is not None and math.isnan(start):
        raise InputError("--start is not a number. Give the second at which to start.")
    recording = find_recording(run)
    with _table(csv) as table:
        if recording is None:
            result = _foreign(run, deployment, policy, table, resim or repair)
        else:
            repaired = session.repair_all(recording) if repair else {}
            for path, count in repaired.items():
                common.print_message(f"Repaired {path}, with {count} messages.")
            replayed = session.ReplaySession(recording)
            if resim:
                other = session.load_replacement(recording, deployment, policy)
                result = replayed.resimulate(other, site, start)
            elif policy or deployment or table:
                result = replayed.compare_with(
                    session.load_replacement(recording, deployment, policy), table
                )
            else:
                result = replayed.verify()
            _warn(recording, result["tolerance"], repair)
    if as_json:
        print(json.dumps(result))
    else:
        print_replay(result)
    failed = (
        any(map(result["resim"].get, ("fault", "recurs")))
        if resim
        else result["identical"] is False
    )
    raise typer.Exit(int(bool(failed)))


def _foreign(
    bag: Path, deployment: Path | None, policy: Path | None, table: IO[str] | None, needs_run: bool
) -> dict[str, Any]:
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.policy.bundle import load_bundle
    from sim2real_ros.tools.replay.user_bags import run_policy_over_bag

    if needs_run or deployment is None:
        raise InputError(
            f"{bag}: this is no run folder or incident, nor a bag in one. Give one of those; or, "
            "for a bag from 'ros2 bag record', add --deployment and no --resim or --repair."
        )
    return run_policy_over_bag(
        bag, load_deployment(deployment, load_bundle(policy) if policy else None), table
    )


def _warn(recording: "RecordedRun", tolerance: float, repaired: bool) -> None:
    if other := recording.version_differences:
        changes = "; ".join(f"{name} {then}, here {now}" for name, (then, now) in other.items())
        common.print_message(
            f"It was recorded with {changes}. It is compared within {tolerance:g}."
        )
    for file in recording.files:
        if file.damaged:
            common.print_message(
                f"warning: {file.path} is damaged, and was read as far as it can be."
            )
        elif not (file.finished or repaired):
            common.print_message(
                f"warning: {file.path} is cut short, as by a kill, and was read as it is. "
                "--repair makes it whole for other tools."
            )


@contextmanager
def _table(path: Path | None) -> Iterator[IO[str] | None]:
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
