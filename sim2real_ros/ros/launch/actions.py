"""The graph as actions for `ros2 launch`. Only the launch files import this.

Launch arguments are global: an included file sees those of its parent, and leaves its own defaults
to every file after it. An included file therefore declares only `config` and `sim2real_autostart`.
It follows a parent's `namespace` and `use_sim_time`, as is usual, but never its `autostart`.
"""

import os
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch_ros.actions import Node

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.packages import shipped_config
from sim2real_ros.ros.launch.graph import prepare_graph
from sim2real_ros.ros.names import NAMESPACE, PACKAGE, RESPAWN_SECONDS

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_INCLUDED_AUTOSTART = "sim2real_autostart"
_AUTOSTART_HELP = "true: enable as soon as the self-test passes."


def launch_description(file: str, simulated: bool) -> LaunchDescription:
    """Describe the graph of the launch `file`, with or without the simulator, and its arguments."""
    included = not _is_on_command_line(Path(file))
    arguments: list[tuple[str, str | None, str]] = []
    if not simulated:
        arguments.append(("config", None, "The deployment file."))
    if not included:
        arguments += _own_arguments(simulated)
    arguments.append((_INCLUDED_AUTOSTART, "false", f"For a parent launch file. {_AUTOSTART_HELP}"))
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    nodes = OpaqueFunction(function=_node_actions, args=[simulated, included])
    return LaunchDescription([*declared, nodes])


def _is_on_command_line(file: Path) -> bool:
    """Whether `ros2 launch` was given this very file, by package and name or by path."""
    pairs = list(pairwise(sys.argv))
    # After another package's name, a bare file name is that package's file.
    paths = [word for before, word in pairs if os.sep in word or before == "launch"]
    return (PACKAGE, file.name) in pairs or os.path.realpath(file) in map(os.path.realpath, paths)


def _own_arguments(simulated: bool) -> list[tuple[str, str, str]]:
    """List the name, default and description of each optional argument."""
    common = [
        ("namespace", NAMESPACE, "The namespace of the nodes."),
        ("autostart", "false", _AUTOSTART_HELP),
    ]
    if simulated:
        site = str(shipped_config("sites/nominal.yaml"))
        return [("config", "", "The deployment file."), *common, ("site", site, "The site file.")]
    return [*common, ("use_sim_time", "false", "true: follow a simulator's /clock.")]


def _node_actions(context: Any, simulated: bool, included: bool) -> list[Any]:
    # A parent commonly declares an argument such as `namespace` with an empty default.
    given = {name: value for name, value in context.launch_configurations.items() if value != ""}
    arguments = {name: default for name, default, _ in _own_arguments(simulated)} | given
    # It would otherwise also enable each robot that the parent includes after this one.
    context.launch_configurations[_INCLUDED_AUTOSTART] = "false"
    autostart = _boolean_argument(arguments, _INCLUDED_AUTOSTART)
    autostart |= not included and _boolean_argument(arguments, "autostart")
    use_sim_time = not simulated and _boolean_argument(arguments, "use_sim_time")
    # With no deployment named, the simulator runs the shipped insertion example.
    use_example = simulated and not arguments["config"]
    config = shipped_config("insertion.yaml") if use_example else Path(arguments.get("config", ""))
    site = Path(arguments["site"]).expanduser() if simulated else None
    graph = prepare_graph(
        config.expanduser(), site, arguments["namespace"], autostart or use_example
    )
    message = graph.startup_message()
    if included and not autostart and _BOOLEANS.get(arguments["autostart"].lower()):
        message += f"\nA parent's autostart does not enable it; {_INCLUDED_AUTOSTART}:=true does."
    nodes = [
        Node(
            package=PACKAGE,
            executable=process.executable,
            namespace=graph.namespace,
            # On SIGTERM, `ros2 launch` ends and signals none of its processes.
            arguments=[*process.arguments, "--supervisor", str(os.getpid())],
            parameters=[{"use_sim_time": True}] if use_sim_time else [],
            output="screen",
            additional_env=graph.node_environment,
            sigterm_timeout=str(graph.shutdown_seconds),
            sigkill_timeout=str(graph.shutdown_seconds),
            respawn=process.respawns,
            respawn_delay=RESPAWN_SECONDS,
        )
        for process in graph.processes
    ]
    return [LogInfo(msg=message), *nodes]


def _boolean_argument(arguments: dict[str, str], name: str) -> bool:
    text = arguments.get(name, "false")
    if (value := _BOOLEANS.get(text.lower())) is None:
        raise InputError(f"{name} is '{text}'. Give true or false.")
    return value
