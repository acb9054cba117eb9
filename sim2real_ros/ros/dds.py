"""Setting up DDS beneath a node: its profile, and the buffers of its sockets."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import rclpy

from sim2real_ros.core.packages import shipped_config

_OLD, _NEW = "FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE"
# Room for a dozen raw camera images. The kernel allows up to its net.core.rmem_max.
_BUFFER_BYTES = 8 * 1024 * 1024


def use_shipped_profile() -> None:
    """A profile of the user's own is left in place."""
    if not (os.environ.get(_OLD) or os.environ.get(_NEW)):
        # Kilted, which brought this class, renamed the variable and warns about the old one.
        renamed = hasattr(rclpy, "InitContextManager")
        os.environ[_NEW if renamed else _OLD] = str(shipped_config("fastdds.xml"))


def enlarge_socket_buffers() -> None:
    """Once the node exists. With discovery kept to this machine, Fast DDS ignores a profile's
    buffer size, and one large image then pushes the other messages out.
    """
    for entry in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if str(entry.readlink()).startswith("socket:"):
                with socket.socket(fileno=os.dup(int(entry.name))) as own:
                    if own.type == socket.SOCK_DGRAM:
                        own.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
