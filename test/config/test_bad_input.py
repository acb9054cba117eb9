"""Each mistake in a deployment, or in a file that it names, gets one clear error."""

import hashlib
import shutil

import pytest
import yaml
from helpers import CONFIG, assert_refused

URDF = (CONFIG / "robots" / "cobot.urdf").read_text()


@pytest.fixture
def bundle(tmp_path):
    return shutil.copytree(CONFIG / "policies" / "insertion", tmp_path / "bundle")


def edit_description(bundle, change):
    description = yaml.safe_load((bundle / "policy.yaml").read_text())
    change(description)
    (bundle / "policy.yaml").write_text(yaml.safe_dump(description))


def test_a_flipped_weight_is_caught_by_the_hash(cli, deployment, bundle):
    model = bytearray((bundle / "policy.onnx").read_bytes())
    model[5000] ^= 1
    (bundle / "policy.onnx").write_bytes(model)
    assert_refused(cli("eval", deployment(policy=str(bundle))), "policy.onnx", "SHA-256")


def test_a_truncated_model_with_a_matching_hash_is_refused(cli, deployment, bundle):
    model = (bundle / "policy.onnx").read_bytes()[:5000]
    (bundle / "policy.onnx").write_bytes(model)
    edit_description(
        bundle, lambda d: d["sha256"].update({"policy.onnx": hashlib.sha256(model).hexdigest()})
    )
    assert_refused(cli("eval", deployment(policy=str(bundle))), "cannot be loaded")


def test_a_description_of_the_wrong_size_is_refused(cli, deployment, bundle):
    edit_description(bundle, lambda d: d["observations"].pop())
    assert_refused(cli("eval", deployment(policy=str(bundle))), "19", "15")


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"policy": "nowhere"}, ["not a policy bundle"]),
        ({"robot": {"model": "nowhere.urdf"}}, ["no such file"]),
        ({"robot": {"tool": "tol"}}, ["Did you mean 'tool'"]),
        ({"robot": {"camera": "/wrist camera"}}, ["topic name"]),
        ({"robot": {"joint_states": "/joint_command"}}, ["one topic for two"]),
        ({"limits": {"velocity": {"elbw": 1}}}, ["Did you mean 'elbow'"]),
        ({"limits": {"lower": 1, "upper": 0}}, ["no room"]),
        ({"limits": {"silence": 0.01}}, ["healthy robot"]),
    ],
)
def test_a_bad_key_of_a_deployment_is_refused(cli, deployment, changes, words):
    assert_refused(cli("eval", deployment(**changes)), *words)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (URDF.replace('"elbow"', '"elbow_joint"'), ["'elbow'", "Did you mean 'elbow_joint'"]),
        (URDF[:900], ["not usable XML"]),
        (URDF.replace('lower="-3.14"', 'lower="nan"'), ["elbow", "limits"]),
        ('<!DOCTYPE r [<!ENTITY a "b">]><robot/>', ["DOCTYPE"]),
        (URDF.replace('<child link="tool"', '<child link="base_link"'), ["one tree"]),
        (URDF.replace('<mass value="', '<mass value="1,', 1), ["mass's value is '1,"]),
        ("<a>" * 200, ["deeper than the limit"]),
    ],
    ids=["joint", "cut", "nan", "doctype", "loop", "comma", "deep"],
)
def test_a_bad_robot_model_is_refused(cli, deployment, tmp_path, text, words):
    (tmp_path / "arm.urdf").write_text(text)
    assert_refused(cli("eval", deployment(robot={"model": "arm.urdf"})), "arm.urdf", *words)


def test_a_site_that_names_an_unknown_joint_is_refused(cli, deployment, tmp_path):
    (tmp_path / "site.yaml").write_text("format: 1\njoint_friction: {knee: 1}\n")
    assert_refused(cli("eval", deployment(), "--site", tmp_path / "site.yaml"), "site.yaml", "knee")


def test_results_never_replace_earlier_ones(cli, deployment, bundle):
    before = {path: path.read_bytes() for path in bundle.iterdir()}
    assert_refused(cli("learn", deployment(), "-o", bundle), "not empty")
    assert_refused(cli("train", "insertion", "-o", bundle), "not empty")
    assert {path: path.read_bytes() for path in bundle.iterdir()} == before


def test_control_characters_in_an_error_are_escaped(cli, deployment):
    assert_refused(cli("eval", deployment(robot={"tool": "\x1b[2J"})), "\\x1b[2J")
