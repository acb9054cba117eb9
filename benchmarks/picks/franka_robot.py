"""A Franka and its cell as one ROS 2 node, in plain rclpy and MuJoCo with the model's actuators.

python benchmarks/picks/franka_robot.py CELL.xml SECONDS

It imports nothing of sim2real_ros. The cube's exact pose streams late, with the stamp of the moment
at which it was true. At each reset it prints, as JSON, how the attempt before went.
"""

import json
import sys
import time
from collections import deque

import mujoco
import numpy as np
import rclpy
from geometry_msgs.msg import Point, PoseStamped, Quaternion
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

ARM = [f"joint{number}" for number in range(1, 8)]
JOINTS = [*ARM, "finger_joint1", "finger_joint2"]
START = [0, -0.2, 0, -2.2, 0, 2.0, 0.7854, 0.04, 0.04]
GRIPPER_CONTROL_PER_M = 255 / 0.04
STATE_PERIOD_S = 0.01
STATES_PER_POSE = 3
POSE_DELAY_S = 0.2
LIFTED_ABOVE_M = 0.07
LIFTED_FOR_S = 0.25
# The lowest and the highest x (m), y (m) and yaw (rad) at which a reset puts the cube.
PLACES = [0.44, -0.08, -0.5], [0.56, 0.08, 0.5]


class FrankaCell(Node):
    """Steps the physics in real time, takes joint targets, and resets and judges the cube."""

    def __init__(self, scene: str) -> None:
        super().__init__("franka_cell")
        self._model = mujoco.MjModel.from_xml_path(scene)
        self._data = mujoco.MjData(self._model)
        self._data.qpos[: len(JOINTS)] = START
        self._on_command(JointState(name=JOINTS, position=np.array(START)))
        self._rng = np.random.default_rng(0)
        self._unsent_poses: deque[tuple[float, PoseStamped]] = deque()
        self._states_sent = 0
        self._low_at = 0.0
        self._lifted: bool | None = None  # None until the first reset
        self._states = self.create_publisher(JointState, "/joint_states", 10)
        self._poses = self.create_publisher(PoseStamped, "/cube_pose", 10)
        self._verdicts = self.create_publisher(Bool, "/cell/lifted", 10)
        self.create_subscription(JointState, "/joint_command", self._on_command, 1)
        self.create_service(Trigger, "/cell/reset", self._on_reset)
        self.create_timer(STATE_PERIOD_S, self._step)
        self._began = time.monotonic()

    def _on_command(self, command: JointState) -> None:
        targets = dict(zip(command.name, command.position, strict=True))
        gripper = GRIPPER_CONTROL_PER_M * targets["finger_joint1"]
        self._data.ctrl[:] = [*(targets[name] for name in ARM), gripper]

    def _on_reset(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        if self._lifted is not None:
            print(json.dumps({"lifted": self._lifted}), flush=True)
        self._lifted = False
        x, y, yaw = self._rng.uniform(*PLACES)
        self._data.joint("cube").qpos = [x, y, 0.02, np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)]
        self._data.joint("cube").qvel = 0
        response.success = True
        return response

    def _step(self) -> None:
        data, count = self._data, len(JOINTS)
        while data.time < time.monotonic() - self._began:
            mujoco.mj_step(self._model, data)
        state = JointState(name=JOINTS, position=data.qpos[:count], velocity=data.qvel[:count])
        state.header.stamp = self.get_clock().now().to_msg()
        self._states.publish(state)
        if data.body("cube").xpos[2] < LIFTED_ABOVE_M:
            self._low_at = data.time
        is_held_up = data.time - self._low_at >= LIFTED_FOR_S
        if is_held_up:
            self._lifted = True
        self._states_sent += 1
        if self._states_sent % STATES_PER_POSE == 0:
            self._verdicts.publish(Bool(data=is_held_up))
            pose = self._grasp_pose()
            pose.header.stamp = state.header.stamp
            self._unsent_poses.append((data.time + POSE_DELAY_S, pose))
        while self._unsent_poses and self._unsent_poses[0][0] <= data.time:
            self._poses.publish(self._unsent_poses.popleft()[1])

    def _grasp_pose(self) -> PoseStamped:
        site, quaternion = self._data.site("grasp"), np.zeros(4)
        mujoco.mju_mat2Quat(quaternion, site.xmat)
        message = PoseStamped()
        message.header.frame_id = "link0"
        message.pose.position = Point(**dict(zip("xyz", site.xpos, strict=True)))
        message.pose.orientation = Quaternion(**dict(zip("wxyz", quaternion, strict=True)))
        return message


def main(scene: str, seconds: float) -> None:
    """Run the cell for that long."""
    rclpy.init()
    cell, executor = FrankaCell(scene), SingleThreadedExecutor()
    executor.add_node(cell)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        executor.spin_once()


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]))
