"""What the launchers share with the nodes, without importing ROS."""

import re
import signal

from sim2real_ros.core.errors import InputError

PACKAGE = "sim2real_ros"
# A pool of threads takes long to start, cannot be forked, and has no real-time priority.
SINGLE_THREAD_ENV = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
NAMESPACE = "/sim2real"
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
RESPAWN_SECONDS = 2.0

# Parameters of the policy node that other parts of the runtime set.
POLICY_PARAMETER, SHADOW_PARAMETER, FORCE_PARAMETER = "policy", "shadow", "swap.force"
MODE_PARAMETER, SEARCH_PARAMETER = "residual.mode", "task.search"


def absolute_namespace(namespace: str) -> str:
    absolute = "/" + namespace.strip("/")
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]{0,63}){1,3}", absolute):
        raise InputError(
            f"the namespace '{namespace}' is not valid. Use letters, digits and _, "
            f"as in {NAMESPACE}."
        )
    return absolute
