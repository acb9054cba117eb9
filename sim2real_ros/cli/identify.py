"""sim2real identify"""

import itertools
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import InputError, printable

if TYPE_CHECKING:
    from sim2real_ros.config.loaded import LoadedDeployment
    from sim2real_ros.tools.identify.log import MotionLog

_UNITS = {
    "delay": "s",
    "payload": "kg",
    "joint_friction": "N m",
    "joint_damping": "N m s/rad",
    "armature": "kg m^2",
    "motor_strength": "",
    "backlash": "rad",
}


def identify(
    run: Annotated[Path, typer.Argument(help="A run folder, an incident or a bag.")],
    deployment: Annotated[
        Path | None, typer.Option(help="The deployment of a bag of your own.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A new or empty folder [identified].")
    ] = None,
    start: Annotated[float, typer.Option(min=0, max=1e7, help="The second to read from.")] = 0,
    seconds: Annotated[
        float, typer.Option(min=1, max=1200, help="The most driven time to read.")
    ] = 120,
    effort: Annotated[bool, typer.Option(help="Use the joints' efforts, if reported.")] = True,
    as_json: common.JsonOption = False,
) -> None:
    """Fit the site that explains a recording, and write it in forms that a simulator takes."""
    from sim2real_ros.core.disk import make_empty_folder
    from sim2real_ros.tools.identify import identification

    if math.isnan(start + seconds):
        raise InputError("--start or --seconds is not a number. Give a time in seconds.")
    loaded, log = _read(run, deployment, start, seconds)
    names = (Path(f"identified{f'-{n}' * (n > 1)}") for n in itertools.count(1))
    folder = output or next(each for each in names if not each.exists())
    is_new = not folder.exists()
    make_empty_folder(folder)
    try:
        with common.progress("fitting") as update:
            found = identification.identify(
                loaded, log, effort, lambda share: update(share, "simulating")
            )
    except InputError as error:
        if is_new:
            folder.rmdir()
        raise InputError(f"{run}: {error}") from None
    if task := loaded.deployment.insertion:
        _add_goal_errors(run, task.play, found)
    _write(folder, loaded, found)
    for warning in found["warnings"]:
        common.print_message(f"warning: {warning}")
    if as_json:
        print(json.dumps(found))
    else:
        _print(found)


def _read(
    run: Path, deployment: Path | None, start: float, seconds: float
) -> "tuple[LoadedDeployment, MotionLog]":
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.recording.recorded_run import find_recording
    from sim2real_ros.tools.identify.log import read_bag, read_run

    if recording := find_recording(run):
        loaded = load_deployment(recording.deployment)
        other = load_deployment(deployment) if deployment else loaded
        if other.model.joints != loaded.model.joints:
            raise InputError(f"{deployment}: has other joints than the run. Leave it out.")
        return other, read_run(recording, other, start, seconds)
    if deployment is None:
        raise InputError(
            f"{run}: this is no run folder or incident. For a bag from 'ros2 bag record', add "
            "--deployment, which names its robot, its topics and its gains."
        )
    loaded = load_deployment(deployment)
    return loaded, read_bag(run, loaded, start, seconds)


def _add_goal_errors(run: Path, play: float, found: dict[str, Any]) -> None:
    from sim2real_ros.recording.recorded_run import find_recording
    from sim2real_ros.tools.identify.signals import goal_errors
    from sim2real_ros.tools.report.runs import read_runs

    recording = find_recording(run)
    (own,) = read_runs([recording.folder], found["warnings"].append) if recording else [None]
    errors = goal_errors(own.end_points if own else [], play)
    found["site"] |= errors
    if not (own and errors and all(each.success for each in own.episodes)):
        found["warnings"].append(
            "Only seated pegs show how wrong the goals are, so the site's goal_bias and goal_noise "
            "are absent or too small. Record a run with the search on, or state them yourself."
        )


def _write(folder: Path, loaded: "LoadedDeployment", found: dict[str, Any]) -> None:
    """And add the ranges and the paths to what was `found`."""
    from sim2real_ros.core import schema
    from sim2real_ros.core.disk import write_atomically
    from sim2real_ros.sim.site import SITE_FILE, Site
    from sim2real_ros.tools.identify import randomisation
    from sim2real_ros.tools.identify.corrected_model import write_corrected_model

    found["ranges"] = spans = randomisation.ranges(loaded, found)
    paths = {"site": SITE_FILE, "isaac_lab": "isaac_lab_events.py", "mjlab": "mjlab_events.py"}
    files = {key: folder.absolute() / name for key, name in paths.items()}
    try:
        schema.save_data(files["site"], found["site"])
        write_atomically(files["isaac_lab"], randomisation.for_isaac_lab(loaded, spans).encode())
        write_atomically(files["mjlab"], randomisation.for_mjlab(loaded, spans).encode())
        site = Site.model_validate(found["site"])
        files["model"] = write_corrected_model(loaded, site, folder.absolute())
        found["files"] = {key: str(path) for key, path in files.items()}
        text = json.dumps({"format": schema.FORMAT} | found, indent=1)
        write_atomically(folder / "identified.json", text.encode())
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}. Choose another folder.") from None


def _print(found: dict[str, Any]) -> None:
    rows, values = [], found["site"] | {"delay": sum(found["site"]["delay"].values())}
    for key, unit in _UNITS.items():
        value, interval = values[key], found["intervals"][key]
        entries = (
            {f"{key}.{j}": (value[j], interval[j]) for j in value} if type(value) is dict else {}
        )
        for name, (own, (low, high)) in (entries or {key: (value, interval)}).items():
            note = "the data does not show it" * (name in found["undetermined"])
            rows.append([name, f"{own:.3g}", f"{low:.3g} to {high:.3g}", unit, note])
    common.print_table(["", "value", "95% interval", "unit", ""], rows)
    for names in found["confounded"]:
        print(printable(f"The data cannot tell apart: {', '.join(names)}."))
    before, after = (1000 * found["replay_error"][when] for when in ("before", "after"))
    print(
        f"Open-loop error on {found['held_out_s']:g} s that were held out: "
        f"{before:.3g} mrad before, {after:.3g} mrad after."
    )
    uses = {"site": "for --site", "model": "for latency.model"}
    for key, path in found["files"].items():
        print(printable(f"Wrote {path}, {uses.get(key, 'to train with')}."))
