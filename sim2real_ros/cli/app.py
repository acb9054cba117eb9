"""The commands of `sim2real`. Each imports what it needs as it runs, so that all start quickly."""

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
