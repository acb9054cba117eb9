"""Produces the tables and the plot of delay compensation in docs/results.md.

.venv/bin/python benchmarks/delay.py FOLDER

FOLDER is as for benchmarks/policies.py.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from delays.control import control_table
from delays.curves import draw_curves
from delays.estimates import estimate_table

_TABLES = {"estimate": estimate_table, "control": control_table}


def main() -> None:
    """Print the chosen tables, and draw the plot."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=[*_TABLES, "picture"])
    parser.add_argument(
        "--picture", type=Path, default=Path(__file__).parents[1] / "docs/delay.png"
    )
    options = parser.parse_args()
    root = options.folder.resolve()
    with ProcessPoolExecutor(2) as pool:
        for name, table in _TABLES.items():
            if options.only in (None, name):
                for line in table(root, pool):
                    print(line, flush=True)
                print()
        if options.only in (None, "picture"):
            draw_curves(root, pool, options.picture)


if __name__ == "__main__":
    main()
