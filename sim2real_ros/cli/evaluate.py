"""sim2real eval"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import InputError

if TYPE_CHECKING:
    from sim2real_ros.config.loaded import LoadedDeployment
    from sim2real_ros.sim.sim_recorder import SimRecorder


def evaluate(
    deployment: common.DeploymentArgument,
    site: common.SiteOption = None,
    episodes: Annotated[int, typer.Option(min=1, max=1_000_000, help="Trials to run.")] = 200,
    seed: common.SeedOption = 0,
    residual: Annotated[
        str,
        typer.Option(
            metavar="none|search|DIR",
            help="The base policy alone, with the search, or as deployed with learned weights.",
        ),
    ] = "none",
    record: Annotated[
        Path | None, typer.Option(help="Record the trials in a new run folder below this one.")
    ] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Run lock-step trials in the simulator, through the same tick and guard, without ROS."""
    from sim2real_ros.config.providers import choose_providers
    from sim2real_ros.sim import evaluation
    from sim2real_ros.sim.site import load_site

    loaded, name = _method(deployment, residual)
    loaded = choose_providers(loaded, timed=False)
    if loaded.release_differences:
        common.print_message(
            f"warning: no trial will start. Not as released: {', '.join(loaded.release_differences)}."
        )
    conditions, task = load_site(site, loaded.model.joints), loaded.deployment.insertion
    search = residual == "search" or (residual != "none" and bool(task and task.search))
    with _recording(loaded, record, site) as tape, common.progress(name) as update:
        summary = evaluation.evaluate(
            loaded,
            conditions,
            episodes,
            seed,
            search,
            name == "residual",
            lambda trials: update(len(trials) / episodes, common.count_successes(trials)),
            tape,
        )
    # Only now, so that a refusal above stays the one message.
    try:
        loaded.require_speed_limits()
    except InputError as error:
        common.print_message(f"warning: 'up' will refuse {error}")
    summary |= {"run": str(tape.folder)} if tape else {}
    if as_json:
        print(json.dumps(summary))
    else:
        common.print_results({name: summary})


def _method(deployment: Path, residual: str) -> "tuple[LoadedDeployment, str]":
    """The set-up, and what to call it. A folder's own learners take the deployment's place."""
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.residual.storage import load_residual
    from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER

    loaded = load_deployment(deployment)
    task = loaded.deployment.insertion
    if residual == "search" and task is None:
        raise InputError(f"{deployment}: only an insertion has a search. Leave out --residual.")
    if residual in ("none", "search"):
        return loaded, "base" if residual == "none" else "base with search"
    stored = load_residual(Path(residual), loaded.bundle.sha256)
    if not stored:
        name = "base with search" if task and task.search else "base"
        common.stderr.print(f"{residual} holds no learned weights, so this is the {name}.")
        return loaded, name
    names = {layer: weights.provenance.learner for layer, weights in stored.items()}
    keys = {"learner": names.get(TASK_LAYER), "tracking": names.get(JOINTS_LAYER), "remote": True}
    folder = {"weights": Path(residual).absolute()}
    return load_deployment(deployment, residual=keys | folder), "residual"


@contextmanager
def _recording(
    loaded: "LoadedDeployment", folder: Path | None, site: Path | None
) -> "Iterator[SimRecorder | None]":
    if folder is None:
        yield None
        return
    from sim2real_ros.sim.sim_recorder import SimRecorder

    tape = SimRecorder(loaded, folder, site.stem if site else "nominal")
    try:
        yield tape
    finally:
        common.print_message(
            f"warning: {lost}" if (lost := tape.close()) else f"Recorded in {tape.folder}"
        )
