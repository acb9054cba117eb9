"""The `sim2real` command. Each command imports what it needs as it runs, so `stop` is quick."""

import sys

import typer

from sim2real_ros.cli import (
    bench,
    check,
    demo,
    doctor,
    evaluate,
    gate,
    identify,
    importing,
    judge,
    learn,
    learner,
    operate,
    replay,
    report,
    status,
    swap,
    train,
    up,
)
from sim2real_ros.core.errors import InputError, printable

_ROS = "Source your ROS 2 first (source /opt/ros/<distro>/setup.bash), or use ./run in a checkout."
_EXTRAS = {
    "onnxruntime": "cpu",
    "mujoco": "sim",
    "scipy": "sim",
    "matplotlib": "report",
    "torch": "learn",
}
_OPTIONAL = dict.fromkeys(
    ("rclpy", "rcl_interfaces", "diagnostic_msgs", "builtin_interfaces"), _ROS
) | {name: f"Run: pip install 'sim2real_ros[{extra}]'" for name, extra in _EXTRAS.items()}

app = typer.Typer(
    help="Run a sim-trained ONNX policy on a robot, correct it there, and guard the actuators.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(demo.demo)
app.command("import")(importing.import_policy)
app.command()(check.check)
app.command()(up.up)
app.command()(operate.enable)
app.command()(operate.stop)
app.command()(operate.halt)
app.command()(operate.reset)
app.command()(operate.snapshot)
app.command()(swap.swap)
app.command()(status.status)
app.command("eval")(evaluate.evaluate)
app.command()(replay.replay)
app.command()(identify.identify)
app.command()(report.report)
app.command()(gate.gate)
app.command()(learn.learn)
app.command()(learner.learner)
app.command()(judge.judge)
app.command()(train.train)
app.command()(bench.bench)
app.command()(doctor.doctor)


def main() -> None:
    try:
        app(prog_name="sim2real")
    except InputError as error:
        _refuse(str(error))
    except ModuleNotFoundError as error:
        if error.name not in _OPTIONAL:
            raise
        _refuse(f"this command needs {error.name}, which is missing. {_OPTIONAL[error.name]}")


def _refuse(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(2)


if __name__ == "__main__":
    main()
