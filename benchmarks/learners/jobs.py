"""Running `sim2real learn` and `eval`. Results are kept on disk, so a break loses little."""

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
    folder: Path
    summary: Result


@dataclass
class Jobs:
    """At most as many commands run at once as `slots` allows, and none of them twice."""

    folder: Path
    slots: threading.Semaphore
    _locks: dict[str, threading.Lock] = field(default_factory=lambda: defaultdict(threading.Lock))

    def learn(
        self, deployment: Result, site: Result, learner: str, minutes: float, seed: int
    ) -> Learned:
        options = ["--learner", learner, "--minutes", minutes, "--seed", seed]
        folder, summary = self._run("learn", deployment, site, options)
        return Learned(folder / "residual", summary)

    def trials(self, deployment: Result, site: Result, method: str | Learned, seed: int) -> Result:
        """With nothing live, the trials are by construction those of the policy alone."""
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
                    write_atomically(folder / "result.json", _sim2real(line, folder))
        return folder, json.loads((folder / "result.json").read_text())


def _sim2real(arguments: list[Any], folder: Path) -> bytes:
    line = [sys.executable, "-m", "sim2real_ros.cli.main", *map(str, arguments), "--json"]
    done = subprocess.run(line, cwd=folder, capture_output=True, check=False)
    if done.returncode:
        raise SystemExit(f"{folder}: {done.stderr.decode()[-2000:]}")
    return done.stdout
