"""How much three 640 x 480 cameras at 30 Hz add to the latency from joint state to command.

.venv/bin/python benchmarks/cameras.py

Run it on an idle machine. It starts the whole graph, with the recorder, on a policy that observes
all three at 96 x 96. The cameras are a process of their own, which publishes for two seconds and
pauses for two, so `ratio` compares ticks of the same run. `ratio_to_no_cameras` compares with a
second graph, whose policy observes only the joints. The models are tiny, so that they hide nothing.
"""

import argparse
import itertools
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from campaign import robots
from diagnostic_msgs.msg import DiagnosticArray
from loops import commands
from onnx import TensorProto, helper, numpy_helper
from rclpy.serialization import serialize_message
from sensor_msgs.msg import Image

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.core.disk import sha256
from sim2real_ros.policy.session import serialise_graph
from sim2real_ros.ros import isolation, topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.priority import exit_with_parent, set_real_time_priority, thread_ids
from sim2real_ros.tools.bench.mock_robot import MockRobot
from sim2real_ros.tools.bench.rig import BENCH_NAMESPACE, write_bench_deployment

_CAMERAS = ("wrist", "front", "side")
_JOINTS = ["shoulder_pan", "shoulder_lift", "elbow", "wrist_1", "wrist_2", "wrist_3"]
_SIDE = 96  # pixels
_FRAME_SECONDS = 1 / 30
_PHASE_SECONDS = 2.0
_SETTLE_SECONDS = 0.2  # left out at the start of each phase
_START_SECONDS = 120.0


def model(cameras: tuple[str, ...]) -> bytes:
    """Build a linear model of the joints and of each image's mean colour."""
    nodes, inputs = [], [helper.make_tensor_value_info("obs", TensorProto.FLOAT, [1, 12])]
    for name in cameras:
        inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 3, _SIDE, _SIDE]))
        nodes.append(helper.make_node("GlobalAveragePool", [name], [f"{name}_pooled"]))
        nodes.append(helper.make_node("Flatten", [f"{name}_pooled"], [f"{name}_mean"]))
    features = ["obs", *(f"{name}_mean" for name in cameras)]
    nodes.append(helper.make_node("Concat", features, ["features"], axis=1))
    nodes.append(helper.make_node("MatMul", ["features", "weights"], ["actions"]))
    weights = np.random.default_rng(0).normal(0, 0.01, (12 + 3 * len(cameras), len(_JOINTS)))
    stored = [numpy_helper.from_array(weights.astype(np.float32), "weights")]
    output = helper.make_tensor_value_info("actions", TensorProto.FLOAT, [1, len(_JOINTS)])
    return serialise_graph(helper.make_graph(nodes, "cameras", inputs, [output], stored))


def deployment(folder: Path, cameras: tuple[str, ...]) -> LoadedDeployment:
    """Write a deployment for the mock robot. Its cameras' timeout outlasts their pauses."""
    (bundle := folder / "policy").mkdir(parents=True)
    (bundle / "policy.onnx").write_bytes(graph := model(cameras))
    robot, image = robots.arm()["robot"]["model"], {"width": _SIDE, "height": _SIDE}
    terms = {name: [{"term": "image", "source": name, **image}] for name in cameras}
    keys = {"rate": 50, "joints": _JOINTS, "default_position": [0, -1.3, 2, -0.7, 0, 0]}
    keys |= {"gains": {"stiffness": 400, "damping": 30}, "robot": robot}
    keys |= {"observations": ["joint_position_relative", "joint_velocity"]}
    keys |= {"inputs": {name: {"observations": terms[name]} for name in cameras}}
    keys |= {"action": {"kind": "joint_position", "scale": 0.1}}
    commands.write(bundle / "policy.yaml", keys | {"sha256": {"policy.onnx": sha256(graph)}})
    sensors = {name: {"kind": "image", "topic": f"/{name}", "timeout": 10} for name in cameras}
    keys = {"robot": {"model": robot}, "policy": "policy", "sensors": sensors}
    own = load_deployment(commands.write(folder / "own.yaml", keys))
    return load_deployment(write_bench_deployment(own, folder, None))


def cameras_run_at(times: np.ndarray) -> np.ndarray:
    """Return whether the cameras publish at these monotonic times (s)."""
    return times // _PHASE_SECONDS % 2 == 0


def publish_frames(names: list[str]) -> None:
    """Publish on each topic at 30 Hz, one camera after the other, and in every other phase."""
    pixels = np.random.default_rng(0).integers(0, 256, 480 * 640 * 3, np.uint8).tobytes()
    frame = serialize_message(Image(height=480, width=640, step=1920, encoding="rgb8", data=pixels))
    with GraphClient(BENCH_NAMESPACE, "cameras") as client:
        publishers = [client.advertise(topics.Topic(name, Image, topics.SENSOR)) for name in names]
        # Slightly slow, so that frames arrive at every offset from a tick.
        interval = 1.001 * _FRAME_SECONDS / len(names)
        for number in itertools.count(int(time.monotonic() / interval)):
            time.sleep(max(number * interval - time.monotonic(), 0))
            if cameras_run_at(np.array(number * interval)):
                publishers[number % len(names)].publish(frame)


@contextmanager
def running(robot: MockRobot, *arguments: object) -> Iterator[None]:
    """Run a Python program for the length of the context, and the robot until that has ended."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=sys.stderr, preexec_fn=exit_with_parent) as process:
        try:
            yield
        finally:
            process.terminate()
            while process.poll() is None:
                robot.run(0.3)


def latencies(
    robot: MockRobot, loaded: LoadedDeployment, states: list[str], seconds: float
) -> tuple[np.ndarray, np.ndarray]:
    """Run a graph. Return when each joint state was sent (s), and its latency (ms; inf if none)."""
    states.clear()
    robot.go_home()
    options = ("--autostart", "--namespace", BENCH_NAMESPACE)
    with running(robot, "-m", "sim2real_ros.cli.main", "up", loaded.path, *options):
        deadline = time.monotonic() + _START_SECONDS
        while "active" not in states and "fault" not in states and time.monotonic() < deadline:
            robot.run(0.3)
        robot.run(1.0)
        robot.run(seconds)
        if states[-1:] != ["active"]:
            raise SystemExit("The guard was not active throughout. Is the machine idle?")
        sent = list(robot.sent.items())[:-2]
        delays = [1000 * (robot.answered.get(stamp, np.inf) - at) for stamp, at in sent]
    return np.array([at for _, at in sent]), np.array(delays)


def quantiles(delays: np.ndarray) -> dict[str, float]:
    """Return the median and two upper percentiles of latencies, in ms."""
    values = np.quantile(delays, [0.5, 0.9, 0.99], method="nearest").round(3).tolist()
    return dict(zip(("median_ms", "p90_ms", "p99_ms"), values, strict=True))


def measure(folder: Path, seconds: float) -> dict[str, object]:
    """Time both graphs, and return the figures."""
    isolation.isolate()
    seeing, blind = deployment(folder / "seeing", _CAMERAS), deployment(folder / "blind", ())
    threads_before_dds = thread_ids()
    states: list[str] = []
    # The largest that the policy node has reported of each camera's counts and rate.
    frames: dict[str, float] = {}

    def on_diagnostics(message: DiagnosticArray) -> None:
        for pair in (pair for status in message.status for pair in status.values):
            if pair.key.startswith(_CAMERAS) and pair.key.endswith(("frames", "lost", "hz")):
                frames[pair.key] = max(float(pair.value), frames.get(pair.key, 0))

    with GraphClient(BENCH_NAMESPACE) as client:
        robot = MockRobot(client, blind)
        client.subscribe(topics.STATE, lambda state: states.append(state.data))
        client.subscribe(topics.DIAGNOSTICS, on_diagnostics)
        real_time = set_real_time_priority("sim", thread_ids() - threads_before_dds)
        with running(robot, __file__, "--publish", *(seeing.sources[name] for name in _CAMERAS)):
            times, delays = latencies(robot, seeing, states, seconds)
        alone = quantiles(latencies(robot, blind, states, seconds / 2)[1])
    settled = times % _PHASE_SECONDS > _SETTLE_SECONDS
    busy = quantiles(delays[settled & cameras_run_at(times)])
    paused = quantiles(delays[settled & ~cameras_run_at(times)])
    return {
        "ratio": round(busy["median_ms"] / paused["median_ms"], 3),
        "ratio_to_no_cameras": round(busy["median_ms"] / alone["median_ms"], 3),
        **{"cameras": busy, "paused": paused, "no_cameras": alone},
        **{"real_time": real_time, "frames": frames},
    }


def main() -> None:
    """Print the figures as JSON."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--publish", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.publish:
        publish_frames(options.publish)
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(Path(folder), options.seconds)))


if __name__ == "__main__":
    main()
