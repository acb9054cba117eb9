"""Writes reference.md from the schemas and the commands. A test fails while it is out of date."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args, get_origin

import typer
from pydantic import BaseModel

from sim2real_ros import api
from sim2real_ros.cli.main import app
from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.release import ReleaseManifest
from sim2real_ros.policy.actions import ACTION_KINDS, Action
from sim2real_ros.policy.bundle import BundleDescription
from sim2real_ros.policy.layout import Layout
from sim2real_ros.policy.terms import BUILT_IN
from sim2real_ros.policy.terms.base import Term
from sim2real_ros.safety.faults import Reason
from sim2real_ros.sim.site import Change, Site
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
# These have tables of their own, or repeat another's keys.
_ELSEWHERE = (Action, Term, Layout, Change)
_HEAD = "| Key | Takes | Default |\n|---|---|---|"
_OPENING = """# Reference

Every command, key, fault and Python name. They are part of the
[public surface](compatibility.md). `docs/make_reference.py` makes this page from the code."""


def page() -> str:
    parts = [_OPENING, "## Commands", "| Command | Options |\n|---|---|\n" + "\n".join(_commands())]
    for title, model in _FILES.items():
        parts += [f"## {title}", "\n".join([_HEAD, *_keys(model, "")])]
    parts += [
        "## [Terms and actions](bundles.md)",
        "Every term takes these.",
        "\n".join([_HEAD, *_keys(Term, "")]),
    ]
    own = (row for name, kind in BUILT_IN.items() for row in _keys(kind, f"{name}: ", Term))
    actions = (
        row for name, kind in ACTION_KINDS.items() for row in _keys(kind, f"action (kind: {name}).")
    )
    parts += [f"The terms are {_listed(BUILT_IN)}.", "\n".join([_HEAD, *own, *actions])]
    parts += ["## [Faults](safety.md#faults)", f"{_listed(Reason.__members__)}."]
    parts += ["## [Python](plugins.md)", f"`sim2real_ros.api` has {_listed(api.__all__)}."]
    return "\n\n".join(parts) + "\n"


def _listed(names: Any) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _commands() -> Iterator[str]:
    for name, command in typer.main.get_command(app).commands.items():
        words = [_argument(x) for x in command.params if x.param_type_name == "argument"]
        flags = [x.opts + x.secondary_opts for x in command.params if x.param_type_name == "option"]
        yield f"| `{' '.join([name, *words])}` | {_listed('/'.join(each) for each in flags)} |"


def _argument(parameter: Any) -> str:
    word = parameter.name.upper() + "..." * (parameter.nargs < 0)
    return word if parameter.required else f"[{word}]"


def _keys(model: type[BaseModel], prefix: str, beyond: Any = BaseModel) -> Iterator[str]:
    schema = model.model_json_schema()
    for name, field in model.model_fields.items():
        if name in beyond.model_fields if beyond is not BaseModel else name == "kind":
            continue
        stated, sections = schema["properties"][name], _sections(field.annotation)
        default = stated.get("default")
        shown = (
            "required"
            if field.is_required()
            else ""
            if sections or default is None
            else f"`{json.dumps(default).strip(chr(34))}`"
        )
        yield f"| `{prefix}{name}` | {_takes(stated)} | {shown} |"
        for section in (x for x in sections if x not in _ELSEWHERE):
            kind = section.model_fields.get("kind")
            label = ".NAME." if get_origin(field.annotation) is dict else "."
            label = f" (kind: {get_args(kind.annotation)[0]})." if kind else label
            yield from _keys(section, f"{prefix}{name}{label}")
        if Change in sections:
            yield from _keys(Change, f"{prefix}{name}.", Site)


def _sections(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for each in get_args(annotation) for section in _sections(each)]


def _takes(stated: dict[str, Any]) -> str:
    if choices := stated.get("anyOf") or stated.get("oneOf"):
        return " or ".join(dict.fromkeys(_takes(x) for x in choices if x.get("type") != "null"))
    if "$ref" in stated:
        return "keys"
    if values := stated.get("enum") or ([stated["const"]] if "const" in stated else None):
        return _listed(values)
    if "prefixItems" in stated:
        return f"{len(stated['prefixItems'])} of {_takes(stated['prefixItems'][0])}"
    if inner := stated.get("items") or stated.get("additionalProperties"):
        kind = "list" if "items" in stated else "mapping"
        return f"{kind} of {'anything' if inner is True else _takes(inner)}"
    ends = {sign: stated[key] for key, sign in _SIGNS.items() if key in stated}
    bounds = ", ".join(f"{sign} {value:g}" for sign, value in ends.items())
    return f"{stated.get('format') or stated.get('type', 'anything')} {bounds}".strip()


if __name__ == "__main__":
    PAGE.write_text(page())
