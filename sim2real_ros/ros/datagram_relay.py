"""A small process that buffers large UDP datagrams for a socket whose own buffer is too small.

A publisher sends the fragments of a raw image in one burst, and Linux's stock limit on a receive
buffer holds six of them. That limit is for each socket, so spare sockets share the receiver's port.
The kernel spreads large datagrams from this machine over them, and the relay passes these on as
the receiver makes room. Small datagrams, such as joint states, still go straight to the receiver.
If the relay ends, its sockets close and the receiver gets everything directly again.

This file also runs as a script, and so imports only the standard library.
"""

import ctypes
import selectors
import socket
import struct
import subprocess
import sys
import time
from contextlib import ExitStack, suppress

_SPARE_SOCKETS = 64  # at the stock limit they hold 24 MB
_LARGE_BYTES = 8192  # a longer datagram goes through the relay
_MAX_DATAGRAM_BYTES = 65536
_RELAY_ADDRESS = "127.0.0.2"  # the source of relayed datagrams, which are not diverted again
_PAUSE_SECONDS = 1e-4  # between two looks at a full receiver
_PATIENCE_SECONDS = 0.25  # a receiver that stays full for this long is frozen

# From <asm-generic/socket.h>.
_SO_TIMESTAMPNS = 35
_SO_ATTACH_REUSEPORT_CBPF = 51
_SO_MEMINFO = 55
_TIMESPEC = struct.Struct("ll")
_MEMINFO = struct.Struct("II")  # the bytes that are queued, and their limit

# From <linux/filter.h>: classic BPF's instructions, and the offsets of a packet's properties.
_INSTRUCTION = struct.Struct("HBBi")  # code, instructions to skip if true and if false, operand
_LOAD = 0x20
_LOAD_LENGTH = 0x80
_IF_EQUAL = 0x15
_IF_GREATER = 0x25
_ADD = 0x04
_MODULO = 0x94
_RETURN = 0x06
_RETURN_RESULT = 0x16
_INTERFACE = -0x1000 + 8
_RANDOM = -0x1000 + 56
_SOURCE_ADDRESS = -0x100000 + 12
_LOOPBACK_INTERFACE = 1

# Returns the index of the socket that gets a datagram. The receiver is the first.
_CHOOSE_SOCKET = (
    (_LOAD_LENGTH, 0, 0, 0),
    (_IF_GREATER, 0, 8, _LARGE_BYTES),
    (_LOAD, 0, 0, _INTERFACE),
    (_IF_EQUAL, 0, 6, _LOOPBACK_INTERFACE),
    (_LOAD, 0, 0, _SOURCE_ADDRESS),
    (_IF_EQUAL, 4, 0, int.from_bytes(socket.inet_aton(_RELAY_ADDRESS), "big")),
    (_LOAD, 0, 0, _RANDOM),
    (_MODULO, 0, 0, _SPARE_SOCKETS),
    (_ADD, 0, 0, 1),
    (_RETURN_RESULT, 0, 0, 0),
    (_RETURN, 0, 0, 0),
)


def start_relay(receiver: socket.socket) -> "subprocess.Popen[bytes]":
    """Start a relay for a bound IPv4 UDP socket, or raise OSError.

    The relay ends when its standard input closes, as it does however this process ends.
    """
    code = b"".join(_INSTRUCTION.pack(*instruction) for instruction in _CHOOSE_SOCKET)
    memory = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(_CHOOSE_SOCKET), ctypes.addressof(memory))
    size = receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    with ExitStack() as stack:
        descriptors = [receiver.fileno()]
        for _ in range(_SPARE_SOCKETS):
            spare = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            spare.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            spare.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
            spare.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            spare.bind(receiver.getsockname())
            if len(descriptors) == 1:
                # The kernel takes the program only once the port is shared. What it diverted
                # before that may be from another machine, and must not be relayed.
                receiver.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_REUSEPORT_CBPF, program)
                _take_datagrams(spare)
            descriptors.append(spare.fileno())
        command = [sys.executable, "-I", "-S", __file__, *map(str, descriptors)]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=descriptors, start_new_session=True
        )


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
    sender.bind((_RELAY_ADDRESS, 0))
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
