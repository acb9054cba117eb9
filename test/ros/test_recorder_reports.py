"""From the recorder's episodes to /diagnostics and `status`. No ROS graph is started."""

from argparse import Namespace
from unittest.mock import Mock

import pytest

from sim2real_ros.cli.status import print_status
from sim2real_ros.ros.graph_status import summarise_status
from sim2real_ros.ros.node import ERROR, OK, WARN
from sim2real_ros.ros.recorder_reports import RecorderReports

RECORDING = (OK, "recording", {})


@pytest.fixture
def node():
    return Mock()


@pytest.fixture
def slowed(node, loaded, tmp_path):
    """The reports of a robot whose cycle has gone from 1 s to 5 s, and which still succeeds."""
    options = Namespace(run=tmp_path, store=None, last_fault=None)
    reports = RecorderReports(node, loaded, options, lambda: None)
    for seconds in [1] * 30 + [5] * 5:
        assert reports.add_to(RECORDING)[:2] == (OK, "recording")
        reports.on_episode({"success": True, "seconds": seconds, "measures": {"peak_force_n": 8}})
    yield reports
    reports.close()


def test_a_longer_cycle_is_a_warning_in_the_diagnostics_the_log_and_status(slowed, node, capsys):
    level, message, values = slowed.add_to(RECORDING)
    assert level == WARN
    assert "cycle is 5.00 s over the last 5 episodes, usually 1.00 s" in message
    slowed.add_to(RECORDING)
    node.get_logger().warning.assert_called_once_with(message)

    recorder = {"level": "warning", "message": message, "age_s": 0, "values": values}
    status = summarise_status("active", {"recorder": recorder}, "/sim2real")
    assert status["performance"] == {
        "success": {"recent": 1, "usual": 1, "fallen": False},
        "cycle_s": {"recent": 5, "usual": 1, "fallen": True},
        "peak_force_n": {"recent": 8, "usual": 8, "fallen": False},
    }
    print_status(status)
    printed = capsys.readouterr().out
    assert "5.00 s recently, usually 1.00 s\n" in printed
    assert message in printed


def test_it_hides_no_error_of_the_recorder(slowed):
    level, message, _ = slowed.add_to((ERROR, "the disk is full", {}))
    assert (level, message.startswith("the disk is full. The robot does worse")) == (ERROR, True)


def test_a_new_history_ends_it(slowed, node):
    assert slowed.add_to(RECORDING)[0] == WARN
    _, name, on_request = node.create_service.call_args.args
    assert (name, on_request(None, Mock()).success) == ("~/new_history", True)
    assert slowed.add_to(RECORDING) == RECORDING
