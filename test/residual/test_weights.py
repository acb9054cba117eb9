"""Storing, sending and checking a residual's weights."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from helpers import assert_refused
from hypothesis import given
from hypothesis import strategies as st
from residuals import BASE_SHA256, constant_weights, goal_shift_weights

from sim2real_ros.core.errors import InputError
from sim2real_ros.learning.onnx_builder import OnnxGraphBuilder
from sim2real_ros.residual.actor import Actor
from sim2real_ros.residual.experience import Experience, PromotionStatus, decode_experience
from sim2real_ros.residual.storage import load_residual, save_residual
from sim2real_ros.residual.weights import decode_weights

VALID = goal_shift_weights([0.001, 0])


def test_saved_weights_load_unchanged_and_replace_older_ones(tmp_path):
    save_residual(tmp_path, {})
    assert load_residual(tmp_path, BASE_SHA256) == {}
    (tmp_path / "notes.onnx").write_text("the user's own")
    for version in (1, 2):
        live = {
            "task": goal_shift_weights([version, 0], version=version),
            "joints": constant_weights([1.0], "torque"),
        }
        save_residual(tmp_path, live)
    loaded = load_residual(tmp_path, BASE_SHA256)
    assert [loaded[layer].encode() for layer in live] == [live[layer].encode() for layer in live]
    assert len(list(tmp_path.iterdir())) == 6
    onnx.checker.check_model(next(tmp_path.glob("task-2-*.onnx")))


def test_a_damaged_folder_and_one_of_another_policy_are_refused(cli, deployment, loaded, tmp_path):
    save_residual(tmp_path, {"task": VALID})
    assert_refused(cli("eval", deployment(), "--residual", tmp_path), "another base policy")
    save_residual(tmp_path, {"task": goal_shift_weights([0, 0], loaded.bundle.sha256)})
    next(tmp_path.glob("*.onnx")).write_bytes(b"x")
    assert_refused(cli("eval", deployment(), "--residual", tmp_path), "SHA-256")


def with_parameter(values):
    return replace(VALID.actor, parameters={"parameter0": np.array(values, np.float32)})


def with_graph(change):
    model = onnx.load_model_from_string(VALID.actor.graph)
    change(model.graph)
    return replace(VALID.actor, graph=model.SerializeToString())


def use_external_data(graph):
    onnx.external_data_helper.set_external_data(graph.initializer[0], "weights.bin")


def add_subgraph(graph):
    graph.node[0].attribute.append(onnx.helper.make_attribute("body", onnx.GraphProto(name="g")))


def large_actor(*operations):
    graph = OnnxGraphBuilder()
    value = graph.node("Expand", graph.constant([[1]]), graph.constant([900, 900], np.int64))
    for operator, inputs in operations:
        value = graph.node(operator, *[value] * inputs)
    return graph.build_actor(graph.node("ReduceSum", value), "goal", 1)


def constant_actor(output, value=0.0):
    graph = OnnxGraphBuilder()
    return graph.build_actor(graph.constant([[value]]), output, 1)


@pytest.mark.parametrize(
    ("actor", "words"),
    [
        (with_parameter([np.nan, 0, 0]), "not finite"),
        (with_parameter([1e9, 0, 0]), "beyond"),
        (with_parameter([0]), "shape"),
        (with_parameter(np.zeros(600_000)), "limit of 2 MiB"),
        (with_parameter(np.zeros(1_200_000)), "limit of 4 MiB"),
        (constant_actor("goal", np.inf), "not finite"),
        (constant_actor("speed"), "named goal, action or torque"),
        (with_graph(use_external_data), "another file"),
        (with_graph(add_subgraph), "loop"),
        (large_actor(("MatMul", 2)), "operations"),
        (large_actor(("RandomNormalLike", 1)), "could not repeat"),
        (Actor(b"no graph"), "does not load"),
        (replace(VALID.actor, explore=7.0), "exploration"),
    ],
)
def test_broken_weights_are_refused(actor, words):
    with pytest.raises(InputError, match=words):
        decode_weights(replace(VALID, actor=actor).encode())


@given(st.integers(0, 600), st.binary(max_size=20))
def test_a_corrupt_message_is_refused(cut, junk):
    experience = Experience(
        VALID.provenance, "task", 1, 0, {}, {"tool": np.zeros(6)}, PromotionStatus(VALID, 0)
    )
    assert decode_experience(experience.encode()).status.live.encode() == VALID.encode()
    for message, decode in ((VALID, decode_weights), (experience, decode_experience)):
        with pytest.raises(InputError):
            decode(message.encode()[:cut] + junk)
