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
    from sim2real_ros.sim.deployed import FrozenDeployment
    from sim2real_ros.sim.sim_recorder import SimRecorder
    from sim2real_ros.sim.statistics import Trial


def evaluate(
    deployment: options.Deployment,
    site: options.Site = None,
    episodes: Annotated[int, Option(min=1, max=1_000_000, help="Trials to run.")] = 200,
    seed: options.Seed = 0,
    residual: Annotated[
        str | None,
        Option(
            metavar="none|search|DIR",
            help="Run the base policy alone, or with the search, or these learned weights, "
            "and not what the deployment would run.",
        ),
    ] = None,
    record: Annotated[
        Path | None, Option(help="Record the trials in a new run folder below this one.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Run lock-step trials in the simulator, through the same tick and guard, without ROS."""
    from sim2real_ros.config.providers import choose_providers
    from sim2real_ros.sim import evaluation
    from sim2real_ros.sim.site import load_site

    frozen = _load(deployment, residual)
    loaded = choose_providers(frozen.loaded, timed=False)
    if differences := ", ".join(loaded.release_differences or ()):
        terminal.print_warnings([f"no trial will start. Not as released: {differences}."])
    conditions = load_site(site, loaded.model.joints)
    label, corrected = frozen.label, frozen.weights is not None
    with _recorder(loaded, record, site) as recorder, terminal.progress(label) as update:

        def show_progress(trials: "list[Trial]") -> None:
            update(len(trials) / episodes, terminal.describe_successes(trials))

        summary = evaluation.evaluate(
            loaded, conditions, episodes, seed, frozen.search, corrected, show_progress, recorder
        )
    # This is checked last, so that a refusal above is the only message.
    try:
        loaded.require_speed_limits()
    except InputError as error:
        terminal.print_warnings([f"'up' will refuse {error}"])
    if recorder:
        summary["run"] = str(recorder.folder)
    if as_json:
        terminal.print_json(summary | {"ran": frozen.to_json()})
    else:
        terminal.print_line(f"This is {frozen.describe()}.")
        terminal.print_results({label: summary})


def _load(deployment: Path, residual: str | None) -> "FrozenDeployment":
    """Load the deployment as it would run, or as `--residual` asks."""
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.sim.deployed import FrozenDeployment

    loaded = load_deployment(deployment)
    if residual is None:
        return FrozenDeployment.as_started(loaded, terminal.print_message)
    if residual == "search" and not loaded.task.has_search:
        raise InputError(f"{deployment}: its task has no search. Leave out --residual.")
    if residual in ("none", "search"):
        return FrozenDeployment(loaded, residual == "search", {})
    return _load_with_weights(loaded, Path(residual))


def _load_with_weights(loaded: "LoadedDeployment", folder: Path) -> "FrozenDeployment":
    """Give a deployment a folder's weights. The learners that made them replace its own."""
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.residual.storage import load_residual
    from sim2real_ros.residual.weights import JOINTS_LAYER, TASK_LAYER
    from sim2real_ros.sim.deployed import FrozenDeployment

    stored = load_residual(folder, loaded.bundle.sha256)
    if not stored:
        base = FrozenDeployment(loaded, loaded.task.search_enabled, {})
        terminal.print_message(f"{folder} holds no learned weights, so this is the {base.label}.")
        return base
    learners = {layer: weights.provenance.learner for layer, weights in stored.items()}
    section = {
        "learner": learners.get(TASK_LAYER),
        "tracking": learners.get(JOINTS_LAYER),
        # Frozen weights run without their learner, which need not be installed here.
        "remote": True,
        "weights": folder.absolute(),
    }
    versions = {layer: weights.version for layer, weights in stored.items()}
    corrected = load_deployment(loaded.path, residual=section)
    return FrozenDeployment(corrected, loaded.task.search_enabled, versions)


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
