"""Real-time priority, locked memory and cores for the control processes, where permitted."""

import ctypes
import os
import re
import signal
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

# Below the 50 of ros2_control and of interrupt threads. None can starve the one that watches it.
PRIORITIES = {"watchdog": 44, "guard": 42, "sim": 42, "policy": 40, "host": 38}
# The threads of Fast DDS and Cyclone DDS that go above a node's own. Fast DDS's senders spin while
# another thread waits for their lock, and would starve it from above. So all others go below.
_AHEAD = re.compile(r"dds\.(udp|shm|ev|tls)\.|recv|dq\.|tev")
_PR_SET_PDEATHSIG, _MCL_CURRENT, _MCL_ONFAULT = 1, 1, 4


def thread_ids() -> set[int]:
    return {int(task.name) for task in Path("/proc/self/task").iterdir()}


def set_real_time_priority(name: str, helpers: Iterable[int] = ()) -> bool:
    """The calling thread, and within one step of it the middleware's `helpers`.

    Threads and processes that they start later are ordinary ones. Gives whether it is permitted.
    """
    try:
        _schedule(0, os.SCHED_FIFO, PRIORITIES[name])
    except OSError:
        return False
    for helper in set(helpers) - {threading.get_native_id()}:
        with suppress(OSError):
            step = 1 if _AHEAD.match(Path(f"/proc/self/task/{helper}/comm").read_text()) else -1
            _schedule(helper, os.SCHED_RR, PRIORITIES[name] + step)
    return True


def _schedule(thread: int, policy: int, priority: int) -> None:
    os.sched_setscheduler(thread, policy | os.SCHED_RESET_ON_FORK, os.sched_param(priority))


def configure_scheduling(
    name: str, helpers: Iterable[int], cores: Sequence[int] | None
) -> list[str]:
    """Give a node its priority, its memory and its cores. Gives what of that is not permitted."""
    granted = {"the cores": not cores or _keep_to(cores, name)}
    if name in PRIORITIES:
        granted |= {
            "real-time priority": set_real_time_priority(name, helpers),
            "locked memory": lock_memory(),
        }
    return [what for what, permitted in granted.items() if not permitted]


def lock_memory() -> bool:
    """What it has by now is never paged out. Later memory is left free, or a limit could end it."""
    return ctypes.CDLL(None).mlockall(_MCL_CURRENT | _MCL_ONFAULT) == 0


def can_lock_memory() -> bool:
    locked = lock_memory()
    ctypes.CDLL(None).munlockall()
    return locked


def _keep_to(cores: Sequence[int], name: str) -> bool:
    """Others keep off them. The watchdog may run anywhere, in case it is they that hang."""
    own = set(cores) if name in ("policy", "guard") else os.sched_getaffinity(0) - set(cores)
    try:
        for thread in thread_ids() if own and name != "watchdog" else ():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, own)
    except OSError:
        return False
    return name == "watchdog" or os.sched_getaffinity(0) == (own or os.sched_getaffinity(0))


def exit_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
