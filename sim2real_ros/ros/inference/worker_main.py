"""The process from which hosts are forked, so that each need not import the libraries again.

A host loads at idle priority, and answers at that of the control loop.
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
from sim2real_ros.ros.priority import exit_with_parent, set_real_time_priority

# Work that gets less than this share of a processor for this long (s) is starved.
_STARVED, _WATCH_SECONDS = 0.1, 5.0
_NICENESS = 5


def main() -> None:
    # A signal to the whole graph is the policy node's to act on; its end is the end of this.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM, signal.SIGCHLD):
        signal.signal(number, signal.SIG_IGN)
    exit_with_parent()
    requests = socket.socket(fileno=int(sys.argv[1]))
    loader = _in_the_background(lambda: import_module(f"{__package__}.loader"))
    gc.freeze()
    while loader and (ends := socket.recv_fds(requests, 1, 3)[1]):
        if os.fork() == 0:
            requests.close()
            _be_host(loader.load, *ends)
        for end in ends:
            os.close(end)


def _be_host(load: Callable[[Channel], Any], bell: int, memory: int, lifeline: int) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        # The kernel kills it as the policy node's end of the pipe closes, even if it hangs.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
        channel = Channel(bell, memory)
        if loaded := _in_the_background(lambda: load(channel)):
            _serve(channel, loaded)
    except EOFError:
        pass
    except Exception:
        traceback.print_exc()
    os._exit(0)


def _in_the_background(work: Callable[[], Any]) -> Any:
    """None if it fails. In a thread, since only root could take a lowered priority back."""
    results = []

    def idly() -> None:
        with suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
        with suppress(EOFError):
            results.append(work())

    thread, began = threading.Thread(target=idly, daemon=True), time.process_time()
    thread.start()
    thread.join(_WATCH_SECONDS)
    starved = time.process_time() - began < _STARVED * _WATCH_SECONDS
    if starved and thread.is_alive() and thread.native_id:
        # Where it is permitted, it is then given a share.
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, thread.native_id, _NICENESS)
            os.sched_setscheduler(thread.native_id, os.SCHED_OTHER, os.sched_param(0))
    thread.join()
    return results[0] if results else None


def _serve(channel: Channel, answer: Any) -> None:
    """The first answer comes from here too, since runs may be asked for right after it."""
    session: Any = channel.stand_in
    set_real_time_priority("host")
    while True:
        channel.send(answer)
        feed = channel.receive()
        try:
            answer = session.run(None, feed)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            answer = str(error)


if __name__ == "__main__":
    main()
