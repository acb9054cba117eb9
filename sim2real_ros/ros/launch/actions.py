"""The graph as actions for `ros2 launch`. Only the launch files import this."""

from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, LogInfo, OpaqueFunction
from launch_ros.actions import Node

from sim2real_ros.core.errors import InputError
from sim2real_ros.core.packages import shipped_config
from sim2real_ros.ros.launch.graph import prepare_graph
from sim2real_ros.ros.names import NAMESPACE, PACKAGE, RESPAWN_SECONDS, SINGLE_THREAD_ENV

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def launch_description(simulated: bool) -> LaunchDescription:
    """Describe the graph for a real robot, or with the simulator, and declare its arguments."""
    arguments = [
        ("config", "" if simulated else None, "The deployment file."),
        ("namespace", NAMESPACE, "The namespace of the nodes."),
        ("autostart", "false", "true: enable as soon as the self-test passes."),
    ]
    if simulated:
        arguments.append(("site", str(shipped_config("sites/nominal.yaml")), "The site file."))
    else:
        arguments.append(("use_sim_time", "false", "true: follow a simulator's /clock."))
    declared = [
        DeclareLaunchArgument(name, default_value=default, description=description)
        for name, default, description in arguments
    ]
    return LaunchDescription([*declared, OpaqueFunction(function=_node_actions, args=[simulated])])


def _node_actions(context: Any, simulated: bool) -> list[Any]:
    arguments = context.launch_configurations
    autostart = _boolean_argument(arguments, "autostart")
    use_sim_time = not simulated and _boolean_argument(arguments, "use_sim_time")
    # With no deployment named, the simulator runs the shipped insertion example.
    use_example = simulated and not arguments["config"]
    config = shipped_config("insertion.yaml") if use_example else Path(arguments["config"])
    site = Path(arguments["site"]).expanduser() if simulated else None
    graph = prepare_graph(
        config.expanduser(), site, arguments["namespace"], autostart or use_example
    )
    nodes = [
        Node(
            package=PACKAGE,
            executable=process.executable,
            namespace=graph.namespace,
            arguments=process.arguments,
            parameters=[{"use_sim_time": True}] if use_sim_time else [],
            output="screen",
            additional_env=SINGLE_THREAD_ENV,
            sigterm_timeout=str(graph.shutdown_seconds),
            sigkill_timeout=str(graph.shutdown_seconds),
            respawn=process.respawns,
            respawn_delay=RESPAWN_SECONDS,
        )
        for process in graph.processes
    ]
    return [LogInfo(msg=graph.startup_message()), *nodes]


def _boolean_argument(arguments: dict[str, str], name: str) -> bool:
    if (value := _BOOLEANS.get(arguments[name].lower())) is None:
        raise InputError(f"{name} is '{arguments[name]}'. Give true or false.")
    return value
