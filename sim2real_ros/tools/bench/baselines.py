"""The baselines for `bench`: one plain node that runs the policy, or a chain of three.

They use rclpy in the usual way and check nothing. They share the runtime's observation code, DDS
profile, priority and frozen garbage collector, so that only the design differs.
"""

import argparse
import array
import gc
import time
from collections.abc import Callable
from contextlib import suppress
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
from sim2real_ros.inputs.built_in import GOAL
from sim2real_ros.inputs.observation import RobotObservation
from sim2real_ros.inputs.sensor_kind import stamp_of
from sim2real_ros.robot.signals import JointSample, Vector
from sim2real_ros.ros.dds import enlarge_socket_buffers, use_shipped_profile
from sim2real_ros.ros.drivers.matched_subscription import IMAGE_TYPES
from sim2real_ros.ros.message_types import message_class
from sim2real_ros.ros.priority import configure_scheduling, thread_ids
from sim2real_ros.ros.topics import NEWEST, SENSOR
from sim2real_ros.runtime.policy_loading import load_initial_policy

# For each baseline, the role of each of its nodes.
ROLES = {"one_node": ("whole",), "chain": ("observe", "infer", "act")}


class BaselineNode(Node):  # type: ignore[misc]
    """One node of a baseline, which does the `whole` tick or one of its three steps.

    The chain passes its vectors on as JointStates, which carry the first message's stamp along.
    """

    def __init__(self, role: str, loaded: LoadedDeployment) -> None:
        super().__init__(role)
        self._loaded = loaded
        self._inputs = loaded.make_input_buffer()
        self._policy = load_initial_policy(loaded).policy
        robot, home = loaded.deployment.robot, loaded.bundle.servo.home
        self._joints = JointSample(0, home, 0 * home)
        at_rest = RobotObservation(self._joints)
        self._goal = at_rest.goal
        self._shapes = {name: x.shape for name, x in self._policy.step(at_rest).inputs.items()}
        observations, actions = f"{robot.joint_states}_observation", f"{robot.joint_states}_action"
        output = {"observe": observations, "infer": actions}.get(role, robot.command[0].topic)
        self._publisher = self.create_publisher(JointState, output, NEWEST)
        if role in ("whole", "observe"):
            for name, topic in loaded.sources.items():
                message_type = message_class(loaded.sensors[name].message_types[0])
                qos = NEWEST if message_type in IMAGE_TYPES else SENSOR
                self.create_subscription(message_type, topic, partial(self._on_sensor, name), qos)
        callbacks: dict[str, dict[str, Callable[[JointState], object]]] = {
            "whole": {robot.joint_states: self._tick},
            "observe": {robot.joint_states: self._observe, actions: self._apply_action},
            "infer": {observations: self._infer},
            "act": {actions: self._act},
        }
        for topic, callback in callbacks[role].items():
            self.create_subscription(JointState, topic, callback, SENSOR)

    def _on_sensor(self, name: str, message: Any) -> None:
        reading = self._loaded.sensors[name].decode(message)
        if name == GOAL:
            self._goal = reading
        else:
            self._inputs.store(name, reading, time.monotonic())

    def _robot_observation(self, message: JointState) -> RobotObservation:
        position, velocity = np.array(message.position), np.array(message.velocity)
        self._joints = JointSample(stamp_of(message), position, velocity, np.array(message.effort))
        return self._inputs.observe(self._joints, time.monotonic()).with_goal(self._goal)

    def _tick(self, message: JointState) -> None:
        self._policy.act(self._robot_observation(message))
        self._send(message, self._policy.position, self._loaded.model.joints)

    def _observe(self, message: JointState) -> None:
        builder, network = self._policy.observation_builder, self._policy.network
        inputs = builder.observe(self._robot_observation(message), network.run_stateless)
        self._send(message, np.concatenate(list(inputs.values()), axis=None))

    def _apply_action(self, message: JointState) -> Vector:
        """Return the joint targets, and keep the action for the next observation."""
        builder = self._policy.observation_builder
        return builder.apply_action(np.array(message.position), self._joints).targets

    def _infer(self, message: JointState) -> None:
        ends = np.cumsum([np.prod(shape) for shape in self._shapes.values()])
        parts = np.split(np.array(message.position), ends[:-1])
        outputs = self._policy.network.run(dict(zip(self._shapes, parts, strict=True)))
        self._send(message, outputs[self._policy.network.action_output].ravel())

    def _act(self, message: JointState) -> None:
        self._send(message, self._apply_action(message), self._loaded.model.joints)

    def _send(self, cause: JointState, values: Vector, names: tuple[str, ...] = ()) -> None:
        message = JointState(header=cause.header, name=names)
        message.position = array.array("d", values.astype(float).tobytes())
        self._publisher.publish(message)


def main() -> None:
    """Run one baseline node until it is terminated."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("role")
    parser.add_argument("config", type=Path)
    options = parser.parse_args()
    loaded = choose_providers(load_deployment(options.config))
    use_shipped_profile()
    threads_before_dds = thread_ids()
    rclpy.init(args=[])
    node = BaselineNode(options.role, loaded)
    enlarge_socket_buffers()
    gc.freeze()
    configure_scheduling("policy", thread_ids() - threads_before_dds, loaded.deployment.cores)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        rclpy.spin(node)


if __name__ == "__main__":
    main()
