"""sim2real up"""

import sys
import time
from typing import Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.ros.names import NAMESPACE, RESPAWN_SECONDS

_BAD_INPUT = 2


def up(
    deployment: common.DeploymentArgument,
    site: common.SiteOption = None,
    namespace: common.NamespaceOption = NAMESPACE,
    autostart: Annotated[
        bool, typer.Option("--autostart", help="Enable as soon as the self-test passes.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show observations and targets; command nothing.")
    ] = False,
    use_sim_time: Annotated[
        bool, typer.Option("--use-sim-time", help="Follow the /clock of a simulator of your own.")
    ] = False,
) -> None:
    """Start the graph on the robot, or with --site on the simulated one. Ctrl-C stops it."""
    from sim2real_ros.ros.launch.graph import prepare_graph
    from sim2real_ros.ros.launch.supervisor import Supervisor

    graph = prepare_graph(deployment, site, namespace, autostart, dry_run)
    common.stderr.print("A dry run; Ctrl-C ends it." if dry_run else graph.startup_message())
    for warning in graph.loaded.warnings if dry_run else []:
        common.print_message(f"warning: {warning}")
    exited: dict[str, int] = {}
    revive_at, revived = 0.0, set[str]()
    with Supervisor(graph, sys.stdout if dry_run else sys.stderr, use_sim_time) as supervisor:
        # The others outlive a lost node: it is they who hold the robot and record why.
        while not supervisor.interrupted and len(exited) < len(graph.processes):
            time.sleep(0.1)
            for name, status in supervisor.exited().items():
                if name not in exited:
                    exited[name] = status
                    revive_at = time.monotonic() + RESPAWN_SECONDS
                    common.stderr.print(f"The {name} node ended with status {status}.")
            if exited and time.monotonic() > revive_at:
                for name in supervisor.respawn():
                    exited.pop(name, None)
                    revived.add(name)
                    common.stderr.print(f"The {name} node is started again.")
            # A file that has changed since the start is no reason to drop a moving robot.
            if any(exited[name] == _BAD_INPUT for name in exited.keys() - revived):
                raise typer.Exit(_BAD_INPUT)
    raise typer.Exit(int(any(exited.values())))
