"""The newest of each input, and what the policy is shown of them."""

import math
from collections.abc import Sequence

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.config.required_inputs import RequiredInputs
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.robot.base_motion import BaseMotionEstimator
from sim2real_ros.robot.description import BASE_LINK
from sim2real_ros.robot.signals import (
    Image,
    Imu,
    JointSample,
    Odometry,
    Vector,
    VelocityCommand,
    Wrench,
    all_finite,
)
from sim2real_ros.safety.limits import ODOMETRY_TIMEOUT
from sim2real_ros.tasks.sections import WalkSection

CAMERA_TIMEOUT = 0.5
_BLANK = RobotObservation(JointSample(0, np.zeros(0), np.zeros(0)))


class InputBuffer:
    def __init__(self, loaded: LoadedDeployment) -> None:
        self._loaded = loaded
        floating, home = loaded.limits.floating, loaded.bundle.servo.home
        self._estimator = BaseMotionEstimator(loaded.model, home, loaded.limits.period, floating)
        self.configure(
            [loaded.required_inputs],
            loaded.limits.period,
            loaded.deployment.latency.stated_delay != 0,
        )
        self._imu: Imu | None = None
        self._odometry: Odometry | None = None
        self._frame: Image | None = None
        self._heard = dict.fromkeys(("imu", "odometry", "camera", "velocity"), -math.inf)
        self._velocity: Vector = np.zeros(3)
        self.enabled_at = self.started_at = math.inf
        self.force: Vector = np.zeros(3)
        self.standing = False

    def configure(self, needs: Sequence[RequiredInputs], period: float, predicted: bool) -> None:
        """Of every policy that runs, all of which are shown the same senses."""
        self.sources = sorted({name for each in needs for name in each.sources})
        self._needs_camera = any(each.image for each in needs)
        self._moves = predicted or any(each.base_velocity for each in needs)
        self._estimator.period = period

    def store(self, signal: Imu | Odometry | Image | Wrench | VelocityCommand, now: float) -> None:
        """What the guard faults on is only ignored here. Any other bad input raises InputError."""
        if isinstance(signal, Imu):
            if signal.usable:
                self._imu, self._heard["imu"] = signal, now
        elif isinstance(signal, Wrench):
            self.force = signal.force if all_finite(signal.force) else self.force
        elif isinstance(signal, Image):
            self._frame, self._heard["camera"] = signal if self._needs_camera else None, now
        elif isinstance(signal, Odometry):
            frame = self._loaded.model.link(signal.frame or BASE_LINK)
            if all_finite(signal.linear):
                self._odometry, self._heard["odometry"] = Odometry(signal.linear, frame), now
        elif all_finite(signal.value):
            self._velocity, self._heard["velocity"] = signal.value, now
        else:
            self._velocity = np.zeros(3)
            raise InputError("it is not finite.")

    def missing(self, now: float, needs: RequiredInputs) -> list[str]:
        """The sources without which a policy cannot run."""
        silence, heard, lacking = self._loaded.limits.silence, self._heard, []
        # Later than the guard, which should be the one to name a sensor that it watches.
        for name, times in (("imu", 2), ("odometry", 1)):
            if name in needs.sources and now - heard[name] > max(ODOMETRY_TIMEOUT, times * silence):
                lacking.append(name)
        if needs.image and (
            not self._frame or now - heard["camera"] > max(CAMERA_TIMEOUT, silence)
        ):
            lacking.append("camera")
        return lacking

    def observe(self, joints: JointSample, now: float) -> RobotObservation:
        """Once a tick."""
        base = _BLANK.base
        if self._imu and "imu" in self.sources:
            odometry = self._odometry if "odometry" in self.sources else None
            base = self._estimator.estimate(joints, self._imu, odometry, self._moves)
        image = self._frame.pixels if self._frame else _BLANK.image
        return RobotObservation(joints, base, self._command(now), _BLANK.goal, image, self.force)

    def _command(self, now: float) -> Vector:
        """A walk task steers until someone else does. A command that goes silent becomes zero."""
        deployment, command = self._loaded.deployment, _BLANK.velocity_command
        if self.standing:
            return command
        task, timeout = deployment.task, deployment.inputs.velocity_timeout
        steered = self._heard["velocity"] > self.enabled_at - timeout
        if now - self._heard["velocity"] <= timeout:
            command = self._velocity
        elif (
            isinstance(task, WalkSection)
            and not steered
            and 0 <= now - self.started_at < task.seconds
        ):
            command = np.array(task.velocity)
        return command
