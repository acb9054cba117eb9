"""The fault campaign's cases that involve a process or a topic, once each, on the arm."""

import os
import signal

import pytest
from campaign import robots
from campaign.cases import CASES
from campaign.live import private_graph
from campaign.trial import Rig
from helpers import merged
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool

from sim2real_ros.ros.priority import set_real_time_priority, thread_ids

pytestmark = pytest.mark.live
CHANGES = {
    # A busy test machine must not look like a silent or a pushed robot.
    "limits": {"silence": 1.0, "force": None, "tracking_error": None},
    "inputs": {"deadman_timeout": 1.5},
    "stop": {"keep_sending": True},
    "residual": {"learner": "tracking"},
}
LIVE = [name for name, case in CASES.items() if not (case.sabotage or name.startswith("velocity"))]


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    folder, before_dds = tmp_path_factory.mktemp("campaign"), thread_ids()
    with private_graph(folder, merged(robots.bare_arm(), CHANGES), robots.SITE) as (remote, graph):
        # A starved witness misses joint states, and then takes their commands for stops.
        set_real_time_priority("sim", thread_ids() - before_dds)
        rig = Rig(remote, graph, folder / "log")
        yield rig
        rig.processes.end()
    os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))


@pytest.mark.parametrize("name", LIVE)
def test_a_case_has_its_outcome(rig, name):
    result = rig.run(CASES[name])
    assert result.meets(CASES[name]), result


def test_the_watchdog_keeps_sending_and_then_the_guard_goes_on_with_the_same_stop(rig):
    rig.activate()
    witness, guard = rig.witness, rig.processes.children["guard"]
    guard.send_signal(signal.SIGSTOP)
    rig.until(lambda: witness.state == "fault")
    witness.commands.clear()
    rig.until(lambda: len(witness.commands) > 40)
    guard.send_signal(signal.SIGCONT)
    rig.until(lambda: witness.statuses["watchdog"].message == "watching")
    count = len(witness.commands)
    rig.until(lambda: len(witness.commands) > count + 30)
    assert len({tuple(command.position) for command in witness.commands[5:]}) == 1


def test_an_e_stop_that_was_latched_before_the_guard_started_is_heard(rig):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    button = rig.remote.node.create_publisher(Bool, "guard/estop", latched)
    rig.activate()
    rig.processes.children["guard"].terminate()
    rig.processes.children["guard"].wait()
    button.publish(Bool(data=True))
    rig.processes.start("guard")
    rig.until(lambda: "estop (/sim2real/guard/estop)" in rig.witness.statuses["guard"].message)
