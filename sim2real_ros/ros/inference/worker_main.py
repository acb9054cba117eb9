"""The fork server, and the inference workers that it forks so that they share its imports.

A worker loads its bundle at idle priority, and then runs inference at the control loop's priority.
"""

import fcntl
import gc
import os
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn

from sim2real_ros.ros.inference.channel import Channel
from sim2real_ros.ros.names import STOP_SIGNALS
from sim2real_ros.ros.priority import exit_with_parent, set_real_time_priority

# Idle-priority work is starved if it gets less than this fraction of a core over this time.
_STARVED_FRACTION = 0.1
_STARVED_SECONDS = 5.0
_STARVED_NICENESS = 5


def main() -> None:
    """Fork a worker for each set of descriptors that arrives on the socket in `argv[1]`."""
    # The policy node handles a signal to the whole graph, and this process ends when that does.
    for number in (*STOP_SIGNALS, signal.SIGTSTP, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    exit_with_parent()
    requests = socket.socket(fileno=int(sys.argv[1]))
    loader = _at_idle_priority(lambda: import_module(f"{__package__}.loader"))
    gc.freeze()
    while loader and (descriptors := socket.recv_fds(requests, 1, 3)[1]):
        if os.fork() == 0:
            requests.close()
            _run_worker(loader.load, *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _run_worker(
    load: Callable[[Channel], Any], connection: int, memory: int, kill_pipe: int
) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # The kernel kills this worker when the policy node's end closes, even if the worker hangs.
        fcntl.fcntl(kill_pipe, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(kill_pipe, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(kill_pipe, fcntl.F_SETFL, os.O_ASYNC)
        channel = Channel(connection, memory)
        if result := _at_idle_priority(lambda: load(channel)):
            _run_inference(channel, result)
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    os._exit(0)


def _at_idle_priority(work: Callable[[], Any]) -> Any:
    """Return the result of `work`, or None if it fails.

    It runs in a thread of its own, since only root could raise a lowered priority again.
    """
    results = []

    def run() -> None:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        with suppress(EOFError):
            results.append(work())

    began = time.process_time()
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(_STARVED_SECONDS)
    starved = time.process_time() - began < _STARVED_FRACTION * _STARVED_SECONDS
    if starved and thread.is_alive() and thread.native_id:
        # Where it is permitted, give the thread a share of the processor after all.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread.native_id, _STARVED_NICENESS)
            os.sched_setscheduler(thread.native_id, os.SCHED_OTHER, os.sched_param(0))
    thread.join()
    return results[0] if results else None


def _run_inference(channel: Channel, response: Any) -> None:
    """Send the load's `response`, at full priority since a run may follow at once, then run on."""
    set_real_time_priority("worker")
    while True:
        channel.send(response)
        feed = channel.receive()
        try:
            response = channel.model.run(None, feed)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base.
            response = str(error)


if __name__ == "__main__":
    main()
