"""Runs `sim2real learn` and `eval`, and caches the results on disk so that a run can resume."""

import json
import shutil
import subprocess
import sys
import threading
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from sim2real_ros.core.disk import sha256, write_atomically

Result = dict[str, Any]
TRIALS = 200


@dataclass(frozen=True)
class Learned:
    """The residual folder that `learn` wrote, and its JSON summary."""

    folder: Path
    summary: Result


@dataclass
class Jobs:
    """Runs commands below `folder`: as many at once as `slots` allows, and none twice."""

    folder: Path
    slots: threading.Semaphore
    _locks: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))

    def learn(
        self, deployment: Result, site: Result, learner: str, minutes: float, seed: int
    ) -> Learned:
        """Run `sim2real learn` on a deployment and a site, given as their keys."""
        options = ["--learner", learner, "--minutes", minutes, "--seed", seed]
        folder, summary = self._run("learn", deployment, site, options)
        return Learned(folder / "residual", summary)

    def trials(self, deployment: Result, site: Result, method: str | Learned, seed: int) -> Result:
        """Run `sim2real eval`. A residual with no live weights shares the baseline's result."""
        if isinstance(method, Learned) and not method.summary["live"]:
            task = deployment["task"]
            method = (
                "search" if task["kind"] == "insertion" and task.get("search", True) else "none"
            )
        residual = method if isinstance(method, str) else method.folder
        options = ["--residual", residual, "--episodes", TRIALS, "--seed", seed]
        return self._run("eval", deployment, site, options)[1]

    def _run(
        self, command: str, deployment: Result, site: Result, options: list[Any]
    ) -> tuple[Path, Result]:
        name = sha256(json.dumps([deployment, site, options], default=str).encode())[:12]
        folder = self.folder / f"{command}-{name}"
        with self._locks[name]:
            if not (folder / "result.json").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                for file, content in (("deployment.yaml", deployment), ("site.yaml", site)):
                    (folder / file).write_text(yaml.safe_dump({"format": 1} | content))
                output = ["-o", "residual"] * (command == "learn")
                line = [command, "deployment.yaml", "--site", "site.yaml", *options, *output]
                with self.slots:
                    result = run_sim2real(line, folder)
                write_atomically(folder / "result.json", json.dumps(result).encode())
        return folder, json.loads((folder / "result.json").read_text())


def run_sim2real(arguments: list[Any], folder: Path) -> Result:
    """Run a command in that folder, and return its JSON. Exits if the command fails."""
    line = [sys.executable, "-m", "sim2real_ros.cli.main", *map(str, arguments), "--json"]
    done = subprocess.run(line, cwd=folder, capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(f"{folder}: {done.stderr.decode()[-2000:]}")
    return json.loads(done.stdout)
