"""Runs a command in a forked process, interrupts it, checks what it left, and runs it again."""

import contextlib
import json
import os
import random
import resource
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from interruption.commands import Command
from sim2real_ros.core.errors import InputError

# The audit events that change a folder. A file that is opened for writing counts too.
_WRITE_EVENTS = ("os.rename", "os.mkdir", "os.remove", "os.rmdir")
# What a filled disk has left, in bytes.
_SPARE_BYTES = (0, 0, 4096, 16384, 65536)
_REFUSED = 2
# A command that takes longer is in an endless loop.
_MAX_CPU_SECONDS = 20


@dataclass
class Result:
    """One trial: what went wrong, if anything, and `notes` on outcomes that are allowed."""

    problem: str | None = None
    notes: list[str] = field(default_factory=list)


class Trials:
    """Interrupts one command, which works in a folder on `disk`, after one undisturbed run."""

    def __init__(self, command: Command, disk: Path) -> None:
        self._command, self._folder, self._filler = command, disk / "work", disk / "filler"
        self._log, self._note = disk.with_name("log"), disk.with_name("note.json")
        self._reset()
        # Here and not in a fork, so that no trial has to import anything.
        command.run_quietly()
        self._reset()
        assert self._fork(self._measure) == 0, self._log.read_text()
        self._writes, self._seconds = json.loads(self._note.read_text())
        self._whole = command.complete(self._folder)

    def run(self, fill: bool, rng: random.Random, by_clock: bool) -> Result:
        """Interrupt at a random time, or else just before a random change on the disk.

        Most of the time is spent computing, so the clock alone would seldom meet a write.
        """
        result = Result()
        # A run may be quicker than the measured one, and end before its moment.
        while True:
            self._reset()
            before, spare = self._command.complete(self._folder), rng.choice(_SPARE_BYTES)
            moment = rng.uniform(1e-4, self._seconds) if by_clock else rng.randrange(self._writes)
            status = self._fork(lambda: self._interrupted(moment, spare if fill else None))  # noqa: B023
            if self._note.exists():
                break
            assert status == 0, self._log.read_text()
            self._seconds = moment if by_clock else self._seconds
        try:
            self._check(fill, status, before | set(json.loads(self._note.read_text())), result)
        except (AssertionError, InputError) as error:
            when = f"after {moment:.3f} s" if by_clock else f"at write {moment}"
            result.problem = f"{f'left {spare} bytes' if fill else 'killed'} {when}: {error}"
        return result

    def _check(self, fill: bool, status: int, complete: set[str], result: Result) -> None:
        command, output = self._command, self._log.read_text()
        self._filler.unlink(missing_ok=True)
        assert "Traceback" not in output, output
        if fill:
            said_why = status == _REFUSED and ("disk is full" in output or "No space" in output)
            assert status == 0 or said_why, f"ended with {status}: {output}"
            result.notes += command.check_after_full_disk(self._folder, status)
        left = command.complete(self._folder)
        if gave_way := command.gave_way(complete - left) if fill else set():
            result.notes.append("where an old bag made room for the incident")
        complete -= gave_way
        assert not command.lost(complete, left), f"lost {sorted(complete - left)[:3]}"
        if command.is_repeatable:
            assert left <= self._whole | complete, f"left a part: {sorted(left - self._whole)[:3]}"
        finished = command.is_finished(self._folder, self._whole)
        status, output = self._fork(command.run), self._log.read_text()
        if finished and status == _REFUSED and "not empty" in output:
            result.notes.append("had finished, and kept that result")
        else:
            assert status == 0, f"the same command then ended with {status}: {output}"
        assert not command.lost(left, command.complete(self._folder)), "the same command lost data"
        assert command.is_finished(self._folder, self._whole), "the result is not whole"

    def _reset(self) -> None:
        os.chdir(self._folder.parent)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._filler.unlink(missing_ok=True)
        self._note.unlink(missing_ok=True)
        self._folder.mkdir()
        os.chdir(self._folder)
        (self._folder / "notes.txt").write_text("a user's own file")
        self._command.prepare(self._folder)

    def _fork(self, work: Callable[[], int]) -> int:
        """Do some work in a new process group, with its output in the log. Return its status."""
        sys.stdout.flush()
        if child := os.fork():
            return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        status = 1
        try:
            os.setpgid(0, 0)
            resource.setrlimit(resource.RLIMIT_CPU, (_MAX_CPU_SECONDS, _MAX_CPU_SECONDS))
            with self._log.open("w") as log:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
            status = work()
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            os._exit(status)

    def _measure(self) -> int:
        writes, began = [], time.monotonic()
        _before_each_write(lambda: writes.append(None))
        status = self._command.run()
        self._note.write_text(json.dumps([len(writes), time.monotonic() - began]))
        return status

    def _interrupted(self, moment: float, spare: int | None) -> int:
        """Run until a time (a float, in s) or a write (an int). Then fill the disk, or else die."""
        writes = iter(range(sys.maxsize))

        def interrupt(*_: object) -> None:
            self._note.write_text(json.dumps(list(self._command.complete(self._folder))))
            if spare is None:
                os.killpg(0, signal.SIGKILL)
            with self._filler.open("wb") as filler, contextlib.suppress(OSError):
                os.posix_fallocate(filler.fileno(), 0, shutil.disk_usage(".").free - spare)

        if isinstance(moment, float):
            signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, moment)
        else:
            _before_each_write(lambda: next(writes) == moment and interrupt())
        return self._command.run()


def _before_each_write(call: Callable[[], object]) -> None:
    process = os.getpid()

    def on_event(event: str, arguments: tuple) -> None:
        opens_to_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (opens_to_write or event in _WRITE_EVENTS) and os.getpid() == process:
            call()

    sys.addaudithook(on_event)
