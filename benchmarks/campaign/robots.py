"""The deployments and the site on which the guard is tried."""

import shutil
from pathlib import Path
from typing import Any

import yaml

from sim2real_ros.core.disk import sha256
from sim2real_ros.core.packages import shipped_config

DEADMAN, ESTOP = "/deadman", "/estop"
SITE = {"format": 1, "sensor_noise": 1, "goal_bias": [0.0003, 0, 0]}


def write(path: Path, data: dict[str, Any]) -> Path:
    path.write_text(yaml.safe_dump(data))
    return path


def arm() -> dict[str, Any]:
    """The shipped insertion, with its learner."""
    data = yaml.safe_load(shipped_config("insertion.yaml").read_text())
    data["robot"]["model"] = str(shipped_config(data["robot"]["model"]))
    return data | {"policy": str(shipped_config(data["policy"])), "record": {"dir": "runs"}}


def bare_arm() -> dict[str, Any]:
    """The same arm reaching, with no wrist sensor, and with an e-stop and a dead-man switch."""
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
    """Of the policy.onnx in `source`, and its description `name` in config/policies."""
    made = folder / "bundle"
    made.mkdir()
    shutil.copy(source / "policy.onnx", made)
    spec = yaml.safe_load(shipped_config(f"policies/{name}.yaml").read_text())
    hashes = {"policy.onnx": sha256((made / "policy.onnx").read_bytes())}
    write(made / "policy.yaml", spec | {"sha256": hashes})
    return made


def go1(source: Path, folder: Path) -> dict[str, Any]:
    """`source` has the policy.onnx and robot.xml of config/policies/playground_go1.yaml."""
    return {
        "format": 1,
        "robot": {"model": str(source / "robot.xml"), "odometry": "/odom"},
        "policy": str(bundle(source, "playground_go1", folder)),
        "limits": {"velocity": 30},
        "stop": {"keep_sending": False},
        "task": {"kind": "walk", "seconds": 3600},
        "record": {"dir": "runs"},
    }
