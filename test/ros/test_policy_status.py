"""The policy node's status, built from mocks of its parts. No ROS graph is started."""

from unittest.mock import Mock

from sim2real_ros.nodes.policy_node import PolicyNode
from sim2real_ros.ros.node import WARN
from sim2real_ros.ros.policy import diagnostics
from sim2real_ros.runtime.policy_runtime import PolicyRuntime
from sim2real_ros.runtime.tick_result import TickResult


def part(name, **members):
    """Return a mock part of the node, with one value and one problem of this name."""
    return Mock(values=lambda: {name: 1}, problems=lambda: [name, None], problem=name, **members)


def test_the_status_lists_every_parts_values_and_problems_in_order(loaded, monkeypatch):
    monkeypatch.setattr(diagnostics, "OVERDUE_SECONDS", -1.0)
    monkeypatch.setattr(diagnostics, "encode_tick_record", lambda *_: "{}")
    driver = Mock(input_problems=lambda _: ["input"], silence_reason=lambda _: "silent")
    driver.input_values = dict
    task = Mock(reset_problem="reset")
    report = diagnostics.PolicyDiagnostics(Mock(), loaded, PolicyRuntime(loaded), driver, task)
    report.on_tick(TickResult(None, phase="waiting", problem="task"), 0.001)
    node = Mock(_report=report, _swaps=part("swaps", shadow=part("shadow")))
    node._settings = part("settings", starting=False)
    for name in ("live", "delay", "learners", "journal"):
        setattr(node, f"_{name}", part(name))

    level, summary, values = PolicyNode.status(node)

    assert level == WARN
    assert summary == (
        "input. task. learners. live. shadow. delay. journal. waiting for a pose: silent. reset."
    )
    assert list(values)[-5:] == ["live", "swaps", "delay", "learners", "settings"]
