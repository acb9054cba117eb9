"""Runs the stages of `sim2real demo` in lock-step, on robot time, with a learner that keeps up.

    PYTHONPATH=test:benchmarks .venv/bin/python -m learners.demo 1 2 3

It prints each stage and verdict, and exits with 1 if a last stage succeeds under 90% of the time.
"""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sim2real_ros.cli.demo import LAST_ATTEMPT_SECONDS, run_stages
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.packages import shipped_config
from sim2real_ros.learning.manager import LearnerManager
from sim2real_ros.runtime.events import SettingsChanged
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.sim.lockstep import LockstepRunner
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import load_site
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tools.demo import DemoError, Stage

_START_SECONDS = 15.0  # that the live demo spends on starting its nodes
_MIN_SUCCESS_RATE = 0.9


class LockstepDemo:
    """Has the interface of `Demo`, with a lock-step runner and a learner in place of the graph."""

    def __init__(self, seed: int, folder: Path) -> None:
        loaded = load_deployment(shipped_config("insertion.yaml"))
        site = load_site(shipped_config("sites/hard.yaml"), loaded.model.joints)
        self._run = LockstepRunner(loaded, site, SeedPurpose.LEARNING.seed(seed), True)
        self._run.on_tick = self._train
        self._learners = LearnerManager(folder / "checkpoints", lambda _: folder, seed)
        self._seconds = 0.0
        self.residual_version = 0

    def run_stage(
        self, stage: Stage, deadline: float, report: Callable[[list[Trial], float], None]
    ) -> list[Trial]:
        """Apply a stage's settings and return its trials. `deadline` is a robot time, in s."""
        settings = {"mode": stage.mode, "search": stage.search, "scale": stage.scale}
        self._run.send_to_policy(SettingsChanged(settings))
        end = min(self._seconds + stage.seconds, deadline)
        trials: list[Trial] = []
        while len(trials) < stage.trials and self._seconds < end:
            if (stage.until_promoted and self.residual_version) or not (trial := self._run.trial()):
                break
            trials.append(trial)
        outcomes = "".join("+" if trial.success else "-" for trial in trials)
        print(f"{self._seconds:4.0f} s: {stage.name}: {outcomes}", flush=True)
        return trials

    def _train(self, tick: TickResult) -> None:
        for experience in tick.experience:
            if candidate := self._learners.on_experience(experience):
                self._run.offer_weights(candidate)
        self._learners.advance(self._run.robot.time - self._seconds)
        while self._learners.run_due_updates():
            pass
        self._seconds, self.residual_version = self._run.robot.time, tick.residual_version
        if tick.residual_message:
            print(f"{self._seconds:4.0f} s: {tick.residual_message}", flush=True)


def run_demo(seed: int) -> list[Trial]:
    """Return the trials of the last stage; none if no weights were promoted in time."""
    with tempfile.TemporaryDirectory() as folder:
        session: Any = LockstepDemo(seed, Path(folder))
        try:
            return run_stages(session, LAST_ATTEMPT_SECONDS - _START_SECONDS)["residual"]
        except DemoError:
            return []


def main() -> None:
    """Run the demo with each seed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="+")
    missed = False
    for seed in parser.parse_args().seeds:
        trials = run_demo(seed)
        successes = sum(trial.success for trial in trials)
        print(f"seed {seed}: {successes} of {len(trials)} with the residual", flush=True)
        missed |= not trials or successes < _MIN_SUCCESS_RATE * len(trials)
    raise SystemExit(int(missed))


if __name__ == "__main__":
    main()
