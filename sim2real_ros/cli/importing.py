"""sim2real import"""

import json
from pathlib import Path
from typing import Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import printable


def import_policy(
    source: Annotated[Path, typer.Argument(help="An ONNX file, or an exporter's folder.")],
    robot: Annotated[str, typer.Option(metavar="MODEL", help="URDF, xacro or MJCF.")],
    output: common.OutputOption,
    spec: Annotated[Path | None, typer.Option(help="What the exporter left out.")] = None,
    xacro_arg: common.XacroOption = None,
    as_json: common.JsonOption = False,
) -> None:
    """Make a bundle from an exported policy, and show the layout as it was understood."""
    from sim2real_ros.policy import layout_table
    from sim2real_ros.tools.check.plausibility import robot_warnings
    from sim2real_ros.tools.importing.assemble import import_bundle
    from sim2real_ros.tools.importing.discovery import TorchScriptError

    try:
        imported = import_bundle(source, common.load_robot_file(robot, xacro_arg), spec, output)
    except TorchScriptError as error:
        lines = "\n".join(error.lines)
        print(json.dumps({"export": lines}) if as_json else lines, flush=True)
        raise
    policy = imported.policy
    terms = layout_table.term_rows(policy)
    notes = [*imported.notes, *robot_warnings(policy.bundle, imported.model)]
    for note in notes:
        common.print_message(f"note: {note}")
    if as_json:
        rows = [dict(zip(layout_table.TERM_HEADINGS, row, strict=True)) for row in terms]
        print(json.dumps({"bundle": str(output), "terms": rows, "notes": notes}))
        return
    common.print_table(layout_table.TERM_HEADINGS, terms)
    common.print_table(layout_table.JOINT_HEADINGS, layout_table.joint_rows(policy))
    for line in layout_table.action_lines(policy):
        print(printable(line))
    print(printable(f"Read {', '.join(path.name for path in imported.files_read)}; wrote {output}"))
