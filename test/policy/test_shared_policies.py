"""Six policies that other people trained, with the traces and figures that came with them."""

import json

import numpy as np
import pytest
from helpers import CONFIG, assert_refused, site
from policies import SHARED, needs_shared, shared_bundle, shared_spec, write, write_deployment

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.policy.bundle import load_bundle
from sim2real_ros.robot.description import read_robot
from sim2real_ros.sim.evaluation import evaluate

pytestmark = needs_shared
GO1 = "playground_go1"
G1 = "unitree_rl_lab_g1"
LSTM = "unitree_rl_gym_g1_lstm"
KICK = "mjlab_g1_spinkick"
UR10 = "isaaclab_ur10_reach"
UR5E = "isaaclab_ur5e_reach"


def check(cli, bundle, name, *options):
    trace = ("--trace", SHARED / name / "trace.npz")
    status, output, _ = cli("check", bundle, *trace, *options, "--json")
    return status, json.loads(output)


def import_from(cli, source, name, output, *options):
    return cli("import", source, "--robot", SHARED / name / "robot.xml", "-o", output, *options)


@pytest.mark.parametrize("name", [GO1, G1, LSTM, KICK, UR10, UR5E])
@pytest.mark.parametrize("source", ["policy.onnx", "."])
def test_the_shipped_description_replays_the_trace(cli, tmp_path, name, source):
    spec = ("--spec", CONFIG / "policies" / f"{name}.yaml")
    assert import_from(cli, SHARED / name / source, name, tmp_path / "imported", *spec)[0] == 0
    status, result = check(cli, tmp_path / "imported", name)
    assert (status, result["problems"]) == (0, [])
    assert result["max_error"] <= 1e-4


@pytest.mark.parametrize(("name", "missing"), [(G1, None), (KICK, "rate"), (UR10, "joints")])
def test_an_exporter_s_own_files_give_all_but_the_missing_key(cli, tmp_path, name, missing):
    spec = ()
    if missing:
        assert_refused(import_from(cli, SHARED / name, name, tmp_path / "imported"), missing)
        assert not (tmp_path / "imported").exists()
        spec = ("--spec", write(tmp_path / "spec.yaml", {missing: shared_spec(name)[missing]}))
    assert import_from(cli, SHARED / name, name, tmp_path / "imported", *spec)[0] == 0
    assert check(cli, tmp_path / "imported", name)[1]["max_error"] <= 1e-4
    imported, described = (
        load_bundle(tmp_path / "imported"),
        load_bundle(shared_bundle(tmp_path, name)),
    )
    np.testing.assert_allclose(imported.servo.stiffness, described.servo.stiffness)
    np.testing.assert_allclose(imported.servo.damping, described.servo.damping)


def test_a_direct_workflow_s_terms_are_named_as_missing(cli, tmp_path):
    spec = write(tmp_path / "spec.yaml", {"joints": shared_spec(UR5E)["joints"]})
    result = import_from(cli, SHARED / UR5E, UR5E, tmp_path / "imported", "--spec", spec)
    assert_refused(result, "action (", "observations (", "direct workflow")


def change_term(index, **changes):
    return lambda spec: spec["observations"][index].update(changes)


def replace_term(index, new):
    return lambda spec: spec["observations"].__setitem__(index, new)


def change_key(name, **changes):
    return lambda spec: spec[name].update(changes)


def in_model_order(spec):
    spec["joints"] = read_robot(SHARED / G1 / "robot.xml").joints


def gains_in_model_order(spec):
    places = [spec["joints"].index(name) for name in read_robot(SHARED / G1 / "robot.xml").joints]
    spec["gains"] = {key: [values[i] for i in places] for key, values in spec["gains"].items()}


def velocities_as_documented(spec):
    spec["observations"][4:] = spec["observations"][:3:-1]


def without_state(spec):
    zeros = {"observations": [{"term": "constant", "values": [0] * 64}]}
    spec.update(state={}, inputs={"h_in": zeros, "c_in": zeros})


MISTAKES = {
    "no_linvel": (
        GO1,
        replace_term(0, {"term": "constant", "values": [0, 0, 0]}),
        "is base_velocity",
    ),
    "linvel_cmd": (GO1, replace_term(0, {"term": "velocity_command"}), "is base_velocity"),
    "lag_action": (GO1, change_term(5, lag=1), "last_action (obs 33:45)", "'lag' is 0"),
    "velocity of the trunk": (GO1, change_term(0, frame="trunk"), "'frame' is imu"),
    "command first": (
        GO1,
        lambda spec: spec["observations"].insert(3, spec["observations"].pop()),
        "velocity_command comes just after last_action",
    ),
    "no_map": (G1, in_model_order, "joint order is that of the trace's policy_joint_names"),
    "newest_first": (G1, change_key("history", order="newest_first"), "history is oldest first"),
    "frame_major": (G1, change_key("history", by="frame"), "history is by term"),
    "zero_init": (G1, change_key("history", fill="zeros"), "filled with the first sample"),
    "gains_mapped": (G1, gains_in_model_order, "gains:", "another joint order"),
    "no_state": (LSTM, without_state, "h_in", "recurrent state"),
    "state crossed": (LSTM, change_key("state", h_in="c_out", c_in="h_out"), "'h_in': 'h_out'"),
    "no_cmd_scale": (LSTM, change_term(2, scale=1), "velocity_command", "'scale' is [2, 2, 0.25]"),
    "cos first": (LSTM, change_term(6, order="cos_sin"), "gait_clock", "'order' is sin_cos"),
    "no_align": (KICK, change_term(2, align_yaw=False), "'align_yaw' is true"),
    "col_major": (KICK, change_term(2, form="6d_columns"), "'form' is 6d_rows"),
    "pelvis_anchor": (KICK, change_term(2, frame="pelvis"), "'frame' is torso_link"),
    "goal_xyzw": (UR10, change_term(3, form="xyzw"), "goal_rotation", "'form' is wxyz"),
    "neg_quat": (UR10, change_term(3, near=[-1, 0, 0, 0]), "other sign"),
    "absolute joints": (UR10, change_term(0, term="joint_position"), "is joint_position_relative"),
    "as_documented": (UR5E, velocities_as_documented, "tool_angular_velocity are swapped"),
    "rel_measured": (UR5E, change_key("action", adds_to="measured"), "'adds_to' is last_target"),
    "no_clip": (UR5E, change_key("action", clip=None), "joint_targets", "'clip' is 1"),
    "scale=3": (UR5E, change_key("action", scale=3 / 60), "'scale' is 0.03333"),
    "scale=7": (UR5E, change_key("action", scale=7 / 60), "'scale' is 0.03333"),
    "rate": (UR5E, lambda spec: spec.update(rate=120), "rate is 120"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_check_names_a_mistake_and_its_cause(cli, tmp_path, mistake):
    name, make_mistake, *words = MISTAKES[mistake]
    spec = shared_spec(name)
    make_mistake(spec)
    status, result = check(cli, shared_bundle(tmp_path, name, spec), name)
    assert status == 1
    assert all(word in " ".join(result["problems"]) for word in words), result["problems"]


def test_check_names_an_imu_quaternion_in_the_other_order(cli, tmp_path):
    arrays = dict(np.load(SHARED / GO1 / "trace.npz"))
    arrays["imu_quat_wxyz"] = np.roll(arrays["imu_quat_wxyz"], -1, axis=1)
    np.savez(tmp_path / "trace.npz", **arrays)
    status, output, _ = cli(
        "check", shared_bundle(tmp_path, GO1), "--trace", tmp_path / "trace.npz"
    )
    assert status == 1
    assert "projected_gravity" in output
    assert "xyzw" in output


def test_check_warns_of_a_trace_that_is_too_fast_for_the_robot(cli, tmp_path):
    deployment = write_deployment(tmp_path, SHARED / UR10 / "robot.xml", limits={"velocity": 3})
    status, result = check(cli, shared_bundle(tmp_path, UR10), UR10, "--deployment", deployment)
    assert status == 0
    assert "reaches 34.8 rad/s, and its limit is 3" in result["warnings"][-1]


WALK = {"kind": "walk", "seconds": 6}


@pytest.mark.parametrize(
    ("name", "task", "odometry", "metric", "figure"),
    [
        (GO1, WALK, "/odom", "velocity_rmse", 0.048),
        (GO1, WALK, None, "velocity_rmse", 0.048),
        (G1, WALK, None, "velocity_rmse", 0.067),
        (LSTM, WALK, None, "velocity_rmse", 0.074),
        (KICK, {"kind": "walk", "seconds": 4.64}, None, "joint_rmse", 0.164),
        (UR10, {"kind": "reach"}, None, "median_error_m", 0.012651),
        (UR5E, {"kind": "reach"}, None, "mean_error_m", 0.011881),
    ],
)
def test_a_policy_runs_closed_loop_behind_the_guard(tmp_path, name, task, odometry, metric, figure):
    shared_bundle(tmp_path, name)
    for goals in (SHARED / name).glob("goals*.json"):
        task = task | {"goals": json.loads(goals.read_text())}
    keys = {"robot": {"odometry": odometry}, "task": task, "limits": {"velocity": 30}}
    loaded = load_deployment(write_deployment(tmp_path, SHARED / name / "robot.xml", **keys))
    result = evaluate(loaded, site(sensor_noise=1), 1 if task["kind"] == "walk" else 7, seed=0)
    assert result["faults"] == {}
    assert result["metrics"][metric] < 1.2 * figure


def test_a_walker_that_falls_fails_its_episode(tmp_path):
    shared_bundle(tmp_path, GO1)
    keys = {"task": WALK, "latency": {"delay": 0}}
    loaded = load_deployment(write_deployment(tmp_path, SHARED / GO1 / "robot.xml", **keys))
    result = evaluate(loaded, site(delay={"command": 0.08}), 1, seed=0)
    assert (result["successes"], result["metrics"]) == (0, {"velocity_rmse": None})
