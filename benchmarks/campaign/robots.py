"""The deployments and the site that the campaign and other benchmarks use."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from sim2real_ros.core.disk import sha256
from sim2real_ros.core.packages import shipped_config

DEADMAN = "/deadman"
ESTOP = "/estop"
SITE = {"format": 1, "sensor_noise": 1, "goal_bias": [0.0003, 0, 0]}


def write(path: Path, data: dict[str, Any]) -> Path:
    """Write a YAML file, and return its path."""
    path.write_text(yaml.safe_dump(data))
    return path


def arm() -> dict[str, Any]:
    """Return the shipped insertion deployment, with its learner."""
    data = yaml.safe_load(shipped_config("insertion.yaml").read_text())
    data["robot"]["model"] = str(shipped_config(data["robot"]["model"]))
    return data | {"policy": str(shipped_config(data["policy"])), "record": {"dir": "runs"}}


def bare_arm() -> dict[str, Any]:
    """Return the same arm reaching, with no wrist sensor, but an e-stop and a dead-man switch."""
    data = yaml.safe_load(shipped_config("examples/reach.yaml").read_text())
    limits = {"velocity": 1, "force": 30, "tracking_error": 0.1, "upper": {"wrist_3": 0.2}}
    return data | {
        "robot": {"model": arm()["robot"]["model"]},
        "policy": arm()["policy"],
        "inputs": {"estop": ESTOP, "deadman": DEADMAN},
        "limits": limits,
        "task": data["task"] | {"seconds": 0.5},
        "record": {"dir": "runs"},
    }


def bundle(source: Path, name: str, folder: Path) -> Path:
    """Write a bundle in `folder`, from `source`'s policy.onnx and config/policies/NAME.yaml."""
    path = folder / "bundle"
    path.mkdir()
    shutil.copy(source / "policy.onnx", path)
    spec = yaml.safe_load(shipped_config(f"policies/{name}.yaml").read_text())
    hashes = {"policy.onnx": sha256((path / "policy.onnx").read_bytes())}
    write(path / "policy.yaml", spec | {"sha256": hashes})
    return path


def go1(source: Path, folder: Path) -> dict[str, Any]:
    """Return a walking Go1's deployment. `source` holds its policy.onnx and robot.xml."""
    return {
        "format": 1,
        "robot": {"model": str(source / "robot.xml"), "odometry": "/odom"},
        "policy": str(bundle(source, "playground_go1", folder)),
        "limits": {"velocity": 30},
        "stop": {"keep_sending": False},
        "task": {"kind": "walk", "seconds": 3600},
        "record": {"dir": "runs"},
    }
