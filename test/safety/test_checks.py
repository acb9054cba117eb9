"""The order in which the checks report their faults."""

from gantry import limits, model

from sim2real_ros.safety.checks import check_controllers
from sim2real_ros.safety.monitor import InputMonitor


def test_inactive_controllers_are_named_in_the_same_order_in_every_run():
    monitor, topics = InputMonitor(limits(), model()), [f"/arm{number}" for number in range(9)]
    for topic in reversed(topics):
        monitor.interlocks.on_controller(topic, False)
    monitor.interlocks.on_controller(topics.pop(4), True)
    assert [fault.where for fault in check_controllers(monitor, 8)] == topics
