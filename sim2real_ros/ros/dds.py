"""DDS settings for a node's process: the Fast DDS profile, and the sockets' receive buffers."""

import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec

import rclpy

from sim2real_ros.core.packages import shipped_config
from sim2real_ros.ros.datagram_relay import start_relay
from sim2real_ros.ros.isolation import configured_domain, discovery_port, open_sockets

_PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"
_PROFILE_VARIABLE_BEFORE_KILTED = "FASTRTPS_DEFAULT_PROFILES_FILE"
# Room for a dozen raw camera images. The kernel caps it at net.core.rmem_max.
_BUFFER_BYTES = 8 * 1024 * 1024
# In a domain's block of ports, every other one from this one on takes a participant's data.
_FIRST_DATA_PORT = 11
# Under the range LOCALHOST, ROS 2 looks for a domain's first 32 processes. These are the discovery
# ports of all the others, within the domain's block.
_LATER_DISCOVERY_PORTS = range(10 + 2 * 32, 250, 2)
_PEER = "<locator><udpv4><address>127.0.0.1</address><port>{}</port></udpv4></locator>"
# Kept, since a relay ends when its pipe closes.
_relays: list[object] = []


def use_shipped_profile() -> None:
    """Select the shipped Fast DDS profile, unless the user has set one. Call before rclpy.init."""
    if not (os.environ.get(_PROFILE_VARIABLE) or os.environ.get(_PROFILE_VARIABLE_BEFORE_KILTED)):
        # Kilted, which added this class, renamed the variable and warns about the old name.
        kilted = hasattr(rclpy, "InitContextManager")
        variable = _PROFILE_VARIABLE if kilted else _PROFILE_VARIABLE_BEFORE_KILTED
        os.environ[variable] = str(shipped_config("fastdds.xml"))


def can_find_every_local_process() -> bool:
    """Whether `find_every_local_process` applies: on Fast DDS, with the shipped profile."""
    profiles = {os.environ.get(_PROFILE_VARIABLE), os.environ.get(_PROFILE_VARIABLE_BEFORE_KILTED)}
    return (
        "fastrtps" in (os.environ.get("RMW_IMPLEMENTATION") or "rmw_fastrtps_cpp")
        and profiles <= {None, "", str(shipped_config("fastdds.xml"))}
        and not os.environ.get("ROS_DISCOVERY_SERVER")
    )


@contextmanager
def find_every_local_process() -> Iterator[None]:
    """Under the range LOCALHOST, look for all of this machine's processes in the domain.

    Create the first node inside this context, after `use_shipped_profile`. It gets a temporary
    copy of that profile, which lists more peers.
    """
    # Humble, which lacks this module, has no range. A list of peers would end its multicast.
    has_range = find_spec("rclpy.event_handler")
    localhost = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") == "LOCALHOST"
    with ExitStack() as stack:
        if has_range and localhost and can_find_every_local_process():
            # With no folder to write to, the shipped profile stays.
            with suppress(OSError):
                copy = stack.enter_context(tempfile.NamedTemporaryFile("w", suffix=".xml"))
                copy.write(_profile_with_later_peers())
                copy.flush()
                names = filter(os.environ.get, (_PROFILE_VARIABLE, _PROFILE_VARIABLE_BEFORE_KILTED))
                before = {name: os.environ[name] for name in names}
                stack.callback(os.environ.update, before)
                os.environ.update(dict.fromkeys(before, copy.name))
        yield


def _profile_with_later_peers() -> str:
    first_port = discovery_port(configured_domain() or 0)
    peers = "".join(_PEER.format(first_port + port) for port in _LATER_DISCOVERY_PORTS)
    shipped = shipped_config("fastdds.xml").read_text()
    return shipped.replace("</builtin>", f"<initialPeersList>{peers}</initialPeersList></builtin>")


def enlarge_socket_buffers() -> None:
    """Enlarge the receive buffer of each of this process's UDP sockets, once its node exists.

    With discovery limited to localhost, Fast DDS ignores a profile's buffer size, and one large
    image then pushes other messages out.
    """
    for udp in _udp_sockets():
        with suppress(OSError):
            udp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)


def make_room_for_images() -> bool:
    """Start a relay for each socket that takes DDS's data, if the kernel keeps its buffer small.

    Returns whether this process has a relay, and raises OSError if one cannot be started.
    """
    domain = configured_domain() or 0
    data_ports = range(discovery_port(domain) + _FIRST_DATA_PORT, discovery_port(domain + 1), 2)
    for udp in _udp_sockets():
        if udp.family == socket.AF_INET and udp.getsockname()[1] in data_ports:
            small = udp.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) < _BUFFER_BYTES
            if small and not udp.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT):
                _relays.append(start_relay(udp))
    return bool(_relays)


def _udp_sockets() -> Iterator[socket.socket]:
    return (duplicate for _, duplicate in open_sockets() if duplicate.type == socket.SOCK_DGRAM)
