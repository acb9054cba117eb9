"""The checks of the computer itself: its software, permissions and kernel settings."""

import os
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module, metadata
from pathlib import Path
from typing import Literal

# The highest real-time priority that any thread of the runtime takes.
_RTPRIO = 45
_MIN_BUFFER_BYTES = 4 * 2**20
_MIN_LOCKED_BYTES = 2**32
_PACKAGES = ("rclpy", "sensor_msgs", "nav_msgs", "trajectory_msgs", "diagnostic_msgs", "std_srvs")
_LIMITS_FIX = "Add '{}' to /etc/security/limits.conf and log in again, or use the systemd unit."


@dataclass(frozen=True)
class Finding:
    """The result of one check: its subject, what was found, and how to fix that.

    A robot can run despite a warning, but not despite an error.
    """

    check: str
    level: Literal["ok", "warning", "error"]
    found: str
    fix: str | None = None


def check_ros() -> Finding:
    """Check that rclpy and the message packages import."""
    for name in _PACKAGES:
        try:
            import_module(name)
        except ImportError as error:
            fix = "Run 'source /opt/ros/<distro>/setup.bash', and use the Python that it is for."
            return Finding("ROS", "error", f"{name} does not load ({error})", fix)
    kind = os.environ.get("ROS_DISTRO") or "rclpy from wheels"
    return Finding("ROS", "ok", f"{kind}, domain {os.environ.get('ROS_DOMAIN_ID') or 0}")


def check_cores(cores: list[int]) -> Finding:
    """Check that this process may run on the deployment's control cores."""
    allowed = os.sched_getaffinity(0)
    if set(cores) <= allowed:
        return Finding("cores", "ok", f"{cores} are permitted")
    fix = f"Choose from {sorted(allowed)}."
    return Finding("cores", "warning", f"{cores} are not all permitted", fix)


def check_onnx_runtime() -> Finding | None:
    """Return an error if ONNX Runtime does not import, or two of its builds are installed."""
    try:
        import_module("onnxruntime")
    except (ImportError, AttributeError, SystemError) as error:
        fix = (
            "Run 'pip install onnxruntime', or on a Jetson install its own onnxruntime-gpu. "
            "A build for NumPy 1 needs: pip install 'numpy<2'"
        )
        return Finding("ONNX Runtime", "error", f"does not load ({error})", fix)
    names = {str(dist.metadata["Name"]).replace("_", "-") for dist in metadata.distributions()}
    if not {"onnxruntime", "onnxruntime-gpu"} <= names:
        return None
    fix = "Run 'pip uninstall onnxruntime onnxruntime-gpu', and install one of them again."
    return Finding("ONNX Runtime", "error", "two builds overwrite each other's files", fix)


def check_priority() -> Finding:
    """Check that real-time priority is permitted."""

    def attempt() -> None:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_RTPRIO))

    # Try it, in a throwaway thread: in a container or a cgroup the rlimit alone is not enough.
    with ThreadPoolExecutor(1) as pool:
        if pool.submit(attempt).exception() is None:
            return Finding("real-time priority", "ok", "permitted")
    fix = _LIMITS_FIX.format(f"{_user()} - rtprio {_RTPRIO}") + " In Docker: --cap-add SYS_NICE."
    return Finding("real-time priority", "warning", "not permitted", fix)


def check_memory(locked: bool) -> Finding:
    """Check that a node may lock its memory. `locked`: whether this smaller process could."""
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    if locked and (os.geteuid() == 0 or not 0 <= limit < _MIN_LOCKED_BYTES):
        return Finding("locked memory", "ok", "permitted")
    fix = _LIMITS_FIX.format(f"{_user()} - memlock unlimited") + " In Docker: --ulimit memlock=-1."
    return Finding("locked memory", "warning", "not permitted", fix)


def check_buffers(root: Path = Path("/")) -> Finding:
    """Check that the kernel allows socket buffers large enough for camera images."""
    try:
        size = int((root / "proc/sys/net/core/rmem_max").read_text())
    except (OSError, ValueError):
        size = 0
    if size >= _MIN_BUFFER_BYTES:
        return Finding("socket buffers", "ok", f"up to {size} bytes")
    fix = (
        f"Put 'net.core.rmem_max={2 * _MIN_BUFFER_BYTES}' into /etc/sysctl.d/60-sim2real.conf, "
        "and run 'sudo sysctl --system'."
    )
    found = (
        f"up to {size or 'an unknown number of'} bytes, so images need a relay, which costs "
        "processor time"
    )
    return Finding("socket buffers", "warning", found, fix)


def check_power(root: Path = Path("/")) -> Finding:
    """Check that a Jetson is in its fastest power mode, with its clocks fixed."""
    if not (root / "etc/nv_tegra_release").exists():
        return Finding("power mode", "ok", "this is no Jetson")
    text = ""
    if tool := shutil.which("nvpmodel") or shutil.which("nvpmodel", path="/usr/sbin"):
        with suppress(OSError, subprocess.SubprocessError):
            text = subprocess.run([tool, "-q"], capture_output=True, text=True, timeout=5).stdout
    modes = [row.partition(":")[2].strip() for row in text.splitlines() if "Power Mode:" in row]
    clocks = root / "sys/devices/system/cpu/cpu0/cpufreq"
    frequency_limits = {file.read_text() for file in clocks.glob("scaling_m??_freq")}
    if not (modes and modes[0].startswith("MAXN")):
        fix = "Run 'sudo nvpmodel -m ID' (see /etc/nvpmodel.conf for MAXN's) and reboot."
        return Finding("power mode", "warning", modes[0] if modes else "nvpmodel does not say", fix)
    if len(frequency_limits) > 1:
        fix = "Run 'sudo jetson_clocks' after each boot."
        return Finding("power mode", "warning", f"{modes[0]}, but the clocks slow when idle", fix)
    return Finding("power mode", "ok", modes[0])


def _user() -> str:
    return os.environ.get("USER") or "USER"
