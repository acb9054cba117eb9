import math

import pytest

from sim2real_ros.recording.restart_stores import FaultStore
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.states import GuardState

TOO_FAST = Fault(Reason.overspeed, 4.1, 4, "elbow")


@pytest.mark.parametrize(
    ("state", "fault", "recalled"),
    [
        (GuardState.STOPPED, None, None),
        (GuardState.ACTIVE, None, Fault(Reason.unclean_exit)),
        (GuardState.BALANCING, None, Fault(Reason.unclean_exit)),
        (GuardState.FAULT, TOO_FAST, TOO_FAST),
        (
            GuardState.FAULT,
            Fault(Reason.stale_wrench, math.inf, 1),
            Fault(Reason.stale_wrench, None, 1),
        ),
    ],
)
def test_what_a_restart_remembers(tmp_path, state, fault, recalled):
    memory = FaultStore(tmp_path / "guard.yaml", pytest.fail)
    memory.save(state, fault)
    memory.close()
    assert FaultStore(tmp_path / "guard.yaml", pytest.fail).load() == recalled


def test_a_full_disk_does_not_leave_a_moving_robot_remembered_as_clean(tmp_path):
    warnings = []
    (tmp_path / "guard.yaml").write_text("format: 1\n")
    (tmp_path / ".guard.yaml.partial").symlink_to("/dev/full")
    memory = FaultStore(tmp_path / "guard.yaml", warnings.append)
    memory.save(GuardState.ACTIVE, None)
    memory.close()
    assert memory.load() == Fault(Reason.unclean_exit)
    assert "No space" in warnings[0]


def test_a_damaged_memory_is_a_fault(tmp_path):
    (tmp_path / "guard.yaml").write_text("form")
    assert FaultStore(tmp_path / "guard.yaml", pytest.fail).load() == Fault(Reason.unclean_exit)
