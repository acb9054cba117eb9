import pytest
from gantry import JOINTS, each, facts
from helpers import ROOT

from sim2real_ros.safety.faults import Fault, Reason, past, worst
from sim2real_ros.safety.machine import Event, State, after

WAYS = {
    "stopped": {"ENABLE": "starting", "FAULT": "fault"},
    "starting": {"STARTED": "active", "HALT": "stopped", "FAULT": "fault"},
    "active": {"STAND": "standing", "HALT": "stopped", "FAULT": "fault"},
    "standing": {"BALANCE": "balancing", "ENABLE": "active", "HALT": "stopped", "FAULT": "fault"},
    "balancing": {"ENABLE": "active", "HALT": "stopped", "FAULT": "fault"},
    "fault": {"RESET": "stopped"},
}


def test_every_state_answers_every_event_as_the_table_says():
    for state in State:
        for event in Event:
            assert after(state, event).value == WAYS[state.value].get(event.name, state.value)


def test_other_programs_see_four_states():
    public = ["stopped", "starting", "active", "active", "stopped", "fault"]
    assert [state.public for state in State] == public
    assert [state.value for state in State if state.piloted] == ["active", "standing", "balancing"]
    assert [state.value for state in State if not state.enabled] == ["stopped", "fault"]
    assert (State.named("standing"), State.named("what")) == (State.STANDING, State.FAULT)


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
def test_a_fault_tells_its_reason_place_value_and_limit(fault, text):
    assert str(fault).startswith(text)


def test_a_value_on_its_limit_passes_and_nan_does_not():
    assert past(Reason.tilt, 1, 1) is None
    assert facts(past(Reason.tilt, 2, 1, "imu")) == ("tilt", 2, 1, "imu")
    assert past(Reason.tilt, float("nan"), float("inf"))
    assert worst(Reason.tilt, each([1, 2, 3]), each([1, 2, 3]), JOINTS) is None
    assert worst(Reason.tilt, each([0, float("nan"), 0]), each(1), JOINTS).where == "y"


def test_the_joint_furthest_past_its_own_limit_is_named():
    fault = worst(Reason.tilt, each([0, 5.25, 0.75]), each([0.125, 5, 0.25]), JOINTS)
    assert facts(fault) == ("tilt", 0.75, 0.25, "z")
    infinite = each([float("inf"), 2, 0])
    assert worst(Reason.tilt, infinite, each([float("inf"), 1, 1]), JOINTS).where == "y"


def test_no_reason_is_an_alias_and_the_manual_lists_each():
    assert len(Reason) == len(Reason.__members__)
    manual = (ROOT / "docs" / "safety.md").read_text()
    assert [reason.name for reason in Reason if f"`{reason.name}`" not in manual] == []
