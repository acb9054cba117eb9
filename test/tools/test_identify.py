"""`identify`, on recordings of simulated robots whose site is known."""

import ast
import json
from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_refused, site
from policies import (
    ARM,
    COBOT,
    HOME,
    LEGS,
    Run,
    arm_spec,
    dog,
    dog_spec,
    linear,
    still_arm,
    write,
    write_bundle,
    write_deployment,
)
from recordings import bag_file, record, rewrite_bag, run_replay
from rosbags.rosbag2 import Writer

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.core.schema import expand_per_joint
from sim2real_ros.recording.bag_reader import BagFile
from sim2real_ros.recording.message_codec import TYPE_STORE
from sim2real_ros.robot.signals import JointTargets
from sim2real_ros.sim.scenes.registry import load_physics
from sim2real_ros.sim.site import load_site
from sim2real_ros.tools.identify.corrected_model import write_corrected_model
from sim2real_ros.tools.identify.log import read_bag

CLOCKS = [{"term": "gait_clock", "period": period} for period in (0.7, 1.9)]
TRUTH = {
    "delay": {"command": 0.022, "state": 0.008},
    "payload": 1.5,
    "joint_friction": dict.fromkeys(ARM, 0.4) | {"elbow": 2.0},
    "motor_strength": 0.85,
    "backlash": 0.002,
    "sensor_noise": 1,
}


def moving_arm(folder, **keys):
    weights = np.random.default_rng(0).uniform(-0.05, 0.05, (6, 4))
    write_bundle(folder / "bundle", arm_spec(observations=CLOCKS), linear(weights))
    return write_deployment(folder, **keys)


def moving_dog(folder, **keys):
    weights = np.random.default_rng(0).uniform(-0.08, 0.08, (8, 4))
    write_bundle(folder / "bundle", dog_spec(observations=CLOCKS), linear(weights))
    return write_deployment(folder, dog(folder), task={"kind": "walk"}, **keys)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return record(moving_arm(tmp_path_factory.mktemp("arm")), 9, **TRUTH)


def identified(cli, *arguments):
    status, output, messages = cli("identify", *arguments, "--json")
    assert status == 0, messages
    return json.loads(output)


def test_an_arms_site_is_found_and_its_files_can_be_used(cli, run, tmp_path):
    result = identified(cli, run, "-o", tmp_path / "out")
    fitted, intervals = result["site"], result["intervals"]
    assert fitted["delay"] == pytest.approx(TRUTH["delay"], abs=0.002)
    assert fitted["joint_friction"] == pytest.approx(TRUTH["joint_friction"], abs=0.15)
    for key in ("payload", "motor_strength", "backlash"):
        low, high = intervals[key]["elbow"] if isinstance(fitted[key], dict) else intervals[key]
        assert 0.7 * TRUTH[key] < low <= TRUTH[key] <= high < 1.3 * TRUTH[key]
    assert fitted["sensor_noise"] == pytest.approx(1, abs=0.3)
    assert result["replay_error"]["after"] < 0.1 * result["replay_error"]["before"]
    assert (result["effort_used"], result["warnings"]) == (True, [])
    assert load_site(tmp_path / "out", ARM).payload == fitted["payload"]
    for trainer in ("isaac_lab", "mjlab"):
        source = (tmp_path / "out" / f"{trainer}_events.py").read_text()
        spans = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Tuple)]
        assert result["ranges"]["payload"] in [list(ast.literal_eval(span)) for span in spans]
    assert_refused(cli("identify", run, "-o", tmp_path / "out"), "not empty")


def test_a_users_own_bag_of_a_simulated_graph_is_read_under_the_robots_names(run, tmp_path):
    kind = "sensor_msgs/msg/JointState"
    names = {"/joint_states": "/joint_states", "/sim2real/recorded/guard/command": "/joint_command"}

    def read(name, *prefixes):
        with Writer(tmp_path / name, version=8) as writer:
            for prefix in prefixes:
                for old, new in names.items():
                    connection = writer.add_connection(prefix + new, kind, typestore=TYPE_STORE)
                    for _, content, time in BagFile(bag_file(run)).messages({old}):
                        writer.write(connection, time, content)
        return read_bag(tmp_path / name, load_deployment(moving_arm(tmp_path)), 0, 1)

    real = read("real", "").rows("position")
    assert np.array_equal(read("simulated", "/sim2real/simulated").rows("position"), real)
    assert np.array_equal(read("both", "", "/sim2real/simulated").rows("position"), real)
    with pytest.raises(InputError, match="simulated robots of /left and /right"):
        read("two", "/left/simulated", "/right/simulated")


def test_a_users_own_bag_with_no_velocities_and_with_efforts_in_amperes(cli, run, tmp_path):
    bag, array = tmp_path / "bag", "std_msgs/msg/Float64MultiArray"
    with Writer(bag, version=8) as writer:
        joints = writer.add_connection("/js", "sensor_msgs/msg/JointState", typestore=TYPE_STORE)
        commands = writer.add_connection("/forward", array, typestore=TYPE_STORE)
        layout = TYPE_STORE.types["std_msgs/msg/MultiArrayLayout"]([], 0)
        topics = {"/joint_states", "/sim2real/recorded/guard/command"}
        for channel, content, time in BagFile(bag_file(run)).messages(topics):
            message = TYPE_STORE.deserialize_cdr(content, channel.type_name)
            if channel.name == "/joint_states":
                message = replace(message, velocity=np.zeros(0), effort=message.effort / 12)
                writer.write(joints, time, TYPE_STORE.serialize_cdr(message, channel.type_name))
            else:
                backwards = TYPE_STORE.types[array](layout, message.position[::-1].copy())
                writer.write(commands, time, TYPE_STORE.serialize_cdr(backwards, array))
    command = {"interface": "forward", "topic": "/forward", "joints": ARM[::-1]}
    assert_refused(cli("identify", bag), "--deployment")
    wrong = moving_arm(tmp_path, robot={"command": command})
    assert_refused(cli("identify", bag, "--deployment", wrong), "no /joint_states", "/js")
    path = moving_arm(tmp_path, robot={"command": command, "joint_states": "/js"})
    result = identified(cli, bag, "--deployment", path, "-o", tmp_path / "out")
    assert sum(result["site"]["delay"].values()) == pytest.approx(0.03, abs=0.003)
    assert result["site"]["payload"] == pytest.approx(1.5, abs=0.2)
    assert not result["effort_used"]
    assert "N m" in result["warnings"][0]


def test_a_walkers_site_is_found_although_its_stamps_are_zero(cli, tmp_path):
    truth = {"delay": {"command": 0.016}, "payload": 2, "motor_strength": 0.8, "sensor_noise": 0.3}
    recording = record(moving_dog(tmp_path, latency={"delay": 0}), 10, **truth)

    def unstamped(topic, number, message):
        if hasattr(message, "header"):
            message.header.stamp.sec = message.header.stamp.nanosec = 0

    rewrite_bag(bag_file(recording), unstamped)
    result = identified(cli, recording, "-o", tmp_path / "out")
    assert result["site"]["delay"] == pytest.approx({"command": 0.016, "state": 0}, abs=0.003)
    assert result["site"]["payload"] == pytest.approx(2, abs=0.5)
    assert result["site"]["motor_strength"] == pytest.approx(0.8, rel=0.05)


def test_an_ordinary_insertion_shows_its_delay_and_its_goals_error(cli, deployment, tmp_path):
    conditions = write(
        tmp_path / "site.yaml",
        {"format": 1, "goal_bias": [0.0015, -0.001, 0], "delay": {"command": 0.02}},
    )
    options = "--residual", "search", "--episodes", 7, "--record", tmp_path / "runs"
    cli("eval", deployment(), "--site", conditions, *options)
    fitted = identified(cli, tmp_path / "runs", "-o", tmp_path / "out")["site"]
    assert fitted["delay"]["command"] == pytest.approx(0.02, abs=0.001)
    assert np.array(list(expand_per_joint(fitted["motor_strength"], ARM, ""))) == pytest.approx(
        1, abs=0.03
    )
    # A peg that the search has found lies against one side of its hole.
    assert fitted["goal_bias"] == pytest.approx([0.0015, -0.001, 0], abs=0.0008)


def test_a_still_arm_gives_a_warning_and_undetermined_values(cli, tmp_path):
    recording = record(still_arm(tmp_path, latency={"delay": 0}), 6, payload=2, sensor_noise=1)
    result = identified(cli, recording, "--no-effort", "-o", tmp_path / "out")
    assert "hardly moved" in result["warnings"][-1]
    assert "delay" in result["undetermined"]
    assert any("payload" in group for group in result["confounded"])


def test_too_little_data_is_refused_and_leaves_nothing(cli, run, tmp_path):
    assert_refused(cli("identify", run, "--seconds", 2, "-o", tmp_path / "out"), "longer run")
    assert_refused(cli("identify", run, "--start", 100, "-o", tmp_path / "out"), "never drove")
    assert not (tmp_path / "out").exists()


def test_a_loaded_joint_sags_further_by_half_its_backlash(tmp_path):
    loaded, sags = load_deployment(still_arm(tmp_path)), []
    for backlash in (0.004, 0):
        physics = load_physics(loaded)
        physics.set_conditions(site(payload=2, backlash={"elbow": backlash}))
        physics.command(loaded.bundle.servo.command(JointTargets(None, HOME)))
        physics.step(1000)
        sags.append(np.abs(physics.position - HOME))
    assert sags[0] - sags[1] == pytest.approx([0, 0, 0.002, 0, 0, 0], abs=1e-4)


@pytest.mark.parametrize("make", [moving_arm, moving_dog])
def test_the_corrected_model_holds_the_site(tmp_path, make):
    loaded = load_deployment(make(tmp_path))
    conditions = site(payload=2, joint_friction=0.3, joint_damping=0.2, armature=0.02)
    (tmp_path / "out").mkdir()
    model = write_corrected_model(loaded, conditions, tmp_path / "out")
    corrected = load_deployment(
        write_deployment(tmp_path, model, task=loaded.deployment.task and {"kind": "walk"})
    )
    worlds = [load_physics(loaded), load_physics(corrected)]
    worlds[0].set_conditions(conditions)
    for name in ("dof_frictionloss", "dof_damping", "dof_armature", "dof_invweight0"):
        expected, written = (getattr(world.model, name)[world.servos.dofs] for world in worlds)
        assert written == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(("make", "joints"), [(moving_arm, ARM), (moving_dog, LEGS)])
def test_the_predictor_errs_less_with_the_corrected_model(cli, tmp_path, make, joints):
    conditions = {"payload": 3, "motor_strength": 0.6, "armature": 0.03, "delay": {"command": 0.06}}
    (tmp_path / "out").mkdir()
    model = write_corrected_model(
        load_deployment(make(tmp_path)), site(**conditions), tmp_path / "out"
    )
    errors = []
    for latency in ({}, {"model": str(model)}):
        path = make(tmp_path, latency={"delay": 0.06} | latency)
        run = Run(path, **conditions)
        run.start()
        run.go(3)
        errors.append(run.policy.latency.predictor._error)
    assert errors[1] < 0.4 * errors[0]
    recording = record(path, 1.5, **conditions)
    model.unlink()
    assert run_replay(cli, recording)["identical"]


def test_a_corrected_model_must_fit_and_excludes_tracking(cli, tmp_path):
    other = write(tmp_path / "other.urdf", COBOT.read_text().replace('"elbow"', '"knee"'))
    path = moving_arm(tmp_path, latency={"model": str(other)})
    assert_refused(cli("eval", path), "other.urdf", "elbow")
    path = moving_arm(tmp_path, latency={"model": str(COBOT)}, residual={"learner": "tracking"})
    assert_refused(cli("eval", path), "Keep one")
