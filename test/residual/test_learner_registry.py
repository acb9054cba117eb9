"""What the learners declare, and how a deployment's `residual` section reads it."""

import subprocess
import sys

import pytest

from sim2real_ros.residual.registry import goal_free_learners, learner_spec
from sim2real_ros.residual.section import ResidualSection


def test_the_declarations_are_read_without_importing_a_learner():
    code = (
        "import sys; from sim2real_ros.residual.section import ResidualSection;"
        "assert ResidualSection(learner='hindsight').task_spec.needs_torch;"
        "assert not {'torch', 'onnxruntime', 'sim2real_ros.learning'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)


@pytest.mark.parametrize(
    ("keys", "task", "tracking"),
    [
        ({"learner": "rlpd"}, "rlpd", None),
        ({"learner": "tracking"}, None, "tracking"),
        ({"tracking": True}, None, "tracking"),
        ({"learner": "hindsight", "tracking": True}, "hindsight", "tracking"),
        ({"learner": "acme.bias", "tracking": "acme.load"}, "acme.bias", "acme.load"),
    ],
)
def test_each_learner_goes_to_the_layer_that_it_corrects(keys, task, tracking):
    section = ResidualSection(remote=True, **keys)
    assert (section.task_learner, section.tracking_learner) == (task, tracking)


def test_a_plugin_suits_any_deployment_and_gets_the_measured_final_pose():
    spec = learner_spec("acme.bias")
    assert (spec.needs_camera, spec.needs_goal, spec.needs_torch) == (False, False, False)
    assert spec.needs_final_pose


def test_only_rlpd_is_suggested_for_a_policy_without_a_goal():
    assert goal_free_learners() == ["rlpd"]
