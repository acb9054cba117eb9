"""The task interface on its own: a plug-in's section, and its task stepped with no runtime."""

import numpy as np
import pytest
from policies import HOME, still_arm, write, write_entry_points

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.robot.signals import JointSample
from sim2real_ros.safety.states import GuardState
from sim2real_ros.tasks.task import Hold, MoveJoints, RunPolicy, TaskInput

PERIOD = 0.05  # s
PACKAGE = """
from sim2real_ros.tasks.episodic import EpisodicSection, EpisodicTask

class TurnSection(EpisodicSection):
    angle: float = 0.5

    def create_task(self, context):
        return TurnTask(self, context)

class TurnTask(EpisodicTask):
    def __init__(self, section, context):
        super().__init__(section, context)
        self.angle = section.angle

    def check_success(self, inputs, tool, timed_out):
        return True if inputs.measured[0] > self.angle else None

class PressSection(EpisodicSection):
    required_keys = ("limits.force",)
    required_sensors = ("wrench",)
"""
ENTRY_POINTS = """
[sim2real_ros.tasks]
turn = turning:TurnSection
press = turning:PressSection
not_a_section = turning:TurnTask
"""


@pytest.fixture(autouse=True)
def _installed(tmp_path, monkeypatch):
    write(tmp_path / "site" / "turning.py", PACKAGE)
    write_entry_points(tmp_path / "site", "turning", ENTRY_POINTS)
    monkeypatch.syspath_prepend(tmp_path / "site")


def load_turn(folder, **keys):
    return load_deployment(still_arm(folder, task={"kind": "turn", "seconds": 1} | keys))


def step(task, now, position=HOME, commanded=None):
    """Step a task whose robot is at its last targets, `position`."""
    inputs = TaskInput(
        now=now,
        period=PERIOD,
        observation=RobotObservation(JointSample(0, position, np.zeros(6))),
        measured=position,
        commanded=position if commanded is None else commanded,
        joint_targets=position,
        tool_target=lambda: task.model.tool_pose(position),
        needs_goal=False,
        action_bounds=np.zeros(6),
    )
    return task.step(inputs)


def test_an_episodic_task_resets_runs_the_policy_and_reports_each_outcome(tmp_path):
    task = load_turn(tmp_path, angle=0.2).create_task(None)
    assert isinstance(step(task, 0).request, MoveJoints)
    first, second = step(task, 0.05), step(task, 0.1)
    assert isinstance(first.request, RunPolicy)
    assert (first.phase, first.request.restart, second.request.restart) == (
        "attempting",
        True,
        False,
    )

    success = step(task, 0.55, HOME + 0.3).outcome
    assert (success.attempt, success.success, success.seconds) == (1, True, pytest.approx(0.5))
    assert not task.busy

    outputs = [step(task, 0.6 + PERIOD * tick) for tick in range(45)]
    (failure,) = [output.outcome for output in outputs if output.outcome]
    assert (failure.attempt, failure.success, failure.seconds) == (2, False, pytest.approx(1))


def test_a_reset_holds_while_the_guard_is_behind(tmp_path):
    task = load_turn(tmp_path).create_task(None)
    output = step(task, 0, HOME + 0.3, commanded=HOME + 0.31)
    assert (output.phase, output.request) == ("resetting", Hold())


def test_a_stop_drops_the_attempt_with_no_outcome(tmp_path):
    task = load_turn(tmp_path, reset={"through": []}).create_task(None)
    step(task, 0)
    assert task.busy
    task.on_guard_state(GuardState.ACTIVE, GuardState.STOPPED, 0.1)
    assert not task.busy
    assert (step(task, 5).outcome, task.number) == (None, 2)


def test_the_keys_of_a_plug_in_task_are_dumped_and_hashed(tmp_path):
    default, changed = load_turn(tmp_path / "a"), load_turn(tmp_path / "b", angle=0.2)
    assert changed.deployment.model_dump()["task"]["angle"] == 0.2
    assert default.hashes["control"] != changed.hashes["control"]


def test_a_task_gets_the_sensors_that_it_requires(tmp_path):
    keys = {"task": {"kind": "press"}, "limits": {"force": 20}}
    with pytest.raises(InputError, match="reads the sensor 'wrench'"):
        load_deployment(still_arm(tmp_path / "a", **keys))
    loaded = load_deployment(still_arm(tmp_path / "b", robot={"wrench": "/wrench"}, **keys))
    assert loaded.sources["wrench"] == "/wrench"


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ({"kind": "trun"}, "Did you mean 'turn'"),
        ({"kind": "turn", "angel": 1}, "Did you mean 'angle'"),
        ({"kind": "not_a_section"}, "must subclass TaskSection"),
        ({"kind": "press"}, "needs limits.force"),
    ],
)
def test_a_mistake_in_a_plug_in_task_is_named(tmp_path, task, words):
    with pytest.raises(InputError, match=words):
        load_deployment(still_arm(tmp_path, task=task))


def test_a_bad_reset_pose_is_refused_with_the_file_and_the_key(tmp_path):
    loaded = load_turn(tmp_path, reset={"through": {"elbow": 9}})
    with pytest.raises(InputError, match=r"\.yaml: task\.reset\.through: pose 1 has 'elbow' at 9"):
        loaded.create_task(None)
