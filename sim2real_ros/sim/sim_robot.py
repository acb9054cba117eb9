"""The simulated robot as a driver presents it: commands in, and noisy, late sensor readings out."""

import math
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import Any

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import CAMERA, GOAL, IMU, JOINTS, ODOMETRY
from sim2real_ros.inputs.registry import NAMED_KINDS
from sim2real_ros.robot.base_motion import BaseMotion
from sim2real_ros.robot.poses import as_goal, displacement
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.robot.signals import Goal, JointSample, Pixels, Vector, Wrench
from sim2real_ros.sim.camera import Camera
from sim2real_ros.sim.physics import Physics
from sim2real_ros.sim.site import DelayKind, Site

_MIN_SENSOR_RATE_HZ = 100.0
_ROUNDING_S = 1e-9
# The rotation of a level floor, with z pointing into it.
_FLOOR = np.diag([1.0, -1, -1])


class SeedPurpose(IntEnum):
    """What a simulation is for. It is part of the seed, so evaluation never repeats training."""

    EVALUATION = 0
    LEARNING = 1
    LIVE = 2

    def seed(self, number: int) -> np.random.SeedSequence:
        """Return the seed for this purpose and the user's `--seed`."""
        return np.random.SeedSequence([number, int(self)])


def sensor_period(policy_rate: float) -> float:
    """Return the time (s) between sensor samples: at most 10 ms, and a divisor of the tick."""
    return 1 / (policy_rate * math.ceil(_MIN_SENSOR_RATE_HZ / policy_rate))


class SimRobot:
    """Steps a `Physics` world, and adds a site's sensor noise, delays and lost messages.

    The robot's own sensors and those of plug-ins simulate their readings, from this object as their
    `SimulatedWorld`. `SceneSensors` adds those that read the scene, and the cameras.

    Args:
        loaded: The deployment, which says which sensors there are.
        physics: The world to step.
        site: The conditions, and their changes over time.
        seed: The seed of every random draw.
        with_camera: Whether to draw the images of `robot.camera`, which is slow.
        scene_sets_light: Whether the scene relights the camera, and not each change of conditions.

    Attributes:
        conditions: The site's conditions at the current time.
        rng: The random stream for goals and start states.
        clutter_rng: The random stream for visual distractors.
        sensor_seed: The seed of the errors of a scene's sensors.
        epoch: The stamp (ns) of time zero.
    """

    def __init__(
        self,
        loaded: LoadedDeployment,
        physics: Physics,
        site: Site,
        seed: np.random.SeedSequence,
        with_camera: bool,
        scene_sets_light: bool,
    ) -> None:
        self.physics = physics
        self.model = loaded.model
        self.floating = loaded.limits.floating
        # Separate streams, so that every method gets the same goals under the same seed.
        seeds = seed.spawn(5)
        streams = map(np.random.default_rng, seeds)
        self.rng, self._noise_rng, camera_rng, self._network_rng, self.clutter_rng = streams
        self.sensor_seed = int(seeds[1].spawn(1)[0].generate_state(1)[0])
        self.camera = Camera(physics, camera_rng)
        self.with_camera = with_camera
        self._scene_sets_light = scene_sets_light
        self._sensor_period = sensor_period(loaded.bundle.layout.rate)
        self._commands = _DelayLine()
        sampled = {JOINTS, *loaded.sources} - {CAMERA, GOAL}
        if IMU in sampled and loaded.deployment.robot.odometry:
            sampled.add(ODOMETRY)
        self._sensors = {
            name: _Sensor(partial(kind.simulate, self), self._sensor_period, "state")
            for name, kind in loaded.sensors.items()
            if name in sampled and kind.periodic and kind.kind not in NAMED_KINDS
        }
        self._timeline = site.timeline()
        self.epoch = 0
        self._steps = 0
        self._update_conditions()

    @property
    def sensor_names(self) -> list[str]:
        """The sensors whose readings `step` returns."""
        return list(self._sensors)

    def add_sensor(
        self, name: str, sample: Callable[[], Any], rate: float | None, delay: DelayKind
    ) -> None:
        """Call `sample` at a rate (Hz), or with each joint state, and deliver what it returns.

        It may return a future of its reading, or None to skip one.
        """
        period = 1 / rate if rate else self._sensor_period
        self._sensors = {name: _Sensor(sample, period, delay), **self._sensors}

    @property
    def time(self) -> float:
        """The simulated time, in s."""
        return self._steps * self.physics.timestep

    @property
    def stamp(self) -> int:
        """The simulated time as a message's stamp, in ns."""
        return self.epoch + round(self.time * 1e9)

    def command(self, command: JointCommand, age: float = 0.0) -> None:
        """Send a command that has already been under way for `age` s. Ignore it if not finite."""
        if command.finite:
            self._send(self._commands, command, self.conditions.delay.command - age)

    def step(self) -> list[tuple[str, Any]]:
        """Advance one physics step. Return the sensor name and value of each reading that arrives.

        The joints' reading is a `JointSample`, in the model's convention.
        """
        if self._timeline and self._timeline[0][0] <= self.time:
            self._update_conditions()
        for command in self._commands.receive(self.time):
            self.physics.command(command)
        self.physics.step(1)
        self._steps += 1
        now, delay = self.time, self.conditions.delay
        # Whatever is due before the middle of the next step is sampled now.
        horizon = now + self.physics.timestep / 2
        for sensor in self._sensors.values():
            if horizon >= sensor.samples * sensor.period:
                sensor.samples += 1
                if (reading := sensor.sample()) is not None:
                    self._send(sensor.line, reading, delay.of(sensor.delay))
        sensors = self._sensors.items()
        arrived = [(name, value) for name, x in sensors if x.line for value in x.line.receive(now)]
        # The joint states are delivered last, because they start a tick.
        return sorted(arrived, key=lambda pair: pair[0] == JOINTS)

    def relight(self) -> None:
        """Draw a new brightness from the site's range, unless the scene sets the light."""
        if not self._scene_sets_light:
            self.camera.relight(*self.conditions.light, _FLOOR)

    def estimate_pose(self, truth: pin.SE3, error: Vector | None = None) -> Goal:
        """Return a pose (root frame) as perception reports it, with the site's bias and noise.

        `error` (3,) is its x, y and yaw error in standard deviations. By default it is drawn.
        """
        conditions = self.conditions
        error = self.rng.standard_normal(3) if error is None else error
        shift = np.r_[conditions.goal_noise * error[:2], 0]
        turn = np.array([0, 0, conditions.goal_yaw_noise * error[2]])
        noisy = as_goal(truth * displacement(shift, turn))
        return Goal(noisy.position + conditions.goal_bias, noisy.quaternion_xyzw, self.model.root)

    @property
    def joints(self) -> JointSample:
        """The exact joint state."""
        physics = self.physics
        return JointSample(self.stamp, physics.position, physics.velocity, physics.effort)

    @property
    def base(self) -> BaseMotion:
        """The exact orientation and velocity of the base."""
        return self.physics.base

    @property
    def wrench(self) -> Wrench:
        """The exact force and torque at the wrist."""
        return self.physics.wrench

    @property
    def odometry_bias(self) -> Vector:
        """The site's error (3,) of the odometry's velocity, in m/s in the base's axes."""
        return np.array(self.conditions.odometry_bias)

    def body_pose(self, name: str) -> pin.SE3:
        """Return the exact pose of a body in the world frame."""
        return self.physics.body_pose(name)

    def render(self) -> Pixels:
        """Return the camera's image, with the site's mounting error and image size."""
        conditions = self.conditions
        return self.camera.capture(np.array(conditions.camera_offset), conditions.camera_size)

    def add_noise(self, exact: Vector, std: float) -> Vector:
        """Add Gaussian noise, whose standard deviation is `std` times the site's `sensor_noise`."""
        scaled = std * self.conditions.sensor_noise
        return exact + self._noise_rng.normal(0, scaled, np.shape(exact)) if scaled else exact

    def _update_conditions(self) -> None:
        while self._timeline and self._timeline[0][0] <= self.time:
            _, self.conditions = self._timeline.pop(0)
        self.physics.set_conditions(self.conditions)
        self.relight()

    def _send(self, line: "_DelayLine", message: object, delay: float) -> None:
        """Lose a message, or queue it for `delay` s plus the site's jitter."""
        drop_rate, jitter = self.conditions.drop_rate, self.conditions.delay.jitter
        if drop_rate and self._network_rng.random() < drop_rate:
            return
        # So that the message arrives at the nearest step, and not at the next.
        delay -= min(0.499 * self.physics.timestep, max(delay - jitter, 0))
        if jitter:
            delay += self._network_rng.uniform(-jitter, jitter)
        line.append((self.time + delay, message))


class _DelayLine(deque[tuple[float, Any]]):
    """Messages in transit, each with its arrival time (s). None overtakes an earlier one."""

    def receive(self, now: float) -> Iterator[Any]:
        """Remove and yield the messages that have arrived. A future has once it is done."""
        while self and self[0][0] <= now + _ROUNDING_S:
            message = self[0][1]
            if isinstance(message, Future) and not message.done():
                return
            self.popleft()
            yield message.result() if isinstance(message, Future) else message


@dataclass
class _Sensor:
    """A sensor that is sampled every `period` s, with its count of samples and those in transit."""

    sample: Callable[[], Any]
    period: float
    delay: DelayKind
    samples: int = 0
    line: _DelayLine = field(default_factory=_DelayLine)
