"""Measures recording and replay, for docs/results.md.

.venv/bin/python benchmarks/replay.py FOLDER

FOLDER holds the third-party policies, as for benchmarks/policies.py.
"""

import argparse
import tempfile
from pathlib import Path

from replays.exact import go1, insertion, recurrent
from replays.kills import kills
from replays.load import load
from replays.speed import speed

_PARTS = {part.__name__: part for part in (go1, recurrent, insertion, kills, load, speed)}


def main() -> None:
    """Run the chosen parts, and print their results."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=_PARTS, nargs="+", default=list(_PARTS))
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as scratch:
            for line in _PARTS[name](options.folder.resolve(), Path(scratch)):
                print(line, flush=True)


if __name__ == "__main__":
    main()
