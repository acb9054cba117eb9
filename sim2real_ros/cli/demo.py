"""sim2real demo"""

import json
import signal
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.packages import shipped_config

if TYPE_CHECKING:
    from sim2real_ros.sim.statistics import Trial
    from sim2real_ros.tools.demo import Demo, Stage

# Whatever happens, no attempt begins after this many seconds from the start.
_DEADLINE = 340.0
_TITLES = {
    "base": "1/4 base policy",
    "search": "2/4 base with a spiral search",
    "learning": "3/4 learning from the camera",
    "residual": "4/4 with the residual, frozen",
}


def demo(
    output: Annotated[
        Path, typer.Option("-o", "--output", help="The run's folder is made below this one.")
    ] = Path("runs"),
    as_json: common.JsonOption = False,
) -> None:
    """The whole story on a simulated, miscalibrated arm, live over ROS 2, in under six minutes."""
    deadline = time.monotonic() + _DEADLINE

    from sim2real_ros.ros.client import GraphClient
    from sim2real_ros.ros.launch.graph import prepare_demo
    from sim2real_ros.ros.launch.supervisor import Supervisor
    from sim2real_ros.sim.statistics import summarise
    from sim2real_ros.tools.demo import Demo, DemoError, InterruptError, Stage

    graph = prepare_demo(
        shipped_config("insertion.yaml"), shipped_config("sites/hard.yaml"), output
    )
    log = graph.run / "nodes.log"
    common.stderr.print(
        "A policy trained in simulation meets an arm that is 1.8 mm out of calibration.\n"
        "The arm is simulated, and DDS stays on this machine.\n"
        f"To stop: Ctrl-C, or {graph.terminal_command('stop')}"
    )
    stages = [
        Stage("base", "off", search=False, trials=12),
        Stage("search", "off", search=True, trials=12),
        Stage("learning", "learn", search=True, seconds=110),
        Stage("residual", "frozen", search=True, trials=25),
    ]
    try:
        with (
            log.open("wb") as stream,
            Supervisor(graph, stream) as supervisor,
            GraphClient(graph.namespace) as remote,
        ):
            story = Demo(graph, supervisor, remote)
            story.wait_for_nodes()
            trials = {stage.name: _play(story, stage, deadline) for stage in stages}
            if empty := [name for name, each in trials.items() if not each]:
                raise DemoError(f"no time was left for the '{empty[0]}' stage")
            if not story.residual_version:
                raise DemoError("no weights proved better than the search alone")
    except InterruptError:
        common.stderr.print(f"Stopped. What was recorded is in {graph.run}")
        raise typer.Exit(128 + (supervisor.interrupted or signal.SIGINT)) from None
    except DemoError as error:
        common.stderr.print(f"The demo failed: {error}. See {log}")
        raise typer.Exit(1) from None

    picture = graph.run / "demo.png"
    story.timeline.draw(picture)
    results = {name: summarise(each) for name, each in trials.items()}
    if as_json:
        print(json.dumps(results | {"picture": str(picture), "run": str(graph.run)}))
        return
    rows = {"base": "base", "base with search": "search", "residual": "residual"}
    common.print_results({label: results[name] for label, name in rows.items()})
    print(f"The learning curve and the camera's view: {picture}")
    print(f"The bag and the learned weights: {graph.run}")


def _play(story: "Demo", stage: "Stage", deadline: float) -> "list[Trial]":
    with common.progress(_TITLES[stage.name]) as update:

        def report(trials: "list[Trial]", seconds: float) -> None:
            update(
                max(len(trials) / stage.trials, seconds / stage.seconds),
                common.count_successes(trials),
            )

        return story.run_stage(stage, deadline, report)
