"""What `api` offers to scripts, and the manual's examples. The live tests operate a graph."""

import subprocess
import sys

import numpy as np
import pytest
from extensions import run_manual_script
from helpers import CONFIG, ROOT
from policies import (
    ARM,
    HOME,
    SENSED,
    SHARED,
    dog,
    dog_spec,
    linear,
    needs_shared,
    shared_bundle,
    write_bundle,
)
from recordings import record, swaying_arm, swaying_bundle

from sim2real_ros import api
from sim2real_ros.runtime.guard_events import EstopSignal, LimitsChanged

OLD_RUNS = ROOT / "test" / "formats" / "1"
IMPORTS = """
import sys
from sim2real_ros import api
def imported(*names):
    print(sorted(name for name in names if name in sys.modules))
imported("rclpy", "mujoco", "scipy", "torch", "sim2real_ros.tools", "sim2real_ros.ros")
api.load_policy(sys.argv[1]), api.read_run(sys.argv[2]).ticks(), api.RunningGraph().close()
imported("rclpy", "mujoco", "matplotlib", "torch")
"""


def test_the_import_is_light_and_only_a_request_to_a_graph_needs_ros():
    paths = [CONFIG / "policies" / "insertion", OLD_RUNS / "reach"]
    output = subprocess.check_output([sys.executable, "-c", IMPORTS, *paths], text=True)
    assert output == "[]\n[]\n"


def test_the_manual_s_example_steps_a_walker(tmp_path, capsys):
    spec, graph = dog_spec(observations=SENSED), linear(np.zeros((8, 12)), 0.25)
    bundle = write_bundle(tmp_path / "bundle", spec, graph, dog(tmp_path))
    script = run_manual_script("step_policy.py", bundle)
    assert script["output"].targets == pytest.approx([0.75, -0.75] * 4)
    assert "imu_quat_wxyz" in capsys.readouterr().out


@needs_shared
@pytest.mark.parametrize(
    "name", ["playground_go1", "unitree_rl_gym_g1_lstm", "isaaclab_ur10_reach"]
)
def test_a_policy_repeats_its_training_trace_after_each_reset(tmp_path, name):
    policy = api.load_policy(shared_bundle(tmp_path, name))
    trace = dict(np.load(SHARED / name / "trace.npz"))
    arrays = {"imu_quat_wxyz": "imu_quat_wxyz", "gyro": "gyro", "base_velocity": "base_lin_vel"}
    arrays |= {"velocity_command": "command", "goal": "command"}

    def by_joint(key, step):
        return dict(zip(trace["joint_names"].tolist(), trace[key][step], strict=True))

    for _ in range(2):
        for step in range(20):
            inputs = {key: trace[arrays[key]][step] for key in policy.inputs if key in arrays}
            joints = {"joint_position": by_joint("q", step), "joint_velocity": by_joint("dq", step)}
            output = policy.step(**joints, **inputs)
            targets = [by_joint("joint_targets", step)[joint] for joint in policy.joints]
            assert output.targets == pytest.approx(targets, abs=1e-3)
            assert output.observation == pytest.approx(trace["obs"][step].ravel(), abs=1e-3)
            output.action[:] = output.observation[:] = 9
        policy.reset()


def test_a_bad_input_is_refused_by_name_and_takes_no_step(tmp_path):
    policy = api.load_policy(swaying_bundle(tmp_path))
    first = policy.step(joint_position=HOME).targets
    second = policy.step(joint_position=HOME).targets
    policy.reset()
    assert (policy.step(joint_position=HOME).targets == first).all()
    for inputs, words in [
        ({}, "lacks joint_position"),
        ({"joint_positions": HOME}, "Did you mean 'joint_position'"),
        ({"joint_position": HOME[:5]}, "Give 6 numbers"),
        ({"joint_position": "home"}, "not an array of numbers"),
        ({"joint_position": HOME * np.nan}, "Give finite numbers"),
        ({"joint_position": {ARM[0]: 0}}, f"lacks the joint '{ARM[1]}'"),
    ]:
        with pytest.raises(api.InputError, match=words):
            policy.step(**inputs)
    assert (policy.step(joint_position=HOME).targets == second).all()
    assert (first != second).any()


@pytest.mark.parametrize("read", ["load_policy", "read_run"])
def test_a_folder_of_something_else_is_refused(tmp_path, read):
    with pytest.raises(api.InputError, match=tmp_path.name):
        getattr(api, read)(str(tmp_path))


def test_the_manual_s_example_reads_what_happened_in_a_run(tmp_path, capsys):
    deployment = swaying_arm(tmp_path, latency={"delay": 0}, record={"after": 0.5})
    ticks = []
    at = {
        0: lambda run: setattr(run, "on_tick", ticks.append),
        1.5: lambda run: run.send_to_guard(LimitsChanged({"velocity": 0.5})),
        2: lambda run: run.send_to_guard(EstopSignal("/estop", True)),
    }
    script = run_manual_script("read_run.py", record(deployment, 2.3, at))
    run, arrays = script["run"], script["ticks"]
    assert "0 of 1 succeeded; simulated: True" in capsys.readouterr().out
    assert [(episode.fault, episode.policy) for episode in run.episodes] == [("estop", "bundle")]
    (change,) = [event for event in run.timeline if event.kind == "parameter"]
    assert (change.details["name"], change.details["new"]) == ("limits.velocity", 0.5)
    (incident,) = run.incidents
    assert (incident.cause, incident.time - change.time) == ("estop", pytest.approx(0.5, abs=0.03))
    assert (
        api.read_run(incident.folder).ticks()["tick"][-1] > run.ticks(end=change.time)["tick"][-1]
    )

    assert (arrays["targets"][-len(ticks) :] == [tick.setpoint.position for tick in ticks]).all()
    acted = [tick.action for tick in ticks if tick.action is not None]
    ran = np.isfinite(arrays["action"]).all(axis=1)
    assert (arrays["action"][ran][-len(acted) :] == acted).all()
    # The observation holds the last two joint positions, relative to the default pose.
    assert arrays["joint_position"][ran] - HOME == pytest.approx(arrays["observation"][ran, 6:12])
    assert run.ticks(start=0, end=1)["targets"].shape == (0, 6)


@pytest.mark.parametrize("name", ["swaps_incident", "live_incident"])
def test_a_run_of_the_first_release_is_read_with_both_of_its_policies(name):
    run = api.read_run(OLD_RUNS / name)
    ticks = run.ticks()
    assert run.timeline
    assert len(ticks["time"]) > 20
    assert (np.diff(ticks["time"]) > 0).all()
    assert np.nanmedian(np.abs(ticks["targets"] - ticks["joint_position"])) < 0.1
    assert len(set(ticks["fingerprint"])) == 2


def test_read_run_does_not_choose_among_several_runs(tmp_path):
    for name in ("reach", "walker"):
        (tmp_path / name).symlink_to(OLD_RUNS / name)
    assert {run.folder.name for run in api.read_runs(tmp_path)} == {"reach", "walker"}
    with pytest.raises(api.InputError, match="holds 2 runs"):
        api.read_run(tmp_path)
