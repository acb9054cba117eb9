"""The process of a datagram relay. It runs as a script, and imports only the standard library."""

import selectors
import socket
import struct
import sys
import time
from contextlib import suppress

RELAY_ADDRESS = "127.0.0.2"  # the source of relayed datagrams, which are not diverted again
_MAX_DATAGRAM_BYTES = 65536
_PAUSE_SECONDS = 1e-4  # between two looks at a full receiver
_PATIENCE_SECONDS = 0.25  # a receiver that stays full for this long is frozen

_SO_MEMINFO = 55  # from <asm-generic/socket.h>
_TIMESPEC = struct.Struct("ll")
_MEMINFO = struct.Struct("II")  # the bytes that are queued, and their limit


def _take_datagrams(spare: socket.socket) -> list[tuple[tuple[int, ...], bytes]]:
    """Return the time of arrival and the content of each datagram that waits in a socket."""
    taken = []
    with suppress(BlockingIOError):
        while True:
            content, notes, _, _ = spare.recvmsg(
                _MAX_DATAGRAM_BYTES, socket.CMSG_SPACE(_TIMESPEC.size), socket.MSG_DONTWAIT
            )
            taken.append((_TIMESPEC.unpack(notes[0][2]), content))
    return taken


def _wait_for_room(receiver: socket.socket) -> bool:
    """Wait until the receiver's buffer is half empty. Return False if it stays fuller."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        queued, limit = _MEMINFO.unpack(
            receiver.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, _MEMINFO.size)
        )
        if queued < limit / 2:
            return True
        time.sleep(_PAUSE_SECONDS)
    return False


def _relay(receiver: socket.socket, spares: list[socket.socket]) -> None:
    """Pass on the spare sockets' datagrams in the order of their arrival, until input closes."""
    host, port = receiver.getsockname()
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sender.bind((RELAY_ADDRESS, 0))
    address = "127.0.0.1" if host == "0.0.0.0" else host, port
    selector = selectors.DefaultSelector()
    selector.register(sys.stdin, selectors.EVENT_READ)
    for spare in spares:
        selector.register(spare, selectors.EVENT_READ, spare)
    while True:
        ready = [key.data for key, _ in selector.select()]
        if None in ready:
            return
        for _, content in sorted(taken for spare in ready for taken in _take_datagrams(spare)):
            if not _wait_for_room(receiver):
                break
            sender.sendto(content, address)


if __name__ == "__main__":
    first, *others = (socket.socket(fileno=int(descriptor)) for descriptor in sys.argv[1:])
    _relay(first, others)
