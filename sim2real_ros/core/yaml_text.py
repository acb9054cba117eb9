"""Reading YAML as plain data, with the line of every key and limits on its size.

Scalars follow YAML 1.2, so `1e-3` is a number and `off` is a word that the schema interprets.
"""

import codecs
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sim2real_ros.core.disk import MIB, read_bytes
from sim2real_ros.core.errors import InputError

MAX_BYTES = MIB
MAX_DEPTH = 32
MAX_VALUES = 100_000

KeyPath = tuple[str | int, ...]

_INTEGER = re.compile(r"[-+]?[0-9]{1,18}")
FLOAT_PATTERN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_KEYWORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_CORE_TAG = "tag:yaml.org,2002:"
_SLICE_TAG = _CORE_TAG + "python/object/apply:builtins.slice"
_PLAIN_TAGS = {_CORE_TAG + name for name in ("map", "seq", "str", "int", "float", "bool", "null")}


@dataclass
class YamlDocument:
    """A YAML file's data, and the line (from 1) of each key or list item, by its path."""

    path: Path
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def where(self, location: KeyPath) -> str:
        """Return `file:line` of a key, or of its nearest parent that the file holds."""
        while location and not self.lines.get(location):
            location = location[:-1]
        return f"{self.path}:{self.lines[location]}" if location else str(self.path)


def read_yaml(path: Path, exported: bool = False) -> YamlDocument:
    """Read a YAML file, or raise an InputError that names the line.

    A file that a trainer `exported` may carry Python tags. Their content is read as plain data.
    """
    text = _decode(path, read_bytes(path, MAX_BYTES))
    document = YamlDocument(path)
    try:
        _refuse_deep_nesting(path, text)
        root = yaml.compose(text, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        cause = " ".join(filter(None, [error.context, error.problem]))
        raise InputError(
            f"{path}:{line}: not valid YAML ({cause}). Check the brackets and quotes there, "
            "and indent with spaces."
        ) from None
    except yaml.YAMLError:
        raise InputError(f"{path}: holds control characters. Save it as UTF-8 text.") from None
    if root is not None:
        document.data = _Converter(document, exported).convert(root, ())
    return document


def _decode(path: Path, content: bytes) -> str:
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
    # Text that is pasted from a web page brings no-break spaces.
    text = text.replace("\xa0", " ")
    # Editors leave tabs at line ends and before comments, where PyYAML alone refuses them.
    return re.sub(r"\t[ \t]*(?=#|\r?$)", " ", text, flags=re.MULTILINE)


def _refuse_deep_nesting(path: Path, text: str) -> None:
    """Composing recurses, so the depth is measured first, on the flat stream of events."""
    depth = 0
    for event in yaml.parse(text, Loader=yaml.BaseLoader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise InputError(f"{path}: nested deeper than the limit of {MAX_DEPTH}. Flatten it.")


class _Converter:
    """Turns PyYAML's nodes into plain values, and notes their lines in the document."""

    def __init__(self, document: YamlDocument, exported: bool) -> None:
        self._document = document
        self._exported = exported
        self._values = 0

    def convert(self, node: yaml.Node, location: KeyPath, depth: int = 0) -> Any:
        self._values += 1
        if self._values > MAX_VALUES or depth > MAX_DEPTH:
            raise self._error(
                node,
                f"the file expands past the limit of {MAX_VALUES} values or {MAX_DEPTH} levels. "
                "Remove aliases that repeat or contain themselves.",
            )
        if node.tag not in _PLAIN_TAGS and not self._exported:
            raise self._error(node, f"the tag '{node.tag}' is not allowed. Write a plain value.")
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            items = [self._child(n, n, (*location, i), depth) for i, n in enumerate(node.value)]
            return slice(*[*items, None][:3]) if node.tag == _SLICE_TAG else items
        return self._mapping(node, location, depth)

    def _child(self, named_at: yaml.Node, node: yaml.Node, location: KeyPath, depth: int) -> Any:
        self._document.lines[location] = named_at.start_mark.line + 1
        return self.convert(node, location, depth + 1)

    def _mapping(self, node: yaml.Node, location: KeyPath, depth: int) -> dict[str, Any]:
        stated: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(key, "a key must be a name, not a list or a mapping.")
            if key.value in stated:
                raise self._error(key, f"'{key.value}' is given twice. Keep one.")
            if key.value != "<<":
                stated[key.value] = self._child(key, value, (*location, key.value), depth)
                continue
            for source in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                if not isinstance(source, yaml.MappingNode):
                    raise self._error(key, "'<<' merges mappings only. Point it at one.")
                merged = self.convert(source, location, depth + 1) | merged
        return merged | stated

    def _error(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{self._document.path}:{node.start_mark.line + 1}: {problem}")


def _scalar(text: str) -> Any:
    if text.lower() in _KEYWORDS:
        return _KEYWORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if FLOAT_PATTERN.fullmatch(text) else text
