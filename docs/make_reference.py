"""Writes reference.md from the schemas and the commands. A test fails while it is out of date."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import typer
from pydantic import BaseModel

from sim2real_ros import api
from sim2real_ros.cli.app import app
from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.release import ReleaseManifest
from sim2real_ros.inputs.registry import NAMED_KINDS
from sim2real_ros.inputs.sensor_kind import SensorKind
from sim2real_ros.policy.actions import ACTION_KINDS, Action
from sim2real_ros.policy.bundle import BundleDescription
from sim2real_ros.policy.layout import Layout
from sim2real_ros.policy.terms import BUILT_IN
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.safety.faults import Reason
from sim2real_ros.sim.site import Change, Site
from sim2real_ros.tasks.registry import BUILT_IN_TASKS
from sim2real_ros.tasks.section import TaskSection
from sim2real_ros.tools.train.recipe import Recipe

PAGE = Path(__file__).with_name("reference.md")
_FILES = {
    "[A deployment](deployments.md)": Deployment,
    "[A bundle](bundles.md)": BundleDescription,
    "[A site](simulator.md#sites)": Site,
    "[A release manifest](releases.md#the-manifest)": ReleaseManifest,
    "[A training recipe](insertion.md#the-base-policy)": Recipe,
}
_SIGNS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "ge": "≥", "gt": ">", "le": "≤"}
# Sections that have tables of their own, or that repeat another section's keys.
_LISTED_ELSEWHERE = (Action, Term, Layout, Change)
# A sensor's `kind` and `topic` have defaults only for the built-in sensors.
_SENSOR_ROWS = (
    "| `sensors.NAME.kind` | string | required |",
    "| `sensors.NAME.topic` | string | required |",
)
_KEY_TABLE_HEAD = "| Key | Takes | Default |\n|---|---|---|"
_OPENING = """# Reference

Every command, key, fault and Python name. They are part of the
[public surface](compatibility.md). `docs/make_reference.py` makes this page from the code."""


def page() -> str:
    """Return the text of reference.md."""
    commands = "\n".join(["| Command | Options |\n|---|---|", *_command_rows()])
    parts = [_OPENING, "## Commands", commands]
    for title, model in _FILES.items():
        parts += [f"## {title}", "\n".join([_KEY_TABLE_HEAD, *_key_rows(model, "")])]
    rows = []
    for name, term in BUILT_IN.items():
        rows += _key_rows(term, f"{name}: ", Term.model_fields)
    for name, action in ACTION_KINDS.items():
        rows += _key_rows(action, f"action (kind: {name}).")
    parts += ["## [Terms and actions](bundles.md)", "Every term takes these."]
    parts += ["\n".join([_KEY_TABLE_HEAD, *_key_rows(Term, "")])]
    parts += [f"The terms are {_code_list(BUILT_IN)}.", "\n".join([_KEY_TABLE_HEAD, *rows])]
    parts += ["## [Faults](safety.md#faults)", f"{_code_list(Reason.__members__)}."]
    parts += [
        "## Python",
        "For [scripts](api.md) and [plug-ins](plugins.md), `sim2real_ros.api` has "
        f"{_code_list(api.__all__)}.",
    ]
    return "\n\n".join(parts) + "\n"


def _code_list(names: Iterable[Any]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _command_rows() -> Iterator[str]:
    for name, command in typer.main.get_command(app).commands.items():
        words, flags = [name], []
        for parameter in command.params:
            if parameter.param_type_name == "option":
                flags.append("/".join(parameter.opts + parameter.secondary_opts))
            else:
                word = parameter.metavar or parameter.name.upper()
                words.append(word if parameter.required else f"[{word}]")
        yield f"| `{' '.join(words)}` | {_code_list(flags)} |"


def _key_rows(
    model: type[BaseModel], prefix: str, skipped: Iterable[str] = ("kind",)
) -> Iterator[str]:
    """Yield a table row for each key of a section, followed by the rows of its subsections."""
    properties = model.model_json_schema()["properties"]
    for name, field in model.model_fields.items():
        if name in skipped:
            continue
        key, sections = f"{prefix}{name}", _sections(field.annotation)
        default = None if sections else properties[name].get("default")
        shown = "" if default is None else f"`{json.dumps(default).strip(chr(34))}`"
        shown = "required" if field.is_required() else shown
        yield f"| `{key}` | {_accepted(properties[name])} | {shown} |"
        for section in sections:
            if section is TaskSection:
                for kind, task in BUILT_IN_TASKS.items():
                    yield from _key_rows(task, f"{key} (kind: {kind}).")
            elif section is SensorKind:
                yield from _SENSOR_ROWS
                yield from _key_rows(section, f"{key}.NAME.", ("kind", "topic"))
                for kind, sensor in NAMED_KINDS.items():
                    named_kind = f"{key}.NAME (kind: {kind})."
                    yield from _key_rows(sensor, named_kind, SensorKind.model_fields)
            elif section is Change:
                yield from _key_rows(Change, f"{key}.", Site.model_fields)
            elif section not in _LISTED_ELSEWHERE:
                named = get_origin(field.annotation) is dict
                yield from _key_rows(section, f"{key}.NAME." if named else f"{key}.")


def _sections(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for argument in get_args(annotation) for section in _sections(argument)]


def _accepted(schema: dict[str, Any]) -> str:
    """Describe the values that a JSON schema accepts."""
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        texts = (_accepted(choice) for choice in choices if choice.get("type") != "null")
        return " or ".join(dict.fromkeys(texts))
    if "$ref" in schema:
        return "keys"
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else None):
        return _code_list(values)
    if "prefixItems" in schema:
        return f"{len(schema['prefixItems'])} of {_accepted(schema['prefixItems'][0])}"
    if inner := schema.get("items") or schema.get("additionalProperties"):
        container = "list" if "items" in schema else "mapping"
        return f"{container} of {'anything' if inner is True else _accepted(inner)}"
    ends = {sign: schema[key] for key, sign in _SIGNS.items() if key in schema}
    bounds = ", ".join(f"{sign} {value:g}" for sign, value in ends.items())
    return f"{schema.get('format') or schema.get('type', 'anything')} {bounds}".strip()


if __name__ == "__main__":
    PAGE.write_text(page())
