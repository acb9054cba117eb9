"""The deployment that `bench` runs: a simplified copy that shares no topic with any robot."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.array_sensor import ArraySensor
from sim2real_ros.inputs.built_in import CAMERA, IMU, ODOMETRY, WRENCH
from sim2real_ros.inputs.registry import NAMED_KINDS
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.recording.archive import copy_bundle
from sim2real_ros.ros.names import NAMESPACE

BENCH_NAMESPACE = f"{NAMESPACE}_bench_{os.getpid()}"
# The mock robot has no dynamics, so the limits on its motion are widened. Every check still runs.
_WIDE_LIMITS = {"overspeed": 1e4, "jump": 100, "tracking_error": 100, "clamp_seconds": 1e6}
_MAX_SPEED = 30.0  # rad/s, also for joints with no limit
_COPIED_ROBOT_KEYS = {"model", "xacro_args", "base", "tool", "imu_mount"}


def load_deployment_or_bundle(path: Path, folder: Path) -> LoadedDeployment:
    """Load a deployment; or, for a bundle that names its robot, write one in `folder` first."""
    if not path.is_dir():
        return load_deployment(path, pinned=False)
    bundle = load_bundle(path)
    if bundle.robot is None:
        raise InputError(f"{path}: names no robot. Give a deployment of it.")
    robot: dict[str, Any] = {"model": str(bundle.robot)}
    robot |= {key: f"/{key}" for key in ("camera", "wrench") if bundle.layout.needs(key)}
    robot["command"] = _command_entries(bundle.servo.modes, bundle.layout.joints)
    sensors = {
        name: {"kind": kind_name, "topic": f"/{name}"}
        for name, kind in bundle.layout.sensor_sources.items()
        for kind_name in NAMED_KINDS
        if NAMED_KINDS[kind_name] is kind
    }
    keys = {"robot": robot, "policy": str(path.resolve()), "sensors": sensors}
    schema.save_data(folder / "own.yaml", keys)
    return load_deployment(folder / "own.yaml")


def write_bench_deployment(loaded: LoadedDeployment, folder: Path, rate: float | None) -> Path:
    """Write a copy with the guard and the recorder, but no task, residual or prediction.

    `rate` (Hz) replaces the policy's own. Returns the file's path.
    """
    deployment, joints = loaded.deployment, loaded.model.joints
    rate = rate or loaded.bundle.layout.rate
    copy_bundle(loaded.bundle, folder / "bundle", None, rate=rate)
    robot = deployment.robot.model_dump(
        mode="json", include=_COPIED_ROBOT_KEYS, exclude_defaults=True
    )
    built_in = [key for key in (IMU, ODOMETRY, CAMERA, WRENCH) if key in loaded.available_sources]
    robot |= {key: f"{BENCH_NAMESPACE}/{key}" for key in ("joint_states", *built_in)}
    robot["base"] = "floating" if loaded.limits.floating else "fixed"
    robot["command"] = _command_entries(loaded.bundle.servo.modes, joints)
    sensors = {
        name: kind.model_dump(mode="json") | {"topic": f"{BENCH_NAMESPACE}/sensors/{name}"}
        for name, kind in deployment.sensors.items()
    }
    for name, kind in deployment.sensors.items():
        if isinstance(kind, ArraySensor):
            # The mock robot publishes every array as a plain list of numbers.
            sensors[name] |= {"field": "data", "type": None}
    speeds = dict(zip(joints, loaded.limits.velocity.clip(max=_MAX_SPEED).tolist(), strict=True))
    silence = max(loaded.limits.silence, min(3 / rate, 2))
    keys = {
        "robot": robot,
        "policy": "bundle",
        "inputs": {"pose": f"{BENCH_NAMESPACE}/goal", "velocity": f"{BENCH_NAMESPACE}/velocity"},
        "sensors": sensors,
        "limits": _WIDE_LIMITS | {"velocity": speeds, "silence": silence},
        "latency": {"delay": 0},
        "record": {"dir": "runs"},
        "provider": loaded.engine.provider,
        "fp16": loaded.engine.fp16,
        "cores": deployment.cores,
    }
    schema.save_data(folder / "bench.yaml", keys)
    return folder / "bench.yaml"


def _command_entries(modes: Sequence[str], joints: Sequence[str]) -> list[dict[str, Any]]:
    """Send commands as JointStates, whose stamp identifies the joint state that they answer."""
    return [
        {
            "topic": f"{BENCH_NAMESPACE}/command",
            "joints": [joint for joint, used in zip(joints, modes, strict=True) if used == mode],
        }
        for mode in sorted(set(modes) - {"passive"})
    ]
