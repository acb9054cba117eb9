"""sim2real learner"""

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from sim2real_ros.cli import common, operate
from sim2real_ros.core.disk import make_folder
from sim2real_ros.ros.names import NAMESPACE, PACKAGE


def learner(
    output: Annotated[
        Path, typer.Option("-o", "--output", help="For its checkpoints, and what is live.")
    ],
    namespace: common.NamespaceOption = NAMESPACE,
) -> None:
    """Learn on this machine for a robot whose deployment has 'residual.remote: true'.

    It needs none of the robot's files, and goes on from what is in its folder. Ctrl-C ends it.
    """
    namespace = operate.checked_namespace(namespace)
    # Here, so that a missing ROS is explained.
    import sim2real_ros.ros.node  # noqa: F401

    make_folder(output)
    common.print_message(
        f"Learning for {namespace}. What is live there is kept in {output / 'residual'}"
    )
    node = [sys.executable, "-m", f"{PACKAGE}.nodes.residual_node", "--run", str(output.absolute())]
    os.execv(sys.executable, [*node, "--ros-args", "-r", f"__ns:={namespace}"])
