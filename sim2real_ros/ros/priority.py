"""Real-time priority, locked memory and CPU affinity for the control processes, where permitted."""

import ctypes
import os
import re
import signal
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

# SCHED_FIFO priorities, below the 50 of ros2_control and of interrupt threads. No process can
# starve the one that monitors it. "worker" is an inference worker.
PRIORITIES = {"watchdog": 44, "guard": 42, "sim": 42, "policy": 40, "worker": 38}
# The Fast DDS and Cyclone DDS threads that run above their node. All others run below it: Fast
# DDS's senders spin while another thread waits for their lock, and from above would starve it.
_RECEIVER_THREADS = re.compile(r"dds\.(udp|shm|ev|tls)\.|recv|dq\.|tev")
# From <sys/prctl.h> and <sys/mman.h>.
_PR_SET_PDEATHSIG = 1
_MCL_CURRENT = 1
_MCL_ONFAULT = 4


def thread_ids() -> set[int]:
    """Return the kernel's id of each of this process's threads."""
    return {int(task.name) for task in Path("/proc/self/task").iterdir()}


def set_real_time_priority(name: str, other_threads: Iterable[int] = ()) -> bool:
    """Give the calling thread the named priority, and the other threads one step more or less.

    Threads and processes that start later have ordinary priority. Returns whether it is permitted.
    """
    try:
        _schedule(0, os.SCHED_FIFO, PRIORITIES[name])
    except OSError:
        return False
    for thread in set(other_threads) - {threading.get_native_id()}:
        with suppress(OSError):
            receives = _RECEIVER_THREADS.match(Path(f"/proc/self/task/{thread}/comm").read_text())
            _schedule(thread, os.SCHED_RR, PRIORITIES[name] + (1 if receives else -1))
    return True


def _schedule(thread: int, policy: int, priority: int) -> None:
    os.sched_setscheduler(thread, policy | os.SCHED_RESET_ON_FORK, os.sched_param(priority))


def configure_scheduling(
    name: str, other_threads: Iterable[int], cores: Sequence[int] | None
) -> list[str]:
    """Set the named node's affinity, priority and memory lock. Return what was not permitted."""
    granted = {"the cores": not cores or _set_affinity(name, cores)}
    if name in PRIORITIES:
        granted["real-time priority"] = set_real_time_priority(name, other_threads)
        granted["locked memory"] = lock_memory()
    return [setting for setting, permitted in granted.items() if not permitted]


def lock_memory() -> bool:
    """Keep the memory mapped so far from being paged out. Return whether that is permitted.

    Later allocations stay unlocked, since reaching the lock limit would end the process.
    """
    return ctypes.CDLL(None).mlockall(_MCL_CURRENT | _MCL_ONFAULT) == 0


def can_lock_memory() -> bool:
    """Whether this process may lock its memory. It is left unlocked."""
    locked = lock_memory()
    ctypes.CDLL(None).munlockall()
    return locked


def _set_affinity(name: str, control_cores: Sequence[int]) -> bool:
    """Keep the policy and guard on the control cores, and other nodes off them."""
    cores = set(control_cores)
    if name not in ("policy", "guard"):
        cores = os.sched_getaffinity(0) - cores
    # The watchdog may run anywhere, in case it is the control cores that hang.
    if name == "watchdog" or not cores:
        return True
    try:
        for thread in thread_ids():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(thread, cores)
    except OSError:
        return False
    return os.sched_getaffinity(0) == cores


def exit_with_parent() -> None:
    """Have the kernel kill this process when its parent dies."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
