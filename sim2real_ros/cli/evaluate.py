"""`sim2real eval`: run a deployment's task in the simulator, and summarise the trials."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.core.errors import InputError

if TYPE_CHECKING:
    from sim2real_ros.config.loaded import LoadedDeployment
    from sim2real_ros.sim.sim_recorder import SimRecorder
    from sim2real_ros.sim.statistics import Trial


def evaluate(
    deployment: options.Deployment,
    site: options.Site = None,
    episodes: Annotated[int, Option(min=1, max=1_000_000, help="Trials to run.")] = 200,
    seed: options.Seed = 0,
    residual: Annotated[
        str,
        Option(
            metavar="none|search|DIR",
            help="The base policy alone, with the search, or as deployed with learned weights.",
        ),
    ] = "none",
    record: Annotated[
        Path | None, Option(help="Record the trials in a new run folder below this one.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run lock-step trials in the simulator, through the same tick and guard, without ROS."""
    from sim2real_ros.config.providers import choose_providers
    from sim2real_ros.sim import evaluation
    from sim2real_ros.sim.site import load_site

    loaded, label = _load_with_residual(deployment, residual)
    loaded = choose_providers(loaded, timed=False)
    if differences := ", ".join(loaded.release_differences or ()):
        terminal.print_warnings([f"no trial will start. Not as released: {differences}."])
    conditions = load_site(site, loaded.model.joints)
    search = residual == "search" or (residual != "none" and loaded.task.search_enabled)
    with _recorder(loaded, record, site) as recorder, terminal.progress(label) as update:

        def show_progress(trials: "list[Trial]") -> None:
            update(len(trials) / episodes, terminal.describe_successes(trials))

        summary = evaluation.evaluate(
            loaded, conditions, episodes, seed, search, label == "residual", show_progress, recorder
        )
    # This is checked last, so that a refusal above is the only message.
    try:
        loaded.require_speed_limits()
    except InputError as error:
        terminal.print_warnings([f"'up' will refuse {error}"])
    if recorder:
        summary["run"] = str(recorder.folder)
    if as_json:
        terminal.print_json(summary)
    else:
        terminal.print_results({label: summary})


def _load_with_residual(deployment: Path, residual: str) -> "tuple[LoadedDeployment, str]":
    """Load the deployment as `--residual` asks, and return it with the label of its results.

    The learners that made a folder's weights replace those that the deployment names.
    """
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.residual.storage import load_residual
    from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER

    loaded = load_deployment(deployment)
    if residual == "search" and not loaded.task.has_search:
        raise InputError(f"{deployment}: its task has no search. Leave out --residual.")
    if residual in ("none", "search"):
        return loaded, "base" if residual == "none" else "base with search"
    stored = load_residual(Path(residual), loaded.bundle.sha256)
    if not stored:
        label = "base with search" if loaded.task.search_enabled else "base"
        terminal.print_message(f"{residual} holds no learned weights, so this is the {label}.")
        return loaded, label
    learners = {layer: weights.provenance.learner for layer, weights in stored.items()}
    section = {
        "learner": learners.get(TASK_LAYER),
        "tracking": learners.get(JOINTS_LAYER),
        # Frozen weights run without their learner, which need not be installed here.
        "remote": True,
        "weights": Path(residual).absolute(),
    }
    return load_deployment(deployment, residual=section), "residual"


@contextmanager
def _recorder(
    loaded: "LoadedDeployment", folder: Path | None, site: Path | None
) -> "Iterator[SimRecorder | None]":
    """Open a recorder if `--record` gave a folder, and report how the recording ended."""
    if folder is None:
        yield None
        return
    from sim2real_ros.sim.sim_recorder import SimRecorder

    recorder = SimRecorder(loaded, folder, site.stem if site else "nominal")
    try:
        yield recorder
    finally:
        loss = recorder.close()
        terminal.print_message(f"warning: {loss}" if loss else f"Recorded in {recorder.folder}")
