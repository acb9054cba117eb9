"""The simulated cell in real time, on a real robot's topics. It publishes no ground truth."""

import argparse
import time

from geometry_msgs.msg import PoseStamped, WrenchStamped
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import UInt32

from sim2real_ros.control.setup import load_setup
from sim2real_ros.nodes import convert, topics
from sim2real_ros.nodes.shell import OK, Shell, Status, run_node
from sim2real_ros.nodes.topics import NEWEST, Topic
from sim2real_ros.robot.signals import Frame, JointSample, Signal, Wrench
from sim2real_ros.sim.cell import Cell, Purpose
from sim2real_ros.sim.site import load_site

_TIMER_SECONDS = 0.005
# Further behind than this (s), the simulation gives up the time and does not race to recover it.
_MAX_BACKLOG = 0.05


class SimNode(Shell):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("sim")
        setup = load_setup(options.config)
        robot = setup.deployment.robot
        self._model = setup.model
        site = load_site(options.site, setup.model.joints)
        self._cell = Cell(setup, site, Purpose.LIVE.seed(0), with_camera=bool(robot.camera))
        self._joints = self.advertise(Topic(robot.joint_states, JointState, NEWEST))
        self._pose = self.advertise(Topic(setup.deployment.inputs.pose, PoseStamped, NEWEST))
        if robot.wrench:
            self._wrench = self.advertise(Topic(robot.wrench, WrenchStamped, NEWEST))
        if robot.camera:
            self._image = self.advertise(Topic(robot.camera, Image, NEWEST))
        self.listen(Topic(robot.command.topic, JointState, NEWEST), self._on_command)
        self.listen(topics.PART_REQUEST, self._on_part_request)
        self.create_timer(_TIMER_SECONDS, self._catch_up)
        self._origin, self._origin_ns = time.monotonic(), time.time_ns()
        self._lost_seconds = 0.0

    def _on_command(self, message: JointState) -> None:
        self._catch_up()
        self._cell.command(convert.to_targets(message, self._model.joints).position)

    def _on_part_request(self, number: UInt32) -> None:
        self._pose.publish(convert.from_goal(self._cell.present_part(number.data), time.time_ns()))

    def _catch_up(self) -> None:
        elapsed = time.monotonic() - self._origin
        self._lost_seconds = max(self._lost_seconds, elapsed - self._cell.time - _MAX_BACKLOG)
        while self._cell.time < elapsed - self._lost_seconds:
            for signal in self._cell.step():
                self._publish(signal)

    def _publish(self, signal: Signal) -> None:
        zero = self._origin_ns + round(self._lost_seconds * 1e9)
        if isinstance(signal, JointSample):
            stamp, joints = zero + signal.stamp, self._model.joints
            self._joints.publish(
                convert.from_joints(stamp, joints, signal.position, signal.velocity)
            )
        elif isinstance(signal, Wrench):
            self._wrench.publish(convert.from_wrench(signal, time.time_ns(), self._model.tool))
        elif isinstance(signal, Frame):
            self._image.publish(convert.from_frame(signal, zero + signal.stamp))

    def status(self) -> Status:
        values = {"time_s": round(self._cell.time, 3), "lost_s": round(self._lost_seconds, 3)}
        return OK, "simulating", values


def main() -> None:
    run_node(SimNode)


if __name__ == "__main__":
    main()
