"""The stand-in as the runtime meets it: commands in, sensor signals out, with a site's faults."""

import math
from enum import IntEnum

import numpy as np
import pinocchio as pin

from sim2real_ros.control.setup import Setup
from sim2real_ros.errors import InputError
from sim2real_ros.robot.model import displacement
from sim2real_ros.robot.signals import Frame, Goal, JointSample, Signal, Vector, Wrench
from sim2real_ros.sim import camera
from sim2real_ros.sim.link import Link, Message
from sim2real_ros.sim.physics import Physics
from sim2real_ros.sim.scene import TIMESTEP
from sim2real_ros.sim.site import Site

_SLOWEST_SENSOR_RATE = 100.0
# Standard deviations at `sensor_noise: 1`: rad, rad/s, N and N m.
_POSITION_NOISE, _VELOCITY_NOISE, _FORCE_NOISE, _TORQUE_NOISE = 1e-4, 0.005, 0.2, 0.005


class Purpose(IntEnum):
    """Part of every seed, so that no trial meets a part that was learned from."""

    EVALUATION = 0
    LEARNING = 1
    LIVE = 2

    def seed(self, number: int) -> np.random.SeedSequence:
        return np.random.SeedSequence([number, int(self)])


class Cell:
    def __init__(
        self, setup: Setup, site: Site, seed: np.random.SeedSequence, with_camera: bool
    ) -> None:
        task = setup.deployment.task
        if task is None:
            raise InputError(
                f"{setup.path}: has no task, so there is no cell to simulate. "
                "Add 'task: {kind: insertion}'."
            )
        self._setup = setup
        self.physics = Physics(setup.model, setup.bundle.servo, task)
        # Separate streams, so that every method meets the same parts under the same seed.
        self._parts, self._noise, optics, network = map(np.random.default_rng, seed.spawn(4))
        self._camera = camera.Camera(self.physics, optics) if with_camera else None
        self._commands: Link[Vector] = Link(network)
        self._joints: Link[Signal] = Link(network)
        self._wrenches: Link[Signal] = Link(network)
        self._images: Link[Signal] = Link(network)
        self._timeline = site.timeline()
        rate = setup.bundle.layout.rate
        self._sensor_period = 1 / (rate * math.ceil(_SLOWEST_SENSOR_RATE / rate))
        self._steps = self._samples = self._frames = 0
        self._part: tuple[int, Goal] | None = None
        self._update_conditions()

    @property
    def time(self) -> float:
        return self._steps * TIMESTEP

    def command(self, position: Vector) -> None:
        """Like a careful driver, it ignores a command that is not finite."""
        if np.isfinite(position).all():
            self._send(self._commands, position, self._conditions.delay.command)

    def present_part(self, number: int) -> Goal:
        """The estimated pose of that part. A new number moves the part, unless the peg is in it."""
        if self._part is None or (self._part[0] != number and self.physics.peg_depth() == 0):
            self.physics.place_part(self.physics.draw_mouth(self._parts))
            if self._camera:
                self._camera.relight(*self._conditions.light)
            self._part = (number, self._estimate(self.physics.mouth))
        return self._part[1]

    def step(self) -> list[Signal]:
        """Advance one physics step, and give what reaches the runtime at its end."""
        if self._timeline and self._timeline[0][0] <= self.time:
            self._update_conditions()
        for position in self._commands.receive(self.time):
            self.physics.targets = position
        self.physics.step(1)
        self._steps += 1
        now = self.time
        if self._camera and now + TIMESTEP / 2 >= self._frames / camera.RATE:
            self._frames += 1
            wrist = self._setup.model.tool_pose(self.physics.position)
            pixels = self._camera.capture(wrist, np.array(self._conditions.camera_offset))
            self._send(self._images, Frame(round(now * 1e9), pixels), self._conditions.delay.camera)
        if now + TIMESTEP / 2 >= self._samples * self._sensor_period:
            self._samples += 1
            self._sample()
        return [
            *self._images.receive(now),
            *self._wrenches.receive(now),
            *self._joints.receive(now),
        ]

    def _update_conditions(self) -> None:
        _, self._conditions = self._timeline.pop(0)
        self.physics.set_conditions(self._conditions)

    def _sample(self) -> None:
        physics, delay = self.physics, self._conditions.delay.state
        position = self._noisy(physics.position, _POSITION_NOISE)
        velocity = self._noisy(physics.velocity, _VELOCITY_NOISE)
        self._send(self._joints, JointSample(round(self.time * 1e9), position, velocity), delay)
        exact = physics.wrench
        force = self._noisy(exact.force, _FORCE_NOISE)
        self._send(self._wrenches, Wrench(force, self._noisy(exact.torque, _TORQUE_NOISE)), delay)

    def _noisy(self, exact: Vector, level: float) -> Vector:
        spread = level * self._conditions.sensor_noise
        return exact + self._noise.normal(0, spread, len(exact)) if spread else exact

    def _send(self, link: Link[Message], message: Message, delay: float) -> None:
        conditions = self._conditions
        link.send(message, self.time, delay, conditions.delay.jitter, conditions.drop_rate)

    def _estimate(self, mouth: pin.SE3) -> Goal:
        conditions = self._conditions
        sideways = np.r_[conditions.goal_noise * self._parts.standard_normal(2), 0]
        turn = np.array([0, 0, conditions.goal_yaw_noise * self._parts.standard_normal()])
        seen = pin.SE3ToXYZQUAT(mouth * displacement(sideways, turn))
        return Goal(seen[:3] + conditions.goal_bias, seen[3:], self._setup.model.root)
