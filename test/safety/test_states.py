"""The guard's state transitions, and how faults are chosen and worded."""

import pytest
from gantry import JOINTS, fault_fields, per_joint
from helpers import ROOT

from sim2real_ros.safety.faults import Fault, Reason, fault_above, worst_joint_fault
from sim2real_ros.safety.states import GuardState, Trigger, next_state

TRANSITIONS = {
    "stopped": {"ENABLE": "starting", "FAULT": "fault"},
    "starting": {"STARTED": "active", "HALT": "stopped", "FAULT": "fault"},
    "active": {"STAND": "standing", "HALT": "stopped", "FAULT": "fault"},
    "standing": {"BALANCE": "balancing", "ENABLE": "active", "HALT": "stopped", "FAULT": "fault"},
    "balancing": {"ENABLE": "active", "HALT": "stopped", "FAULT": "fault"},
    "fault": {"RESET": "stopped"},
}


def test_every_transition_matches_the_table():
    for state in GuardState:
        for trigger in Trigger:
            assert next_state(state, trigger).value == TRANSITIONS[state.value].get(
                trigger.name, state.value
            )


def test_other_programs_see_four_states():
    public = ["stopped", "starting", "active", "active", "stopped", "fault"]
    assert [state.public_name for state in GuardState] == public
    assert [state.value for state in GuardState if state.policy_in_control] == [
        "active",
        "standing",
        "balancing",
    ]
    assert [state.value for state in GuardState if not state.enabled] == ["stopped", "fault"]
    assert (GuardState.from_name("standing"), GuardState.from_name("what")) == (
        GuardState.STANDING,
        GuardState.FAULT,
    )


@pytest.mark.parametrize(
    ("fault", "text"),
    [
        (Fault(Reason.tilt), "tilt: The base"),
        (Fault(Reason.tilt, None, 1.0), "tilt: The base"),
        (Fault(Reason.tilt, 1.0), "tilt: The base"),
        (Fault(Reason.tilt, 1.23456, 0.0), "tilt (1.235, limit 0): The base"),
        (Fault(Reason.overspeed, 3, 2, "elbow"), "overspeed (elbow: 3, limit 2): A joint"),
        (Fault(Reason.estop, where="/red"), "estop (/red): The e-stop"),
    ],
)
def test_a_fault_s_text_has_its_reason_place_value_and_limit(fault, text):
    assert str(fault).startswith(text)


def test_a_value_on_its_limit_passes_and_nan_does_not():
    assert fault_above(Reason.tilt, 1, 1) is None
    assert fault_fields(fault_above(Reason.tilt, 2, 1, "imu")) == ("tilt", 2, 1, "imu")
    assert fault_above(Reason.tilt, float("nan"), float("inf"))
    assert (
        worst_joint_fault(Reason.tilt, per_joint([1, 2, 3]), per_joint([1, 2, 3]), JOINTS) is None
    )
    assert (
        worst_joint_fault(Reason.tilt, per_joint([0, float("nan"), 0]), per_joint(1), JOINTS).where
        == "y"
    )


def test_the_joint_furthest_past_its_own_limit_is_named():
    fault = worst_joint_fault(
        Reason.tilt, per_joint([0, 5.25, 0.75]), per_joint([0.125, 5, 0.25]), JOINTS
    )
    assert fault_fields(fault) == ("tilt", 0.75, 0.25, "z")
    infinite = per_joint([float("inf"), 2, 0])
    assert (
        worst_joint_fault(Reason.tilt, infinite, per_joint([float("inf"), 1, 1]), JOINTS).where
        == "y"
    )


def test_no_reason_is_an_alias_and_the_manual_lists_each():
    assert len(Reason) == len(Reason.__members__)
    manual = (ROOT / "docs" / "safety.md").read_text()
    assert [reason.name for reason in Reason if f"`{reason.name}`" not in manual] == []
