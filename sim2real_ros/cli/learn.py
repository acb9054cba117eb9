"""sim2real learn"""

import json
from typing import Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.residual.registry import known_learners

_MAX_MINUTES = 24 * 60


def learn(
    deployment: common.DeploymentArgument,
    output: common.OutputOption,
    site: common.SiteOption = None,
    minutes: Annotated[float, typer.Option(help="Robot time, resets included.")] = 3.0,
    seed: common.SeedOption = 0,
    learner: Annotated[
        str | None,
        typer.Option(help="hindsight, rlpd, tracking or a plug-in; by default, the deployment's."),
    ] = None,
    as_json: common.JsonOption = False,
) -> None:
    """Learn a residual in the simulator, in lock-step, at the pace of the live learner.

    The same command goes on from where it was killed.
    """
    if not 0 < minutes <= _MAX_MINUTES:
        raise InputError(f"--minutes is {minutes:g}. Give more than 0, and {_MAX_MINUTES} at most.")
    if learner is not None and learner not in (known := known_learners()):
        raise InputError(f"--learner '{learner}' is unknown. {suggest(learner, known)}")

    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.sim import learning
    from sim2real_ros.sim.site import load_site

    loaded = load_deployment(
        deployment, residual={"learner": learner} if learner else None, pinned=False
    )
    conditions = load_site(site, loaded.model.joints)
    seconds = 60 * minutes
    with common.progress("learning") as update:
        summary = learning.learn(
            loaded,
            conditions,
            seconds,
            seed,
            output,
            lambda elapsed, trials: update(elapsed / seconds, common.count_successes(trials)),
        )
    if not summary["live"]:
        common.stderr.print("Nothing proved better than no residual, so the residual is zero.")
    if as_json:
        print(json.dumps(summary))
    else:
        print(
            f"{summary['successes']} of {summary['episodes']} attempts succeeded in "
            f"{summary['robot_minutes']:g} simulated minutes. "
            f"What is live is in {output}"
        )
