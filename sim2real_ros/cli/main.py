"""The entry point of `sim2real`.

Each command imports what it needs as it runs, so that `stop` starts quickly.
"""

import sys
from typing import NoReturn

import typer

from sim2real_ros.cli import (
    bench,
    bundles,
    demo,
    doctor,
    evaluate,
    gate,
    identify,
    judge,
    learn,
    operate,
    replay,
    report,
    status,
)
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

app = typer.Typer(
    help="Run a sim-trained ONNX policy on a robot, correct it there, and guard the actuators.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(demo.demo)
app.command("import")(bundles.import_policy)
app.command("check")(bundles.check)
app.command("up")(operate.up)
app.command("enable")(operate.enable)
app.command("stop")(operate.stop)
app.command("halt")(operate.halt)
app.command("reset")(operate.reset)
app.command("snapshot")(operate.snapshot)
app.command("swap")(operate.swap)
app.command("status")(status.status)
app.command("eval")(evaluate.evaluate)
app.command("replay")(replay.replay)
app.command("identify")(identify.identify)
app.command("report")(report.report)
app.command("gate")(gate.gate)
app.command("learn")(learn.learn)
app.command("learner")(learn.learner)
app.command("judge")(judge.judge)
app.command("train")(learn.train)
app.command("bench")(bench.bench)
app.command("doctor")(doctor.doctor)


def main() -> None:
    """Run the command in `sys.argv`. Bad input or a missing dependency is one line and status 2."""
    try:
        app(prog_name="sim2real")
    except InputError as error:
        _refuse(str(error))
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
