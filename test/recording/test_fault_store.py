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


def save_on_a_full_disk(folder, state, fault):
    """Save where no new file can be written. Return the next start's fault, and the warnings."""
    warnings = []
    (folder / ".guard.yaml.partial").symlink_to("/dev/full")
    store = FaultStore(folder / "guard.yaml", warnings.append)
    store.save(state, fault)
    store.close()
    return store.load(), warnings


def test_a_full_disk_keeps_a_fault_with_its_details_and_its_reset(tmp_path):
    (tmp_path / "guard.yaml").write_text("format: 1\n")
    unclean_exit = Fault(Reason.unclean_exit)
    assert save_on_a_full_disk(tmp_path, GuardState.ACTIVE, None) == (unclean_exit, [])
    assert save_on_a_full_disk(tmp_path, GuardState.FAULT, TOO_FAST) == (TOO_FAST, [])
    assert save_on_a_full_disk(tmp_path, GuardState.STOPPED, None) == (None, [])


def test_a_disk_that_was_full_from_the_start_stores_a_moving_robot_as_an_unclean_exit(tmp_path):
    fault, warnings = save_on_a_full_disk(tmp_path, GuardState.ACTIVE, None)
    assert fault == Fault(Reason.unclean_exit)
    assert "No space" in warnings[0]


def test_a_damaged_file_is_an_unclean_exit(tmp_path):
    (tmp_path / "guard.yaml").write_text("form")
    assert FaultStore(tmp_path / "guard.yaml", pytest.fail).load() == Fault(Reason.unclean_exit)
