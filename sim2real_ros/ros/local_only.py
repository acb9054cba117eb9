"""Keeping other machines from operating the robot, unless the deployment has `allow_remote`.

ROS 2's discovery range is not enough. Humble has none, and a machine that names this one as a
static peer is answered whatever the range. So the kernel drops other machines' packets as well.
"""

import os
import socket

from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.isolation import configured_domain, open_sockets, participant_count
from sim2real_ros.ros.packet_filter import accept_only_local_packets

_RANGE_VARIABLE = "ROS_AUTOMATIC_DISCOVERY_RANGE"
# Under the range LOCALHOST only a domain's first 32 processes are looked for. Beyond this many,
# the graph's own nodes and the operator's commands might not be among them.
_MAX_PARTICIPANTS = 16
# With one of these, discovery is set up by hand, and another range could hide the driver.
_OWN_DISCOVERY_VARIABLES = ("ROS_DISCOVERY_SERVER", "CYCLONEDDS_URI")
_CURE = "If the network is trusted, set allow_remote: true in the deployment."


def local_discovery_environment() -> dict[str, str]:
    """Return the variables that keep a node's discovery on this machine, from ROS 2 Iron on.

    ROS_LOCALHOST_ONLY is not among them: it hides a driver that has the stock settings, and limits
    Cyclone DDS to ten processes.
    """
    variables = {"ROS_STATIC_PEERS": ""}
    crowded = participant_count(configured_domain() or 0) > _MAX_PARTICIPANTS
    own_discovery = any(map(os.environ.get, _OWN_DISCOVERY_VARIABLES))
    if not (crowded or own_discovery or os.environ.get(_RANGE_VARIABLE) == "OFF"):
        variables[_RANGE_VARIABLE] = "LOCALHOST"
    return variables


def require_local_middleware() -> None:
    """Raise InputError if ROS is set to use a transport that cannot be kept to this machine."""
    middleware = os.environ.get("RMW_IMPLEMENTATION", "")
    if "zenoh" in middleware:
        raise InputError(
            f"{middleware} passes on the requests of any machine that reaches its router. "
            f"Use a DDS middleware. {_CURE}"
        )
    for server in filter(None, os.environ.get("ROS_DISCOVERY_SERVER", "").split(";")):
        # Its forms are HOST, HOST:PORT, [HOST]:PORT and UDPv4:[HOST]:PORT.
        host = server.partition("[")[2].partition("]")[0] or server.partition(":")[0]
        if not _is_own_address(host.strip()):
            raise InputError(f"ROS_DISCOVERY_SERVER names {host}, another machine. {_CURE}")


def drop_remote_packets(sockets_before_dds: set[str]) -> None:
    """Have the kernel drop what other machines send to DDS. Call it once the first node exists.

    Args:
        sockets_before_dds: The result of `socket_ids` before rclpy started. These are left alone.

    Raises:
        InputError: DDS uses TCP, whose later connections would have no filter.
    """
    for identifier, duplicate in open_sockets():
        networked = duplicate.family in (socket.AF_INET, socket.AF_INET6)
        if identifier in sockets_before_dds or not networked:
            continue
        if duplicate.type != socket.SOCK_DGRAM:
            raise InputError(
                "the middleware's settings use TCP, which cannot be kept to this machine. "
                f"Use UDP or shared memory. {_CURE}"
            )
        try:
            accept_only_local_packets(duplicate)
        except OSError as error:
            raise InputError(
                f"the kernel cannot filter other machines' packets ({error.strerror}). {_CURE}"
            ) from None


def socket_ids() -> set[str]:
    """Return the kernel's name of each socket that this process has open."""
    return {identifier for identifier, _ in open_sockets()}


def _is_own_address(host: str) -> bool:
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, 0, type=socket.SOCK_DGRAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(address)
    except (OSError, UnicodeError):
        return False
    return True
