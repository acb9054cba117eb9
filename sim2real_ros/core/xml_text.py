"""Parsing XML with limits on its size and depth, and with no DOCTYPE."""

import re
from pathlib import Path
from xml.etree import ElementTree

from sim2real_ros.core.disk import MIB, read_bytes
from sim2real_ros.core.errors import InputError

MAX_BYTES = 16 * MIB
MAX_DEPTH = 100
MAX_INCLUDE_DEPTH = 10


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
    """Return the root element of `content`, or raise an InputError that names `path`."""
    parser = ElementTree.XMLParser(target=_BoundedTreeBuilder())
    try:
        return ElementTree.fromstring(content.lstrip(), parser)
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not usable XML ({error}). Fix the file.") from None


def read_mjcf_tree(
    path: Path, top: Path, source_folders: dict[ElementTree.Element, Path], depth: int = 0
) -> ElementTree.Element:
    """Read an MJCF file as one tree, with its includes expanded.

    Args:
        path: The file.
        top: The main file's folder, in which an included file is looked for first.
        source_folders: Is filled with the folder of the file that each element comes from.
        depth: How many files include this one in turn.
    """
    if depth > MAX_INCLUDE_DEPTH:
        raise InputError(
            f"{path}: includes itself, or is nested over {MAX_INCLUDE_DEPTH} files deep. Fix that."
        )
    # MuJoCo accepts comments with -- in them, which XML forbids.
    content = re.sub(rb"<!--.*?(-->|\Z)", b"", read_bytes(path, MAX_BYTES), flags=re.S)
    tree = parse_xml(content, path)
    for parent in list(tree.iter()):
        if parent.tag != "include":
            source_folders[parent] = path.parent
        for include in parent.findall("include"):
            name = include.get("file", "")
            included = top / name if (top / name).is_file() else path.parent / name
            index = list(parent).index(include)
            parent[index : index + 1] = read_mjcf_tree(included, top, source_folders, depth + 1)
    return tree
