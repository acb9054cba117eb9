"""Keeping graphs apart: a simulation from real robots, and two guards from one robot."""

import hashlib
import os
import random
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path

from sim2real_ros.core.errors import InputError

# Valid on Linux, clear of its ephemeral ports, and far from the small numbers that people choose.
_PRIVATE_DOMAINS = range(215, 232)
_MAX_DOMAIN = 232
# Each of these can make DDS reach other machines, whatever the discovery range says.
_REMOTE_DISCOVERY_VARIABLES = (
    "ROS_STATIC_PEERS",
    "ROS_DISCOVERY_SERVER",
    "ROS2_EASY_MODE",
    "FASTDDS_BUILTIN_TRANSPORTS",
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_ENVIRONMENT_FILE",
    "CYCLONEDDS_URI",
    "ZENOH_SESSION_CONFIG_URI",
    "ZENOH_CONFIG_OVERRIDE",
)


def configured_domain() -> int | None:
    """Return ROS_DOMAIN_ID, or None if it is unset. Raise InputError if it is not valid."""
    text = os.environ.get("ROS_DOMAIN_ID", "").strip()
    if text and not (text.isdecimal() and int(text) <= _MAX_DOMAIN):
        raise InputError(f"ROS_DOMAIN_ID is '{text}'. Set it to 0 to {_MAX_DOMAIN}, or unset it.")
    return int(text) if text else None


def hears_other_machines(allow_remote: bool, simulated: bool) -> bool:
    """Whether a graph in this domain takes packets from other machines.

    A simulated graph does so only in a private domain. In any other there may be a real guard with
    the same namespace, which would take its setpoints.
    """
    return allow_remote and (not simulated or configured_domain() in _PRIVATE_DOMAINS)


def isolate() -> Mapping[str, str]:
    """Confine this process and its children to localhost, in an unused domain unless one is set.

    Returns:
        The environment variables that another terminal must set to join them.
    """
    domain = configured_domain()
    settings = {"ROS_DOMAIN_ID": str(unused_domain() if domain is None else domain)}
    settings["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    if os.environ.get("ROS_DISTRO") == "humble":
        settings["ROS_LOCALHOST_ONLY"] = "1"
    else:
        # From Iron on it is deprecated, and would override the range.
        os.environ.pop("ROS_LOCALHOST_ONLY", None)
    if "zenoh" in os.environ.get("RMW_IMPLEMENTATION", ""):
        # Zenoh reads neither of those variables.
        settings["RMW_IMPLEMENTATION"] = "rmw_fastrtps_cpp"
    for name in _REMOTE_DISCOVERY_VARIABLES:
        os.environ.pop(name, None)
    # Fast DDS would otherwise load a profile that lies in the working directory.
    os.environ.update(settings, SKIP_DEFAULT_XML_FILE="1")
    return settings


def unused_domain() -> int:
    """Pick, at random, a private DDS domain whose ports are free on this machine."""
    for domain in random.SystemRandom().sample(_PRIVATE_DOMAINS, len(_PRIVATE_DOMAINS)):
        if _is_free(discovery_port(domain)) and not participant_count(domain):
            return domain
    raise InputError("every private DDS domain is in use. Set ROS_DOMAIN_ID to a free one.")


def participant_count(domain: int) -> int:
    """Count the processes of this machine in a DDS domain, by their ports, up to twenty."""
    first = discovery_port(domain) + 10
    return sum(not _is_free(port) for port in range(first, first + 40, 2))


def discovery_port(domain: int) -> int:
    """Return the domain's multicast port. RTPS gives each participant two, from ten above it."""
    return 7400 + 250 * domain


def _is_free(port: int) -> bool:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True


def open_sockets() -> Iterator[tuple[str, socket.socket]]:
    """Yield the kernel's name and a duplicate of each of this process's sockets.

    A duplicate is closed when the next is asked for.
    """
    for descriptor in list(Path("/proc/self/fd").iterdir()):
        try:
            if not (identifier := str(descriptor.readlink())).startswith("socket:"):
                continue
            duplicate = socket.socket(fileno=os.dup(int(descriptor.name)))
        except OSError:
            # It has been closed since the listing.
            continue
        with duplicate:
            yield identifier, duplicate


def socket_address(name: str) -> str:
    """Return the abstract Unix socket address for a ROS name in this domain."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    return f"\0sim2real_ros/{configured_domain() or 0}/{digest}"


def claim_name(name: str) -> socket.socket:
    """Lock a topic or namespace, on this machine and in this domain, until the result is closed.

    The lock is an abstract socket: it leaves no file, and the kernel frees it however its owner
    dies. Raises InputError if another process holds it.
    """
    domain = configured_domain() or 0
    lock = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
    try:
        lock.bind(socket_address(name))
    except OSError:
        lock.close()
        raise InputError(
            f"another guard on this machine already has {name} in ROS_DOMAIN_ID {domain}. "
            "End that graph first. A second robot needs its own topics and namespace."
        ) from None
    return lock
