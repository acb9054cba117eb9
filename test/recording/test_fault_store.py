"""The fault that the guard stores for its next start."""

import math

import pytest

from sim2real_ros.recording.restart_stores import FaultStore
from sim2real_ros.safety.faults import Fault, Reason
from sim2real_ros.safety.states import GuardState

TOO_FAST = Fault(Reason.overspeed, 4.1, 4, "elbow")


@pytest.mark.parametrize(
    ("state", "fault", "loaded_fault"),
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
def test_a_restart_loads_the_fault_or_an_unclean_exit(tmp_path, state, fault, loaded_fault):
    store = FaultStore(tmp_path / "guard.yaml", pytest.fail)
    store.save(state, fault)
    store.close()
    assert FaultStore(tmp_path / "guard.yaml", pytest.fail).load() == loaded_fault


def test_a_full_disk_does_not_leave_a_moving_robot_stored_as_a_clean_exit(tmp_path):
    warnings = []
    (tmp_path / "guard.yaml").write_text("format: 1\n")
    (tmp_path / ".guard.yaml.partial").symlink_to("/dev/full")
    store = FaultStore(tmp_path / "guard.yaml", warnings.append)
    store.save(GuardState.ACTIVE, None)
    store.close()
    assert store.load() == Fault(Reason.unclean_exit)
    assert "No space" in warnings[0]


def test_a_damaged_file_is_an_unclean_exit(tmp_path):
    (tmp_path / "guard.yaml").write_text("form")
    assert FaultStore(tmp_path / "guard.yaml", pytest.fail).load() == Fault(Reason.unclean_exit)
