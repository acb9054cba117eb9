"""Non-blocking logging, so that a terminal that stops reading cannot stall a control node."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress

_STDERR = 2
_CHUNK_BYTES = 65536
_FLUSH_SECONDS = 0.5


def make_log_nonblocking(descriptor: int = _STDERR) -> Callable[[], None]:
    """Route a file descriptor through a pipe, which drops what is written while it is full.

    Logging from another thread would not do, since rclpy holds the GIL while it writes.

    Returns:
        A function that restores the descriptor, and waits briefly for the pipe to drain.
    """
    original = os.dup(descriptor)
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    os.dup2(write_end, descriptor)
    os.close(write_end)

    def forward() -> None:
        with suppress(OSError):
            while text := os.read(read_end, _CHUNK_BYTES):
                while text:
                    text = text[os.write(original, text) :]

    thread = threading.Thread(target=forward, name="log", daemon=True)
    thread.start()

    def restore() -> None:
        os.dup2(original, descriptor)
        thread.join(_FLUSH_SECONDS)

    return restore
