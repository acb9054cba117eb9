"""Attempts at an insertion, one after another in one cell."""

import math

from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.sim.lockstep import RESET_TIMEOUT_S, START_TIMEOUT_S, LockstepRunner
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.insertion.changeover import SEATED_SHARE
from sim2real_ros.tasks.success import Outcome

# Truly seated: the encoders' margin for a height error, once more.
_TRULY_SEATED_SHARE = 2 * SEATED_SHARE - 1


class InsertionRun(LockstepRunner):
    def trial(self, until: float = math.inf) -> Trial | None:
        """Run to the end of the next attempt; None if the clock reaches `until` first."""
        cell = self.robot
        began = cell.time
        patience = RESET_TIMEOUT_S + self.loaded.attempt_seconds
        cell.peg_in_hole.peak_force = 0.0
        if cell.time < until and (refusal := self.start()):
            return self._failure(refusal, began)
        while cell.time < until:
            if (tick := self.step()) and tick.outcome:
                return self._checked(tick.outcome)
            if self.guard.fault:
                return self._failure(self.guard.fault.reason.name, began)
            if cell.time - began > patience:
                return self._failure("no_attempt", began)
        return None

    def _checked(self, outcome: Outcome) -> Trial:
        physics, task = self.robot.peg_in_hole, self.loaded.deployment.insertion
        seated = task is not None and physics.peg_depth() >= _TRULY_SEATED_SHARE * task.depth
        measures = {"peak_force_n": physics.peak_force, "misjudged": outcome.success and not seated}
        return Trial(outcome.success and seated, outcome.seconds, measures)

    def _failure(self, reason: str, began: float) -> Trial:
        """Then do as an operator would: wait for the arm to rest, put it home, start again."""
        cell = self.robot
        trial = Trial(
            False, cell.time - began, {"peak_force_n": cell.peg_in_hole.peak_force}, reason
        )
        self.send_to_guard("stop")
        rested = cell.time + START_TIMEOUT_S
        while cell.time < rested:
            self.step()
        cell.peg_in_hole.place(self.loaded.bundle.servo.home)
        self.flush_journals(after=0)
        self.replace_guard(GuardRuntime(self.loaded))
        while cell.time < rested + 1:
            self.step()
        return trial
