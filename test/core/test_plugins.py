"""A term and a command interface from a user's own package."""

import numpy as np
import pytest
from helpers import assert_refused
from policies import (
    HOME,
    arm_spec,
    linear,
    open_policy,
    write,
    write_bundle,
    write_deployment,
    write_entry_points,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.robot.signals import JointSample, JointTargets
from sim2real_ros.ros.drivers.interfaces import make_interfaces

PACKAGE = """
import numpy as np
from std_msgs.msg import String
from sim2real_ros.api import Interface, Term

class Travel(Term):
    power: float = 1.0

    def raw(self, situation):
        position = situation.senses.joints.position
        return np.abs(position - situation.memory(self).setdefault("start", position)) ** self.power

class Blind(Travel):
    needs = ("camra",)

class Script(Interface):
    message_type = String

    def encode(self, command, stamp):
        verb = self.options["verb"]
        return {self.topic: String(data=f"{verb}({command.position.tolist()})")}
"""
ENTRY_POINTS = """
[sim2real_ros.terms]
travel = own_robot:Travel
own.blind = own_robot:Blind
broken = own_robot:Absent
[sim2real_ros.interfaces]
script = own_robot:Script
"""


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    write(tmp_path / "site" / "own_robot.py", PACKAGE)
    write_entry_points(tmp_path / "site", "own_robot", ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path / "site")


def test_a_term_with_its_own_key_and_state(tmp_path):
    spec = arm_spec(observations=[{"term": "travel", "power": 2, "scale": 10}])
    policy = open_policy(write_bundle(tmp_path, spec, linear(np.eye(6))))
    steps = [
        policy.step(RobotObservation(JointSample(0, HOME + moved, HOME))) for moved in (0.1, 0.3)
    ]
    assert [step.output[0] for step in steps] == pytest.approx([0, 0.4])


def test_a_plug_in_that_does_not_load_is_refused(cli, tmp_path):
    write_bundle(tmp_path, arm_spec(observations=["broken"]), linear(np.eye(6)))
    assert_refused(cli("check", tmp_path), "own_robot:Absent")


def test_a_term_that_needs_an_unknown_sensor_is_refused(cli, tmp_path):
    write_bundle(tmp_path, arm_spec(observations=["own.blind"]), linear(np.eye(6)))
    assert_refused(cli("check", tmp_path), "camra", "camera")


def test_an_interface_with_its_own_options(tmp_path):
    write_bundle(tmp_path / "bundle", arm_spec(), linear(np.eye(6)))
    command = {"interface": "script", "topic": "/script", "options": {"verb": "servoj"}}
    loaded = load_deployment(write_deployment(tmp_path, robot={"command": command}))
    (interface,) = make_interfaces(loaded)
    messages = interface.encode(loaded.bundle.servo.command(JointTargets(None, HOME)), 0)
    assert messages["/script"].data == f"servoj({HOME.tolist()})"
    with pytest.raises(InputError, match="decode"):
        make_interfaces(loaded, simulated=True)
