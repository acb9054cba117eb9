"""A real walking policy on the simulator, with a delay that it has to measure."""

import shutil

import numpy as np
import pytest
import yaml
from geometry_msgs.msg import Twist
from helpers import CONFIG, merged
from live_graph import LIMITS
from nav_msgs.msg import Odometry
from policies import SHARED, needs_shared, shared_bundle, write
from sensor_msgs.msg import JointState

from sim2real_ros.ros.names import simulated_name
from sim2real_ros.ros.topics import NEWEST, STREAM, Topic

pytestmark = [pytest.mark.live, needs_shared]


def test_go1_gets_up_walks_on_command_at_60_ms_and_stands_after_a_stop(start, client, tmp_path):
    shared_bundle(tmp_path, "playground_go1")
    shutil.copy(SHARED / "playground_go1" / "robot.xml", tmp_path)
    example = yaml.safe_load((CONFIG / "examples" / "walk.yaml").read_text())
    deployment = write(tmp_path / "walk.yaml", merged(example, {"limits": LIMITS, "task": None}))
    site = write(tmp_path / "site.yaml", {"format": 1, "delay": {"command": 0.04, "state": 0.02}})
    graph = start("up", deployment, "--site", site)
    joints = graph.collect(Topic(simulated_name("/joint_states"), JointState, NEWEST))
    odometry = graph.collect(Topic(simulated_name("/odom"), Odometry, STREAM))
    graph.until_ready()
    graph.until(lambda: joints)
    assert max(joints[-1].position[2::3]) < -2.7

    joystick, forward = client.node.create_publisher(Twist, "/cmd_vel", 1), Twist()
    forward.linear.x = 0.5
    client.node.create_timer(0.05, lambda: joystick.publish(forward))
    assert client.call_guard("enable", 60)[0]
    # Odometry comes at 100 Hz of the simulator's time.
    graph.until(lambda: sum(sample.twist.twist.linear.x for sample in odometry) > 150)
    assert "fault" not in graph.states
    assert client.call_guard("stop", 60)[0]
    joints.clear()
    graph.until(lambda: len(joints) > 200)
    graph.until_ready()
    assert graph.states == ["stopped", "starting", "active", "stopped"]
    np.testing.assert_allclose(joints[-1].position[2::3], -1.8, atol=0.35)
    values = graph.values("policy")
    assert 0.055 < float(values["delay_s"]) < 0.1
    assert (values["delay_source"], values["delay_confidence"]) == ("remembered", "0.0")
    assert float(values["jitter_s"]) > 0
    assert graph.end() == 0
    (memory,) = tmp_path.rglob("delay*.yaml")
    assert yaml.safe_load(memory.read_text())["delay"] == pytest.approx(
        float(values["delay_s"]), abs=0.003
    )
