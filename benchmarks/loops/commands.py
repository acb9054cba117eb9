"""The robots, and running `sim2real` on them. Results are kept on disk, so a break loses little."""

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
    path.parent.mkdir(parents=True, exist_ok=True)
    return robots.write(path, {"format": 1} | keys)


def go1(source: Path, folder: Path, seconds: float) -> Keys:
    shutil.rmtree(folder / "bundle", ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    return robots.go1(source, folder) | {"task": {"kind": "walk", "seconds": seconds}}


def sim2real(folder: Path, name: str, *arguments: Any) -> Keys:
    """Its JSON, with the `wall_s` and `status` of the run. An output is to be called `name`."""
    kept = folder / f"{name}.result"
    if not kept.exists():
        folder.mkdir(parents=True, exist_ok=True)
        shutil.rmtree(folder / name, ignore_errors=True)
        line = [sys.executable, "-m", "sim2real_ros.cli.main", *map(str, arguments), "--json"]
        began = time.monotonic()
        done = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False)
        if not done.stdout:
            raise SystemExit(f"{folder}: {done.stderr[-2000:]}")
        extras = {"wall_s": time.monotonic() - began, "status": done.returncode}
        kept.write_text(json.dumps(json.loads(done.stdout) | extras))
    return json.loads(kept.read_text())


def print_rows(heads: tuple[str, ...], rows: list[list[str]]) -> None:
    print(f"\n| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
