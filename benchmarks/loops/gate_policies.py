"""The releases that the gate is tried on: for each task a live one, its twin and broken ones."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import yaml
from campaign import robots
from onnx import helper, numpy_helper
from swaps.variants import Edit, variant

from loops import commands
from sim2real_ros.core.packages import shipped_config

SITE = {"payload": 0.3, "joint_friction": 0.3, "delay": {"command": 0.02}, "sensor_noise": 1}
_GOALS = {"x": [0.46, 0.56], "y": [0.085, 0.185], "z": [0.08, 0.08], "roll": [3.1416, 3.1416]}
# Where Go1's observation has the commanded forward speed, leftward speed and yaw rate.
_FORWARD, _LEFT, _YAW = 45, 46, 47


@dataclass(frozen=True)
class Family:
    """One task's site, its live deployment, and candidates for it.

    The twin has the live policy's weights, each changed by about 1%. The first broken one is
    better in no way, so the live policy must pass as its successor.
    """

    live: Path
    site: Path
    twin: Path
    broken: dict[str, Path]


def walking(source: Path, folder: Path) -> Family:
    """Go1 walks at 0.5 m/s for 3 s."""
    shutil.rmtree(folder, ignore_errors=True)
    keys = commands.go1(source, folder, seconds=3)
    bundle = Path(keys["policy"])

    def deployment(name: str, edit: Edit) -> Path:
        policy = variant(bundle, name.replace(" ", "_"), edit)
        return commands.write(policy.with_suffix(".yaml"), keys | {"policy": str(policy)})

    broken = {
        "reversed": _misreading({}, factors={_FORWARD: -1.0}),
        "half speed": _misreading({}, factors={_FORWARD: 0.5}),
        "a fifth slower": _misreading({}, factors={_FORWARD: 0.8}),
        "drifting sideways": _misreading({_LEFT: 0.1}),
        "veering": _misreading({_YAW: 0.1}),
        "turning the wrong way": _misreading({}, factors={_YAW: -1.0}),
        "jittering": _trembling(0.05),
    }
    return Family(
        commands.write(folder / "live.yaml", keys),
        commands.write(folder / "site.yaml", {"payload": 0.5, "sensor_noise": 1}),
        deployment("twin", _perturbed(0.01)),
        {name: deployment(name, edit) for name, edit in broken.items()},
    )


def reaching(
    folder: Path, seconds: float = 2, steps: tuple[float, float] = (0.002, 0.002)
) -> Family:
    """The shipped arm reaches for random goals, with x and y `steps` (m) a tick."""
    bundle = _shipped_bundle(folder)
    keys = {"robot": {"model": robots.arm()["robot"]["model"]}}
    keys["task"] = {"kind": "reach", "seconds": seconds}

    def deployment(name: str, edit: Edit | None = None, xy: tuple[float, float] = steps) -> Path:
        action = _action(bundle, [*xy, 0.003, 0.015])
        policy = variant(bundle, name, edit, action=action, commands={"pose": _GOALS}, robot=None)
        return commands.write(policy.with_suffix(".yaml"), keys | {"policy": str(policy)})

    return Family(
        deployment("live"),
        commands.write(folder / "site.yaml", SITE),
        deployment("twin", _perturbed(0.01)),
        {
            "goal 6 mm off": deployment("offset", _offset_goal(bundle, 0.006)),
            "a quarter slower": deployment("slow", xy=(0.75 * steps[0], 0.75 * steps[1])),
            "jittering": deployment("jittering", _trembling(0.3)),
        },
    )


def inserting(folder: Path) -> Family:
    """The shipped arm inserts its peg, with the search, on the mild site."""
    bundle = _shipped_bundle(folder)
    keys = {key: value for key, value in robots.arm().items() if key != "residual"}

    def deployment(name: str, edit: Edit | None = None, down: float = 0.003) -> Path:
        action = _action(bundle, [0.002, 0.002, down, 0.015])
        policy = variant(bundle, name, edit, action=action, robot=None)
        return commands.write(policy.with_suffix(".yaml"), keys | {"policy": str(policy)})

    return Family(
        deployment("live"),
        shipped_config("sites/mild.yaml"),
        deployment("twin", _perturbed(0.01)),
        {
            "goal 1 mm off": deployment("offset", _offset_goal(bundle, 0.001)),
            "harder contact": deployment("hard", down=0.0045),
            "a third slower": deployment("slow", down=0.002),
        },
    )


def timed_reaching(folder: Path) -> Family:
    """The arm has short steps and one second, so it misses the farthest goals."""
    return replace(reaching(folder, 1, (0.002, 0.0016)), broken={})


def _shipped_bundle(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(shipped_config("policies/insertion"), folder / "shipped")


def _action(bundle: Path, scale: list[float]) -> dict[str, Any]:
    return yaml.safe_load((bundle / "policy.yaml").read_text())["action"] | {"scale": scale}


def _perturbed(share: float) -> Edit:
    """Scale each entry of each weight matrix by its own random factor, of this spread."""

    def edit(graph: onnx.GraphProto) -> dict[str, Any]:
        rng = np.random.default_rng(0)
        for tensor in graph.initializer:
            if (weights := numpy_helper.to_array(tensor)).ndim == 2 and min(weights.shape) > 1:
                noisy = weights * rng.normal(1, share, weights.shape)
                tensor.CopyFrom(numpy_helper.from_array(noisy.astype(np.float32), tensor.name))
        return {}

    return edit


def _offset_goal(bundle: Path, metres: float) -> Edit:
    """Shift the shipped policy's coarse and fine views of its position error along x."""
    terms = yaml.safe_load((bundle / "policy.yaml").read_text())["observations"]
    coarse, fine = terms[:2]
    # The fine view must be clipped after the shift, so the graph takes that over.
    limits = dict.fromkeys((3, 4, 5), fine.pop("clip"))
    shift = _misreading({0: coarse["scale"] * metres, 3: fine["scale"] * metres}, limits)
    return lambda graph: shift(graph) | {"observations": terms}


def _misreading(
    offsets: dict[int, float],
    limits: dict[int, float] | None = None,
    factors: dict[int, float] | None = None,
) -> Edit:
    """Scale the observation by `factors`, add `offsets`, and clip it at `limits`, each by index."""

    def edit(graph: onnx.GraphProto) -> dict[str, Any]:
        observation = graph.input[0]
        indices = range(observation.type.tensor_type.shape.dim[-1].dim_value)
        upper = np.float32([(limits or {}).get(index, 1e9) for index in indices])
        bias = np.float32([offsets.get(index, 0) for index in indices])
        scale = np.float32([(factors or {}).get(index, 1) for index in indices])
        constants = {"factors": scale, "offsets": bias, "upper": upper, "lower": -upper}
        for name, values in constants.items():
            graph.initializer.append(numpy_helper.from_array(values, name))
        for node in graph.node:
            node.input[:] = ["misread" if name == observation.name else name for name in node.input]
        graph.node.insert(0, helper.make_node("Mul", [observation.name, "factors"], ["scaled"]))
        graph.node.insert(1, helper.make_node("Add", ["scaled", "offsets"], ["shifted"]))
        graph.node.insert(2, helper.make_node("Min", ["shifted", "upper"], ["capped"]))
        graph.node.insert(3, helper.make_node("Max", ["capped", "lower"], ["misread"]))
        return {}

    return edit


def _trembling(amplitude: float) -> Edit:
    """Add `amplitude` to every action, with the opposite sign on each step."""

    def edit(graph: onnx.GraphProto) -> dict[str, Any]:
        output = graph.output[0].name
        for node in graph.node:
            node.output[:] = ["steady" if name == output else name for name in node.output]
        graph.input.append(helper.make_tensor_value_info("step", onnx.TensorProto.FLOAT, [1]))
        for name, value in (("half_turn", np.pi), ("amplitude", amplitude)):
            graph.initializer.append(numpy_helper.from_array(np.float32([value]), name))
        graph.node.extend(
            [
                helper.make_node("Mul", ["step", "half_turn"], ["angle"]),
                helper.make_node("Cos", ["angle"], ["sign"]),
                helper.make_node("Mul", ["sign", "amplitude"], ["tremor"]),
                helper.make_node("Add", ["steady", "tremor"], [output]),
            ]
        )
        return {"inputs": {"step": {"observations": ["step_count"]}}}

    return edit
