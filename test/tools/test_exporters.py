"""Importing the files that training frameworks write."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from helpers import assert_refused
from policies import ARM, COBOT, HOME, LEGS, dog, random_linear, write

from sim2real_ros.policy.bundle import load_bundle

DEPLOY = """
joint_ids_map: [2, 3, 0, 1, 6, 7, 4, 5]
step_dt: 0.02
stiffness: [10, 11, 12, 13, 14, 15, 16, 17]
damping: [1, 1, 1, 1, 1, 1, 1, 1]
default_joint_pos: [0.5, -1, 0.5, -1, 0.5, -1, 0.5, -1]
commands: {base_velocity: {ranges: {lin_vel_x: [-1, 2], lin_vel_y: [0, 0], ang_vel_z: [-1, 1]}}}
actions:
  JointPositionAction:
    clip: [[-1, 1], [-2, .inf]]
    scale: [0.25, 0.25]
    offset: [0.5, -1]
    joint_ids: !!python/object/apply:builtins.slice [null, 2, null]
observations:
  use_gym_history: true
  gait_phase: {params: {period: 0.6}, clip: null, scale: [1, 1], history_length: 3}
  joint_vel_rel:
    params: {asset_cfg: {joint_ids: [7]}}
    clip: [-100, 100]
    scale: [0.05]
    history_length: 3
note: !!python/object/apply:os.system ["touch ran"]
"""
ENV = """
sim: !!python/object:isaaclab.sim.SimulationCfg {dt: 0.005}
decimation: 4
scene:
  robot:
    spawn: {rigid_props: {disable_gravity: true}}
    init_state: {joint_pos: {shoulder_lift: -1.3, "wrist_[12]": 0.25}}
    actuators:
      arm: {joint_names_expr: [shoulder.*, elbow], stiffness: 800.0, damping: {.*: 40.0}}
      wrist: {joint_names_expr: [wrist.*], stiffness: {wrist_3: 50, "wrist_[12]": 100}, damping: 5}
observations:
  policy:
    history_length: 2
    height_scan: null
    speed:
      func: isaaclab.envs.mdp.observations:joint_vel_rel
      params: {asset_cfg: {joint_names: [wrist_1, elbow], preserve_order: true}}
      clip: !!python/tuple [-5, 5]
      scale: 0.1
    actions: {func: "isaaclab.envs.mdp.observations:last_action", params: {}}
actions:
  arm:
    class_type: isaaclab.envs.mdp.actions.joint_actions:RelativeJointPositionAction
    joint_names: [elbow, shoulder.*]
    scale: {elbow: 0.5}
    offset: 0.0
    use_zero_offset: true
  gripper:
    class_type: isaaclab.envs.mdp.actions.binary_joint_actions:BinaryJointPositionAction
    joint_names: [wrist_3]
    open_command_expr: {wrist_.: 0.04}
    close_command_expr: {wrist_.: 0.0}
"""


def write_export(folder, actions, observations, **files):
    (folder / "run" / "exported").mkdir(parents=True)
    (folder / "run" / "exported" / "policy.onnx").write_bytes(random_linear(actions, observations))
    for name, content in files.items():
        write(folder / "run" / "params" / f"{name}.yaml", content)
    return folder / "run"


def run_import(cli, source, robot, spec=None):
    options = ("--spec", write(source.parent / "spec.yaml", spec)) if spec else ()
    return cli("import", source, "--robot", robot, "-o", source.parent / "bundle", *options)


def stated_keys(section):
    return section.model_dump(mode="json", exclude_defaults=True)


def test_a_unitree_folder_needs_no_spec_and_its_tags_are_not_run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, table, _ = run_import(cli, write_export(tmp_path, 2, 9, deploy=DEPLOY), dog(tmp_path))
    assert (status, (tmp_path / "ran").exists()) == (0, False)
    assert "3 frames by frame, oldest first" in table
    bundle = load_bundle(tmp_path / "bundle")
    # The motors are numbered from the front right leg, and the model starts at the front left.
    assert bundle.layout.joints == LEGS
    assert bundle.servo.stiffness.tolist() == [12, 13, 10, 11, 16, 17, 14, 15]
    assert stated_keys(bundle.layout.observations[1]) == {
        "term": "joint_velocity",
        "joints": ["RR_calf_joint"],
        "scale": 0.05,
        "clip": [-100, 100],
        "clip_first": True,
    }
    (action,) = bundle.layout.action
    assert (action.joints, action.target_clip.lower) == (LEGS[:2], [-1, -2])
    assert bundle.layout.commands.velocity.clamp(np.full(3, 5.0)).tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("gait_phase", "height_scan", ["observations (deploy.yaml", "height_scan"]),
        ("step_dt: 0.02", "step_dt: fast", ["rate (deploy.yaml"]),
        ("damping:", "dampening:", ["gains (deploy.yaml: it lacks 'damping')"]),
        ("[2, 3, 0, 1, 6, 7, 4, 5]", "[0, 1]", ["2 motors", "8 joints"]),
    ],
)
def test_what_is_not_understood_is_named(cli, tmp_path, old, new, words):
    source = write_export(tmp_path, 2, 9, deploy=DEPLOY.replace(old, new))
    assert_refused(run_import(cli, source, dog(tmp_path)), *words, "--spec")


def test_an_isaac_lab_env_needs_only_the_joints_order(cli, tmp_path):
    source = write_export(tmp_path, 4, 12, env=ENV, agent="params: {env: {clip_actions: 5.0}}")
    assert_refused(
        run_import(cli, source, COBOT), "joints (env.yaml: it does not state their order"
    )
    assert run_import(cli, source, COBOT, {"joints": ARM})[0] == 0
    bundle = load_bundle(tmp_path / "bundle")
    assert (bundle.layout.rate, bundle.servo.gravity_compensation) == (50, True)
    assert bundle.servo.home.tolist() == [0, -1.3, 0, 0.25, 0.25, 0]
    assert bundle.servo.stiffness.tolist() == [800, 800, 800, 100, 100, 50]
    speed = bundle.layout.observations[0]
    assert (speed.joints, speed.history, speed.clip_first) == (["wrist_1", "elbow"], 2, True)
    arm, gripper = bundle.layout.action
    assert (arm.joints, arm.scale, arm.adds_to, arm.clip) == (ARM[:3], [1, 1, 0.5], "measured", 5)
    assert (gripper.negative, gripper.otherwise) == ([0], [0.04])


def test_a_custom_function_is_not_mistaken_for_a_built_in_one(cli, tmp_path):
    source = write_export(
        tmp_path, 4, 12, env=ENV.replace("isaaclab.envs.mdp.observations:joint", "mine:joint")
    )
    assert_refused(run_import(cli, source, COBOT, {"joints": ARM}), "mine:joint_vel_rel")


def test_isaac_lab_io_descriptors_need_no_spec(cli, tmp_path):
    order, mdp = ARM[::-1], "isaaclab.envs.mdp"
    robot = {"joint_names": order, "default_joint_pos": HOME[::-1].tolist()}
    robot |= {"default_joint_stiffness": [0] * 6, "default_joint_damping": [0] * 6}
    terms = [
        {
            "full_path": f"{mdp}.observations.joint_pos_rel",
            "joint_names": order,
            "overloads": {"scale": 2},
        },
        {"full_path": f"{mdp}.observations.generated_commands", "shape": [7], "overloads": {}},
    ]
    action = {"full_path": f"{mdp}.actions.joint_actions.JointPositionAction", "joint_names": order}
    descriptors = {
        "scene": {"dt": 0.04},
        "articulations": {"robot": robot},
        "observations": {"policy": terms},
        "actions": [action | {"scale": 0.5, "offset": HOME[::-1].tolist(), "clip": None}],
    }
    source = write_export(tmp_path, 6, 13, env=ENV)
    write(source / "io_descriptors" / "IO_descriptors.yaml", descriptors)
    assert run_import(cli, source, COBOT)[0] == 0
    bundle = load_bundle(tmp_path / "bundle")
    assert (bundle.layout.rate, bundle.layout.joints) == (25, order)
    assert [term.term for term in bundle.layout.observations][1:] == ["goal_pose"]
    assert bundle.servo.gravity_compensation
    assert bundle.servo.stiffness.tolist() == [50, 100, 100, 800, 800, 800]


def test_mjlab_metadata_needs_only_the_rate(cli, tmp_path):
    model = onnx.load_from_string(random_linear(8, 22))
    metadata = {
        "joint_names": ",".join(LEGS),
        "joint_stiffness": ",".join(["20.000"] * 8),
        "joint_damping": ",".join(["0.500"] * 8),
        "default_joint_pos": ",".join(["0.500,-1.000"] * 4),
        "action_scale": "0.25",
        "command_names": "twist",
        "observation_names": "base_lin_vel,joint_pos,command",
        "observation_terms_scale": "1.000,1.000,2.000;2.000;0.250",
        "observation_terms_clip": "-inf;inf,-3.000;3.000,-inf;inf",
        "observation_terms_history_length": "0,2,0",
    }
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "net.onnx")
    assert_refused(run_import(cli, tmp_path / "net.onnx", dog(tmp_path)), "does not state rate.")
    assert run_import(cli, tmp_path / "net.onnx", dog(tmp_path), {"rate": 50})[0] == 0
    assert list(map(stated_keys, load_bundle(tmp_path / "bundle").layout.observations)) == [
        {"term": "base_velocity"},
        {"term": "joint_position_relative", "clip": [-3, 3], "clip_first": True, "history": 2},
        {"term": "velocity_command", "scale": [2, 2, 0.25]},
    ]


@pytest.mark.filterwarnings("ignore")
def test_torchscript_gets_lines_that_export_it(cli, tmp_path):
    torch.jit.save(torch.jit.script(torch.nn.Linear(48, 6)), tmp_path / "it's.pt")
    status, lines, message = run_import(cli, tmp_path / "it's.pt", COBOT)
    assert status == 2
    assert "TorchScript" in message
    subprocess.run([sys.executable, "-c", lines], cwd=tmp_path, check=True)
    assert [port.name for port in onnx.load(tmp_path / "policy.onnx").graph.input] == ["obs"]


def test_a_default_pose_for_joints_of_other_names_is_not_taken_for_zero(cli, tmp_path):
    source = write_export(tmp_path, 4, 12, env=ENV.replace("{shoulder_lift:", "{ur_shoulder_lift:"))
    assert_refused(
        run_import(cli, source, COBOT, {"joints": ARM}), "'ur_shoulder_lift' matches none"
    )
