"""The one exception that stands for a user's mistake."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Bad input. The message names the file, the cause and the fix; commands exit with 2."""


class NewerFormatError(InputError):
    """A later release stored it. It is not damaged, and must not be replaced."""


class InferenceTimeoutError(Exception):
    """A model that runs in another process did not answer in time."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The closing words of an error about a name that is not among `known`."""
    names = list(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    listing = f"Known: {', '.join(names)}."
    return f"Did you mean '{nearest[0]}'? {listing}" if nearest else listing


def printable(text: str) -> str:
    """A user's text must not steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
