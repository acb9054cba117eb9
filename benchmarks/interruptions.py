"""Kills each writing command, and fills the disk under it, at random moments.

.venv/bin/python benchmarks/interruptions.py

Nothing that was complete may be lost, and the same command must then work. The disk that is filled
is a small tmpfs in a private mount namespace, for which `unshare` must be allowed.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test"))

_COMMANDS = ("import", "train", "learn", "gate", "eval", "identify", "report", "replay", "recorder")
_UNSHARE = ("unshare", "--map-root-user", "--mount")
_DISK_SIZE = "16m"


def main() -> None:
    """Print a row for each command and interruption. Exit with 1 if any trial had a problem."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=_COMMANDS, nargs="+", default=_COMMANDS)
    parser.add_argument("--moments", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--no-fill", action="store_true", help="only kill, and mount nothing")
    parser.add_argument("--unshared", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if not (options.no_fill or options.unshared):
        os.execvp(_UNSHARE[0], [*_UNSHARE, sys.executable, *sys.argv, "--unshared"])
    with tempfile.TemporaryDirectory() as scratch:
        (disk := Path(scratch, "disk")).mkdir()
        os.environ["ROS_HOME"] = str(disk / "work" / "ros")
        if options.no_fill:
            sys.exit(_run(options, disk))
        mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_SIZE}", "tmpfs", disk]
        subprocess.run(mount, check=True)
        try:
            sys.exit(_run(options, disk))
        finally:
            subprocess.run(["umount", "--lazy", disk], check=True)


def _run(options: argparse.Namespace, disk: Path) -> bool:
    """Run the trials, and return whether any had a problem."""
    from interruption.commands import Inputs, make_command
    from interruption.trial import Trials

    inputs, failed = Inputs(disk.with_name("inputs")), False
    print("| Command | Interruption | Passed | Notes |\n|---|---|---|---|")
    for name in options.only:
        trials = Trials(make_command(name, inputs), disk)
        for fill in (False,) if options.no_fill else (False, True):
            rng = random.Random(f"{options.seed} {name} {fill}")
            results = [trials.run(fill, rng, number % 2 == 1) for number in range(options.moments)]
            problems = [result.problem for result in results if result.problem]
            notes = sorted(note for result in results for note in result.notes)
            counts = ", ".join(f"{notes.count(note)} {note}" for note in dict.fromkeys(notes))
            passed = f"{len(results) - len(problems)} of {len(results)}"
            print(
                f"| {name} | {'full disk' if fill else 'kill'} | {passed} | {counts} |", flush=True
            )
            for problem in problems:
                print(f"{name}: {problem}", file=sys.stderr)
            failed |= bool(problems)
    return failed


if __name__ == "__main__":
    main()
