"""The time of a tick and of a prediction without ROS, beside the library call inside each."""

import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL, JOINTS
from sim2real_ros.latency.predictor import MotionState
from sim2real_ros.robot.signals import JointSample, JointTargets
from sim2real_ros.runtime.delay_compensation import DelayCompensation
from sim2real_ros.runtime.events import GuardStateChanged, SensorReading
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.safety.states import GuardState
from sim2real_ros.tools.bench.mock_robot import reading_at_rest

PREDICTED_SECONDS = 0.06
_MAX_TICKS = 400
_MAX_SECONDS = 3.0
# Takes a tick's number, does the untimed work before it, and returns the call to time.
_Prepare = Callable[[int], Callable[[], object]]


def time_tick(loaded: LoadedDeployment) -> dict[str, float]:
    """Return the median time (us, warm caches) of a whole `tick`, and of its `model` alone."""
    runtime = PolicyRuntime(loaded, simulated=True)
    home, period = loaded.bundle.servo.home, loaded.limits.period
    network = runtime.live_policy.policy.network
    feed = network.build_feed({})
    readings = {name: reading_at_rest(loaded, name, np.zeros(3)) for name in loaded.sources}
    runtime.handle(GuardStateChanged(GuardState.ACTIVE), 0.0)
    if GOAL in readings:
        runtime.handle(SensorReading(GOAL, readings[GOAL], 0), 0.0)

    def prepare_tick(number: int) -> Callable[[], object]:
        now = number * period
        for name, reading in readings.items():
            if loaded.sensors[name].periodic:
                runtime.handle(SensorReading(name, reading, 0), now)
        sample = JointSample(round(1e9 * now), home, 0 * home, 0 * home)
        state = loaded.joint_mapping.to_driver_state(sample)
        return lambda: runtime.handle(SensorReading(JOINTS, state, state.stamp), now)

    return _medians(tick=prepare_tick, model=lambda _: lambda: network.session.run(None, feed))


def time_prediction(loaded: LoadedDeployment) -> dict[str, float]:
    """Return the median time (us) of a `prediction`, and of the MuJoCo `physics` in it, if any."""
    section = loaded.deployment.latency.model_copy(update={"delay": PREDICTED_SECONDS})
    deployment = loaded.deployment.model_copy(update={"latency": section})
    try:
        latency = DelayCompensation(replace(loaded, deployment=deployment), None)
    except InputError:
        return {}
    home, period = loaded.bundle.servo.home, loaded.limits.period
    command = JointTargets(None, home)

    def prepare_prediction(number: int) -> Callable[[], object]:
        now = number * period
        joints = JointSample(round(1e9 * now), home, np.full_like(home, 1e-3))
        latency.on_command(command, now - period, command)
        latency.on_joint_state(joints, now)
        state = MotionState(joints)
        return lambda: latency.predict(state, now)

    dynamics: Any = latency.dynamics
    if hasattr(dynamics, "last_physics_call"):
        # Until a prediction has stepped the physics, time `float()`, which does nothing.
        return _medians(
            prediction=prepare_prediction, physics=lambda _: dynamics.last_physics_call or float
        )
    return _medians(prediction=prepare_prediction)


def _medians(**work: _Prepare) -> dict[str, float]:
    """Time the named calls in turn, so that all run under the same load. Return medians in us."""
    durations: dict[str, list[float]] = {name: [] for name in work}
    deadline = time.monotonic() + _MAX_SECONDS
    for number in range(1, _MAX_TICKS):
        for name, prepare in work.items():
            call = prepare(number)
            began = time.perf_counter()
            call()
            durations[name].append(time.perf_counter() - began)
        if time.monotonic() > deadline:
            break
    return {name: round(1e6 * statistics.median(times), 1) for name, times in durations.items()}
