"""Mutates safety/ with mutmut, and fails if a survivor has no explanation in survivors.yaml.

./run mutate
"""

import argparse
import ast
import difflib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[1]
SETTINGS = """
[tool.mutmut]
source_paths = ["sim2real_ros"]
only_mutate = ["sim2real_ros/safety/*"]
also_copy = ["config", "docs"]
pytest_add_cli_args_test_selection = ["test/safety", "-k", "not no_floats"]
"""
# pytest's status when its tests pass, and mutmut's when no test reaches the mutant or none ran.
_SURVIVED = (0, 5, 33, None)


def mutate(folder: Path) -> None:
    for name in ("sim2real_ros", "test", "config", "docs"):
        shutil.copytree(ROOT / name, folder / name, dirs_exist_ok=True)
    (folder / "pyproject.toml").write_text((ROOT / "pyproject.toml").read_text() + SETTINGS)
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [sys.executable, "-m", "mutmut", "run"]
    subprocess.run(command, cwd=folder, env=environment, stdout=sys.stderr, check=True)


def outcomes(folder: Path) -> Iterator[str | None]:
    """None for each mutant that was killed; for a survivor, its file and what was changed."""
    for record in sorted(folder.glob("mutants/sim2real_ros/safety/*.py.meta")):
        source = record.with_suffix("")
        bodies = {
            node.name: [ast.unparse(node.args), *ast.unparse(node.body).splitlines()]
            for node in ast.walk(ast.parse(source.read_text()))
            if isinstance(node, ast.FunctionDef)
        }
        for key, status in json.loads(record.read_text())["exit_code_by_key"].items():
            name = key.rpartition(".")[2]
            original = bodies[f"{name.rpartition('_')[0]}_orig"]
            changed = [
                line[2:].strip() for line in difflib.ndiff(original, bodies[name]) if line[0] == "+"
            ]
            yield f"{source.stem}: {' '.join(changed)}" if status in _SURVIVED else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="work in this folder, and leave it there")
    keep = parser.parse_args().keep
    with tempfile.TemporaryDirectory() as scratch:
        mutate(keep or Path(scratch))
        results = list(outcomes(keep or Path(scratch)))
    groups = yaml.safe_load(Path(__file__).with_name("survivors.yaml").read_text())
    explained = {line for group in groups for line in group["mutants"].splitlines()}
    survivors = [each for each in results if each]
    unexplained = [each for each in survivors if each not in explained]
    for line in unexplained:
        print(f"unexplained: {line}")
    for line in sorted(explained - set(survivors)):
        print(f"no longer survives: {line}")
    print(f"{len(results)} mutants, {len(survivors)} survivors, {len(unexplained)} unexplained.")
    sys.exit(bool(unexplained) or not results)


if __name__ == "__main__":
    main()
