"""`sim2real demo`: learn a residual on a simulated arm, in a live graph."""

import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Exit, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.core.packages import shipped_config

if TYPE_CHECKING:
    from sim2real_ros.sim.statistics import Trial
    from sim2real_ros.tools.demo import Demo, Stage

# No attempt begins later than this after the start, so that the demo ends within six minutes.
LAST_ATTEMPT_SECONDS = 340.0
# The last stage has at least this long.
_LAST_STAGE_SECONDS = 35.0


def demo(
    output: Annotated[
        Path, Option("-o", "--output", help="The run's folder is made below this one.")
    ] = Path("runs"),
    as_json: options.Json = False,
) -> None:
    """Learn a residual on a simulated, miscalibrated arm, live over ROS 2, in under six minutes."""
    deadline = time.monotonic() + LAST_ATTEMPT_SECONDS

    from sim2real_ros.ros.client import GraphClient
    from sim2real_ros.ros.launch.graph import prepare_demo
    from sim2real_ros.ros.launch.supervisor import Supervisor
    from sim2real_ros.sim.statistics import summarise
    from sim2real_ros.tools.demo import Demo, DemoError, InterruptError

    site = shipped_config("sites/hard.yaml")
    graph = prepare_demo(shipped_config("insertion.yaml"), site, output)
    log = graph.run / "nodes.log"
    terminal.stderr.print(
        "A policy trained in simulation runs on an arm that is 1.8 mm out of calibration.\n"
        "The arm is simulated, and DDS stays on this machine.\n"
        f"To stop: Ctrl-C, or {graph.terminal_command('stop')}"
    )
    try:
        with (
            log.open("wb") as stream,
            Supervisor(graph, stream) as supervisor,
            GraphClient(graph.namespace) as client,
        ):
            session = Demo(graph, supervisor, client)
            session.wait_for_nodes()
            trials = run_stages(session, deadline)
            if empty := [name for name in trials if not trials[name]]:
                raise DemoError(f"no time was left for the '{empty[0]}' stage")
    except InterruptError:
        terminal.print_message(f"Stopped. What was recorded is in {graph.run}")
        raise Exit(128 + (supervisor.interrupted or signal.SIGINT)) from None
    except DemoError as error:
        terminal.print_message(f"The demo failed: {error}. See {log}")
        raise Exit(1) from None

    picture = graph.run / "demo.png"
    session.timeline.draw(picture)
    results = {name: summarise(stage_trials) for name, stage_trials in trials.items()}
    if as_json:
        terminal.print_json(results | {"picture": str(picture), "run": str(graph.run)})
        return
    rows = {"base": "base", "base with search": "search", "residual": "residual"}
    terminal.print_results({label: results[name] for label, name in rows.items()})
    print(f"The learning curve and the camera's view: {picture}")
    print(f"The bag and the learned weights: {graph.run}")


def run_stages(session: "Demo", deadline: float) -> "dict[str, list[Trial]]":
    """Run the whole demo, and return the trials by the name of their stage."""
    from sim2real_ros.tools.demo import DemoError, Stage

    frozen_by = deadline - _LAST_STAGE_SECONDS
    base = Stage("base", "off", search=False, trials=10)
    search = Stage("search", "learn", search=True, trials=12, scale=0.0)
    learning = Stage("learning", "learn", search=True, seconds=70)
    # The search hides most failures, so with it a candidate needs many attempts to prove itself.
    proving = Stage("learning", "learn", search=False, until_promoted=True)
    frozen = Stage("residual", "frozen", search=True, trials=25)
    trials = {
        "base": _run_stage(session, "1/4 base policy", base, frozen_by),
        "search": _run_stage(session, "2/4 base with a spiral search", search, frozen_by),
        "learning": _run_stage(session, "3/4 learning from the camera", learning, frozen_by),
    }
    if not session.residual_version:
        title = "3/4 its trial, with no search"
        trials["learning"] += _run_stage(session, title, proving, frozen_by)
    if not session.residual_version:
        raise DemoError("no weights proved better than the base policy in time")
    trials["residual"] = _run_stage(session, "4/4 with the residual, frozen", frozen, deadline)
    return trials


def _run_stage(session: "Demo", title: str, stage: "Stage", deadline: float) -> "list[Trial]":
    with terminal.progress(title) as update:

        def show_progress(trials: "list[Trial]", seconds: float) -> None:
            fraction = max(len(trials) / stage.trials, seconds / stage.seconds)
            update(fraction, terminal.describe_successes(trials))

        return session.run_stage(stage, deadline, show_progress)
