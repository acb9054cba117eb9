"""sim2real train"""

import json
from pathlib import Path
from typing import Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import InputError, suggest
from sim2real_ros.core.packages import shipped_config


def train(
    recipe: Annotated[str, typer.Argument(help="A recipe file, or the shipped one: insertion.")],
    output: common.OutputOption,
    as_json: common.JsonOption = False,
) -> None:
    """Train a base policy by reinforcement learning in the nominal simulator."""
    source = _find(recipe)

    from sim2real_ros.core import schema
    from sim2real_ros.tools.train import train as training
    from sim2real_ros.tools.train.recipe import Recipe

    loaded = schema.load(source, Recipe)
    with common.progress("training") as update:
        last = training.train(
            loaded,
            source,
            output,
            lambda now: update(now.steps / loaded.steps, f"{now.success_rate:.0%} succeed"),
        )
    summary = {"bundle": str(output), "steps": last.steps, "success_rate": last.success_rate}
    print(json.dumps(summary) if as_json else f"The bundle is in {output}")


def _find(recipe: str) -> Path:
    if Path(recipe).is_file():
        return Path(recipe)
    recipes = {path.stem: path for path in shipped_config("recipes").glob("*.yaml")}
    if recipe not in recipes:
        raise InputError(
            f"{recipe}: neither a file nor a shipped recipe. {suggest(recipe, recipes)}"
        )
    return recipes[recipe]
