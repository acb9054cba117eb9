"""A term and a command interface from a user's own package."""

from typing import get_args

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
from sim2real_ros.policy.terms.base import Requirement
from sim2real_ros.robot.base_motion import BaseMotion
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

READS = {
    "joint_velocity": lambda situation: situation.senses.joints.velocity,
    "twist": lambda situation: situation.motion(None)[1].linear,
    "twist_array": lambda situation: np.array(situation.motion(None)[1]),
    "joint_effort": lambda situation: situation.senses.joints.effort,
    "imu": lambda situation: situation.senses.base.angular,
    "base_at": lambda situation: situation.base_at("base_link").angular,
    "base_velocity": lambda situation: situation.senses.base.linear,
    "velocity_command": lambda situation: situation.senses.velocity_command,
    "goal": lambda situation: situation.senses.goal.position,
    "camera": lambda situation: situation.senses.image,
    "wrench": lambda situation: situation.senses.force > 5,
}

class Forgetful(Term):
    reads: str
    from_step: int = 0

    def raw(self, situation):
        if situation.past.step < self.from_step:
            return [0]
        return [np.sum(READS[self.reads](situation))]

class Tilting(Forgetful):
    needs = ("imu",)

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
own.forgetful = own_robot:Forgetful
own.tilting = own_robot:Tilting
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


def reading_policy(folder, *terms, size=1):
    spec = arm_spec(observations=list(terms))
    return open_policy(write_bundle(folder, spec, linear(np.ones((6, size)))))


@pytest.mark.parametrize(
    ("reads", "need"),
    [(need, need) for need in get_args(Requirement) if need != "base_velocity"]
    + [("twist", "joint_velocity"), ("twist_array", "joint_velocity"), ("base_at", "imu")],
)
def test_a_term_that_forgets_its_needs_is_refused_with_the_fix(tmp_path, reads, need):
    with pytest.raises(InputError, match=rf"needs = \('{need}',\) in the class Forgetful"):
        reading_policy(tmp_path, {"term": "own.forgetful", "reads": reads})


def test_the_imu_gives_a_term_the_base_s_turning_but_not_its_speed(tmp_path):
    policy = reading_policy(tmp_path, {"term": "own.tilting", "reads": "imu"})
    moving = RobotObservation(JointSample(0, HOME, HOME), BaseMotion(twist=np.ones(6)))
    assert policy.step(moving).output[0] == 3
    with pytest.raises(InputError, match=r"needs = \('imu', 'base_velocity'\)"):
        reading_policy(tmp_path, {"term": "own.tilting", "reads": "base_velocity"})


def test_a_term_may_read_what_another_needs_for_all_joints(tmp_path):
    term = {"term": "own.forgetful", "reads": "joint_velocity"}
    policy = reading_policy(tmp_path, term, "joint_velocity", size=7)
    assert policy.step(RobotObservation(JointSample(0, HOME, np.ones(6)))).observation[0] == 6
    with pytest.raises(InputError, match="joint_velocity"):
        reading_policy(tmp_path, term, {"term": "joint_velocity", "joints": ["elbow"]}, size=2)


def test_a_term_that_first_reads_an_undeclared_input_later_fails_that_step(tmp_path):
    policy = reading_policy(tmp_path, {"term": "own.forgetful", "reads": "wrench", "from_step": 1})
    observation = RobotObservation(JointSample(0, HOME, HOME))
    policy.step(observation)
    with pytest.raises(InputError, match="wrench"):
        policy.step(observation)


def test_an_interface_with_its_own_options(tmp_path):
    write_bundle(tmp_path / "bundle", arm_spec(), linear(np.eye(6)))
    command = {"interface": "script", "topic": "/script", "options": {"verb": "servoj"}}
    loaded = load_deployment(write_deployment(tmp_path, robot={"command": command}))
    (interface,) = make_interfaces(loaded)
    messages = interface.encode(loaded.bundle.servo.command(JointTargets(None, HOME)), 0)
    assert messages["/script"].data == f"servoj({HOME.tolist()})"
    with pytest.raises(InputError, match="decode"):
        make_interfaces(loaded, simulated=True)
