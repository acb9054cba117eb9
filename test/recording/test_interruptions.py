"""A short run of benchmarks/interruptions.py: commands that are killed, or find the disk full."""

import subprocess
import sys

import pytest
from helpers import ROOT


def test_an_interrupted_command_loses_nothing_and_then_works():
    can_mount = subprocess.run("unshare --map-root-user --mount true", shell=True).returncode == 0
    commands = ["import", "replay", "recorder"]
    line = [sys.executable, ROOT / "benchmarks" / "interruptions.py", "--moments", "2"]
    line += ["--only", *commands, *([] if can_mount else ["--no-fill"])]
    result = subprocess.run(line, capture_output=True, text=True, timeout=280)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("| 2 of 2 |") == len(commands) * (1 + can_mount)
    if not can_mount:
        pytest.skip("only kills were tried: a full disk needs a private mount namespace")
