"""The guard's defaults and stops, on simulated robots."""

import numpy as np
import pytest
from helpers import assert_refused
from policies import (
    ARM,
    HOME,
    SHARED,
    Run,
    arm_spec,
    arm_with_finger,
    linear,
    needs_shared,
    shared_bundle,
    standing_dog,
    write_bundle,
    write_deployment,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.safety.states import GuardState

IMPEDANCE = {"command": {"interface": "impedance", "joints": ARM}}
PAN = np.eye(6)[0]


def arm_deployment(folder, output, kind="joint_position", gains=None, **keys):
    spec = arm_spec(action={"kind": kind}, gains=gains or {})
    write_bundle(folder / "bundle", spec, linear(np.zeros((6, 6)), output))
    return write_deployment(folder, **keys)


def started(deployment, **conditions):
    run = Run(deployment, **conditions)
    assert run.start() is None
    return run


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stop": {"fault": "damping"}}, "stop.fault is damping, which needs a command interface"),
        ({"stop": {"ordinary": "zero_velocity"}}, "every joint's velocity"),
        ({"stop": {"fault": "stand"}}, "a floating base"),
        ({"stop": {"ordinary": "balance"}}, "a walker"),
        ({"stop": {"fault": "balance"}}, "stop.fault"),
        ({"stop": {"damping": {"knee": 1}}}, "unknown joint 'knee'"),
        ({"limits": {"overspeed": 1}}, "would stop a healthy robot"),
        ({"limits": {"acceleration": 0}}, "limits.acceleration"),
        ({"inputs": {"estop": "/red", "deadman": "/red"}}, "one topic for two things"),
    ],
)
def test_an_unsuitable_setting_is_refused(cli, tmp_path, keys, message):
    assert_refused(cli("eval", arm_deployment(tmp_path, 0, **keys), "--episodes", 1), message)


def test_a_stated_acceleration_holds_from_the_start_through_the_stop(tmp_path):
    run, sent = (
        Run(arm_deployment(tmp_path, 2 * PAN, limits={"velocity": 1, "acceleration": 2})),
        [],
    )
    run.robot.physics.place(HOME - 0.5 * PAN)
    send = run.robot.command

    def record_and_send(command):
        sent.append((run.robot.time, command.position[0]))
        send(command)

    run.robot.command = record_and_send
    assert run.start() is None
    run.go(1)
    run.guard.stop(run.robot.time)
    run.go(1)
    times = np.arange(sent[0][0], sent[-1][0], 0.1)
    speed = np.diff(np.interp(times, *np.transpose(sent))) / 0.1
    assert (speed.max(), speed[-1]) == (pytest.approx(1, abs=0.02), 0)
    assert np.abs(np.diff(speed) / 0.1).max() < 2.2
    assert run.guard.state is GuardState.STOPPED


def test_a_stated_effort_bounds_what_a_position_servo_does_to_an_obstacle(tmp_path):
    run = started(
        arm_deployment(tmp_path, 0.5 * PAN, limits={"effort": 15}), joint_friction={ARM[0]: 100}
    )
    efforts = [(run.go(0.02), run.robot.physics.effort[0])[1] for _ in range(120)]
    assert max(efforts) == pytest.approx(15, abs=0.5)
    assert run.fault == "lasting_clamp"


def test_a_blocked_arm_is_a_tracking_error_and_stops_pushing(tmp_path):
    run = started(arm_deployment(tmp_path, PAN), joint_friction={ARM[0]: 900})
    run.go(1.5)
    assert (run.fault, run.guard.fault.where) == ("tracking_error", ARM[0])
    assert abs(run.robot.physics.effort[0]) < 1


@pytest.mark.parametrize("compensated", [True, False])
def test_a_moving_arm_with_a_payload_detects_no_contact_until_it_is_pushed(tmp_path, compensated):
    gains = {"gravity_compensation": compensated, "stiffness": 1200, "damping": 60}
    limits = {"velocity": 0.5, "force": 20}
    run = Run(arm_deployment(tmp_path, 0.4, gains=gains, limits=limits), payload=2, sensor_noise=1)
    run.go(0.5)
    assert run.start() is None
    run.go(1.5)
    assert run.fault is None
    run.robot.physics.data.body("sim_payload").xfrc_applied[0] = 30
    run.go(0.2)
    assert run.fault == "contact_force"


def test_an_effort_policy_is_damped_to_rest_where_the_interface_carries_gains(tmp_path):
    deployment = arm_deployment(tmp_path, 2 * PAN, "joint_effort", {"damping": 0}, robot=IMPEDANCE)
    run = started(deployment)
    run.go(0.5)
    assert run.robot.physics.velocity[0] > 0.3
    run.guard.stop(run.robot.time)
    run.go(1.5)
    assert np.abs(run.robot.physics.velocity).max() < 0.02


def test_a_damping_stop_lets_a_walker_sink(tmp_path):
    command = {
        "interface": "impedance",
        "joints": load_deployment(standing_dog(tmp_path)).joint_mapping.names,
    }
    run = started(standing_dog(tmp_path, robot={"command": command}, stop={"fault": "damping"}))
    standing = run.robot.physics.height
    run.guard.monitor.interlocks.on_estop("/red", True)
    run.go(2)
    assert run.robot.physics.height < 0.7 * standing


def test_a_gripper_s_driver_may_be_slower_than_the_arm_s(tmp_path):
    spec = arm_spec(joints=[*ARM, "finger"], default_position=[*HOME.tolist(), 0])
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((7, 7))))
    assembler = load_deployment(
        write_deployment(tmp_path, arm_with_finger(tmp_path))
    ).make_assembler()
    assembler.add(DriverState(0, ["finger"], [0], [], []), 0)
    assert assembler.add(DriverState(0, ARM, HOME, [], []), 0.4).age == 0
    assert assembler.add(DriverState(0, ARM, HOME, [], []), 0.6) is None


@needs_shared
@pytest.mark.parametrize(
    ("name", "speed", "state"),
    [
        ("playground_go1", 1.0, GuardState.STOPPED),
        ("unitree_rl_lab_g1", 0.5, GuardState.BALANCING),
        ("unitree_rl_gym_g1_lstm", 0.5, GuardState.BALANCING),
    ],
)
def test_an_ordinary_stop_does_not_topple_a_walker(tmp_path, name, speed, state):
    shared_bundle(tmp_path, name)
    keys = {"task": {"kind": "walk", "velocity": [speed, 0, 0]}, "limits": {"velocity": 30}}
    run = started(write_deployment(tmp_path, SHARED / name / "robot.xml", **keys), sensor_noise=1)
    run.go(1.5)
    run.guard.stop(run.robot.time)
    run.go(3.5)
    assert (run.guard.state, run.guard.state.public_name) == (state, "stopped")
    assert run.robot.physics.base.rotation[2, 2] > 0.95
    assert np.linalg.norm(run.robot.physics.base.linear) < 0.3
