"""A loaded policy's targets and history, and the fingerprint of its bundle."""

import numpy as np
import pytest
from helpers import CONFIG
from policies import HOME, arm_spec, linear, open_policy, write_bundle

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.robot.signals import JointSample

AT_HOME = RobotObservation(JointSample(0, HOME, np.zeros(6)))


@pytest.fixture
def counting(tmp_path):
    """A policy whose action is a tenth of its step count."""
    spec = arm_spec(observations=[{"term": "step_count", "scale": 0.1}])
    return open_policy(write_bundle(tmp_path, spec, linear(np.ones((6, 1)))))


def test_act_sets_the_targets_and_step_does_not(counting):
    counting.step(AT_HOME)
    counting.step(AT_HOME)
    np.testing.assert_array_equal(counting.position, HOME)
    assert counting.act(AT_HOME).action == pytest.approx([0.2] * 6)
    np.testing.assert_allclose(counting.position, HOME + 0.2)


def test_a_correction_replaces_the_action_but_not_the_output(counting):
    step = counting.act(AT_HOME, lambda action: action + 0.5)
    assert (step.output[0], step.action[0]) == (0, 0.5)
    np.testing.assert_allclose(counting.position, HOME + 0.5)


def test_clearing_the_history_keeps_the_targets(counting):
    counting.act(AT_HOME)
    counting.act(AT_HOME)
    counting.clear_history()
    np.testing.assert_allclose(counting.position, HOME + 0.1)
    assert counting.step(AT_HOME).output[0] == 0


def test_the_shipped_bundle_keeps_the_fingerprint_of_release_0_1_0():
    assert load_deployment(CONFIG / "insertion.yaml").bundle.fingerprint == "7b92fee7a84e7733"
