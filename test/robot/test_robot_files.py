"""Reading URDF, xacro and MJCF robot files."""

import mujoco
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from policies import COBOT, LEGS, dog, write, write_deployment

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.description import Mount, read_robot
from sim2real_ros.robot.feet import Feet
from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.signals import JointSample

UNUSUAL_MJCF = """<mujoco><worldbody>
  <body name="box" pos="1 0 0"><freejoint/><geom size=".1"/></body>
  <body name="upper" pos=".1 .2 .3" euler="10 90 30"><geom size=".1" pos="0 .1 0"/>
    <joint name="swing" pos="0 .1 0" axis="1 1 0" ref="20" range="-90 90"/>
    <joint name="slide" type="slide" pos=".1 0 0" ref=".2"/>
    <body pos="0 0 .4"><joint name="twist" axis="0 1 0"/><geom size=".05" pos=".1 0 0"/>
      <site name="tip" pos=".1 0 .1" zaxis="1 0 0"/></body></body></worldbody>
  <actuator><motor joint="swing" gear="10" ctrlrange="-2 2"/><position joint="twist" kp="7" kv="2"/>
  </actuator></mujoco>"""
XACRO = """<robot name="r" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:arg name="length" default="1"/>
  <xacro:include filename="$(find parts)/joint.xacro"/>
  <xacro:property name="limits" value="${xacro.load_yaml('limits.yaml')}"/>
  <link name="base"><visual><geometry><mesh filename="package://absent/base.dae"/></geometry></visual></link>
  <xacro:hinge reach="${%s}" upper="${limits['upper']}"/></robot>"""
MACRO = """<robot xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:macro name="hinge" params="reach upper"><link name="arm"/>
    <joint name="hinge" type="revolute"><parent link="base"/><child link="arm"/>
      <origin xyz="${reach} 0 0"/><limit lower="${-pi}" upper="${upper}" velocity="1" effort="1"/>
    </joint></xacro:macro></robot>"""


@pytest.fixture(scope="module")
def unusual(tmp_path_factory):
    robot = read_robot(write(tmp_path_factory.mktemp("unusual") / "unusual.xml", UNUSUAL_MJCF))
    return RobotModel(robot, ["twist", "swing", "slide"])


@given(st.lists(st.floats(-2, 2), min_size=3, max_size=3).map(np.array))
def test_an_mjcf_has_the_same_kinematics_and_gravity_as_in_mujoco(unusual, position):
    model = mujoco.MjModel.from_xml_string(UNUSUAL_MJCF)
    data = mujoco.MjData(model)
    for name, value in zip(unusual.joints, position, strict=True):
        data.joint(name).qpos = value
    mujoco.mj_forward(model, data)
    pose = unusual.tool_pose(position)
    np.testing.assert_allclose(pose.translation, data.site("tip").xpos, atol=1e-7)
    np.testing.assert_allclose(pose.rotation.ravel(), data.site("tip").xmat, atol=1e-7)
    gravity = [data.joint(name).qfrc_bias[0] for name in unusual.joints]
    np.testing.assert_allclose(unusual.bias_torque(position, np.zeros(3)), gravity, atol=1e-6)


def test_an_mjcf_s_limits_and_gains_are_read_and_a_loose_object_is_no_base(unusual):
    assert (unusual.file.floating, unusual.file.gains) == (False, {"twist": (7, 2)})
    assert unusual.effort_limit.tolist() == [np.inf, 20, np.inf]
    assert unusual.upper[1] == pytest.approx(np.pi / 2)


def test_a_walker_keeps_its_base_its_imu_and_its_feet_in_a_bundle_s_copy(tmp_path):
    original = read_robot(dog(tmp_path))
    for robot in (original, read_robot(write(tmp_path / "copy.urdf", original.text.decode()))):
        model = RobotModel(robot, LEGS)
        feet = Feet(model, np.array([0.5, -1.0] * 4))
        assert (robot.floating, feet.is_biped) == (True, False)
        assert (model.root, model.imu) == ("trunk", "sensor")
        assert feet.height == pytest.approx(0.3 * np.cos(0.5) + 0.015)


def test_a_stated_tool_frame_is_added_to_the_model():
    robot, joints = read_robot(COBOT), JointSample(0, np.ones(6), np.zeros(6))
    model = RobotModel(robot, robot.joints, Mount(frame="tool", position=(0, 0, 0.1)))
    offset = model.motion("tool", joints)[0].actInv(model.tool_pose(joints.position))
    np.testing.assert_allclose(offset.translation, [0, 0, 0.1], atol=1e-12)


def write_workspace(folder, expression):
    for package in ("parts", "robot"):
        write(folder / package / "package.xml", f"<package><name>{package}</name></package>")
    write(folder / "parts" / "joint.xacro", MACRO)
    write(folder / "robot" / "limits.yaml", "upper: !degrees 90")
    return write(folder / "robot" / "r.urdf.xacro", XACRO % expression)


def test_xacro_with_arguments_packages_and_no_meshes(tmp_path, monkeypatch):
    write_workspace(tmp_path / "install" / "share", "2 * float('$(arg length)')")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path / "install"))
    keys = {"model": "package://robot/r.urdf.xacro", "xacro_args": {"length": 0.25}}
    stated = schema.load(write_deployment(tmp_path, robot=keys), Deployment).robot
    model = RobotModel(read_robot(stated.model, stated.xacro_args), ["hinge"])
    assert model.tool_pose(np.zeros(1)).translation[0] == 0.5
    assert model.upper[0] == pytest.approx(np.pi / 2)


@pytest.mark.parametrize(
    "expression",
    ["(lambda: 1)()", "[().__class__ for _ in [1]]", "python.vars(math)", "$(eval 1 + 1)"],
)
def test_xacro_runs_no_python(tmp_path, expression):
    with pytest.raises(InputError, match="xacro cannot expand"):
        read_robot(write_workspace(tmp_path, expression))


def test_an_unknown_package_is_named(tmp_path):
    with pytest.raises(InputError, match="package 'absent' was not found"):
        schema.load(write_deployment(tmp_path, "package://absent/robot.urdf"), Deployment)
