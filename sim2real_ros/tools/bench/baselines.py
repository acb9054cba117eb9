"""What a team writes without this runtime: one node that runs the policy, or a chain of three.

They use rclpy in the usual way and check nothing. They have the runtime's own observation code,
DDS profile, priority and frozen collector, so that only the design differs.
"""

import argparse
import array
import gc
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.node import Node
from sensor_msgs.msg import JointState

from sim2real_ros.config.loaded import LoadedDeployment, load_deployment
from sim2real_ros.config.providers import choose_providers
from sim2real_ros.inputs.buffer import InputBuffer
from sim2real_ros.inputs.built_in import READERS, stamp_of, to_goal
from sim2real_ros.policy.situation import RobotObservation
from sim2real_ros.robot.signals import JointSample, JointTargets, Vector
from sim2real_ros.ros.dds import enlarge_socket_buffers, use_shipped_profile
from sim2real_ros.ros.drivers.topic_driver import TYPES
from sim2real_ros.ros.priority import configure_scheduling, thread_ids
from sim2real_ros.ros.topics import NEWEST, SENSOR
from sim2real_ros.runtime.policy_loading import load_initial_policy
from sim2real_ros.runtime.tick_result import TickResult

ROLES = {"one_node": ("whole",), "chain": ("observe", "infer", "act")}


class BaselineNode(Node):  # type: ignore[misc]
    """The chain passes its vectors on as joint states, which carry the stamp along."""

    def __init__(self, role: str, loaded: LoadedDeployment) -> None:
        super().__init__(role)
        self._loaded, self._inbox, self._pilot = (
            loaded,
            InputBuffer(loaded),
            load_initial_policy(loaded).pilot,
        )
        robot, home, policy = loaded.deployment.robot, loaded.bundle.servo.home, self._pilot.policy
        self._joints = JointSample(0, home, 0 * home)
        self._goal = RobotObservation(self._joints).goal
        self._shapes = {
            k: x.shape for k, x in policy.step(RobotObservation(self._joints)).inputs.items()
        }
        seen, acted = (f"{robot.joint_states}_{each}" for each in ("observation", "action"))
        output = {"observe": seen, "infer": acted}.get(role, robot.command[0].topic)
        self._publisher = self.create_publisher(JointState, output, NEWEST)
        if role in ("whole", "observe"):
            for name, topic in loaded.sources.items():
                qos = NEWEST if name == "camera" else SENSOR
                self.create_subscription(TYPES[name][0], topic, partial(self._sense, name), qos)
        heard: dict[str, dict[str, Callable[[JointState], object]]] = {
            "whole": {robot.joint_states: self._run},
            "observe": {robot.joint_states: self._observe, acted: self._remember},
            "infer": {seen: self._infer},
            "act": {acted: self._act},
        }
        for topic, callback in heard[role].items():
            self.create_subscription(JointState, topic, callback, SENSOR)

    def _sense(self, source: str, message: Any) -> None:
        if source == "goal":
            self._goal = to_goal(message)
        else:
            self._inbox.store(READERS[source](message), time.monotonic())

    def _senses(self, message: JointState) -> RobotObservation:
        position, velocity, effort = map(
            np.array, (message.position, message.velocity, message.effort)
        )
        self._joints = JointSample(stamp_of(message), position, velocity, effort)
        return replace(self._inbox.observe(self._joints, time.monotonic()), goal=self._goal)

    def _run(self, message: JointState) -> None:
        self._pilot.act(TickResult(JointTargets(None, self._pilot.position)), self._senses(message))
        self._send(message, self._pilot.position, self._loaded.model.joints)

    def _observe(self, message: JointState) -> None:
        policy = self._pilot.policy
        inputs = policy.observer.observe(self._senses(message), policy.network.run_stateless)
        self._send(message, np.concatenate(list(inputs.values()), axis=None))

    def _remember(self, message: JointState) -> Vector:
        return self._pilot.policy.observer.apply_action(
            np.array(message.position), self._joints
        ).targets

    def _infer(self, message: JointState) -> None:
        ends = np.cumsum([np.prod(each) for each in self._shapes.values()])
        network, parts = self._pilot.policy.network, np.split(np.array(message.position), ends[:-1])
        outputs = network.run(dict(zip(self._shapes, parts, strict=True)))
        self._send(message, outputs[network.action_output].ravel())

    def _act(self, message: JointState) -> None:
        self._send(message, self._remember(message), self._loaded.model.joints)

    def _send(self, cause: JointState, values: Vector, names: tuple[str, ...] = ()) -> None:
        message = JointState(header=cause.header, name=names)
        message.position = array.array("d", values.astype(float).tobytes())
        self._publisher.publish(message)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role")
    parser.add_argument("config", type=Path)
    options = parser.parse_args()
    loaded = choose_providers(load_deployment(options.config))
    use_shipped_profile()
    before_dds = thread_ids()
    rclpy.init(args=[])
    node = BaselineNode(options.role, loaded)
    enlarge_socket_buffers()
    gc.freeze()
    configure_scheduling("policy", thread_ids() - before_dds, loaded.deployment.cores)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
