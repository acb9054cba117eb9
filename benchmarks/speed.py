"""The table of speed in docs/results.md. Run it on an idle machine.

.venv/bin/python benchmarks/speed.py FOLDER

FOLDER has the folders playground_go1 and unitree_rl_lab_g1, each with policy.onnx and robot.xml.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from campaign import robots
from loops import commands
from onnx import TensorProto, helper, numpy_helper

from sim2real_ros.core.disk import sha256
from sim2real_ros.policy.session import serialise_graph

# The channels of ResNet-18's stages, each of two blocks.
_WIDTHS = (64, 128, 256, 512)
_SIDE = 224  # pixels
_GO1_RUNS = 5
# For each row of the table, the options of `sim2real bench`.
_PARTS = {
    "go1": ("--seconds", 20),
    "200hz": ("--seconds", 60, "--rate", 200, "--no-baselines"),
    "500hz": ("--seconds", 300, "--rate", 500, "--no-baselines"),
    "500hz_baselines": ("--seconds", 10, "--rate", 500),
    "g1": ("--seconds", 10, "--no-baselines"),
    "image": ("--seconds", 20, "--no-baselines"),
}


def resnet(outputs: int) -> bytes:
    """Build a ResNet-18 with random weights, and batch norms folded in as an exporter does."""
    nodes, stored, rng = [], [], np.random.default_rng(0)

    def add(kind: str, *inputs: str, **keys: object) -> str:
        nodes.append(helper.make_node(kind, inputs, [f"x{len(nodes)}"], **keys))
        return nodes[-1].output[0]

    def weights(*shape: int) -> str:
        values = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        stored.append(numpy_helper.from_array(values, f"w{len(stored)}"))
        return stored[-1].name

    def conv(source: str, before: int, after: int, side: int, stride: int) -> str:
        kernel = weights(after, before, side, side)
        return add("Conv", source, kernel, strides=[stride] * 2, pads=[side // 2] * 4)

    last, width = add("Relu", conv("image", 3, 64, 7, 2)), 64
    last = add("MaxPool", last, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for wide in np.repeat(_WIDTHS, 2).tolist():
        inner = conv(add("Relu", conv(last, width, wide, 3, wide // width)), wide, wide, 3, 1)
        shortcut = last if wide == width else conv(last, width, wide, 1, 2)
        last, width = add("Relu", add("Add", inner, shortcut)), wide
    pooled = add("Flatten", add("GlobalAveragePool", last))
    action = add("Tanh", add("Gemm", pooled, weights(outputs, width), transB=1))
    shapes = {"image": [1, 3, _SIDE, _SIDE], action: [1, outputs]}
    ports = ([helper.make_tensor_value_info(k, TensorProto.FLOAT, x)] for k, x in shapes.items())
    return serialise_graph(helper.make_graph(nodes, "resnet", *ports, stored))


def image_policy(folder: Path) -> Path:
    """Write a bundle in which a ResNet-18 drives the shipped arm from its camera."""
    joints = ["shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3"]
    (folder / "policy.onnx").write_bytes(model := resnet(len(joints)))
    image = {"term": "image", "width": _SIDE, "height": _SIDE, "channels": "rgb", "axes": "chw"}
    keys = {"rate": 10, "joints": joints, "default_position": [0, -1.3, 2, -0.7, 0, 0]}
    keys |= {"gains": {"stiffness": 400, "damping": 30}, "observations": [image]}
    keys |= {
        "action": {"kind": "joint_position", "scale": 0.1},
        "robot": robots.arm()["robot"]["model"],
    }
    return commands.write(
        folder / "policy.yaml", keys | {"sha256": {"policy.onnx": sha256(model)}}
    ).parent


def subject(part: str, policies: Path, folder: Path) -> Path:
    """Write the deployment or bundle that one row times."""
    if part == "image":
        return image_policy(folder)
    if part != "g1":
        return commands.write(folder / "go1.yaml", robots.go1(policies / "playground_go1", folder))
    source = policies / "unitree_rl_lab_g1"
    bundle = robots.bundle(source, source.name, folder)
    return commands.write(
        folder / "g1.yaml", {"robot": {"model": str(source / "robot.xml")}, "policy": str(bundle)}
    )


def main() -> None:
    """Print the JSON of `sim2real bench` for each row."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=_PARTS, action="append")
    options = parser.parse_args()
    parts = options.only or _PARTS
    # A shared machine's speed drifts between runs, so the Go1 row is repeated.
    for part in (name for name in parts for _ in range(_GO1_RUNS if name == "go1" else 1)):
        with tempfile.TemporaryDirectory() as scratch:
            path = subject(part, options.folder.resolve(), Path(scratch))
            figures = commands.sim2real(Path(scratch), "bench", "bench", path, *_PARTS[part])
            print(part, json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
