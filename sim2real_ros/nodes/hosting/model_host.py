"""A host's process. It loads at idle priority, and answers at that of the control loop."""

import ctypes
import os
import signal
import sys
import threading
import time
from contextlib import suppress

# Little is imported up here, before the priority is lowered.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from sim2real_ros.nodes.hosting.channel import Channel

_PR_SET_PDEATHSIG = 1
# A load that gets less than this share of a processor for this long (s) is starved.
_STARVED, _WATCH_SECONDS = 0.1, 5.0
_NICENESS = 5


def main() -> None:
    # A signal to the whole graph is the policy node's to act on; its end is the end of this.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != int(sys.argv[3]):
        return
    loaded: list[Any] = []
    # In a thread, since only root could take a lowered priority back.
    loader = threading.Thread(target=_load, args=[loaded], daemon=True)
    loader.start()
    _wait_for(loader)
    with suppress(EOFError):
        if loaded:
            _serve(*loaded)


def _load(loaded: "list[Any]") -> None:
    """Gives the channel, and the answer that is to go on it."""
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    from sim2real_ros.nodes.hosting.channel import Channel
    from sim2real_ros.nodes.hosting.loader import load

    channel = Channel(*map(int, sys.argv[1:3]))
    with suppress(EOFError):
        loaded += [channel, load(channel)]


def _wait_for(loader: threading.Thread) -> None:
    """Where it is permitted, a load that other programs starve is given a share."""
    began = time.monotonic()
    loader.join(_WATCH_SECONDS)
    if time.process_time() < _STARVED * (time.monotonic() - began) and loader.native_id:
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, loader.native_id, _NICENESS)
            os.sched_setscheduler(loader.native_id, os.SCHED_OTHER, os.sched_param(0))
    loader.join()


def _serve(channel: "Channel", answer: "Any") -> None:
    """The first answer comes from here too, since runs may be asked for right after it."""
    from sim2real_ros.nodes.priority import go_real_time

    session: Any = channel.stand_in
    go_real_time("host")
    while True:
        channel.send(answer)
        feed = channel.receive()
        try:
            answer = session.run(None, feed)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            answer = str(error)


if __name__ == "__main__":
    main()
