"""What recording fast joints and large images loses, and what it adds to the command latency."""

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

from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.robot.model import as_goal
from sim2real_ros.ros import convert, isolation, topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.launch.graph import prepare_graph

_ROUNDS, _SECONDS = 3, 20
_CAMERA = "/image_raw"


def load(_: Path, scratch: Path) -> Iterator[str]:
    latencies, numbers = defaultdict(list), defaultdict(list)
    for number in range(2 * _ROUNDS):
        (folder := scratch / str(number)).mkdir()
        recording = bool(number % 2)
        run, measured = _round(folder, recording)
        latencies[recording] += measured
        for topic in (_CAMERA, "/joint_states") if recording else ():
            messages = find_recording(run).messages({topic})
            numbers[topic].append(
                [int(decode_message(*each[:2]).header.frame_id) for each in messages]
            )
    without, with_it = (1e3 * np.percentile(latencies[each], [50, 99]) for each in (False, True))
    yield (
        f"Median and p99 latency in ms: {without.round(2)} without recording, {with_it.round(2)} "
        f"with it: {(with_it / without).round(2)} times."
    )
    for topic, rounds in numbers.items():
        sent = sum(max(each) - min(each) + 1 for each in rounds)
        yield f"{topic}: {sum(map(len, rounds))} of {sent} messages are in the bags."


def _round(folder: Path, recording: bool) -> tuple[Path, list[float]]:
    deployment = robots.bare_arm() | {"inputs": None, "autostart": True, "limits": {"velocity": 1}}
    # The driver echoes its commands, which is too stiff for the delay to be measured.
    deployment["latency"] = {"delay": 0.015, "max_delay": 0.5}
    deployment["robot"]["camera"] = _CAMERA
    deployment["record"]["enabled"] = recording
    path = robots.write(folder / "deployment.yaml", deployment)
    os.environ.pop("ROS_DOMAIN_ID", None)
    isolation.isolate()
    graph, states = prepare_graph(path, None), []
    processes = Processes(graph, folder / "log", rigged=False)
    camera, driver = (
        subprocess.Popen(
            [sys.executable, "-m", "replays.firehose", part, str(path)],
            cwd=Path(__file__).parents[1],
            stdout=subprocess.PIPE,
            # A robot's driver runs ahead of other programs, as the control nodes do.
            preexec_fn=(lambda: os.nice(-15)) if part == "joints" and os.getuid() == 0 else None,
        )
        for part in ("camera", "joints")
    )
    try:
        with GraphClient(graph.namespace) as remote:
            remote.subscribe(topics.STATE, lambda state: states.append(state.data))
            if not remote.wait(lambda: "active" in states, 120):
                raise TimeoutError(processes.log.read_text())
            loaded = graph.loaded
            goal = convert.from_goal(as_goal(loaded.model.tool_pose(loaded.bundle.servo.home)), 0)
            publisher = remote.node.create_publisher(PoseStamped, loaded.sources["goal"], 1)
            remote.node.create_timer(0.5, lambda: publisher.publish(goal))
            if remote.wait(lambda: "fault" in states, _SECONDS):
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
    # Neither the start, nor the stop that the driver's end causes.
    return graph.run, measured[len(measured) // 4 :]
