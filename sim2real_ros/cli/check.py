"""sim2real check"""

import json
import math
from pathlib import Path
from typing import Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import InputError, printable


def check(
    bundle: Annotated[Path, typer.Argument(help="The bundle's folder.")],
    trace: Annotated[Path | None, typer.Option(help="An .npz from the training simulator.")] = None,
    robot: Annotated[
        str | None, typer.Option(metavar="MODEL", help="By default, the bundle's copy.")
    ] = None,
    deployment: Annotated[Path | None, typer.Option(help="Use its robot and limits.")] = None,
    tolerance: Annotated[float, typer.Option(help="The largest error that passes.")] = 1e-4,
    xacro_arg: common.XacroOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Compare a bundle with its graph and its robot, and replay a trace through it."""
    if not 0 < tolerance < math.inf:
        raise InputError(f"--tolerance is {tolerance:g}. Give a number above 0.")

    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.policy.bundle import load_bundle
    from sim2real_ros.policy.loaded_policy import LoadedPolicy
    from sim2real_ros.tools.check import plausibility
    from sim2real_ros.tools.check.diagnosis import diagnose
    from sim2real_ros.tools.check.trace import load_trace
    from sim2real_ros.tools.check.trace_replay import TraceReplay

    checked = load_bundle(bundle)
    loaded = load_deployment(deployment, checked) if deployment else None
    if not (loaded or robot or (checked.robot and checked.robot.is_file())):
        raise InputError(f"{bundle}: holds no copy of its robot. Give one with --robot.")
    file = (
        loaded.model.file
        if loaded and not robot
        else common.load_robot_file(robot or str(checked.robot), xacro_arg)
    )
    model = checked.layout.model(file)
    policy = LoadedPolicy(checked, model)
    problems = list(plausibility.robot_problems(checked, model))
    warnings = [*plausibility.robot_warnings(checked, model), *(loaded.warnings if loaded else [])]
    max_error, verdict = None, "The bundle fits its graph and its robot. No trace was replayed."
    if trace:
        recorded = load_trace(trace)
        replay = TraceReplay(checked, file, recorded, policy.network)
        problems += [
            *map(str, diagnose(replay, tolerance)),
            *plausibility.trace_problems(checked, recorded),
        ]
        speed_limit = loaded.limits.velocity if loaded else model.velocity_limit
        warnings += plausibility.trace_warnings(replay, speed_limit)
        max_error = min(replay.max_error, 1e300)
        verdict = f"All {recorded.steps} steps match; the largest error is {max_error:.2g}."
    for warning in warnings:
        common.print_message(f"warning: {warning}")
    if as_json:
        result = {"ok": not problems, "max_error": max_error, "problems": problems}
        print(json.dumps(result | {"warnings": warnings}))
    else:
        print("\n".join(map(printable, problems or [verdict])))
    raise typer.Exit(int(bool(problems)))
