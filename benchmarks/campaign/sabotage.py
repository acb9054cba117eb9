"""Ways to spoil what the runtime is told, and what the simulated robot does. None needs ROS."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.robot.signals import Imu, JointSample, JointTargets, Wrench
from sim2real_ros.safety.load import ContactEstimator
from sim2real_ros.sim.floating_base import FloatingBase
from sim2real_ros.sim.mujoco_physics import PAYLOAD, MujocoPhysics
from sim2real_ros.sim.scenes.insertion_model import PEG

_WARM_UP = 0.3


@dataclass
class Scene:
    """What a sabotage may touch. `onset` is when its fault began, once that is known."""

    loaded: LoadedDeployment
    plant: MujocoPhysics | None
    onset: float | None = None

    def begin(self, now: float, happened: bool = True) -> None:
        if happened and self.onset is None:
            self.onset = now


# Takes each message on its way, with the time, and gives what is sent in its place.
Tamper = Callable[[Any, float], Any]
Sabotage = Callable[[Scene], Tamper]


def corrupt(kind: type, **changes: Callable[[Any], Any]) -> Sabotage:
    def start(scene: Scene) -> Tamper:
        def tamper(message: Any, now: float) -> Any:
            if not isinstance(message, kind):
                return message
            scene.begin(now)
            return replace(message, **{k: how(getattr(message, k)) for k, how in changes.items()})

        return tamper

    return start


def after_one(kind: type, then: Callable[[Any, Any], Any]) -> Sabotage:
    """One more message passes. Each later one becomes `then(that one, this one)`."""

    def start(scene: Scene) -> Tamper:
        passed: list[Any] = []

        def tamper(message: Any, now: float) -> Any:
            if not isinstance(message, kind):
                return message
            scene.begin(now)
            if passed:
                return then(passed[0], message)
            passed.append(message)
            return message

        return tamper

    return start


def silence(kind: type) -> Sabotage:
    return after_one(kind, lambda last, new: None)


def freeze(kind: type) -> Sabotage:
    """With fresh stamps, as a driver sends whose bus has died."""
    stamped = kind is JointSample
    return after_one(kind, lambda last, new: replace(last, stamp=new.stamp) if stamped else last)


def fall_behind() -> Sabotage:
    """Setpoints keep coming, but all from one old joint state."""
    return after_one(JointTargets, lambda last, new: replace(new, stamp=last.stamp))


def push_tool(newtons_a_second: float) -> Sabotage:
    """Upward, harder and harder. The onset is when the sensor, or the estimate, is over."""

    def start(scene: Scene) -> Tamper:
        plant, ceiling, began = scene.plant, scene.loaded.limits.force, []
        model, compensated = scene.loaded.model, scene.loaded.bundle.servo.gravity_compensation
        estimator = ContactEstimator(model)
        sensed = "wrench" in scene.loaded.sources

        def tamper(message: Any, now: float) -> Any:
            if isinstance(message, JointSample):
                began.append(now)
                # The simulator's efforts leave out a weight that is compensated.
                weight = model.bias_torque(message.position, 0 * message.velocity) * compensated
                estimator.update(message, message.effort + weight, now)
                force = np.clip(newtons_a_second * (now - began[0] - _WARM_UP), 0, 2 * ceiling)
                plant.data.body(PEG if sensed else PAYLOAD).xfrc_applied[2] = force
                scene.begin(now, not sensed and math.hypot(*estimator.force()) > ceiling)
            if isinstance(message, Wrench):
                scene.begin(now, math.hypot(*message.force) > ceiling)
            return message

        return tamper

    return start


def twist_wrist(scene: Scene) -> Tamper:
    """Slowly forces the last joint from its target."""
    plant, limits = scene.plant, scene.loaded.limits
    joint, began = plant.data.joint(limits.joints[-1]), []

    def tamper(message: Any, now: float) -> Any:
        if isinstance(message, JointSample):
            began.append(now)
            joint.qfrc_applied[0] = -min(40 * (now - began[0]), 20)
            error = abs(plant.held.position[-1] - message.position[-1])
            scene.begin(now, error > limits.tracking_error[-1])
        return message

    return tamper


def tip_over(scene: Scene) -> Tamper:
    """Lifts a walker and rolls it, so that nothing but its tilt is wrong."""
    plant = scene.plant
    if not isinstance(plant, FloatingBase):
        raise TypeError("only a walker can be tipped over")

    def tamper(message: Any, now: float) -> Any:
        if isinstance(message, Imu):
            up = pin.Quaternion(message.quaternion_xyzw).normalized().matrix()[2, 2]
            scene.begin(now, up < math.cos(scene.loaded.limits.tilt))
            if scene.onset is None:
                plant.data.qvel[:6] = [0, 0, 0.5, 4, 0, 0]
        return message

    return tamper


def heal(scene: Scene) -> None:
    plant = scene.plant
    plant.data.xfrc_applied[:] = plant.data.qfrc_applied[:] = 0
    if isinstance(plant, FloatingBase) and plant.base.rotation[2, 2] < 0.9:
        plant.stand(scene.loaded.bundle.servo.home, yaw=0.0)


def nan(values: Any) -> Any:
    return np.r_[np.nan, values[1:]]


def turned(quaternion: Any) -> Any:
    return (pin.Quaternion(pin.exp3(np.array([0.9, 0, 0]))) * pin.Quaternion(quaternion)).coeffs()
