"""The entry point of `sim2real`. It imports little, so that `stop` and `halt` act at once."""

import sys
from typing import NoReturn

from sim2real_ros.cli import guard_requests
from sim2real_ros.core.errors import InputError, printable

_ROS_MODULES = ("rclpy", "rcl_interfaces", "diagnostic_msgs", "builtin_interfaces")
_ROS_FIX = (
    "Source your ROS 2 first (source /opt/ros/<distro>/setup.bash), or use ./run in a checkout."
)
# Each optional module, and the extra of this package that installs it.
_EXTRAS = {
    "onnxruntime": "cpu",
    "mujoco": "sim",
    "scipy": "sim",
    "matplotlib": "report",
    "torch": "learn",
}


def main() -> None:
    """Run the command in `sys.argv`. Bad input, a disk error or a missing module gives status 2."""
    try:
        guard_requests.run_if_urgent(sys.argv[1:])

        from sim2real_ros.cli.app import app

        app(prog_name="sim2real")
    except InputError as error:
        _refuse(str(error))
    except OSError as error:
        from sim2real_ros.core.disk import describe_os_error

        _refuse(describe_os_error(error))
    except ModuleNotFoundError as error:
        if error.name in _ROS_MODULES:
            fix = _ROS_FIX
        elif error.name in _EXTRAS:
            fix = f"Run: pip install 'sim2real_ros[{_EXTRAS[error.name]}]'"
        else:
            raise
        _refuse(f"this command needs {error.name}, which is missing. {fix}")


def _refuse(message: str) -> NoReturn:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()
