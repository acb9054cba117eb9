"""A copy of a deployment that can be timed, and that shares no topic with any robot."""

import os
from pathlib import Path
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.recording.archive import copy_bundle
from sim2real_ros.ros.names import NAMESPACE

BENCH_NAMESPACE = f"{NAMESPACE}_bench_{os.getpid()}"
# A puppet is no robot, so what judges its motion is widened. Every check still runs.
_LOOSE = {"overspeed": 1e4, "jump": 100, "tracking_error": 100, "clamp_seconds": 1e6}
_USUAL_SPEED = 30.0


def load_deployment_or_bundle(path: Path, folder: Path) -> LoadedDeployment:
    """Of a deployment, or of a bundle that names its robot."""
    if not path.is_dir():
        return load_deployment(path, pinned=False)
    bundle = load_bundle(path)
    if bundle.robot is None:
        raise InputError(f"{path}: names no robot. Give a deployment of it.")
    sensors = {each: f"/{each}" for each in ("camera", "wrench") if bundle.layout.needs(each)}
    robot = {
        "model": str(bundle.robot),
        "command": _commands(bundle.servo.modes, bundle.layout.joints),
    }
    schema.save_data(folder / "own.yaml", {"robot": robot | sensors, "policy": str(path.resolve())})
    return load_deployment(folder / "own.yaml")


def write_bench_deployment(loaded: LoadedDeployment, folder: Path, rate: float | None) -> Path:
    """With the guard and the recorder, and with no task, residual or prediction."""
    deployment, joints = loaded.deployment, loaded.model.joints
    rate = rate or loaded.bundle.layout.rate
    copy_bundle(loaded.bundle, folder / "bundle", None, rate=rate)
    kept = {"model", "xacro_args", "base", "tool", "imu_mount"}
    robot = deployment.robot.model_dump(mode="json", include=kept, exclude_defaults=True)
    sensors = [x for x in ("imu", "odometry", "camera", "wrench") if x in loaded.available_sources]
    robot |= {each: f"{BENCH_NAMESPACE}/{each}" for each in ("joint_states", *sensors)}
    robot |= {"base": "floating" if loaded.limits.floating else "fixed"}
    speeds = dict(zip(joints, loaded.limits.velocity.clip(max=_USUAL_SPEED).tolist(), strict=True))
    keys: dict[str, Any] = {
        "robot": robot | {"command": _commands(loaded.bundle.servo.modes, joints)},
        "policy": "bundle",
        "inputs": {"pose": f"{BENCH_NAMESPACE}/goal", "velocity": f"{BENCH_NAMESPACE}/velocity"},
        "limits": _LOOSE
        | {"velocity": speeds, "silence": max(loaded.limits.silence, min(3 / rate, 2))},
        "latency": {"delay": 0},
        "record": {"dir": "runs"},
    }
    keys |= {
        "provider": loaded.engine.provider,
        "fp16": loaded.engine.fp16,
        "cores": deployment.cores,
    }
    schema.save_data(folder / "bench.yaml", keys)
    return folder / "bench.yaml"


def _commands(modes: tuple[str, ...], joints: Any) -> list[dict[str, Any]]:
    """As named joint states, whose stamp says which state they answer."""
    return [
        {
            "topic": f"{BENCH_NAMESPACE}/command",
            "joints": [j for j, m in zip(joints, modes, strict=True) if m == mode],
        }
        for mode in sorted(set(modes) - {"passive"})
    ]
