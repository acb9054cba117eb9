"""The stand-in as the runtime meets it: commands in, sensor signals out, with a site's faults."""

import math
from enum import IntEnum

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.base_motion import motion_at_frame
from sim2real_ros.robot.model import as_goal, displacement
from sim2real_ros.robot.mujoco_scene import build_open_scene
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import (
    Goal,
    Image,
    Imu,
    JointSample,
    Odometry,
    Signal,
    Vector,
    Wrench,
)
from sim2real_ros.sim import camera
from sim2real_ros.sim.floating_base import FloatingBase
from sim2real_ros.sim.link import DelayLine, Message
from sim2real_ros.sim.mujoco_physics import MujocoPhysics, add_site_parts
from sim2real_ros.sim.scenes.insertion_model import TIMESTEP
from sim2real_ros.sim.scenes.peg_in_hole import PegInHole
from sim2real_ros.sim.site import Site

_SLOWEST_SENSOR_RATE = 100.0
# Standard deviations at `sensor_noise: 1`, in SI units. The first two are of position and velocity.
_ARM_NOISE, _LEG_NOISE = (1e-4, 0.005), (0.003, 0.1)
_FORCE_NOISE, _TORQUE_NOISE = 0.2, 0.005
_ORIENTATION_NOISE, _GYRO_NOISE, _ODOMETRY_NOISE = 0.005, 0.02, 0.02


class SeedPurpose(IntEnum):
    """Part of every seed, so that no trial meets a part that was learned from."""

    EVALUATION = 0
    LEARNING = 1
    LIVE = 2

    def seed(self, number: int) -> np.random.SeedSequence:
        return np.random.SeedSequence([number, int(self)])


def _sensor_period(loaded: LoadedDeployment) -> float:
    rate = loaded.bundle.layout.rate
    return 1 / (rate * math.ceil(_SLOWEST_SENSOR_RATE / rate))


def build_plant(loaded: LoadedDeployment, clutter: int = 0) -> MujocoPhysics:
    robot, servo, floating = loaded.model, loaded.bundle.servo, loaded.limits.floating
    if task := loaded.deployment.insertion:
        return PegInHole(robot, servo, task, clutter)
    period = _sensor_period(loaded)
    timestep = period / math.ceil(period / TIMESTEP - 1e-6)
    model, substeps = build_open_scene(robot, servo, floating, timestep, add_site_parts)
    plant = (FloatingBase if floating else MujocoPhysics)(model, robot, servo, substeps)
    plant.place(servo.home)
    return plant


def noise_levels(loaded: LoadedDeployment) -> tuple[float, float]:
    """Of a joint's position and velocity, at `sensor_noise: 1`."""
    return _LEG_NOISE if loaded.limits.floating else _ARM_NOISE


class SimRobot:
    def __init__(
        self, loaded: LoadedDeployment, site: Site, seed: np.random.SeedSequence, with_camera: bool
    ) -> None:
        self._loaded = loaded
        self._sensor_period = _sensor_period(loaded)
        self.physics = build_plant(loaded, max(each.clutter for _, each in site.timeline()))
        # Separate streams, so that every method meets the same parts under the same seed.
        streams = map(np.random.default_rng, seed.spawn(5))
        self.draws, self._noise, optics, network, self._litter = streams
        self._camera = camera.Camera(self.physics, optics) if with_camera else None
        self._commands: DelayLine[JointCommand] = DelayLine(network)
        # The joints come last, since it is they that start a tick.
        sources = ("camera", "wrench", "imu", "odometry", "joints")
        self._links: dict[str, DelayLine[Signal]] = {
            source: DelayLine(network) for source in sources
        }
        self._timeline = site.timeline()
        # What stamps read at its beginning, in ns.
        self.epoch = 0
        self._steps = self._samples = self._frames = 0
        self._part: tuple[int, Goal] | None = None
        self._update_conditions()

    @property
    def time(self) -> float:
        return self._steps * self.physics.timestep

    @property
    def stamp(self) -> int:
        return self.epoch + round(self.time * 1e9)

    @property
    def peg_in_hole(self) -> PegInHole:
        """The plant of an insertion."""
        if not isinstance(self.physics, PegInHole):
            raise TypeError("this cell has no peg and no part")
        return self.physics

    def command(self, command: JointCommand, age: float = 0.0) -> None:
        """Like a careful driver, it ignores a command that is not finite. `age` is in s."""
        if command.finite:
            self._send(self._commands, command, self._conditions.delay.command - age)

    def present_part(self, number: int) -> Goal:
        """The estimated pose of that part. A new number moves the part, unless the peg is in it."""
        physics = self.peg_in_hole
        if self._part is None or (self._part[0] != number and physics.peg_depth() == 0):
            physics.place_part(physics.draw_hole_pose(self.draws))
            physics.clutter.scatter(self._conditions.clutter, physics.hole_pose, self._litter)
            if self._camera:
                self._camera.relight(*self._conditions.light, physics.hole_pose.rotation)
            self._part = (number, self.estimate(physics.hole_pose))
        return self._part[1]

    def estimate(self, truth: pin.SE3) -> Goal:
        """A goal as the cell's calibration and perception would give it."""
        conditions = self._conditions
        sideways = np.r_[conditions.goal_noise * self.draws.standard_normal(2), 0]
        turn = np.array([0, 0, conditions.goal_yaw_noise * self.draws.standard_normal()])
        seen = as_goal(truth * displacement(sideways, turn))
        return Goal(
            seen.position + conditions.goal_bias, seen.quaternion_xyzw, self._loaded.model.root
        )

    def step(self) -> list[Signal]:
        """Advance one physics step, and give what reaches the runtime at its end."""
        if self._timeline and self._timeline[0][0] <= self.time:
            self._update_conditions()
        for command in self._commands.receive(self.time):
            self.physics.command(command)
        self.physics.step(1)
        self._steps += 1
        now, midway = self.time, self.time + self.physics.timestep / 2
        if self._camera and midway >= self._frames / camera.RATE:
            self._frames += 1
            pixels = self._camera.capture(
                np.array(self._conditions.camera_offset), self._conditions.camera_size
            )
            frame = Image(self.stamp, pixels)
            self._send(self._links["camera"], frame, self._conditions.delay.camera)
        if midway >= self._samples * self._sensor_period:
            self._samples += 1
            for source, signal in self._sample().items():
                self._send(self._links[source], signal, self._conditions.delay.state)
        return [signal for link in self._links.values() for signal in link.receive(now)]

    def _update_conditions(self) -> None:
        while self._timeline and self._timeline[0][0] <= self.time:
            _, self._conditions = self._timeline.pop(0)
        self.physics.set_conditions(self._conditions)
        if self._camera and not isinstance(self.physics, PegInHole):
            self._camera.relight(*self._conditions.light, np.diag([1.0, -1, -1]))

    def _sample(self) -> dict[str, Signal]:
        plant, loaded, noisy = self.physics, self._loaded, self._noisy
        exact = JointSample(self.stamp, plant.position, plant.velocity)
        levels = noise_levels(loaded)
        position, velocity = noisy(exact.position, levels[0]), noisy(exact.velocity, levels[1])
        signals: dict[str, Signal] = {
            "joints": JointSample(exact.stamp, position, velocity, plant.effort)
        }
        if "wrench" in loaded.sources:
            felt = plant.wrench
            signals["wrench"] = Wrench(
                noisy(felt.force, _FORCE_NOISE), noisy(felt.torque, _TORQUE_NOISE)
            )
        if "imu" in loaded.sources:
            base = plant.base
            imu = motion_at_frame(loaded.model, loaded.model.imu, base, exact)
            turn = pin.Quaternion(imu.rotation @ pin.exp3(noisy(np.zeros(3), _ORIENTATION_NOISE)))
            signals["imu"] = Imu(np.array(turn.coeffs()), noisy(imu.angular, _GYRO_NOISE))
            if loaded.deployment.robot.odometry:
                linear = noisy(base.linear + self._conditions.odometry_bias, _ODOMETRY_NOISE)
                signals["odometry"] = Odometry(linear, loaded.model.root)
        return signals

    def _noisy(self, exact: Vector, level: float) -> Vector:
        spread = level * self._conditions.sensor_noise
        return exact + self._noise.normal(0, spread, len(exact)) if spread else exact

    def _send(self, link: DelayLine[Message], message: Message, delay: float) -> None:
        conditions = self._conditions
        # So that it arrives at the nearest step, and not at the next.
        delay -= min(0.499 * self.physics.timestep, max(delay - conditions.delay.jitter, 0))
        link.send(message, self.time, delay, conditions.delay.jitter, conditions.drop_rate)
