"""Stored weights are tied to all that they depend on, and to nothing else."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import yaml
from helpers import CONFIG, ROOT
from policies import Run, arm_spec, linear, still_arm, write_bundle
from residuals import constant_weights, save_learned, set_live_weights

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.config.residual_setup import layer_provenances, load_weights
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.recording.archive import write_archive
from sim2real_ros.residual.weights import decode_weights
from sim2real_ros.runtime.policy_runtime import PolicyRuntime

BOTH = {"learner": "rlpd", "tracking": True}
STORED = ROOT / "test" / "formats" / "1"
TOOL = {"frame": "tool", "position": [0, 0, 0.01]}


def edited_bundle(folder, edit):
    """Copy the shipped bundle, with the same model and an edited description."""
    file = shutil.copytree(CONFIG / "policies" / "insertion", folder) / "policy.yaml"
    edit(description := yaml.safe_load(file.read_text()))
    file.write_text(yaml.safe_dump(description | {"robot": None}))
    return str(folder)


def edited_model(folder, old, new):
    text = (CONFIG / "robots" / "cobot.urdf").read_text()
    assert old in text
    (folder / "edited.urdf").write_text(text.replace(old, new, 1))
    return str(folder / "edited.urdf")


def softer(description):
    description["gains"]["stiffness"] = 100


@pytest.fixture
def learned(deployment, tmp_path):
    return save_learned(tmp_path / "learned", load_deployment(deployment(residual=BOTH)))


def start(deployment, learned, residual=(), **changes):
    section = BOTH | {"weights": str(learned)} | dict(residual)
    return PolicyRuntime(load_deployment(deployment(residual=section, **changes)))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"robot": {"tool": TOOL}}, r"robot.tool.position was unset and is \[0.0, 0.0, 0.01\]"),
        ({"robot": {"joints": {"elbow": {"offset": 0.01}}}}, "robot.joints.elbow"),
        ({"robot": {"camera": "/ceiling/image"}}, "robot.camera"),
        ({"robot": {"wrench_sign": -1}}, "robot.wrench_sign"),
        ({"control": {"rate": 200}}, "control.rate"),
        ({"task": {"peg_width": 0.01}}, "task.peg_width"),
        ({"residual": {"max_action": 0.5}}, "residual.max_action"),
        ({"residual": {"max_effort_share": 0.9}}, "max_effort_share was 0.5 and is 0.9"),
        ({"residual": {"learner": "hindsight"}}, "learned by rlpd"),
    ],
)
def test_weights_of_another_deployment_are_refused_by_name(deployment, learned, changes, words):
    with pytest.raises(InputError, match=words):
        start(deployment, learned, **changes)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (softer, "policy.gains.stiffness"),
        (lambda keys: keys.update(rate=25), "policy.rate was 20.0 and is 25.0"),
        (lambda keys: keys["observations"][0].update(scale=3), "policy.observations differs"),
    ],
)
def test_the_same_model_in_another_bundle_is_refused(deployment, learned, tmp_path, edit, words):
    bundle, robot = edited_bundle(tmp_path / "edited", edit), {"command": {"gains": None}}
    with pytest.raises(InputError, match=words):
        start(deployment, learned, policy=bundle, robot=robot)


def test_a_models_masses_count_but_not_its_layout(deployment, learned, tmp_path):
    commented = edited_model(tmp_path, "<link", "<!-- serviced -->\n<link")
    assert start(deployment, learned, robot={"model": commented}).residuals.task_residual.version
    heavier = edited_model(tmp_path, '<mass value="', '<mass value="1')
    with pytest.raises(InputError, match=r"robot\.model differs"):
        start(deployment, learned, robot={"model": heavier})


def test_what_cannot_matter_may_change(deployment, learned):
    runtime = start(
        deployment,
        learned,
        residual={"mode": "frozen", "scale": 0.5, "max_effort_share": 0.2},
        robot={"joint_states": "/js", "wrench": "/ft", "joints": {"elbow": {"name": "j3"}}},
        task={"seconds": 3, "search": False, "success": "operator"},
        limits={"velocity": 0.8},
        latency={"delay": 0.02},
        record={"dir": "elsewhere"},
    )
    assert [layer.version for layer in runtime.residuals.layers] == [1, 1]


def test_torques_do_not_depend_on_the_camera_or_the_task(deployment, learned):
    changes = {"robot": {"camera": None}, "task": {"peg_width": 0.01}}
    runtime = start(deployment, learned, residual={"learner": None}, **changes)
    assert runtime.residuals.tracking_residual.version == 1


def test_a_runs_archive_has_the_set_up_of_its_deployment(deployment, tmp_path):
    quadruped = STORED / "quadruped" / "setup" / "deployment.yaml"
    for path in (deployment(residual=BOTH), quadruped, CONFIG / "pick.yaml"):
        loaded = load_deployment(path, residual={"tracking": True})
        write_archive(run := tmp_path / path.parent.name / "run", loaded, "/sim2real", None)
        archived = load_deployment(run / "setup" / "deployment.yaml")
        assert layer_provenances(archived) == layer_provenances(loaded)


def test_a_stored_set_up_keeps_its_keys_and_values():
    """If this fails, every residual that users have stored would be refused."""
    loaded = load_deployment(STORED / "hindsight" / "setup" / "deployment.yaml")
    assert layer_provenances(loaded)["task"].experience_key == "a39a5fb61d039a1d"


def test_weights_of_the_first_release_are_checked_against_their_run(tmp_path):
    run = shutil.copytree(STORED / "hindsight" / "setup", tmp_path / "run" / "setup").parent
    weights = shutil.copytree(run / "setup" / "residual", run / "residual")
    same = load_deployment(run / "setup" / "deployment.yaml")
    assert load_weights(same, weights)["task"].version == 2
    other = load_deployment(
        same.path, load_bundle(tmp_path / edited_bundle(tmp_path / "b", slower))
    )
    with pytest.raises(InputError, match=r"policy\.rate"):
        load_weights(other, weights)
    # Away from their run they record nothing more, and still open.
    assert load_weights(other, weights.rename(tmp_path / "copied"))["task"].version == 2


def slower(description):
    description["rate"] = 10


def test_a_swap_to_other_gains_sets_the_residual_aside_and_says_so(deployment, learned, tmp_path):
    runtime = start(deployment, learned)
    residuals = runtime.residuals
    offered = residuals.task_residual.promotion.live
    residuals.follow_policy(load_bundle(tmp_path / edited_bundle(tmp_path / "soft", softer)))
    *versions, _, message = residuals.take_report()
    assert (versions, message) == ([0, 0], residuals.set_aside_notice)
    assert "Version 1 of rlpd is set aside" in message
    with pytest.raises(InputError, match=r"policy\.gains\.stiffness"):
        residuals.offer(offered)
    residuals.follow_policy(runtime.live_policy.bundle)
    *versions, _, message = residuals.take_report()
    assert (versions, residuals.set_aside_notice) == ([1, 1], None)
    assert "is live again" in message


def test_a_running_robot_sets_its_residual_aside_when_only_a_scale_is_swapped(tmp_path):
    run = Run(still_arm(tmp_path, residual={"tracking": True}))
    layer = run.policy.residuals.tracking_residual
    assert layer.provenance.setup["simulated"]
    weights = constant_weights([0.0] * 6, "torque")
    set_live_weights(run, replace(weights, provenance=layer.provenance))
    write_bundle(tmp_path / "half", arm_spec(action={"scale": 0.5}), linear(np.zeros((6, 6))))
    run.start()
    run.swap(load_bundle(tmp_path / "half"), forced=True)
    while layer.version and run.robot.time < 10:
        run.go(0.1)
    run.go(0.1)
    assert any("is set aside" in (tick.residual_message or "") for tick in run.ticks)


@pytest.mark.parametrize("text", ["[1]", "{", "[" * 5000, " " * 70000 + "{}"], ids=len)
def test_a_damaged_set_up_is_refused(text):
    weights = constant_weights([0.0] * 3)
    damaged = replace(weights, provenance=replace(weights.provenance, setup_json=text))
    with pytest.raises(InputError, match="set-up is damaged"):
        decode_weights(damaged.encode())
