"""XML within stated limits."""

import re
from pathlib import Path
from xml.etree import ElementTree

from sim2real_ros.core.disk import MIB, read_bytes
from sim2real_ros.core.errors import InputError

MAX_BYTES = 16 * MIB
MAX_DEPTH = 100


class _BoundedTreeBuilder(ElementTree.TreeBuilder):
    depth = 0

    def start(self, tag: str, attrs: dict[str, str], /) -> ElementTree.Element:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise ElementTree.ParseError(f"nested deeper than the limit of {MAX_DEPTH}")
        return super().start(tag, attrs)

    def end(self, tag: str, /) -> ElementTree.Element:
        self.depth -= 1
        return super().end(tag)

    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ElementTree.ParseError("a DOCTYPE is not allowed")


def parse_xml(content: bytes, path: Path) -> ElementTree.Element:
    """`path` is the file that an error should name."""
    parser = ElementTree.XMLParser(target=_BoundedTreeBuilder())
    try:
        return ElementTree.fromstring(content.lstrip(), parser)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not usable XML ({error}). Mend the file.") from None


def read_mjcf_tree(
    path: Path, top: Path, homes: dict[ElementTree.Element, Path]
) -> ElementTree.Element:
    """An MJCF file as one tree. `homes` is given the folder of the file that each part is in."""
    # MuJoCo takes comments with -- in them, which XML forbids.
    tree = parse_xml(
        re.sub(rb"<!--.*?(-->|\Z)", b"", read_bytes(path, MAX_BYTES), flags=re.S), path
    )
    for parent in list(tree.iter()):
        if parent.tag != "include":
            homes[parent] = path.parent
        for include in parent.findall("include"):
            name = include.get("file", "")
            found = top / name if (top / name).is_file() else path.parent / name
            place = list(parent).index(include)
            parent[place : place + 1] = read_mjcf_tree(found, top, homes)
    return tree
