"""An arm that follows its position commands exactly, as ros2_control's mock hardware does."""

import math
from collections import deque

import numpy as np

from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.robot.signals import JointSample


class StiffArm:
    """Replaces the joints of a lock-step run's simulated robot.

    Args:
        run: The run, before its first step.
        rate: The controller's, in Hz.
        ramps: Whether it reaches each command over one tick, as a trajectory controller does.
        velocities: Whether it reports each cycle's step as a velocity, or else zeros.
        delay: Of the commands, in s. It may be changed during the run.
        lag: The time constant (s) of a filter on the position.
        noise: Of the reported position, in rad.
    """

    def __init__(self, run, rate=100, ramps=False, velocities=False, delay=0.0, lag=0.0, noise=0.0):
        self.delay = delay
        self.position = self._origin = self._target = run.loaded.bundle.servo.home
        self.positions = []
        self.blocked = False
        self._robot, self._cycle = run.robot, 1 / rate
        self._ramp_seconds = run.loaded.limits.period if ramps else 1e-9
        self._velocities, self._noise = velocities, noise
        self._gain = -math.expm1(-self._cycle / lag) if lag else 1.0
        self._commands = deque()
        self._cycles = self._target_at = 0
        self._rng = np.random.default_rng(0)
        run.robot.physics.step = lambda steps: None
        self._advance_clock = run.robot.step
        run.robot.step, run.robot.command = self._step, self._on_command

    def _on_command(self, command):
        jitter = self._rng.uniform(0, 0.002)
        self._commands.append((self._robot.time + self.delay + jitter, command.position))

    def _step(self):
        others = [reading for reading in self._advance_clock() if reading[0] != JOINTS]
        now, before = self._robot.time, self.position
        if now < self._cycles * self._cycle - 1e-9:
            return others
        self._cycles += 1
        while self._commands and self._commands[0][0] <= now:
            self._origin, self._target, self._target_at = before, self._commands.popleft()[1], now
        share = min((now - self._target_at + self._cycle) / self._ramp_seconds, 1)
        wanted = self._origin + share * (self._target - self._origin)
        if not self.blocked:
            self.position = before + self._gain * (wanted - before)
        self.positions.append(self.position)
        reported = self.position + self._rng.normal(0, self._noise, len(before))
        velocity = (self.position - before) / self._cycle * self._velocities
        return [*others, (JOINTS, JointSample(self._robot.stamp, reported, velocity))]

    def shake(self, seconds):
        """Return how far (rad) any joint has moved to and fro in the last `seconds`."""
        recent = np.array(self.positions[-round(seconds / self._cycle) :])
        travel = np.abs(np.diff(recent, axis=0)).sum(axis=0)
        return (travel - np.abs(recent[-1] - recent[0])).max()
