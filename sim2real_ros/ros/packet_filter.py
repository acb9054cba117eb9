"""Classic BPF programs for sockets, and the one that drops other machines' packets."""

import ctypes
import socket
import struct
from collections.abc import Sequence

# An operation, the instructions to skip if true and if false, and a value.
Instruction = tuple[int, int, int, int]

# From <linux/filter.h>: the operations, and the offsets of a packet's properties.
LOAD = 0x20
LOAD_LENGTH = 0x80
IF_EQUAL = 0x15
IF_GREATER = 0x25
ADD = 0x04
MODULO = 0x94
RETURN = 0x06
RETURN_RESULT = 0x16
PACKET_TYPE = -0x1000 + 4
INTERFACE = -0x1000 + 8
DEVICE_TYPE = -0x1000 + 28
RANDOM = -0x1000 + 56
SOURCE_ADDRESS = -0x100000 + 12

# From <asm/socket.h>, <linux/if_arp.h> and <linux/if_packet.h>.
_SO_ATTACH_FILTER = 26
_ARPHRD_LOOPBACK = 772
_PACKET_LOOPBACK = 5
_ACCEPT_LOCAL_PACKETS = (
    # Multicast from this machine.
    (LOAD, 0, 0, PACKET_TYPE),
    (IF_EQUAL, 2, 0, _PACKET_LOOPBACK),
    # Unicast from this machine, to any of its addresses.
    (LOAD, 0, 0, DEVICE_TYPE),
    (IF_EQUAL, 0, 1, _ARPHRD_LOOPBACK),
    # The number of bytes to keep; -1 is all.
    (RETURN, 0, 0, -1),
    (RETURN, 0, 0, 0),
)


def attach_program(target: socket.socket, option: int, program: Sequence[Instruction]) -> None:
    """Set a socket option that takes a program, or raise OSError."""
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBi", *row) for row in program))
    argument = struct.pack("HP", len(program), ctypes.addressof(code))
    target.setsockopt(socket.SOL_SOCKET, option, argument)


def accept_only_local_packets(target: socket.socket) -> None:
    """Have the kernel drop what other machines send to a socket, or raise OSError."""
    attach_program(target, _SO_ATTACH_FILTER, _ACCEPT_LOCAL_PACKETS)
