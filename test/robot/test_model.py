"""The kinematic model, and conversions of rotations."""

import numpy as np
import pinocchio as pin
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sim2real_ros.robot.model import RobotModel
from sim2real_ros.robot.poses import displacement, matrix_to_wxyz, quaternion_to_matrix
from sim2real_ros.sim.scenes.registry import load_physics

small_vectors = st.lists(st.floats(-1, 1), min_size=6, max_size=6).map(np.array)


@given(small_vectors)
def test_inverse_kinematics_reaches_a_nearby_pose(loaded, step):
    model, home = loaded.model, loaded.bundle.servo.home
    target = model.tool_pose(home) * displacement(0.02 * step[:3], 0.1 * step[3:])
    reached = model.tool_pose(model.inverse_kinematics(target, home))
    np.testing.assert_allclose(reached.homogeneous, target.homogeneous, atol=1e-5)


@given(small_vectors)
def test_joint_vectors_are_in_the_requested_order(loaded, position):
    order = [3, 0, 5, 1, 4, 2]
    model = loaded.model
    shuffled = RobotModel(model.file, [model.joints[i] for i in order])
    assert shuffled.tool == "tool"
    assert shuffled.tool_pose(position[order]).isApprox(model.tool_pose(position))
    np.testing.assert_allclose(
        shuffled.tool_jacobian(position[order]), model.tool_jacobian(position)[:, order]
    )
    np.testing.assert_allclose(
        shuffled.mass_matrix(position[order]), model.mass_matrix(position)[np.ix_(order, order)]
    )
    np.testing.assert_array_equal(shuffled.effort_limit, model.effort_limit[order])


def test_pinocchio_and_mujoco_agree_on_where_the_tool_is(loaded):
    physics = load_physics(loaded)
    position = np.array([0.3, -1.0, 1.2, -0.4, 0.5, 2.0])
    physics.place(position)
    assert physics.peg_pose.isApprox(loaded.model.tool_pose(position), 1e-7)


@given(st.lists(st.floats(-2, 2), min_size=4, max_size=4).filter(lambda x: np.linalg.norm(x) > 0.1))
def test_quaternions_turn_into_matrices_and_back_as_in_pinocchio(xyzw):
    unit = np.array(xyzw) / np.linalg.norm(xyzw)
    rotation = quaternion_to_matrix(*xyzw)
    np.testing.assert_allclose(rotation, pin.Quaternion(unit).matrix(), atol=1e-12)
    assert abs(np.roll(unit, 1) @ matrix_to_wxyz(rotation)) == pytest.approx(1, abs=1e-12)
