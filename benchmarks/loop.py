"""Prints the tables of `identify`, `report` and `gate` in docs/results.md.

.venv/bin/python benchmarks/loop.py GO1_FOLDER

The folder has the policy.onnx and robot.xml of config/policies/playground_go1.yaml. The same
command resumes an interrupted run.
"""

import argparse
from pathlib import Path

from loops import fits, fleet, gates, predictions

_PARTS = {"fits": fits, "predictions": predictions, "gates": gates, "fleet": fleet}


def main() -> None:
    """Run every part, or the one that `--only` names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--output", type=Path, default=Path("runs/loop"))
    parser.add_argument("--only", choices=_PARTS)
    options = parser.parse_args()
    for name, part in _PARTS.items():
        if options.only in (None, name):
            part.run(options.folder.resolve(), options.output.resolve() / name)


if __name__ == "__main__":
    main()
