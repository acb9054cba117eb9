"""Graphs of every kind that exporters write, and broken bundles."""

import json

import numpy as np
import onnx
import pytest
from helpers import assert_refused
from onnx import TensorProto, helper
from policies import COBOT, HOME, arm_spec, linear, open_policy, tensor, write, write_bundle

from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.policy.session import serialise_graph
from sim2real_ros.robot.signals import JointSample

OBSERVATION = RobotObservation(JointSample(0, HOME + 0.1, np.zeros(6)))
IMAGE = {"term": "image", "width": 4, "height": 2, "channels": "rgb"}


def summing_graph():
    """Return a graph whose state sums its observations, and whose action is state times clock."""
    nodes = [
        helper.make_node("Add", ["obs", "h_in"], ["h_out"]),
        helper.make_node("Cast", ["clock"], ["time"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["h_out", "time"], ["actions"]),
    ]
    wide = ["batch", 6]
    inputs = [
        tensor("clock", ["batch", 1], TensorProto.INT64),
        tensor("obs", wide),
        tensor("h_in", wide),
    ]
    return serialise_graph(
        helper.make_graph(nodes, "g", inputs, [tensor("h_out", wide), tensor("actions", wide)])
    )


def with_external_weights(folder, location="policy.onnx.data"):
    folder.mkdir()
    model = onnx.load_from_string(linear(2 * np.eye(6)))
    onnx.save(
        model,
        folder / "policy.onnx",
        save_as_external_data=True,
        location="policy.onnx.data",
        size_threshold=0,
    )
    model = onnx.load(folder / "policy.onnx", load_external_data=False)
    for stored in model.graph.initializer:
        stored.external_data[0].value = location
    (folder / "policy.onnx").write_bytes(model.SerializeToString())
    return folder


def import_into(cli, source, folder, **changes):
    spec = write(folder / "spec.yaml", arm_spec(**changes))
    return cli("import", source, "--robot", COBOT, "--spec", spec, "-o", folder / "bundle")


def test_several_inputs_a_dynamic_batch_and_state_that_clears_at_a_reset(cli, tmp_path):
    (tmp_path / "net.onnx").write_bytes(summing_graph())
    status, table, _ = import_into(
        cli, tmp_path / "net.onnx", tmp_path, inputs={"clock": {"observations": ["step_count"]}}
    )
    assert status == 0
    assert "from h_out" in table
    policy = open_policy(tmp_path / "bundle")
    for _ in range(2):
        assert [policy.step(OBSERVATION).output[0] for _ in range(3)] == pytest.approx(
            [0, 0.2, 0.6]
        )
        policy.reset(HOME)


def test_an_output_of_the_previous_step_is_fed_back(tmp_path):
    spec = arm_spec(observations=[{"term": "graph_output", "output": "actions"}])
    policy = open_policy(write_bundle(tmp_path, spec, linear(2 * np.eye(6), 1)))
    assert [policy.step(OBSERVATION).output[0] for _ in range(3)] == [1, 3, 7]


def test_external_weights_are_copied_hashed_and_used(cli, tmp_path):
    assert import_into(cli, with_external_weights(tmp_path / "export"), tmp_path)[0] == 0
    assert open_policy(tmp_path / "bundle").step(OBSERVATION).output == pytest.approx([0.2] * 6)
    weights = tmp_path / "bundle" / "policy.onnx.data"
    weights.write_bytes(weights.read_bytes()[::-1])
    assert_refused(cli("check", tmp_path / "bundle"), "policy.onnx.data", "SHA-256")


@pytest.mark.parametrize("location", ["../stray.data", "{folder}/stray.data", "link.data"])
def test_a_weight_file_outside_the_bundle_is_refused(cli, tmp_path, location):
    export = with_external_weights(tmp_path / "export", location.format(folder=tmp_path))
    (export / "policy.onnx.data").rename(tmp_path / "stray.data")
    (export / "link.data").symlink_to(tmp_path / "stray.data")
    assert_refused(import_into(cli, export, tmp_path), "outside the bundle")
    write_bundle(export, arm_spec(), (export / "policy.onnx").read_bytes())
    assert_refused(cli("check", export), "outside the bundle")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"observations": ["joint_position", "first_step"]}, ["7 values", "[1, 6]"]),
        ({"action": {"joints": ["elbow"]}}, ["1 actions", "gives 6"]),
        ({"joints": ["a", "b", "c", "d", "e", "elbw"]}, ["no movable joint 'a'"]),
        (
            {"observations": [{"term": "joint_position", "joints": ["elbw"]}]},
            ["Did you mean 'elbow'"],
        ),
        (
            {"observations": [{"term": "joint_pos"}]},
            ["spec.yaml:", "Did you mean 'joint_position'"],
        ),
        (
            {"observations": [{"term": "gyro", "frme": "base"}]},
            ["spec.yaml:", "Did you mean 'frame'"],
        ),
        ({"observations": [{"term": "gyro", "frame": "tol"}]}, ["Did you mean 'tool'"]),
        ({"observations": [{"term": "gyro", "scale": [1, 2]}]}, ["scale has 2 values"]),
        ({"action": {"scale": [1, 2]}}, ["action.scale", "Give 6"]),
        ({"action": {"kind": "torque"}}, ["joint_effort"]),
        ({"default_position": 45}, ["outside its range"]),
        ({"joints": [["a"]]}, ["list of names"]),
        ({"gains": {"stiffness": 0}}, ["stiffness 0"]),
        ({"state": {"h": "actions"}}, ["input 'h'", "Known: obs"]),
        ({"sha256": {"policy.onnx": "ab" * 32}}, ["SHA-256"]),
        ({"rates": 50}, ["Did you mean 'rate'"]),
        ({"rate": None, "gains": None}, ["does not state rate, gains"]),
    ],
)
def test_a_spec_that_does_not_fit_writes_nothing(cli, tmp_path, changes, words):
    (tmp_path / "net.onnx").write_bytes(linear(np.eye(6)))
    assert_refused(import_into(cli, tmp_path / "net.onnx", tmp_path, **changes), *words)
    assert not (tmp_path / "bundle").exists()


def test_a_truncated_model_is_refused(cli, tmp_path):
    (tmp_path / "net.onnx").write_bytes(linear(np.eye(6))[:150])
    assert_refused(import_into(cli, tmp_path / "net.onnx", tmp_path), "net.onnx", "cut short")


def test_an_input_that_nothing_describes_is_refused(cli, tmp_path):
    (tmp_path / "net.onnx").write_bytes(summing_graph())
    assert_refused(import_into(cli, tmp_path / "net.onnx", tmp_path), "clock, obs", "'inputs'")


@pytest.mark.parametrize(("axes", "status"), [("chw", 0), ("hwc", 2)])
def test_an_image_s_axes_must_be_the_graph_s(cli, tmp_path, axes, status):
    nodes = [helper.make_node("ReduceMean", ["obs"], ["actions"], axes=[3], keepdims=0)]
    graph = helper.make_graph(
        nodes, "g", [tensor("obs", ["n", 3, 2, 4])], [tensor("actions", ["n", 3, 2])]
    )
    write_bundle(tmp_path, arm_spec(observations=[IMAGE | {"axes": axes}]), serialise_graph(graph))
    assert cli("check", tmp_path)[0] == status


def record_trace(path, **changes):
    """Write a simulator's trace, for actions = 2 * (q - default) and targets of half the action."""
    q = HOME + np.random.default_rng(0).normal(0, 0.3, (20, 6))
    arrays = {"q": q, "obs": q - HOME, "action": 2 * (q - HOME), "joint_targets": q}
    np.savez(path, **(arrays | {"joint_names": arm_spec()["joints"]} | changes))
    return path


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, None),
        ({"default_position": 0}, "as with another default_position"),
        (
            {"observations": [{"term": "joint_position_relative", "clip": 0.2}]},
            "'clip' is left out",
        ),
        ({"observations": [{"term": "joint_position_relative", "scale": 2}]}, "'scale' is 1"),
        ({"action": {"scale": 0.25}}, "'scale' is 0.5"),
        ({"action": {"scale": 0.5, "offset": 0}}, "'offset' is left out"),
    ],
)
def test_check_replays_a_user_s_trace(cli, tmp_path, changes, words):
    write_bundle(tmp_path, arm_spec(**{"action": {"scale": 0.5}} | changes), linear(2 * np.eye(6)))
    status, output, _ = cli(
        "check", tmp_path, "--trace", record_trace(tmp_path / "t.npz"), "--json"
    )
    result = json.loads(output)
    assert (status, result["max_error"] > 1e-4) == (int(bool(words)), bool(words))
    assert (words or "") in " ".join(result["problems"])


def test_check_does_not_pass_an_action_that_the_trace_has_no_targets_for(cli, tmp_path):
    write_bundle(tmp_path, arm_spec(action={"scale": 5}), linear(2 * np.eye(6)))
    arrays = dict(np.load(record_trace(tmp_path / "t.npz")))
    del arrays["joint_targets"]
    np.savez(tmp_path / "t.npz", **arrays)
    status, output, _ = cli("check", tmp_path, "--trace", tmp_path / "t.npz", "--json")
    result = json.loads(output)
    assert (status, result["ok"]) == (1, False)
    assert "no joint_targets" in result["problems"][0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"obs": np.zeros((20, 7))}, ["'obs'", "20 rows of 6"]),
        ({"q": np.full((20, 6), np.nan)}, ["'q' is not finite"]),
        ({"joint_names": list("abcdef")}, ["no joint 'shoulder_pan'"]),
        ({"q": np.array([print], dtype=object)}, ["never loaded"]),
    ],
)
def test_a_trace_that_cannot_be_used_is_refused(cli, tmp_path, changes, words):
    write_bundle(tmp_path, arm_spec(), linear(np.eye(6)))
    assert_refused(
        cli("check", tmp_path, "--trace", record_trace(tmp_path / "t.npz", **changes)), *words
    )


def test_check_reports_a_noisy_trace_and_what_a_trace_leaves_unproven(cli, tmp_path):
    write_bundle(
        tmp_path,
        arm_spec(observations=["joint_position", "velocity_command"]),
        linear(np.zeros((6, 9))),
    )
    q, still = np.linspace(HOME, HOME + 1, 50), np.zeros((50, 3))
    noisy = np.c_[q + np.random.default_rng(0).uniform(-0.01, 0.01, q.shape), still]
    np.savez(
        tmp_path / "t.npz",
        q=q,
        obs=noisy,
        action=0 * q,
        command=still,
        joint_names=arm_spec()["joints"],
    )
    status, problems, warnings = cli("check", tmp_path, "--trace", tmp_path / "t.npz")
    assert status == 1
    assert "like noise" in problems
    assert "rate was not checked" in warnings
    assert "velocity_command has 3 values that are zero" in warnings
