"""A control node's log, which must not hold it up when a terminal or a pipe stops reading."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

_STANDARD_ERROR, _PIECE = 2, 65536
_LAST_WORDS_SECONDS = 0.5


def make_log_nonblocking(descriptor: int = _STANDARD_ERROR) -> Callable[[], None]:
    """What is written there now passes through a pipe, and is dropped while that is full.

    Gives the function that undoes it. A thread that logged would not do: rclpy keeps the GIL.
    """
    real, (source, sink) = os.dup(descriptor), os.pipe()
    os.set_blocking(sink, False)
    os.dup2(sink, descriptor)
    os.close(sink)

    def pass_on() -> None:
        with suppress(OSError):
            while text := os.read(source, _PIECE):
                while text:
                    text = text[os.write(real, text) :]

    thread = threading.Thread(target=pass_on, name="log", daemon=True)
    thread.start()

    def undo() -> None:
        os.dup2(real, descriptor)
        thread.join(_LAST_WORDS_SECONDS)

    return undo
