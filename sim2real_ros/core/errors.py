"""The package's exceptions, and helpers for wording their messages."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input. The message names the file, the cause and the fix; commands exit with 2."""


class NewerFormatError(InputError):
    """A file is in a later release's format. It is not damaged, and must not be replaced."""


class InferenceTimeoutError(Exception):
    """A model that runs in another process did not answer in time."""


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the end of an error about an unknown `name`: the nearest and all `known` names."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    listing = f"Known: {', '.join(names)}."
    return f"Did you mean '{nearest[0]}'? {listing}" if nearest else listing


def printable(text: str) -> str:
    """Escape the control characters in text from outside, so that it is safe on a terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
