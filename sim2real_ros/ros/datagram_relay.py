"""A small process that buffers large UDP datagrams for a socket whose own buffer is too small.

A publisher sends the fragments of a raw image in one burst, and Linux's stock limit on a receive
buffer holds six of them. That limit is for each socket, so spare sockets share the receiver's port.
The kernel spreads large datagrams from this machine over them, and the relay passes these on as
the receiver makes room. Small datagrams, such as joint states, still go straight to the receiver.
If the relay ends, its sockets close and the receiver gets everything directly again.
"""

import socket
import subprocess
import sys
from contextlib import ExitStack

from sim2real_ros.ros import packet_filter as bpf
from sim2real_ros.ros import relay_main

_SPARE_SOCKETS = 64  # at the stock limit they hold 24 MB
_LARGE_BYTES = 8192  # a longer datagram goes through the relay
_LOOPBACK_INTERFACE = 1

# From <asm-generic/socket.h>.
_SO_TIMESTAMPNS = 35
_SO_ATTACH_REUSEPORT_CBPF = 51

# Returns the index of the socket that gets a datagram. The receiver is the first.
_CHOOSE_SOCKET = (
    (bpf.LOAD_LENGTH, 0, 0, 0),
    (bpf.IF_GREATER, 0, 8, _LARGE_BYTES),
    (bpf.LOAD, 0, 0, bpf.INTERFACE),
    (bpf.IF_EQUAL, 0, 6, _LOOPBACK_INTERFACE),
    (bpf.LOAD, 0, 0, bpf.SOURCE_ADDRESS),
    (bpf.IF_EQUAL, 4, 0, int.from_bytes(socket.inet_aton(relay_main.RELAY_ADDRESS), "big")),
    (bpf.LOAD, 0, 0, bpf.RANDOM),
    (bpf.MODULO, 0, 0, _SPARE_SOCKETS),
    (bpf.ADD, 0, 0, 1),
    (bpf.RETURN_RESULT, 0, 0, 0),
    (bpf.RETURN, 0, 0, 0),
)


def start_relay(receiver: socket.socket) -> "subprocess.Popen[bytes]":
    """Start a relay for a bound IPv4 UDP socket, or raise OSError.

    The relay ends when its standard input closes, as it does however this process ends.
    """
    size = receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF)
    receiver.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    with ExitStack() as stack:
        descriptors = [receiver.fileno()]
        for _ in range(_SPARE_SOCKETS):
            spare = stack.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            spare.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            spare.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
            spare.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
            # Every socket on the port gets a broadcast, which the relay would make a local packet.
            bpf.accept_only_local_packets(spare)
            spare.bind(receiver.getsockname())
            if len(descriptors) == 1:
                # The kernel takes the program only once the port is shared.
                bpf.attach_program(receiver, _SO_ATTACH_REUSEPORT_CBPF, _CHOOSE_SOCKET)
            descriptors.append(spare.fileno())
        command = [sys.executable, "-I", "-S", relay_main.__file__, *map(str, descriptors)]
        return subprocess.Popen(
            command, stdin=subprocess.PIPE, pass_fds=descriptors, start_new_session=True
        )
