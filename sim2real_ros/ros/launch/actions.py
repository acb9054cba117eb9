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

_TRUTH = {"true": True, "1": True, "false": False, "0": False}


def launch_description(simulated: bool) -> LaunchDescription:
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
    return LaunchDescription([*declared, OpaqueFunction(function=_actions, args=[simulated])])


def _actions(context: Any, simulated: bool) -> list[Any]:
    given = context.launch_configurations
    autostart = _switch(given, "autostart")
    use_sim_time = not simulated and _switch(given, "use_sim_time")
    # With no deployment named, the simulator shows the shipped arm at work.
    showcase = simulated and not given["config"]
    config = shipped_config("insertion.yaml") if showcase else Path(given["config"]).expanduser()
    site = Path(given["site"]).expanduser() if simulated else None
    graph = prepare_graph(config, site, given["namespace"], autostart or showcase)
    nodes = [
        Node(
            package=PACKAGE,
            executable=process.executable,
            namespace=graph.namespace,
            arguments=process.arguments,
            parameters=[{"use_sim_time": True}] * use_sim_time,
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


def _switch(given: dict[str, str], name: str) -> bool:
    if (value := _TRUTH.get(given[name].lower())) is None:
        raise InputError(f"{name} is '{given[name]}'. Give true or false.")
    return value
