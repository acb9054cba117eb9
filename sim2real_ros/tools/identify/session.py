"""One run of `sim2real identify`: reads the recording, fits the site and writes the files."""

import itertools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core import schema
from sim2real_ros.core.disk import build_folder, write_atomically
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.recorded_run import RecordedRun, find_recording
from sim2real_ros.sim.site import SITE_FILE, Site
from sim2real_ros.tools.identify import randomisation
from sim2real_ros.tools.identify.corrected_model import write_corrected_model
from sim2real_ros.tools.identify.identification import identify
from sim2real_ros.tools.identify.log import MotionLog, read_bag, read_run
from sim2real_ros.tools.identify.signals import goal_errors
from sim2real_ros.tools.report.runs import read_runs


def identify_run(
    run: Path,
    deployment: Path | None,
    output: Path | None,
    start: float,
    seconds: float,
    use_effort: bool,
    on_progress: Callable[[float], None],
) -> dict[str, Any]:
    """Identify the site of a run folder, incident or bag. Return the command's JSON object.

    Args:
        run: The recording, as `find_recording` takes it, or a plain bag.
        deployment: Needed for a plain bag. For a run folder it replaces the archived one.
        output: A new or empty folder. The default is the first free `identified[-N]`.
        start: The second of the recording to read from.
        seconds: The most driven time to read.
        use_effort: Whether to fit the joints' efforts too, if they are reported.
        on_progress: Called with the fraction of the work that is done.
    """
    recording = find_recording(run)
    loaded, log = _read_log(run, recording, deployment, start, seconds)
    names = (Path("identified" if n == 1 else f"identified-{n}") for n in itertools.count(1))
    folder = output or next(name for name in names if not name.exists())
    source = recording.folder if recording else run
    with build_folder(folder) as draft:
        try:
            result = identify(loaded, log, use_effort, on_progress)
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        result |= {"run": str(source), "simulated": recording and recording.manifest.simulated}
        if clearance := loaded.task.part_clearance:
            _add_goal_errors(recording, clearance, result)
        _write_files(draft, folder.absolute(), loaded, result)
    return result


def _read_log(
    run: Path, recording: RecordedRun | None, deployment: Path | None, start: float, seconds: float
) -> tuple[LoadedDeployment, MotionLog]:
    if recording:
        recorded = load_deployment(recording.deployment)
        loaded = load_deployment(deployment) if deployment else recorded
        if loaded.model.joints != recorded.model.joints:
            raise InputError(f"{deployment}: has other joints than the run. Leave it out.")
        return loaded, read_run(recording, loaded, start, seconds)
    if deployment is None:
        raise InputError(
            f"{run}: this is no run folder or incident. For a bag from 'ros2 bag record', add "
            "--deployment, which names its robot, its topics and its gains."
        )
    loaded = load_deployment(deployment)
    return loaded, read_bag(run, loaded, start, seconds)


def _add_goal_errors(
    recording: RecordedRun | None, clearance: float, result: dict[str, Any]
) -> None:
    """Add the goals' bias and noise to the site, from where the successful attempts ended."""
    (attempts,) = read_runs([recording.folder], result["warnings"].append) if recording else [None]
    errors = goal_errors(attempts.end_points if attempts else [], clearance)
    result["site"] |= errors
    if not (attempts and errors and all(episode.success for episode in attempts.episodes)):
        result["warnings"].append(
            "Only seated pegs show how wrong the goals are, so the site's goal_bias and goal_noise "
            "are absent or too small. Record a run with the search on, or state them yourself."
        )


def _write_files(
    draft: Path, folder: Path, loaded: LoadedDeployment, result: dict[str, Any]
) -> None:
    """Write the site, the trainers' ranges and the corrected model into the draft of `folder`.

    Their paths in the finished folder are added to `result`.
    """
    result["ranges"] = ranges = randomisation.ranges(loaded.model.joints, result)
    names = {"site": SITE_FILE, "isaac_lab": "isaac_lab_events.py", "mjlab": "mjlab_events.py"}
    schema.save_data(draft / SITE_FILE, result["site"])
    write_atomically(
        draft / names["isaac_lab"], randomisation.for_isaac_lab(loaded, ranges).encode()
    )
    write_atomically(draft / names["mjlab"], randomisation.for_mjlab(loaded, ranges).encode())
    names["model"] = write_corrected_model(loaded, Site.model_validate(result["site"]), draft).name
    result["files"] = {key: str(folder / name) for key, name in names.items()}
    text = json.dumps({"format": schema.FORMAT} | result, indent=1)
    write_atomically(draft / "identified.json", text.encode())
