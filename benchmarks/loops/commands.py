"""Writes deployments, runs `sim2real` commands and caches their results, and prints tables."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from campaign import robots

Keys = dict[str, Any]


def write(path: Path, keys: Keys) -> Path:
    """Write a format 1 YAML file, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return robots.write(path, {"format": 1} | keys)


def go1(source: Path, folder: Path, seconds: float) -> Keys:
    """Import the Go1 policy into `folder`. Return a deployment that walks for `seconds`."""
    shutil.rmtree(folder / "bundle", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    return robots.go1(source, folder) | {"task": {"kind": "walk", "seconds": seconds}}


def sim2real(folder: Path, name: str, *arguments: Any) -> Keys:
    """Run a command in `folder`, unless its result is cached there under `name`.

    Return its JSON, with `wall_s` and the exit `status`. A stale output called `name` is deleted.
    """
    cache = folder / f"{name}.result"
    if not cache.exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(folder / name, ignore_errors=True)
        command = [sys.executable, "-m", "sim2real_ros.cli.main", *map(str, arguments), "--json"]
        began = time.monotonic()
        process = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if not process.stdout:
            raise SystemExit(f"{folder}: {process.stderr[-2000:]}")
        extras = {"wall_s": time.monotonic() - began, "status": process.returncode}
        cache.write_text(json.dumps(json.loads(process.stdout) | extras))
    return json.loads(cache.read_text())


def print_table(headings: tuple[str, ...], rows: list[list[str]]) -> None:
    """Print a Markdown table."""
    print(f"\n| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
