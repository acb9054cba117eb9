"""A policy on raw cameras and an array, where the kernel grants only its stock socket buffers."""

import array
import json
import os

import numpy as np
import pytest
from live_graph import alive, children
from mock_hardware import MockHardware
from policies import ARM, HOME, arm_spec, linear, write_bundle, write_deployment
from sensor_msgs.msg import Image
from std_msgs.msg import Float64MultiArray

from sim2real_ros.ros import topics

pytestmark = pytest.mark.live
# Has each Python process's requests capped as under the stock net.core.rmem_max.
STOCK_BUFFERS = """
import socket

def setsockopt(self, level, option, value):
    if (level, option) == (socket.SOL_SOCKET, socket.SO_RCVBUF):
        value = min(value, 212992)
    socket.SocketType.setsockopt(self, level, option, value)

socket.socket.setsockopt = setsockopt
"""


def test_large_frames_arrive_and_a_silent_camera_is_named(start, client, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(STOCK_BUFFERS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    node = client.node
    MockHardware(node, dict(zip(ARM, HOME, strict=True))).joint_state("/joint_command", ARM)
    frame = Image(height=720, width=1280, step=3 * 1280, encoding="rgb8")
    frame.data = array.array("B", bytes(frame.height * frame.step))
    camera = node.create_publisher(Image, "/image_raw", 10)
    timer = node.create_timer(0.1, lambda: camera.publish(frame))
    depth = Image(height=480, width=640, step=2 * 640, encoding="16UC1")
    depth.data = array.array("B", np.full(480 * 640, 1500, "<u2").tobytes())
    depths = node.create_publisher(Image, "/depth", 10)
    scans = node.create_publisher(Float64MultiArray, "/scan", 10)
    node.create_timer(0.1, lambda: depths.publish(depth))
    node.create_timer(0.1, lambda: scans.publish(Float64MultiArray(data=[0.25, 0.5])))
    image = {"term": "image", "width": 1, "height": 1, "channels": "rgb", "axes": "hwc"}
    named = [{"term": "depth", "source": "range", "width": 1, "height": 1}]
    named.append({"term": "array", "source": "heights"})
    spec = arm_spec(rate=10, observations=["joint_position_relative", image, *named])
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((6, 12)), 0.0))
    keys = {"limits": {"silence": 1.5}, "latency": {"delay": 0}, "record": {"enabled": False}}
    keys["sensors"] = {
        "range": {"kind": "depth", "topic": "/depth", "timeout": 5},
        "heights": {"kind": "array", "topic": "/scan", "timeout": 5},
    }
    deployment = write_deployment(tmp_path, robot={"camera": "/image_raw"}, **keys)
    graph = start("up", deployment, "--autostart")

    graph.until_state("active")
    graph.until(lambda: int(graph.values("policy").get("camera_frames", 0)) >= 10)
    values = graph.values("policy")
    assert int(values["camera_frames_lost"]) < int(values["camera_frames"])
    assert int(values["range_frames_lost"]) < int(values["range_frames"])
    assert values["heights_topic"] == "/scan"
    ticks = graph.collect(topics.TICK)
    graph.until(lambda: ticks)
    assert json.loads(ticks[-1].data)["observation"][-3:] == pytest.approx([1.5, 0.25, 0.5])
    helpers = children(graph.nodes()["policy"])
    assert helpers

    timer.cancel()
    graph.until(lambda: graph.values("guard").get("fault") == "stale_setpoint")
    assert graph.values("guard")["where"] == "camera on /image_raw"
    graph.end()
    graph.until(lambda: not any(map(alive, helpers)))
