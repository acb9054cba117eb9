"""The cell, the policy's tick and the guard on one simulated clock, with no ROS between them."""

from collections.abc import Callable

import numpy as np

from sim2real_ros.control.pilot import Tick
from sim2real_ros.control.setup import Setup
from sim2real_ros.control.tick import PolicyLoop
from sim2real_ros.errors import InputError
from sim2real_ros.robot.signals import Feedback, JointTargets, Signal
from sim2real_ros.safety.guard import Guard
from sim2real_ros.safety.machine import State
from sim2real_ros.safety.self_test import Rehearsal
from sim2real_ros.sim.cell import Cell
from sim2real_ros.sim.site import Site
from sim2real_ros.sim.walker import Walker

# A trial fails if the guard has refused to start for this long, in s.
START_PATIENCE = 3.0
_INSTANT = Rehearsal(same_bundle=True, seconds=0.0)


class Lockstep:
    def __init__(
        self, setup: Setup, site: Site, seed: np.random.SeedSequence, with_camera: bool
    ) -> None:
        self.setup = setup
        self.cell = Cell(setup, site, seed, with_camera or setup.bundle.layout.needs("camera"))
        self.policy = PolicyLoop(setup)
        self.guard = Guard(setup.limits, setup.model)
        self.on_tick: Callable[[Tick], None] = lambda tick: None

    def step(self) -> Tick | None:
        """One physics step, and whatever the runtime does in answer to it."""
        last = None
        signals = self.cell.step()
        now = self.cell.time
        # No process can die or be slow here, and the operator never lets go.
        self.guard.rehearsal = _INSTANT
        self.guard.monitor.delay = self.policy.latency.worst_delay
        self.guard.monitor.interlocks.hear_watchdog(False, now)
        self.guard.monitor.interlocks.hear_deadman(True, now)
        for signal in signals:
            last = self._deliver(signal, now) or last
        if not signals:
            self._send(self.guard.poll(now))
        last = last or self._carry_out(self.policy.bridge(now), now)
        self._send(self.guard.between(now))
        return last

    @property
    def fault(self) -> str | None:
        if self.cell.plant.unstable:
            return "unstable_simulation"
        return self.guard.fault.reason.name if self.guard.fault else None

    @property
    def timing(self) -> dict[str, float | None]:
        """What the runtime has made of the delays by now, as a trial's measures."""
        latency = self.policy.latency
        return {
            "delay_s": latency.delay,
            "jitter_s": latency.clock.jitter,
            "confidence": latency.estimate.confidence(self.cell.time),
            "camera_delay_s": self.policy.pairing.delay,
            "predictor_off": latency.prediction == "off",
        }

    def start(self) -> str | None:
        """Enable the guard and wait for `active`; or give the name of the reason that it is not."""
        guard, deadline = self.guard, self.cell.time + START_PATIENCE
        while guard.state is not State.ACTIVE:
            if self.fault:
                return self.fault
            if guard.state is State.STOPPED and guard.enable(self.cell.time):
                refusal = guard.self_test(self.cell.time)
                if refusal and self.cell.time > deadline:
                    return refusal.reason.name
            self.step()
        return None

    def _deliver(self, signal: Signal, now: float) -> Tick | None:
        if isinstance(signal, Feedback):
            self._send(self.guard.sense(signal, now))
        self.policy.follow_guard(self.guard.state, now)
        return self._carry_out(self.policy.sense(signal, now), now)

    def _carry_out(self, tick: Tick | None, now: float) -> Tick | None:
        if tick is None:
            return None
        self._send(self.guard.follow(tick.setpoint, now))
        if tick.phase != "holding" and isinstance(self.cell.plant, Walker):
            self.cell.plant.supported = False
        if tick.part is not None:
            try:
                self.policy.sense(self.cell.present_part(tick.part), now)
            except InputError as error:
                raise InputError(
                    f"{self.setup.path}: a simulated part was refused, as {error}"
                ) from None
        self.on_tick(tick)
        return tick

    def _send(self, command: JointTargets | None) -> None:
        if command:
            self.cell.command(self.setup.bundle.servo.command(command))
            self.policy.follow_guard(self.guard.state, self.cell.time)
            self.policy.note_command(command, self.cell.time)
