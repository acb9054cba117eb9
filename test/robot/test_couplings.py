"""Joints that move together: in the model, in the simulator and in a driver's messages."""

import numpy as np
import pytest
from grippers import (
    EQUALITY,
    MIMIC,
    OPEN,
    TENDON,
    URDF,
    gripper_deployment,
    lift_mjcf,
    lift_urdf,
)
from numpy.testing import assert_allclose
from policies import Run, write

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.coupling import Couplings, Mimic
from sim2real_ros.robot.description import Mount, read_robot
from sim2real_ros.robot.joint_mapping import DriverState
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.sim.mujoco_backend.loading import load_robot, load_scene

# A parallelogram keeps the pad upright while the knuckle turns. With a short strut, it jams.
LINKAGE = """<mujoco><compiler angle="radian"/>
  <default><geom size=".005"/><joint axis="1 0 0"/></default><worldbody>
    <body><joint name="knuckle" range="0 .8"/><geom/>
      <body name="pad" pos="0 0 .05"><joint name="pad"/><geom/></body></body>
    <body name="strut" pos="0 .02 0"><joint name="strut"/><geom/></body></worldbody>
  <equality><connect body1="pad" body2="strut" anchor="0 .02 {}"/></equality>
  <actuator><motor joint="knuckle"/></actuator></mujoco>"""
DIFFERENTIAL = """<tendon>
  <fixed name="sum"><joint joint="left" coef="1"/><joint joint="right" coef="1"/></fixed>
  <fixed name="difference"><joint joint="left" coef="1"/><joint joint="right" coef="-1"/></fixed>
  </tendon>"""


def test_any_two_joints_of_a_group_keep_the_stated_relations():
    rng = np.random.default_rng(0)
    for _ in range(20):
        positions, stated = {"0": rng.normal()}, []
        for name in "12345":
            mimic = Mimic(str(rng.integers(int(name))), *rng.normal(size=2))
            positions[name] = mimic.position(positions[mimic.leader])
            backwards = mimic.leader, mimic.inverse(name)
            stated.append((name, mimic) if rng.random() < 0.5 else backwards)
        couplings = Couplings(stated[index] for index in [*rng.permutation(5), 0])
        for name, mimic in couplings.followers(["3"]).items():
            assert mimic.position(positions["3"]) == pytest.approx(positions[name])
        assert sorted(couplings.group("4")) == list("012345")
        assert couplings.follow("other", positions) is None


def test_a_mimic_joint_follows_in_kinematics_and_dynamics(tmp_path):
    turning = URDF.replace('"prismatic"', '"revolute"').replace('"0 0 1"', '"1 0 0"')
    robot, tool = read_robot(write(tmp_path / "r.urdf", turning)), Mount(frame="right_link")
    one, both = (RobotModel(robot, x, tool) for x in (["left", "lift"], ["left", "lift", "right"]))
    spread = np.array([[1, 0], [0, 1], [-1, 0]])
    position, velocity, acceleration = np.random.default_rng(0).normal(size=(3, 2))
    full = spread @ position + [0, 0, 0.01], spread @ velocity, spread @ acceleration
    assert one.tool_pose(position).isApprox(both.tool_pose(full[0]))
    assert_allclose(one.tool_jacobian(position), both.tool_jacobian(full[0]) @ spread)
    assert_allclose(one.mass_matrix(position), spread.T @ both.mass_matrix(full[0]) @ spread)
    torque = one.inverse_dynamics(position, velocity, acceleration)
    assert_allclose(torque, spread.T @ both.inverse_dynamics(*full))
    assert (one.ignored_joints, one.joints_moving(one.tool).tolist()) == ([], [True, True])
    assert RobotModel(robot, ["lift", "left"]).tool == "left_link"


def test_a_mimic_of_a_joint_that_stands_still_stands_with_it(tmp_path):
    robot = read_robot(lift_urdf(tmp_path))
    assert robot.standing_position("right") == 0.01
    assert robot.with_fixed_positions({"right": -0.03}).standing_position("left") == OPEN


def test_a_mimic_needs_numbers(tmp_path):
    path = write(tmp_path / "r.urdf", URDF.replace(MIMIC, MIMIC.replace("-1", "minus")))
    with pytest.raises(InputError, match="joint 'right' has the mimic"):
        RobotModel(read_robot(path), ["lift"])


@pytest.mark.parametrize(
    ("coupling", "relation"),
    [
        (EQUALITY.replace("solref", 'polycoef=".01 2 0 0 0" solref'), (2, 0.01)),
        (EQUALITY.replace("solref", 'active="false" solref'), None),
        (TENDON, (1, 0)),
        (DIFFERENTIAL + '<equality><tendon tendon1="sum"/></equality>', (-1, 0)),
        (
            DIFFERENTIAL + '<actuator><motor tendon="sum"/><motor tendon="difference"/></actuator>',
            None,
        ),
    ],
    ids=["equality", "inactive", "one motor", "fixed length", "two motors"],
)
def test_an_mjcf_couples_by_an_equality_or_a_tendon(tmp_path, coupling, relation):
    mimic = read_robot(lift_mjcf(tmp_path, coupling)).couplings.follow("left", ["right"])
    assert (mimic and mimic[1:]) == relation


def test_a_linkage_s_joints_follow_its_driven_joint_if_they_turn_in_proportion(tmp_path):
    def followers(skew):
        return read_robot(write(tmp_path / "r.xml", LINKAGE.format(skew))).followers(["knuckle"])

    assert followers(0) == {"pad": Mimic("knuckle", -1), "strut": Mimic("knuckle", 1)}
    assert followers(-0.04) == {}


@pytest.mark.parametrize(
    ("coupling", "fingers"),
    [
        (EQUALITY + TENDON, ["left"]),
        (EQUALITY + TENDON, ["left", "right"]),
        (TENDON, ["right"]),
        (EQUALITY + '<actuator><position joint="left" forcerange="-8 8"/></actuator>', ["right"]),
    ],
    ids=["one", "both", "tendon", "follower"],
)
def test_a_grasp_lifts_a_cube_with_no_more_than_the_motor_s_force(tmp_path, coupling, fingers):
    loaded = load_deployment(gripper_deployment(tmp_path, lift_mjcf(tmp_path, coupling), fingers))
    physics = load_scene(None, None, loaded.model, loaded.bundle.servo, False, 0.002)
    assert physics.body_pose("right_link").translation[1] == pytest.approx(-OPEN)
    for height in (0, 0.02, 0.04, 0.06):
        physics.hold(np.array([height, *[0] * len(fingers)]))
        physics.step(150)
    assert_allclose(physics.body_pose("cube").translation, [0, 0, 0.08], atol=0.004)
    assert physics.effort[1:].sum() == pytest.approx(-8)


@pytest.mark.parametrize("fingers", [["left"], ["left", "right"]])
def test_a_urdf_s_mimic_joint_follows_in_the_simulator(tmp_path, fingers):
    loaded = load_deployment(gripper_deployment(tmp_path, lift_urdf(tmp_path), fingers))
    physics = load_robot(loaded.model, loaded.bundle.servo, False, 0.002)
    # Two servos that disagree meet half way.
    physics.hold(np.array([0, 0.02] if len(fingers) == 1 else [0, 0.01, -0.02]))
    physics.step(200)
    assert_allclose(physics.data.qpos[1:], [0.02, -0.01], atol=2e-4)


def test_a_saturated_finger_is_as_slow_as_its_joint_s_damping_makes_it(tmp_path):
    path = lift_mjcf(tmp_path, EQUALITY + '<actuator><position joint="left"/></actuator>')
    weak = '<joint name="left" damping="20" actuatorfrcrange="-.5 .5"/>'
    write(path, path.read_text().replace('<joint name="left"/>', weak))
    loaded = load_deployment(gripper_deployment(tmp_path, path))
    physics = load_robot(loaded.model, loaded.bundle.servo, False, 0.002)
    physics.hold(np.zeros(2))
    physics.step(50)
    assert physics.velocity[1] == pytest.approx(-0.5 / 20, rel=1e-3)


def test_a_finger_that_is_only_observed_is_sent_along_and_a_reset_opens_first(tmp_path):
    task = {"kind": "episode", "seconds": 0.6, "reset": {"speed": 1}}
    scene = {"success": {"body": "cube", "above": 1}}
    keys = {"task": task, "scene": scene, "limits": {"velocity": 0.2}}
    run = Run(
        gripper_deployment(tmp_path, lift_mjcf(tmp_path), ["left", "right"], ["left"], **keys)
    )
    assert run.trial().fault is None
    assert_allclose(run.robot.physics.held.position[:1], [0.1])
    assert_allclose(run.robot.physics.position[1:], 0.02, atol=0.002)
    assert_allclose(run.ticks[-2].setpoint.position, [0.1, 0, 0], atol=1e-6)
    while run.robot.physics.held.position[0] > 0.099:
        run.step()
    assert_allclose(run.robot.physics.position[1:], OPEN, atol=0.002)


def test_a_reset_with_no_poses_still_opens_the_fingers(tmp_path):
    task = {"kind": "episode", "seconds": 0.4, "reset": {"through": []}}
    scene = {"success": {"body": "cube", "above": 1}}
    run = Run(gripper_deployment(tmp_path, lift_mjcf(tmp_path), task=task, scene=scene))
    run.trial()
    while not run.policy.task.busy:
        run.step()
    assert_allclose(run.robot.physics.position, [0.1, OPEN], atol=0.002)


def test_the_driver_may_report_only_the_other_finger(tmp_path):
    robot = {"joints": {"right": {"name": "jaw", "sign": -1, "offset": 0.005}}}
    loaded = load_deployment(gripper_deployment(tmp_path, lift_urdf(tmp_path), robot=robot))
    assembler = loaded.make_assembler()
    assembler.add(DriverState(1, ["jaw"], [0.025], [0.1], [3]), 0)
    sample = assembler.add(DriverState(1, ["lift"], [0.2], [0], []), 0)
    assert_allclose([sample.position[1], sample.velocity[1], sample.effort[1]], [0.03, 0.1, 3])
    both = DriverState(2, ["jaw", "left", "lift"], [0.025, 0.031, 0.2], [], [])
    assert assembler.add(both, 0.01).position[1] == 0.031


@pytest.mark.parametrize(
    ("named", "taken", "expected"),
    [
        (["left"], ["right", "left"], [[-0.02, 0.03], [-1, 1], [250] * 2, [10] * 2, [-2, 2]]),
        (["left"], ["right"], [[-0.02], [-1], [500], [20], [-4]]),
        (["left", "right"], ["left"], [[0.025], [1], [1000], [40], [6]]),
    ],
)
def test_the_driver_may_take_other_fingers_with_the_same_force(tmp_path, named, taken, expected):
    entries = [{}, {"interface": "impedance", "topic": "/hand", "joints": taken}]
    path = gripper_deployment(tmp_path, lift_urdf(tmp_path), named, robot={"command": entries})
    arm, hand = load_deployment(path).channels
    assert (arm.names, hand.names) == (["lift"], taken)
    table = np.array([[0, 0.03, -0.01], [0, 1, -1], [500] * 3, [20] * 3, [0, 4, -2]], float)
    command = JointCommand(*table[:, : 1 + len(named)])
    sent = hand.select(command)
    assert_allclose(list(vars(sent).values()), expected)
    assert_allclose(list(vars(hand.select(hand.merge(command, sent))).values()), expected)


def test_a_gripper_that_no_entry_commands_is_refused(tmp_path):
    robot = {"command": {"joints": ["lift"]}}
    with pytest.raises(InputError, match="commands 'left' 0 times"):
        load_deployment(gripper_deployment(tmp_path, lift_urdf(tmp_path), robot=robot))


def test_stating_one_finger_makes_its_whole_group_grip(tmp_path):
    def grips(fingers):
        spec = {"action": {"kind": "joint_position", "scale": 1}}
        limits = {"fingers": fingers}
        path = gripper_deployment(tmp_path, lift_urdf(tmp_path), spec=spec, limits=limits)
        return load_deployment(path).limits.grips.tolist()

    assert (grips(["right"]), grips([])) == ([False, True], [False, False])
