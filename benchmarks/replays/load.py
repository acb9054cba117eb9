"""Measures the recorder under fast joint states and large images: losses and added latency."""

import json
import os
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from campaign import robots
from campaign.processes import Processes
from geometry_msgs.msg import PoseStamped

from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.robot.poses import as_goal
from sim2real_ros.ros import convert, isolation, topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.launch.graph import prepare_graph

_ROUNDS = 3
_ROUND_SECONDS = 20
_CAMERA = "/image_raw"


def load(_: Path, scratch: Path) -> Iterator[str]:
    """Alternate rounds with and without recording, and compare their command latencies."""
    latencies, numbers = defaultdict(list), defaultdict(list)
    for number in range(2 * _ROUNDS):
        (folder := scratch / str(number)).mkdir()
        recording = bool(number % 2)
        run, measured = _run_round(folder, recording)
        latencies[recording] += measured
        for topic in (_CAMERA, "/joint_states") if recording else ():
            messages = find_recording(run).messages({topic})
            numbers[topic].append(
                [int(decode_message(*message[:2]).header.frame_id) for message in messages]
            )
    without, with_it = (1e3 * np.percentile(latencies[on], [50, 99]) for on in (False, True))
    yield (
        f"Median and p99 latency in ms: {without.round(2)} without recording, {with_it.round(2)} "
        f"with it: {(with_it / without).round(2)} times."
    )
    for topic, rounds in numbers.items():
        sent = sum(max(seen) - min(seen) + 1 for seen in rounds)
        yield f"{topic}: {sum(map(len, rounds))} of {sent} messages are in the bags."


def _run_round(folder: Path, recording: bool) -> tuple[Path, list[float]]:
    """Return the run folder, and the latency (s) of each command."""
    deployment = robots.bare_arm() | {"inputs": None, "autostart": True, "limits": {"velocity": 1}}
    # The driver echoes its commands, which is too stiff for the delay to be measured.
    deployment["latency"] = {"delay": 0.015, "max_delay": 0.5}
    deployment["robot"]["camera"] = _CAMERA
    deployment["record"]["enabled"] = recording
    path = robots.write(folder / "deployment.yaml", deployment)
    os.environ.pop("ROS_DOMAIN_ID", None)
    isolation.isolate()
    graph, states = prepare_graph(path, None), []
    processes = Processes(graph, folder / "log")
    camera, driver = (
        subprocess.Popen(
            [sys.executable, "-m", "replays.publishers", part, str(path)],
            cwd=Path(__file__).parents[1],
            stdout=subprocess.PIPE,
            # A robot's driver runs ahead of other programs, as the control nodes do.
            preexec_fn=(lambda: os.nice(-15)) if part == "joints" and os.getuid() == 0 else None,
        )
        for part in ("camera", "joints")
    )
    try:
        with GraphClient(graph.namespace) as client:
            client.subscribe(topics.STATE, lambda state: states.append(state.data))
            if not client.wait(lambda: "active" in states, 120):
                raise TimeoutError(processes.log.read_text())
            loaded = graph.loaded
            home = as_goal(loaded.model.tool_pose(loaded.bundle.servo.home))
            fields = loaded.sensors[GOAL].message_fields(home, 0, loaded.model)
            goal = convert.to_message(PoseStamped, fields)
            publisher = client.node.create_publisher(PoseStamped, loaded.sources[GOAL], 1)
            client.node.create_timer(0.5, lambda: publisher.publish(goal))
            if client.wait(lambda: "fault" in states, _ROUND_SECONDS):
                raise RuntimeError(processes.log.read_text())
        driver.terminate()
        measured = json.loads(driver.communicate()[0])
        for child in processes.children.values():
            child.terminate()
            child.wait()
    finally:
        for child in (camera, driver):
            child.kill()
            child.wait()
        processes.end()
    # The first quarter is the start-up. The driver has ended before the stop that its end causes.
    return graph.run, measured[len(measured) // 4 :]
