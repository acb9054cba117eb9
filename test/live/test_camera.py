"""A policy on a raw camera, where the kernel grants only its stock socket buffers."""

import array
import os

import numpy as np
import pytest
from live_graph import alive, children
from mock_hardware import MockHardware
from policies import ARM, HOME, arm_spec, linear, write_bundle, write_deployment
from sensor_msgs.msg import Image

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
    image = {"term": "image", "width": 1, "height": 1, "channels": "rgb", "axes": "hwc"}
    spec = arm_spec(rate=10, observations=["joint_position_relative", image])
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((6, 9)), 0.0))
    keys = {"limits": {"silence": 1.5}, "latency": {"delay": 0}, "record": {"enabled": False}}
    deployment = write_deployment(tmp_path, robot={"camera": "/image_raw"}, **keys)
    graph = start("up", deployment, "--autostart")

    graph.until_state("active")
    graph.until(lambda: int(graph.values("policy").get("camera_frames", 0)) >= 10)
    values = graph.values("policy")
    assert int(values["camera_frames_lost"]) < int(values["camera_frames"])
    helpers = children(graph.nodes()["policy"])
    assert helpers

    timer.cancel()
    graph.until(lambda: graph.values("guard").get("fault") == "stale_setpoint")
    assert graph.values("guard")["where"] == "camera"
    graph.end()
    graph.until(lambda: not any(map(alive, helpers)))
