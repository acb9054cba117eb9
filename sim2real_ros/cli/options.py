"""Arguments and options that several commands share, and the checks on them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.isolation import configured_domain
from sim2real_ros.ros.names import absolute_namespace

if TYPE_CHECKING:
    from sim2real_ros.robot.description import RobotFile

Deployment = Annotated[Path, Argument(help="The deployment file.")]
Site = Annotated[
    Path | None, Option(help="A site file: how the simulated robot differs from its model.")
]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, help="The seed of the random draws.")]
OutputFolder = Annotated[Path, Option("-o", "--output", help="A new or empty folder.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Namespace = Annotated[str, Option(help="The namespace of the graph.")]
Timeout = Annotated[int, Option(min=1, help="Seconds to wait for the graph to answer.")]
XacroArguments = Annotated[
    list[str] | None, Option(metavar="NAME:=VALUE", help="An argument of a xacro model.")
]


def checked_namespace(namespace: str) -> str:
    """Return the namespace in absolute form. Refuse a bad one, or a bad ROS_DOMAIN_ID."""
    configured_domain()
    return absolute_namespace(namespace)


def load_robot_file(model: str, xacro_arguments: list[str] | None) -> "RobotFile":
    """Read the robot that `--robot` and `--xacro-arg` name."""
    from sim2real_ros.core.schema import resolve_path
    from sim2real_ros.robot.description import read_robot

    values = {}
    for argument in xacro_arguments or []:
        name, separator, value = argument.partition(":=")
        if not separator:
            raise InputError(f"--xacro-arg is '{name}'. Write it as NAME:=VALUE.")
        values[name] = value
    try:
        path = resolve_path(model, Path.cwd())
    except ValueError as error:
        raise InputError(f"{model}: {error}.") from None
    return read_robot(path, values)
