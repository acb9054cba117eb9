"""The cell, the policy's tick and the guard on one simulated clock, with no ROS between them."""

from collections.abc import Callable

import numpy as np

from sim2real_ros.analysis.statistics import Trial
from sim2real_ros.control.insertion import SEATED_SHARE, Outcome
from sim2real_ros.control.setup import Setup
from sim2real_ros.control.tick import PolicyLoop, Tick
from sim2real_ros.errors import InputError
from sim2real_ros.robot.signals import JointSample, JointTargets, Signal, Wrench
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.machine import State
from sim2real_ros.sim.cell import Cell
from sim2real_ros.sim.site import Site

# A trial fails if the guard has refused to start for this long, or no attempt has ended.
_START_PATIENCE = 3.0
_CHANGEOVER_PATIENCE = 30.0
# Truly seated: the encoders' margin for a height error, once more.
_TRULY_SEATED_SHARE = 2 * SEATED_SHARE - 1


class Lockstep:
    def __init__(
        self, setup: Setup, site: Site, seed: np.random.SeedSequence, with_camera: bool
    ) -> None:
        self._setup = setup
        self.cell = Cell(setup, site, seed, with_camera)
        self.policy = PolicyLoop(setup)
        self.guard = Guard(setup.limits, setup.model)
        self.on_tick: Callable[[Tick], None] = lambda tick: None

    def step(self) -> Outcome | None:
        """One physics step, and whatever the runtime does in answer to it."""
        outcome = None
        signals = self.cell.step()
        now = self.cell.time
        # No process can die here, so the watchdog's only part is to be heard.
        self.guard.monitor.hear_watchdog(now)
        for signal in signals:
            if tick := self._deliver(signal, now):
                outcome = tick.outcome
        if not signals:
            self._send(self.guard.poll(now))
        return outcome

    def trial(self, until: float = np.inf) -> Trial | None:
        """Run to the end of the next attempt; None if the clock reaches `until` first."""
        cell, guard, task = self.cell, self.guard, self._setup.deployment.task
        began = cell.time
        patience = _CHANGEOVER_PATIENCE + (task.seconds if task else 0)
        cell.physics.peak_force = 0.0
        while cell.time < until:
            if guard.state is State.STOPPED:
                guard.enable(cell.time)
            if outcome := self.step():
                return self._checked(outcome)
            if guard.fault:
                return self._failure(guard.fault.reason.name, began)
            if not guard.state.enabled and cell.time - began > _START_PATIENCE:
                refusal = guard.monitor.self_test(cell.time)
                if refusal:
                    return self._failure(refusal.reason.name, began)
            if cell.time - began > patience:
                return self._failure("no_attempt", began)
        return None

    def _deliver(self, signal: Signal, now: float) -> Tick | None:
        if isinstance(signal, JointSample | Wrench):
            self._send(self.guard.sense(signal, now))
        self.policy.set_active(self.guard.state is State.ACTIVE)
        tick = self.policy.sense(signal, now)
        if tick is None:
            return None
        self._send(self.guard.follow(tick.setpoint, now))
        if tick.part is not None:
            try:
                self.policy.sense(self.cell.present_part(tick.part), now)
            except InputError as error:
                raise InputError(
                    f"{self._setup.path}: a simulated part was refused, as {error}"
                ) from None
        self.on_tick(tick)
        return tick

    def _send(self, command: JointTargets | None) -> None:
        if command:
            self.cell.command(command.position)
            self.policy.note_command(command.position, self.cell.time)

    def _checked(self, outcome: Outcome) -> Trial:
        physics, task = self.cell.physics, self._setup.deployment.task
        seated = task is not None and physics.peg_depth() >= _TRULY_SEATED_SHARE * task.depth
        misjudged = outcome.success and not seated
        success = outcome.success and seated
        return Trial(success, outcome.seconds, physics.peak_force, misjudged=misjudged)

    def _failure(self, reason: str, began: float) -> Trial:
        """Then do as an operator would: wait for the arm to rest, put it home, start again."""
        trial = Trial(False, self.cell.time - began, self.cell.physics.peak_force, reason)
        self.guard.stop(self.cell.time)
        rested = self.cell.time + _START_PATIENCE
        while self.cell.time < rested:
            self.step()
        self.cell.physics.place_arm(self._setup.bundle.servo.home)
        self.guard = Guard(self._setup.limits, self._setup.model)
        while self.cell.time < rested + 1:
            self.step()
        return trial
