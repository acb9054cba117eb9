"""Names and settings that the nodes, launchers and commands share. It imports no ROS."""

import re
import signal

from sim2real_ros.core.errors import InputError

PACKAGE = "sim2real_ros"
NAMESPACE = "/sim2real"
# A thread pool is slow to start, cannot be forked, and has no real-time priority.
SINGLE_THREAD_ENV = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
RESPAWN_SECONDS = 2.0

# The policy node's parameters that commands and the demo set.
POLICY_PARAMETER = "policy"
SHADOW_PARAMETER = "shadow"
FORCE_PARAMETER = "swap.force"
MODE_PARAMETER = "residual.mode"
SEARCH_PARAMETER = "task.search"
# The simulator's service that resets a scene, for a task that names no service of its own.
SCENE_RESET_SERVICE = "simulated/reset_scene"


def simulated_name(name: str) -> str:
    """Return a robot's topic or service as a simulated graph names it, within its namespace."""
    return f"simulated/{name.lstrip('/')}"


def absolute_namespace(namespace: str) -> str:
    """Return a namespace with one leading slash, or raise InputError if it is not valid."""
    absolute = "/" + namespace.strip("/")
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]{0,63}){1,3}", absolute):
        raise InputError(
            f"the namespace '{namespace}' is not valid. Use letters, digits and _, "
            f"as in {NAMESPACE}."
        )
    return absolute
