"""`sim2real identify`: fit the simulator's site to a recording of the robot."""

import math
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.cli.replay import RUN_HELP
from sim2real_ros.core.errors import InputError

_PARAMETER_UNITS = {
    "delay": "s",
    "payload": "kg",
    "joint_friction": "N m",
    "joint_damping": "N m s/rad",
    "armature": "kg m^2",
    "motor_strength": "",
    "backlash": "rad",
}
_KINDS = {False: "a real run", True: "a simulated run", None: "a bag of your own"}
_FILE_USES = {"site": "for --site", "model": "for latency.model"}


def identify(
    run: Annotated[Path, Argument(help=RUN_HELP)],
    deployment: Annotated[Path | None, Option(help="The deployment of a bag of your own.")] = None,
    output: Annotated[
        Path | None, Option("-o", "--output", help="A new or empty folder [identified].")
    ] = None,
    start: Annotated[float, Option(min=0, max=1e7, help="The second to read from.")] = 0,
    seconds: Annotated[
        float, Option(min=1, max=1200, help="The most seconds of commanded motion to read.")
    ] = 120,
    effort: Annotated[bool, Option(help="Use the joints' efforts, if reported.")] = True,
    as_json: options.Json = False,
) -> None:
    """Fit the site that explains a recording, and write it in forms that a simulator takes."""
    from sim2real_ros.tools.identify.session import identify_run

    if math.isnan(start + seconds):
        raise InputError("--start or --seconds is not a number. Give a time in seconds.")
    with terminal.progress("fitting") as update:
        result = identify_run(
            run, deployment, output, start, seconds, effort, lambda done: update(done, "simulating")
        )
    terminal.print_warnings(result["warnings"])
    (terminal.print_json if as_json else _print_parameters)(result)


def _print_parameters(result: dict[str, Any]) -> None:
    terminal.print_line(f"Fitted to {result['run']}, {_KINDS[result['simulated']]}.")
    values = result["site"] | {"delay": sum(result["site"]["delay"].values())}
    rows = []
    for key, unit in _PARAMETER_UNITS.items():
        value, interval = values[key], result["intervals"][key]
        if isinstance(value, dict):
            entries = [(f"{key}.{joint}", value[joint], interval[joint]) for joint in value]
        else:
            entries = [(key, value, interval)]
        for name, estimate, (low, high) in entries:
            note = "the data does not show it" if name in result["undetermined"] else ""
            rows.append([name, f"{estimate:.3g}", f"{low:.3g} to {high:.3g}", unit, note])
    terminal.print_table(["", "value", "95% interval", "unit", ""], rows)
    for names in result["confounded"]:
        terminal.print_line(f"The data cannot tell apart: {', '.join(names)}.")
    before, after = (1000 * result["replay_error"][when] for when in ("before", "after"))
    print(
        f"Open-loop error on {result['held_out_s']:g} s that were held out: "
        f"{before:.3g} mrad before, {after:.3g} mrad after."
    )
    for key, path in result["files"].items():
        terminal.print_line(f"Wrote {path}, {_FILE_USES.get(key, 'to train with')}.")
