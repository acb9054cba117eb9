"""A host's process. It loads at a low priority, and answers at the policy node's."""

import ctypes
import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from sim2real_ros.nodes.hosting.channel import Channel

_NICENESS = 10
_PR_SET_PDEATHSIG = 1


def main() -> None:
    bell, memory, parent = map(int, sys.argv[1:])
    # A signal to the whole graph is the policy node's to act on; its end is the end of this.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        return
    channel = Channel(bell, memory)
    # In a thread, since only root could take a lowered priority back.
    with suppress(EOFError), ThreadPoolExecutor(1) as pool:
        if session := pool.submit(_load, channel).result():
            _serve(channel, session)


def _load(channel: Channel) -> Any:
    with suppress(PermissionError):
        os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
    # Imported here, since that is most of the work.
    from sim2real_ros.nodes.hosting.loader import load

    session = load(channel)
    gc.freeze()
    return session


def _serve(channel: Channel, session: Any) -> None:
    while True:
        feed = channel.receive()
        try:
            answer = session.run(None, feed)
        except Exception as error:  # ONNX Runtime's exceptions share no narrower base
            answer = str(error)
        channel.send(answer)


if __name__ == "__main__":
    main()
