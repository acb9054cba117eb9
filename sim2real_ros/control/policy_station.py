"""All that can happen to the policy's tick, as named events: a journal of them repeats a run."""

from typing import Any

from sim2real_ros.control.pilot import Tick
from sim2real_ros.control.setup import Setup
from sim2real_ros.control.tick import PolicyLoop
from sim2real_ros.residual.weights import Weights
from sim2real_ros.safety.machine import State


class PolicyStation:
    def __init__(self, setup: Setup, remembered_delay: float | None = None) -> None:
        self.assembler = setup.assembler()
        self.loop = PolicyLoop(setup, remembered_delay)
        self.ticks = 0
        self._learning = False
        self._offered: Weights | None = None

    @property
    def state(self) -> State:
        return self.loop.state

    def apply(self, kind: str, now: float, value: Any) -> Tick | None:
        """Any kind not named here is a source's signal. A refused one raises InputError."""
        loop, tick = self.loop, None
        if kind == "joints":
            sample = self.assembler.add(value, now)
            tick = loop.sense(sample, now) if sample else None
        elif kind == "command":
            loop.note_command(value, now)
        elif kind == "bridge":
            tick = loop.bridge(now)
        elif kind == "phase":
            loop.follow_guard(State.named(value), now)
        elif kind == "settings":
            self._set(*value)
        elif kind == "weights":
            self._offered = value
            self._take_weights()
        else:
            loop.sense(value, now)
        if tick:
            tick.number = self.ticks = self.ticks + 1
            corrector = loop.corrector
            tick.residual_version = (
                corrector.weights.version if corrector and corrector.weights else 0
            )
        return tick

    def _set(self, mode: str, search: bool) -> None:
        self.loop.search, self._learning = search, mode == "learn"
        if self.loop.corrector:
            self.loop.corrector.enabled = mode != "off"
        self._take_weights()

    def _take_weights(self) -> None:
        if self.loop.corrector and self._learning and self._offered:
            self.loop.corrector.weights = self._offered
