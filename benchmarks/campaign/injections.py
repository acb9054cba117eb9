"""Fault injections: ways to corrupt messages or disturb the simulated robot. None needs ROS."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.inputs.built_in import WRENCH
from sim2real_ros.robot.signals import Imu, JointSample, JointTargets, Vector, Wrench
from sim2real_ros.safety.load import ContactEstimator
from sim2real_ros.sim.mujoco_backend.floating_base import FloatingBase
from sim2real_ros.sim.mujoco_backend.peg_in_hole_model import PEG
from sim2real_ros.sim.mujoco_backend.physics import PAYLOAD, MujocoPhysics

# The contact estimator settles for this long before the push begins.
_SETTLE_SECONDS = 0.3


@dataclass
class InjectionTarget:
    """What an injection acts on. `onset` is the time (s) at which its fault began, once it has."""

    loaded: LoadedDeployment
    physics: MujocoPhysics | None
    onset: float | None = None

    def mark_onset(self, now: float, happened: bool = True) -> None:
        """Note the first time at which the fault has `happened`."""
        if happened and self.onset is None:
            self.onset = now


# Takes each reading or setpoint, and the time (s). Returns what to send instead, or None.
Filter = Callable[[Any, float], Any]
# Starts a fault, and returns the filter that keeps it going.
Injection = Callable[[InjectionTarget], Filter]


def corrupt(kind: type, **changes: Callable[[Any], Any]) -> Injection:
    """Change the named fields of every message of one class, each by its function."""

    def start(target: InjectionTarget) -> Filter:
        def apply(message: Any, now: float) -> Any:
            if not isinstance(message, kind):
                return message
            target.mark_onset(now)
            fields = {name: change(getattr(message, name)) for name, change in changes.items()}
            return replace(message, **fields)

        return apply

    return start


def after_one(kind: type, substitute: Callable[[Any, Any], Any]) -> Injection:
    """Pass one more message of a class; replace each later one by `substitute(passed, new)`."""

    def start(target: InjectionTarget) -> Filter:
        passed: list[Any] = []

        def apply(message: Any, now: float) -> Any:
            if not isinstance(message, kind):
                return message
            target.mark_onset(now)
            if passed:
                return substitute(passed[0], message)
            passed.append(message)
            return message

        return apply

    return start


def silence(kind: type) -> Injection:
    """Drop every message of one class."""
    return after_one(kind, lambda last, new: None)


def freeze(kind: type) -> Injection:
    """Repeat the last values with fresh stamps, as a driver does whose bus has died."""
    stamped = kind is JointSample
    return after_one(kind, lambda last, new: replace(last, stamp=new.stamp) if stamped else last)


def fall_behind() -> Injection:
    """Keep sending setpoints, but all with the stamp of one old joint state."""
    return after_one(JointTargets, lambda last, new: replace(new, stamp=last.stamp))


def push_tool(newtons_per_second: float) -> Injection:
    """Push the tool up, ever harder. The onset is when the sensed or estimated force is over."""

    def start(target: InjectionTarget) -> Filter:
        loaded = target.loaded
        limit, model = loaded.limits.force, loaded.model
        compensated = loaded.bundle.servo.gravity_compensation
        estimator = ContactEstimator(model)
        sensed = WRENCH in loaded.sources
        times = []

        def apply(message: Any, now: float) -> Any:
            if isinstance(message, JointSample):
                times.append(now)
                # The simulator's efforts leave out a weight that is compensated.
                weight = model.bias_torque(message.position, 0 * message.velocity) * compensated
                estimator.update(message, message.effort + weight, now)
                force = newtons_per_second * (now - times[0] - _SETTLE_SECONDS)
                body = target.physics.data.body(PEG if sensed else PAYLOAD)
                body.xfrc_applied[2] = np.clip(force, 0, 2 * limit)
                target.mark_onset(now, not sensed and math.hypot(*estimator.force()) > limit)
            if isinstance(message, Wrench):
                target.mark_onset(now, math.hypot(*message.force) > limit)
            return message

        return apply

    return start


def twist_wrist(target: InjectionTarget) -> Filter:
    """Slowly force the last joint away from its target."""
    physics, limits = target.physics, target.loaded.limits
    joint = physics.data.joint(limits.joints[-1])
    times = []

    def apply(message: Any, now: float) -> Any:
        if isinstance(message, JointSample):
            times.append(now)
            joint.qfrc_applied[0] = -min(40 * (now - times[0]), 20)
            error = abs(physics.held.position[-1] - message.position[-1])
            target.mark_onset(now, error > limits.tracking_error[-1])
        return message

    return apply


def tip_over(target: InjectionTarget) -> Filter:
    """Lift a walking robot and roll it, so that nothing but its tilt is wrong."""
    physics = target.physics
    if not isinstance(physics, FloatingBase):
        raise TypeError("only a robot with a floating base can be tipped over")

    def apply(message: Any, now: float) -> Any:
        if isinstance(message, Imu):
            upright = pin.Quaternion(message.quaternion_xyzw).normalized().matrix()[2, 2]
            target.mark_onset(now, upright < math.cos(target.loaded.limits.tilt))
            if target.onset is None:
                physics.data.qvel[:6] = [0, 0, 0.5, 4, 0, 0]
        return message

    return apply


def restore_robot(target: InjectionTarget) -> None:
    """Remove every applied force, and put a fallen robot back on its feet."""
    physics = target.physics
    physics.data.xfrc_applied[:] = physics.data.qfrc_applied[:] = 0
    if isinstance(physics, FloatingBase) and physics.base.rotation[2, 2] < 0.9:
        physics.stand(target.loaded.bundle.servo.home, yaw=0.0)


def first_nan(values: Vector) -> Vector:
    """Return the values with NaN in place of the first."""
    return np.r_[np.nan, values[1:]]


def rolled(quaternion: Vector) -> Vector:
    """Return an orientation (x, y, z, w), turned by 0.9 rad about the x axis."""
    return (pin.Quaternion(pin.exp3(np.array([0.9, 0, 0]))) * pin.Quaternion(quaternion)).coeffs()
