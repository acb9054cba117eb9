"""The commands that learn: `sim2real learn` and `learner` a residual, and `train` a base policy."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.core.disk import lock_folder
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.packages import shipped_config
from sim2real_ros.recording.run_folder import RESIDUAL_DIR
from sim2real_ros.residual.registry import known_learners
from sim2real_ros.ros.names import NAMESPACE, PACKAGE

_MAX_MINUTES = 24 * 60


def learn(
    deployment: options.Deployment,
    output: options.OutputFolder,
    site: options.Site = None,
    minutes: Annotated[float, Option(help="Robot time, resets included.")] = 3.0,
    seed: options.Seed = 0,
    learner: Annotated[
        str | None,
        Option(help="A shipped learner or a plug-in; by default, the deployment's."),
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Learn a residual in the simulator, in lock-step, at the pace of the live learner.

    A candidate that is on trial when the time is up is tried to its verdict. If the command is
    killed, the same command continues from where it stopped.
    """
    if not 0 < minutes <= _MAX_MINUTES:
        raise InputError(f"--minutes is {minutes:g}. Give more than 0, and {_MAX_MINUTES} at most.")
    if learner is not None and learner not in known_learners():
        raise InputError(f"--learner '{learner}' is unknown. {suggest(learner, known_learners())}")

    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.sim import learning
    from sim2real_ros.sim.site import load_site
    from sim2real_ros.sim.statistics import Trial

    override = {"learner": learner} if learner else None
    loaded = load_deployment(deployment, residual=override, pinned=False)
    conditions = load_site(site, loaded.model.joints)
    with terminal.progress("learning") as update:

        def show_progress(seconds: float, trials: list[Trial]) -> None:
            update(min(seconds / (60 * minutes), 1), terminal.describe_successes(trials))

        summary = learning.learn(loaded, conditions, 60 * minutes, seed, output, show_progress)
    if not summary["live"]:
        terminal.print_message("Nothing proved better than no residual, so the residual is zero.")
    if as_json:
        terminal.print_json(summary)
    else:
        overtime = summary["overtime_minutes"]
        terminal.print_line(
            f"{summary['successes']} of {summary['episodes']} attempts succeeded in "
            f"{summary['robot_minutes']:g} simulated minutes. "
            + (f"The last trial took {overtime:g} more. " if overtime else "")
            + f"The live weights are in {output}"
        )


def learner(
    output: Annotated[
        Path, Option("-o", "--output", help="For its checkpoints and the live weights.")
    ],
    namespace: options.Namespace = NAMESPACE,
) -> None:
    """Learn on this machine for a robot whose deployment has 'residual.remote: true'.

    It needs none of the robot's files, and continues from what is in its folder. Ctrl-C ends it.
    """
    namespace = options.checked_namespace(namespace)
    # If ROS is missing, this import fails here, where the error gets its explanation.
    import sim2real_ros.ros.node  # noqa: F401

    # The node holds the lock. Trying it here gives a second command its refusal at once.
    with lock_folder(output / RESIDUAL_DIR):
        pass
    terminal.print_message(
        f"Learning for {namespace}. The robot's live weights are kept in {output / RESIDUAL_DIR}"
    )
    node = [sys.executable, "-m", f"{PACKAGE}.nodes.residual_node", "--run", str(output.absolute())]
    os.execv(sys.executable, [*node, "--ros-args", "-r", f"__ns:={namespace}"])


def train(
    recipe: Annotated[str, Argument(help="A recipe file, or a shipped one: insertion or pick.")],
    output: options.OutputFolder,
    as_json: options.Json = False,
) -> None:
    """Train a base policy in the simulator, by reinforcement learning or by imitation."""
    path = _find_recipe(recipe)

    from sim2real_ros.core import schema
    from sim2real_ros.tools.train import train as training
    from sim2real_ros.tools.train.recipe import Recipe

    settings = schema.load(path, Recipe)
    with terminal.progress("training") as update:
        final = training.train(
            settings,
            path,
            output,
            lambda done: update(done.steps / settings.steps, f"{done.success_rate:.0%} succeed"),
        )
    if as_json:
        summary = {"bundle": str(output), "steps": final.steps, "success_rate": final.success_rate}
        terminal.print_json(summary)
    else:
        terminal.print_line(f"The bundle is in {output}")


def _find_recipe(name: str) -> Path:
    if Path(name).is_file():
        return Path(name)
    shipped = {path.stem: path for path in shipped_config("recipes").glob("*.yaml")}
    if name not in shipped:
        raise InputError(f"{name}: neither a file nor a shipped recipe. {suggest(name, shipped)}")
    return shipped[name]
