"""What each part of a tick costs with no ROS, beside the library call that it cannot do without."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pinocchio as pin

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.latency.predictor import MotionState
from sim2real_ros.robot.model import as_goal
from sim2real_ros.robot.signals import Image, Imu, JointSample, JointTargets, Odometry, Wrench
from sim2real_ros.runtime.delay_compensation import DelayCompensation
from sim2real_ros.runtime.policy_runtime import PolicyRuntime

PREDICTED_SECONDS = 0.06
_TICKS, _SECONDS = 400, 3.0


def time_tick(loaded: LoadedDeployment) -> dict[str, float]:
    """Medians in microseconds, with warm caches: a joint state to its setpoint, and the model."""
    station, home, model = PolicyRuntime(loaded), loaded.bundle.servo.home, loaded.model
    network, period = station.loop.swaps.live.pilot.policy.network, loaded.limits.period
    rest, feed = JointSample(0, home, 0 * home, 0 * home), network.build_feed({})
    level = np.array(pin.Quaternion(model.motion(model.imu, rest)[0].rotation).coeffs())
    sensed = {
        "imu": Imu(level, np.zeros(3)),
        "odometry": Odometry(np.zeros(3), model.root),
        "camera": Image(0, np.zeros((480, 640, 3), np.uint8)),
        "wrench": Wrench(np.zeros(3), np.zeros(3)),
    }
    station.apply("phase", 0.0, "active")
    if "goal" in loaded.sources:
        station.apply("goal", 0.0, as_goal(model.tool_pose(home), model.root))

    def prepare(number: int) -> Callable[[], object]:
        for source in sensed.keys() & loaded.sources.keys():
            station.apply(source, number * period, sensed[source])
        state = loaded.joint_mapping.to_driver_state(
            replace(rest, stamp=round(1e9 * number * period))
        )
        return lambda: station.apply("joints", number * period, state)

    return _medians(tick=prepare, model=lambda _: lambda: network.session.run(None, feed))


def time_prediction(loaded: LoadedDeployment) -> dict[str, float]:
    """The same for a prediction, and for the steps of MuJoCo's in it if it has any."""
    stated = loaded.deployment.latency.model_copy(update={"delay": PREDICTED_SECONDS})
    deployment = loaded.deployment.model_copy(update={"latency": stated})
    try:
        latency = DelayCompensation(replace(loaded, deployment=deployment), None)
    except InputError:
        return {}
    home, period = loaded.bundle.servo.home, loaded.limits.period
    held = JointTargets(None, home)

    def prepare(number: int) -> Callable[[], object]:
        now, joints = (
            number * period,
            JointSample(round(1e9 * number * period), home, 1e-3 + 0 * home),
        )
        latency.on_command(held, now - period, held)
        latency.on_joint_state(joints, now)
        body = MotionState(joints)
        return lambda: latency.predict(body, now)

    dynamics: Any = latency.dynamics
    if hasattr(dynamics, "bare_steps"):
        return _medians(prediction=prepare, physics=lambda _: dynamics.last_physics_call or float)
    return _medians(prediction=prepare)


def _medians(**work: Callable[[int], Callable[[], object]]) -> dict[str, float]:
    """Each makes ready its call of that number. They take turns, so that all meet the same load."""
    taken: dict[str, list[float]] = {name: [] for name in work}
    deadline = time.monotonic() + _SECONDS
    for number in range(1, _TICKS):
        for name, prepare in work.items():
            call, began = prepare(number), time.perf_counter()
            call()
            taken[name].append(time.perf_counter() - began)
        if time.monotonic() > deadline:
            break
    return {name: round(1e6 * statistics.median(own), 1) for name, own in taken.items()}
