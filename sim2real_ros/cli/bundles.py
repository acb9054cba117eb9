"""`sim2real import` and `check`: make a bundle from an exported policy, and verify it."""

import math
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.core.errors import InputError

# JSON has no infinity, so this stands for an error that is not finite.
_MAX_REPORTED_ERROR = 1e300


def import_policy(
    source: Annotated[Path, Argument(help="An ONNX file, or an exporter's folder.")],
    robot: Annotated[str, Option(metavar="MODEL", help="URDF, xacro or MJCF.")],
    output: options.OutputFolder,
    spec: Annotated[Path | None, Option(help="What the exporter left out.")] = None,
    xacro_arg: options.XacroArguments = None,
    as_json: options.Json = False,
) -> None:
    """Make a bundle from an exported policy, and show the layout as it was understood."""
    from sim2real_ros.policy import layout_table
    from sim2real_ros.tools.check.plausibility import robot_warnings
    from sim2real_ros.tools.importing.assemble import import_bundle
    from sim2real_ros.tools.importing.discovery import TorchScriptError

    try:
        imported = import_bundle(source, options.load_robot_file(robot, xacro_arg), spec, output)
    except TorchScriptError as error:
        export_script = "\n".join(error.lines)
        if as_json:
            terminal.print_json({"export": export_script})
        else:
            print(export_script)
        # The error message follows on stderr, and refers to the lines above it.
        sys.stdout.flush()
        raise
    policy = imported.policy
    terms = layout_table.term_rows(policy)
    notes = [*imported.notes, *robot_warnings(policy.bundle, imported.model)]
    for note in notes:
        terminal.print_message(f"note: {note}")
    if as_json:
        rows = [dict(zip(layout_table.TERM_HEADINGS, row, strict=True)) for row in terms]
        terminal.print_json({"bundle": str(output), "terms": rows, "notes": notes})
        return
    terminal.print_table(layout_table.TERM_HEADINGS, terms)
    terminal.print_table(layout_table.JOINT_HEADINGS, layout_table.joint_rows(policy))
    for line in layout_table.action_lines(policy):
        terminal.print_line(line)
    files_read = ", ".join(path.name for path in imported.files_read)
    terminal.print_line(f"Read {files_read}; wrote {output}")


def check(
    folder: Annotated[Path, Argument(metavar="BUNDLE", help="The bundle's folder.")],
    trace: Annotated[Path | None, Option(help="An .npz from the training simulator.")] = None,
    robot: Annotated[
        str | None, Option(metavar="MODEL", help="By default, the bundle's copy.")
    ] = None,
    deployment: Annotated[Path | None, Option(help="Use its robot and limits.")] = None,
    tolerance: Annotated[float, Option(help="The largest error that passes.")] = 1e-4,
    xacro_arg: options.XacroArguments = None,
    as_json: options.Json = False,
) -> None:
    """Compare a bundle with its graph and its robot, and replay a trace through it."""
    if not 0 < tolerance < math.inf:
        raise InputError(f"--tolerance is {tolerance:g}. Give a number above 0.")

    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.policy.bundle import load_bundle
    from sim2real_ros.policy.layout_table import sensor_lines
    from sim2real_ros.policy.loaded_policy import LoadedPolicy
    from sim2real_ros.tools.check import plausibility
    from sim2real_ros.tools.check.diagnosis import diagnose
    from sim2real_ros.tools.check.trace import load_trace
    from sim2real_ros.tools.check.trace_replay import TraceReplay

    bundle = load_bundle(folder)
    loaded = load_deployment(deployment, bundle) if deployment else None
    if loaded and not robot:
        robot_file = loaded.model.file
    elif robot or (bundle.robot and bundle.robot.is_file()):
        robot_file = options.load_robot_file(robot or str(bundle.robot), xacro_arg)
    else:
        raise InputError(f"{folder}: holds no copy of its robot. Give one with --robot.")
    model = bundle.layout.model(robot_file)
    policy = LoadedPolicy(bundle, model)
    problems = list(plausibility.robot_problems(bundle, model))
    warnings = [*plausibility.robot_warnings(bundle, model), *(loaded.warnings if loaded else [])]
    max_error = None
    verdict = "The bundle fits its graph and its robot. No trace was replayed."
    if trace:
        recorded = load_trace(trace)
        replay = TraceReplay(bundle, robot_file, recorded, policy.network)
        problems += map(str, diagnose(replay, tolerance))
        problems += plausibility.trace_problems(bundle, recorded)
        speed_limit = loaded.limits.velocity if loaded else model.velocity_limit
        warnings += plausibility.trace_warnings(replay, speed_limit)
        max_error = min(replay.max_error, _MAX_REPORTED_ERROR)
        verdict = f"All {recorded.steps} steps match; the largest error is {max_error:.2g}."
    terminal.print_warnings(warnings)
    sensors = sensor_lines(policy, loaded.sensors if loaded else {})
    if as_json:
        found = {"problems": problems, "warnings": warnings, "sensors": sensors}
        terminal.print_json({"ok": not problems, "max_error": max_error, **found})
    else:
        for line in [*sensors, *(problems or [verdict])]:
            terminal.print_line(line)
    raise Exit(1 if problems else 0)
