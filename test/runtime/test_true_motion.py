"""What simulated robots really do under the guard: arms that take efforts, hands, soft legs."""

from dataclasses import replace

import numpy as np
import pytest
from policies import (
    ARM,
    COBOT,
    HOME,
    SENSED,
    SHARED,
    Run,
    altered,
    arm_spec,
    dog,
    dog_spec,
    linear,
    needs_shared,
    shared_bundle,
    write,
    write_bundle,
    write_deployment,
)

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.description import read_robot
from sim2real_ros.robot.joint_roles import JointRoles
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.safety.states import GuardState

BARE = '<robot name="bare"><link name="tool"/></robot>'


def chain(name, joints, length=0.04, parent="tool", kind="revolute", extra=""):
    """Return URDF for joints called `name` and a number, each with a link of this length (m)."""
    text = ""
    for index in range(joints):
        link = f"{name}{index}"
        text += f"""<link name="{link}_link"><inertial><origin xyz="{length / 2} 0 0"/>
          <mass value="0.05"/><inertia ixx="1e-3" iyy="1e-3" izz="1e-3" ixy="0" ixz="0" iyz="0"/>
          </inertial></link><joint name="{link}" type="{kind}"><parent link="{parent}"/>
          <child link="{link}_link"/><origin xyz="{length} 0 0"/><axis xyz="0 0 1"/>{extra}
          <limit lower="-0.1" upper="1.4" effort="1" velocity="4"/></joint>"""
        parent = f"{link}_link"
    return text


def robot_with(folder, base, *chains):
    return write(folder / "robot.urdf", base.replace("</robot>", "".join(chains) + "</robot>"))


@pytest.mark.parametrize(
    ("on_arm", "chains", "fingers", "wheels"),
    [
        (False, [chain("a", 1), chain("b", 1)], "a0 b0", ""),
        (True, [chain("a", 2), chain("b", 3)], "a0 a1 b0 b1 b2", ""),
        (True, [chain("a", 1), chain("b", 1, extra='<mimic joint="a0"/>')], "a0", ""),
        (True, [chain("jaw", 1)], "jaw0", ""),
        (True, [chain("gripper_roll", 1)], "", ""),
        (False, [chain("a", 2, 0.2), chain("b", 2, 0.2), chain("head", 2)], "", ""),
        (False, [chain("a", 6, 0.01), chain("b", 6, 0.01)], "", ""),
        (False, [chain(name, 1, kind="continuous") for name in "ab"], "", "a0 b0"),
        (False, [chain("a", 2, kind="continuous")], "", ""),
        (True, [chain(name, 1, kind="continuous") for name in "ab"], "", ""),
    ],
    ids=range(10),
)
def test_fingers_and_wheels_are_found_by_their_shape(tmp_path, on_arm, chains, fingers, wheels):
    file = read_robot(robot_with(tmp_path, COBOT.read_text() if on_arm else BARE, *chains))
    mimics = {joint.get("name") for joint in file.tree.findall("joint[mimic]")}
    joints = np.array([name for name in file.joints if name not in mimics])
    roles = JointRoles(RobotModel(file, joints.tolist()))
    assert joints[roles.fingers(False)].tolist() == fingers.split()
    assert joints[roles.fingers(True)].tolist() == fingers.split() * on_arm
    assert joints[roles.wheels()].tolist() == wheels.split()


@pytest.mark.parametrize(("above", "rotor"), [(1, True), (2, False)])
def test_a_lone_endless_joint_at_the_end_of_an_arm_is_no_wheel(tmp_path, above, rotor):
    end = chain("end", 1, parent=f"a{above - 1}_link", kind="continuous")
    file = read_robot(robot_with(tmp_path, BARE, chain("a", above), end))
    assert JointRoles(RobotModel(file, file.joints)).rotors()[-1] == rotor


def test_an_arm_s_endless_joint_that_takes_velocities_is_watched(tmp_path):
    model = robot_with(tmp_path, COBOT.read_text(), chain("a", 1, kind="continuous"))
    keys = {"joints": [*ARM, "a0"], "default_position": [*HOME.tolist(), 0]}
    spec = arm_spec(**keys, action={"kind": "joint_velocity"})
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((7, 7))), model)
    limits = load_deployment(write_deployment(tmp_path, model)).limits
    assert np.isfinite([limits.jump, limits.tracking_error]).all()


def arm_with_hand(folder, output, **keys):
    model = robot_with(folder, COBOT.read_text(), chain("a", 2), chain("b", 2))
    joints = [*ARM, "a0", "a1", "b0", "b1"]
    gains = {"stiffness": [400] * 6 + [3] * 4, "damping": [30] * 6 + [0.1] * 4}
    spec = arm_spec(joints=joints, default_position=[*HOME.tolist(), 0, 0, 0, 0], gains=gains)
    write_bundle(folder / "bundle", spec, linear(np.zeros((10, 10)), output), model)
    return write_deployment(folder, model, **keys)


@pytest.mark.parametrize("by_watchdog", [False, True])
def test_a_hand_on_an_arm_keeps_its_grip(tmp_path, by_watchdog):
    run = Run(arm_with_hand(tmp_path, [0] * 6 + [1] * 4))
    for name in ("a1", "b1"):
        run.robot.physics.model.joint(name).range[1] = 0.3
    assert run.start() is None
    run.go(1.2)
    assert run.fault is None
    assert np.isfinite(run.loaded.limits.overspeed).all()
    run.guard_frozen = by_watchdog
    if not by_watchdog:
        run.guard.stop(run.now)
    run.go(1.2)
    assert run.robot.physics.effort[[7, 9]].min() > 0.9


def test_a_blocked_joint_of_an_arm_with_a_hand_is_still_a_fault(tmp_path):
    run = Run(arm_with_hand(tmp_path, np.eye(10)[0]), joint_friction={ARM[0]: 900})
    run.start()
    run.go(1.2)
    assert (run.fault, run.guard.fault.where) == ("tracking_error", ARM[0])


def test_the_fingers_can_be_stated(tmp_path):
    def gripping(fingers):
        loaded = load_deployment(arm_with_hand(tmp_path, 0, limits={"fingers": fingers}))
        return np.flatnonzero(loaded.limits.gripping).tolist()

    assert (gripping([]), gripping(["b1"])) == ([], [9])
    with pytest.raises(InputError, match=r"limits\.fingers has the unknown joint 'c'"):
        gripping(["c"])


@pytest.mark.parametrize("compensated", [False, True])
def test_an_arm_that_takes_efforts_is_held_up_in_its_start_and_its_stop(tmp_path, compensated):
    gains = {"damping": 0, "gravity_compensation": compensated}
    spec = arm_spec(action={"kind": "joint_effort"}, gains=gains)
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((6, 6))))
    run = Run(write_deployment(tmp_path), payload=0.5, sensor_noise=1)
    moved = []
    run.on_tick = lambda tick: moved.append(np.abs(run.robot.physics.position - HOME).max())
    assert run.start() is None
    run.guard.stop(run.now)
    run.run_until(run.robot.time + 2)
    assert (run.fault, max(moved) < 0.15) == (None, True)


def test_a_walker_whose_soft_legs_fold_under_it_gets_its_policy(tmp_path):
    model = dog(tmp_path)
    model.write_text(model.read_text().replace('size=".2 .08 .03"', 'size=".2 .08 .03" mass="30"'))
    spec = dog_spec(observations=SENSED, gains={"stiffness": 2}, default_position=[0.4, -0.8] * 4)
    write_bundle(tmp_path / "bundle", spec, linear(np.zeros((8, 12))))
    run = Run(write_deployment(tmp_path, model))
    assert run.start() is None
    assert np.abs(run.robot.physics.position - run.loaded.bundle.servo.home).max() > 1


def make_ideal(run, jammed):
    """Make a run's joints report their last targets at once, except those that are `jammed`."""
    home = run.loaded.bundle.servo.home
    targets = [home]
    run.robot.command = lambda command: targets.append(np.where(jammed, home, command.position))
    altered(run, lambda joints: replace(joints, position=targets[-1], velocity=0 * home))


@needs_shared
@pytest.mark.parametrize("ideal", [False, True])
@pytest.mark.parametrize("jammed", [False, True])
def test_the_ur10_s_weak_shoulder_may_give_way_but_not_jam(tmp_path, jammed, ideal):
    name, shoulder = "isaaclab_ur10_reach", "shoulder_lift_joint"
    shared_bundle(tmp_path, name)
    keys = {"task": {"kind": "reach"}, "limits": {"velocity": 30}}
    deployment = write_deployment(tmp_path, SHARED / name / "robot.xml", **keys)
    run = Run(deployment, joint_friction={shoulder: 900 * jammed})
    if ideal:
        make_ideal(run, jammed * np.eye(6, dtype=bool)[1])
    run.start()
    run.trial()
    if jammed:
        assert (run.fault, run.guard.fault.where) == ("tracking_error", shoulder)
    else:
        assert run.guard.state is GuardState.ACTIVE
