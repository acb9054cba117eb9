"""Working out how many values each array sensor has, from the sizes of the graph's inputs."""

from collections.abc import Callable

from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.layout import Layout
from sim2real_ros.policy.terms.array import ArrayTerm

# Takes the size of each array, and returns how many values each input of the graph then lacks.
# An input whose size the graph leaves open is omitted.
Shortfalls = Callable[[dict[str, int]], dict[str, int]]


def stated_array_sizes(layout: Layout) -> dict[str, int]:
    """Return the size of each array for which a term states one, by its sensor's name."""
    sizes: dict[str, int] = {}
    for term in (term for term in layout.terms if isinstance(term, ArrayTerm)):
        if (size := term.stated_size) and sizes.setdefault(term.source, size) != size:
            raise InputError(f"its terms give the array '{term.source}' two sizes. Give one.")
    return sizes


def find_array_sizes(layout: Layout, shortfalls: Shortfalls) -> dict[str, int]:
    """Return the size of every array that the terms read, or raise InputError.

    A size that no term states is what the other terms leave of an input.
    """
    sizes = stated_array_sizes(layout)
    sources = dict.fromkeys(term.source for term in layout.terms if isinstance(term, ArrayTerm))
    while unknown := [source for source in sources if source not in sizes]:
        found = {}
        for name, lacking in shortfalls(sizes | dict.fromkeys(unknown, 1)).items():
            group = layout.groups[name]
            terms = [
                x for x in group.observations if isinstance(x, ArrayTerm) and x.source in unknown
            ]
            copies = sum(term.history or group.history.length for term in terms)
            has_one_unknown = len({term.source for term in terms}) == 1
            if has_one_unknown and lacking >= 0 and lacking % copies == 0:
                found[terms[0].source] = 1 + lacking // copies
        if not found:
            raise InputError(
                f"the graph's inputs do not show how many values the array '{unknown[0]}' has. "
                "Give its term a size."
            )
        sizes |= found
    return sizes
