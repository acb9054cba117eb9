"""The fault campaign's cases that involve a process or a topic, once each, on the arm."""

import signal

import pytest
from campaign import robots
from campaign.cases import CASES
from campaign.live import private_graph
from campaign.trial import CampaignRunner
from helpers import merged
from live_graph import LIMITS, REAL_TIME, driver_priority
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool

from sim2real_ros.ros.priority import thread_ids

pytestmark = pytest.mark.live
CHANGES = {
    "stop": {"keep_sending": True},
    "residual": {"learner": "tracking"},
}
if not REAL_TIME:
    # A busy test machine must not look like a silent or a pushed robot.
    CHANGES["limits"] = LIMITS | {"force": None, "tracking_error": None}
    CHANGES["inputs"] = {"deadman_timeout": 1.5}
LIVE = [name for name, case in CASES.items() if not (case.injection or name.startswith("velocity"))]


@pytest.fixture(scope="module")
def runner(tmp_path_factory):
    folder, threads = tmp_path_factory.mktemp("campaign"), thread_ids()
    deployment = merged(robots.bare_arm(), CHANGES)
    # A starved observer would miss joint states, and then take their commands for stops.
    with (
        private_graph(folder, deployment, robots.SITE) as (client, graph),
        driver_priority(threads),
    ):
        runner = CampaignRunner(client, graph, folder / "log")
        yield runner
        runner.processes.end()


@pytest.mark.parametrize("name", LIVE)
def test_a_case_has_its_outcome(runner, name):
    result = runner.run(CASES[name])
    assert result.matches(CASES[name]), result


def test_the_watchdog_keeps_sending_and_then_the_guard_goes_on_with_the_same_stop(runner):
    runner.activate()
    observer, guard = runner.observer, runner.processes.children["guard"]
    guard.send_signal(signal.SIGSTOP)
    runner.until(lambda: observer.state == "fault")
    observer.commands.clear()
    runner.until(lambda: len(observer.commands) > 40)
    guard.send_signal(signal.SIGCONT)
    runner.until(lambda: observer.statuses["watchdog"].message == "watching")
    count = len(observer.commands)
    runner.until(lambda: len(observer.commands) > count + 30)
    assert len({tuple(command.position) for command in observer.commands[5:]}) == 1


def test_an_e_stop_that_was_latched_before_the_guard_started_is_received(runner):
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    button = runner.client.node.create_publisher(Bool, "guard/estop", latched)
    runner.activate()
    runner.processes.children["guard"].terminate()
    runner.processes.children["guard"].wait()
    button.publish(Bool(data=True))
    runner.processes.start("guard")
    runner.until(
        lambda: "estop (/sim2real/guard/estop)" in runner.observer.statuses["guard"].message
    )
