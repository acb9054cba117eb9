"""Runs test/safety on each mutant of safety/. A survivor needs its reason in survivors.yaml.

./run mutate [PATTERN]

Each mutant is a fork of one loaded test run, which saves most of the time, and lets it
change constants and properties too. It runs only the tests that reach its change.
"""

import gc
import importlib
import multiprocessing
import os
import pkgutil
import re
import signal
import sys
import time
from pathlib import Path

import coverage
import pytest
import yaml
from _pytest.runner import runtestprotocol
from mutants import Mutant, mutants

from sim2real_ros import safety

HERE = Path(__file__).resolve().parent
_MAX_CPU_SECONDS = 40  # a mutant that needs this much processor time is in an endless loop
_pending: list[Mutant] = []
_tests: list[pytest.Item] = []
# The ids of the tests that run each line, by the file's path and the line's number.
_tests_by_line: dict[str, dict[int, list[str]]] = {}


def passes(test: pytest.Item) -> bool:
    """Run one test, and return whether it passed."""
    return not any(report.failed for report in runtestprotocol(test, log=False, nextitem=None))


def reaching_tests(mutant: Mutant) -> set[str]:
    """Return the ids of the tests that could notice a mutant."""
    by_line = _tests_by_line.get(mutant.module.__file__, {})
    reaching = {test for line in mutant.lines for test in by_line.get(line, ())}
    return reaching or {test.nodeid for test in _tests}


def survives(index: int) -> bool:
    """Return whether every test passes with this pending mutant applied, in a forked process.

    The test that kills a mutant is moved to the front, since it is likely to kill the next one too.
    """
    killer, writer = os.pipe()
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.setitimer(signal.ITIMER_PROF, _MAX_CPU_SECONDS)
            _pending[index].apply()
            reaching = reaching_tests(_pending[index])
            selected = (pair for pair in enumerate(_tests) if pair[1].nodeid in reaching)
            failed = next((place for place, test in selected if not passes(test)), None)
            os.write(writer, str(failed or 0).encode())
            status = failed is not None
        finally:
            os._exit(status)
    os.close(writer)
    _tests.insert(0, _tests.pop(int(os.read(killer, 16) or 0)))
    os.close(killer)
    return os.waitpid(child, 0)[1] == 0


class MutationPlugin:
    """A pytest plug-in that takes over once the tests are collected."""

    survivors: list[str] | None = None

    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        """Time the tests with no mutant, then run them on each mutant, quickest first."""
        seconds = {}
        tracer = coverage.Coverage(None, config_file=False, include=f"{safety.__path__[0]}/*")
        tracer.start()
        for test in session.items:
            tracer.switch_context(test.nodeid)
            began = time.process_time()
            if not passes(test):
                pytest.exit(f"{test.nodeid} fails with no mutant")
            seconds[test] = time.process_time() - began
        tracer.stop()
        data = tracer.get_data()
        _tests_by_line.update({x: data.contexts_by_lineno(x) for x in data.measured_files()})
        _tests.extend(sorted(seconds, key=seconds.get))
        gc.freeze()  # or a collection in each fork would copy all the memory
        with multiprocessing.get_context("fork").Pool() as pool:
            verdicts = []
            for verdict in pool.imap(survives, range(len(_pending)), chunksize=10):
                if verdict:
                    print(f"survives: {_pending[len(verdicts)].label}", flush=True)
                verdicts.append(verdict)
                if len(verdicts) % 100 == 0:
                    print(f"{len(verdicts)} of {len(_pending)}", file=sys.__stderr__, flush=True)
        self.survivors = [m.label for m, alive in zip(_pending, verdicts, strict=True) if alive]
        return True


def main() -> None:
    """Test the mutants whose labels match the pattern, and compare with survivors.yaml."""
    pattern = sys.argv[1] if sys.argv[1:] else ""
    for module in pkgutil.iter_modules(safety.__path__, f"{safety.__name__}."):
        found = mutants(importlib.import_module(module.name))
        _pending.extend(mutant for mutant in found if re.search(pattern, mutant.label))
    # The property test is left out: the others must kill each mutant by an example.
    tests, plugin = str(HERE.parents[1] / "test" / "safety"), MutationPlugin()
    pytest.main([tests, "-qs", "--tb=no", "-k", "not no_floats"], [plugin])
    if plugin.survivors is None:
        sys.exit(1)
    groups = yaml.safe_load((HERE / "survivors.yaml").read_text())
    explained = {line for group in groups for line in group["mutants"].splitlines()}
    unexplained = [label for label in plugin.survivors if label not in explained]
    outdated = [line for line in explained - set(plugin.survivors) if re.search(pattern, line)]
    print(*(f"unexplained: {label}" for label in unexplained), sep="\n")
    print(*(f"no longer survives: {label}" for label in sorted(outdated)), sep="\n")
    counts = len(_pending), len(plugin.survivors), len(unexplained)
    print("{} mutants, {} survivors, {} unexplained.".format(*counts))
    sys.exit(bool(unexplained or outdated))


if __name__ == "__main__":
    main()
