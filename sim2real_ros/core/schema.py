"""Field types and base classes of the YAML schemas, and one-line errors for their mistakes."""

import os
import re
import reprlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import pydantic
import yaml
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field
from pydantic_core import ErrorDetails, PydanticCustomError

from sim2real_ros.core.disk import write_atomically
from sim2real_ros.core.errors import InputError, NewerFormatError, suggest
from sim2real_ros.core.packages import PACKAGE_SCHEME, find_package
from sim2real_ros.core.yaml_text import FLOAT_PATTERN, KeyPath, YamlDocument, read_yaml

FORMAT = 1


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _in_order(ends: tuple[float, float]) -> tuple[float, float]:
    if ends[0] > ends[1]:
        raise ValueError("should give the lower end first")
    return ends


def _absolute_topic(name: str) -> str:
    absolute = name if name.startswith("/") else f"/{name}"
    if not re.fullmatch(r"(/[A-Za-z_][A-Za-z0-9_]*)+", absolute) or len(name) > 200:
        raise ValueError("should be a topic name of letters, digits and _, such as /joint_states")
    return absolute


def _path_from_file(value: Any, info: pydantic.ValidationInfo) -> Path:
    if isinstance(value, bool) or not isinstance(value, str | int | Path) or "\0" in str(value):
        raise ValueError("should be a path")
    return resolve_path(value, info.context["folder"] if info.context else Path.cwd())


def resolve_path(value: str | int | Path, folder: Path) -> Path:
    """Resolve a path from a file: relative to `folder`, or starting with ~ or package://."""
    if str(value).startswith(PACKAGE_SCHEME):
        package, _, value = str(value).removeprefix(PACKAGE_SCHEME).partition("/")
        try:
            folder = find_package(package, folder)
        except LookupError as error:
            raise ValueError(str(error)) from None
    # These two leave an unknown ~user or a loop of links for the reader to report; pathlib raises.
    return Path(os.path.realpath(folder / os.path.expanduser(str(value))))  # noqa: PTH111


Number = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_refuse_bool)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Count = Annotated[int, Field(ge=0), BeforeValidator(_refuse_bool)]
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, dict | str) else value)
Ordered = AfterValidator(_in_order)
Range = Annotated[tuple[Number, Number], Ordered]
PerJoint = Number | list[Number] | dict[str, Number]
Triple = tuple[Number, Number, Number]
RelativePath = Annotated[Path, BeforeValidator(_path_from_file)]
TopicName = Annotated[str, AfterValidator(_absolute_topic)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]


class Section(pydantic.BaseModel):
    """A YAML mapping that refuses unknown keys. A key that is left empty takes its default."""

    # Built at first use, so that a node does not start by building schemas that it never reads.
    model_config = pydantic.ConfigDict(frozen=True, defer_build=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys_only(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key not in cls.model_fields:
                context = {"key": key, "hint": suggest(key, cls.model_fields)}
                raise PydanticCustomError("unknown_key", "unknown key '{key}'. {hint}", context)
        return {key: value for key, value in data.items() if value is not None}


class FileSchema(Section):
    """The top level of a YAML file, which states the version of its format."""

    format: Literal[1]


FileT = TypeVar("FileT", bound=FileSchema)


def load(path: Path, schema: type[FileT]) -> FileT:
    """Read a YAML file and check it against `schema`. Raises InputError for the first mistake."""
    return validate(read_yaml(path), schema)


def validate(document: YamlDocument, schema: type[FileT], merged: bool = False) -> FileT:
    """Check a document against `schema`. Raises InputError for the first mistake.

    Set `merged` if keys were added to the document after its file was read.
    """
    path = document.path
    if merged:
        without_line = dict.fromkeys(_key_paths(document.data), 0)
        document = replace(document, lines=without_line | document.lines)
    if not isinstance(document.data, dict) or document.data.get("format") is None:
        raise InputError(f"{path}: has no 'format' key. Begin it with the line 'format: {FORMAT}'.")
    if str(document.data["format"]) not in (f"{FORMAT}", f"{FORMAT}.0"):
        raise NewerFormatError(
            f"{document.where(('format',))}: format {reprlib.repr(document.data['format'])} is "
            f"not one that this release reads. Use format {FORMAT}, or upgrade sim2real_ros."
        )
    try:
        data = document.data | {"format": FORMAT}
        return schema.model_validate(data, context={"folder": path.absolute().parent})
    except pydantic.ValidationError as error:
        raise InputError(_explain(document, error.errors())) from None


def save(path: Path, content: FileSchema) -> None:
    """Write a file atomically, leaving out the keys that are None."""
    save_data(path, content.model_dump(mode="json", exclude_none=True))


def save_data(path: Path, data: dict[str, Any]) -> None:
    """Write plain data atomically as YAML, after a `format` key."""
    data = {"format": FORMAT} | data
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, default_flow_style=None)
    write_atomically(path, text.encode())


class _Dumper(yaml.SafeDumper):
    """Quotes every word that our reader, which follows YAML 1.2, would take for a number."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(f"{FLOAT_PATTERN.pattern}$"), None
)


def expand_per_joint(
    value: float | list[float] | dict[str, float],
    joints: Sequence[str],
    where: str,
    default: NDArray[np.float64] | float | None = None,
) -> NDArray[np.float64]:
    """Return one value for each of `joints`, from a number, a list or a mapping by joint name.

    With no `default`, a mapping must name every joint. An InputError starts with `where`.
    """
    if isinstance(value, list):
        if len(value) != len(joints):
            raise InputError(f"{where}: has {len(value)} values. Give {len(joints)}, one a joint.")
        return np.array(value, dtype=float)
    if not isinstance(value, dict):
        return np.full(len(joints), float(value))
    for name in value:
        if name not in joints:
            raise InputError(f"{where}: unknown joint '{name}'. {suggest(name, joints)}")
    if default is None and (missing := [name for name in joints if name not in value]):
        raise InputError(f"{where}: no value for {', '.join(missing)}. Give one for every joint.")
    fallback = np.broadcast_to(0.0 if default is None else default, len(joints))
    return np.array([value.get(name, fallback[i]) for i, name in enumerate(joints)], dtype=float)


def _key_paths(data: Any, location: KeyPath = ()) -> Iterator[KeyPath]:
    if not isinstance(data, dict | list):
        return
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield (*location, key)
        yield from _key_paths(value, (*location, key))


def _explain(document: YamlDocument, errors: list[ErrorDetails]) -> str:
    """Word the first of pydantic's errors with its file, line, key and fix."""
    # A value that may take several forms fails once for each: report the form that got furthest.
    located = [(_location(document, error), error) for error in errors]
    first = located[0][0]
    location = max((path for path, _ in located if path[: len(first)] == first), key=len)
    candidates = [error for path, error in located if path == location]
    error = candidates[0]
    name = ".".join(map(str, location))
    if error["type"] == "unknown_key":
        where = document.where((*location, error["ctx"]["key"]))
        return f"{where}: {f'in {name}, ' if name else ''}{error['msg']}"
    if error["type"] in ("union_tag_invalid", "union_tag_not_found"):
        tag = str(error["ctx"].get("tag", ""))
        known = re.findall(r"\w+", str(error["ctx"].get("expected_tags", "")))
        hint = suggest(tag, known) if known else "Add it."
        return f"{document.where(location)}: {name} needs a known 'kind'. {hint}"
    if error["type"] == "missing":
        absent = error["loc"][-1]
        name = ".".join(map(str, location[:-1])) if location[-1:] == (absent,) else name
        what = f"item {absent + 1}" if isinstance(absent, int) else f"the key '{absent}'"
        return f"{document.where(location)}: {name or 'the file'} lacks {what}. Add it."
    if error["type"] == "value_error" and isinstance(error["input"], dict):
        return f"{document.where(location)}: {name or 'the file'} {error['ctx']['error']}."
    wanted = ", or ".join(dict.fromkeys(map(_requirement, candidates)))
    return f"{document.where(location)}: {name} is {reprlib.repr(error['input'])}, but {wanted}."


def _location(document: YamlDocument, error: ErrorDetails) -> KeyPath:
    """The part of pydantic's path that is in the file, without its labels for union members."""
    location: KeyPath = ()
    for step in error["loc"]:
        if (*location, step) in document.lines:
            location = (*location, step)
    return location


def _requirement(error: ErrorDetails) -> str:
    if error["type"] == "value_error":
        return str(error["ctx"]["error"])
    if error["type"] in ("model_type", "dict_type", "model_attributes_type"):
        return "should be a mapping, such as {key: value}"
    if error["type"] in ("tuple_type", "list_type"):
        return "should be a list, such as [1, 2, 3]"
    if error["type"] in ("float_type", "float_parsing"):
        return "should be a number in SI units, such as 0.02"
    message = error["msg"].removeprefix("Input ").replace("Tuple", "the list")
    return message[0].lower() + message[1:]
