"""DDS settings for a node's process: the Fast DDS profile, and the sockets' receive buffers."""

import os
import socket
from contextlib import suppress
from pathlib import Path

import rclpy

from sim2real_ros.core.packages import shipped_config

_PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_PROFILE_VARIABLE_BEFORE_KILTED = "FASTRTPS_DEFAULT_PROFILES_FILE"
# Room for a dozen raw camera images. The kernel caps it at net.core.rmem_max.
_BUFFER_BYTES = 8 * 1024 * 1024


def use_shipped_profile() -> None:
    """Select the shipped Fast DDS profile, unless the user has set one. Call before rclpy.init."""
    if not (os.environ.get(_PROFILE_VARIABLE) or os.environ.get(_PROFILE_VARIABLE_BEFORE_KILTED)):
        # Kilted, which added this class, renamed the variable and warns about the old name.
        kilted = hasattr(rclpy, "InitContextManager")
        variable = _PROFILE_VARIABLE if kilted else _PROFILE_VARIABLE_BEFORE_KILTED
        os.environ[variable] = str(shipped_config("fastdds.xml"))


def enlarge_socket_buffers() -> None:
    """Enlarge the receive buffer of each of this process's UDP sockets, once its node exists.

    With discovery limited to localhost, Fast DDS ignores a profile's buffer size, and one large
    image then pushes other messages out.
    """
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if str(descriptor.readlink()).startswith("socket:"):
                with socket.socket(fileno=os.dup(int(descriptor.name))) as duplicate:
                    if duplicate.type == socket.SOCK_DGRAM:
                        duplicate.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
