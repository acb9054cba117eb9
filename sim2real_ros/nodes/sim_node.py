"""The simulated robot in real time, on a real one's topics. It publishes no ground truth."""

import argparse
import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, String, UInt32
from std_srvs.srv import Trigger

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.robot.signals import (
    Goal,
    Image,
    Imu,
    JointSample,
    JointTargets,
    Odometry,
    Signal,
    Wrench,
)
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.drivers.interfaces import Interface, make_interfaces
from sim2real_ros.ros.drivers.topic_driver import TYPES
from sim2real_ros.ros.node import OK, BaseNode, Status
from sim2real_ros.ros.process import run_node
from sim2real_ros.ros.topics import NEWEST, SHARED_COMMANDS, Topic
from sim2real_ros.sim.floating_base import FloatingBase
from sim2real_ros.sim.scenes.base import Scene
from sim2real_ros.sim.sim_robot import SeedPurpose, SimRobot
from sim2real_ros.sim.site import load_site
from sim2real_ros.tasks.sections import EpisodicSection, ReachSection

_TIMER_SECONDS, _SENSING_SECONDS = 0.005, 0.05
# Further behind than this (s), the simulation gives up the time and does not race to recover it,
# which the runtime would meet as a delay that no site states.
_MAX_BACKLOG = 0.012


class SimNode(BaseNode):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("sim")
        self._loaded = loaded = load_deployment(options.config)
        robot, task = loaded.deployment.robot, loaded.deployment.task
        site = load_site(options.site, loaded.model.joints)
        self._robot = SimRobot(
            loaded, site, SeedPurpose.LIVE.seed(options.seed), bool(robot.camera)
        )
        plant = self._robot.physics
        if isinstance(plant, FloatingBase):
            plant.lie_down()
        self._held = loaded.joint_mapping.to_driver(
            loaded.bundle.servo.command(JointTargets(None, plant.position))
        )
        self._joints = self.advertise(Topic(robot.joint_states, JointState, NEWEST))
        offered = {**loaded.sources, "camera": robot.camera, "odometry": robot.odometry}
        offered |= {"velocity": None, "goal": loaded.sources.get("goal") if task else None}
        self._sources = {
            name: self.advertise(Topic(topic, TYPES[name][0], NEWEST))
            for name, topic in offered.items()
            if topic
        }
        for interface in make_interfaces(loaded, simulated=True):
            for name in interface.outlet.settings.all_topics:
                topic = Topic(name, interface.message_type, SHARED_COMMANDS)
                self.subscribe(topic, self._driver(interface, name))
        self.subscribe(topics.STATE, self._on_state)
        self._attendant = Scene(loaded, self._robot)
        if attempts := loaded.deployment.episodic_task:
            self._attend(attempts)
        elif isinstance(task, ReachSection):
            goals = map(self._attendant.goal, itertools.count(1))
            self.every(loaded.attempt_seconds, lambda: self._publish(next(goals)))
        self.every(_TIMER_SECONDS, self._catch_up)
        self._origin, self._origin_ns = time.monotonic(), time.time_ns()
        self._lost_seconds = 0.0

    def _attend(self, task: EpisodicSection) -> None:
        """As the cell's feeder, its success sensor and its reset service."""
        self.subscribe(topics.PART_REQUEST, self._on_part_request)
        if topic := self._loaded.deployment.success_topic:
            sensor = self.advertise(Topic(topic, Bool, NEWEST))
            self.every(
                _SENSING_SECONDS, lambda: sensor.publish(Bool(data=self._attendant.succeeded))
            )
        if task.reset and task.reset.service:
            self.create_service(
                Trigger, task.reset.service, lambda *_: Trigger.Response(success=True)
            )

    def _driver(self, interface: Interface, topic: str) -> Callable[[Any], None]:
        def receive(message: Any) -> None:
            self._catch_up()
            own = interface.outlet.indices
            with suppress(InputError):
                taken = interface.decode(topic, message, self._held.select(own))
                self._held = self._held.with_joints(own, taken) if taken.finite else self._held
            self._robot.command(self._loaded.joint_mapping.from_driver(self._held))

        return receive

    def _on_state(self, state: String) -> None:
        if state.data == "active" and isinstance(self._robot.physics, FloatingBase):
            self._robot.physics.supported = False

    def _on_part_request(self, number: UInt32) -> None:
        self._publish(self._attendant.goal(number.data))

    def _catch_up(self) -> None:
        elapsed = time.monotonic() - self._origin
        self._lost_seconds = max(self._lost_seconds, elapsed - self._robot.time - _MAX_BACKLOG)
        while self._robot.time < elapsed - self._lost_seconds:
            for signal in self._robot.step():
                self._publish(signal)

    def _publish(self, signal: Signal) -> None:
        zero, now = self._origin_ns + round(self._lost_seconds * 1e9), time.time_ns()
        model, sources = self._loaded.model, self._sources
        if isinstance(signal, JointSample):
            state = self._loaded.joint_mapping.to_driver_state(signal)
            self._joints.publish(convert.from_driver_state(state, zero + signal.stamp))
        elif isinstance(signal, Wrench):
            sources["wrench"].publish(convert.from_wrench(signal, now, model.tool))
        elif isinstance(signal, Imu):
            sources["imu"].publish(convert.from_imu(signal, now, model.imu))
        elif isinstance(signal, Odometry):
            sources["odometry"].publish(convert.from_odometry(signal, now))
        elif isinstance(signal, Image):
            sources["camera"].publish(convert.from_frame(signal, zero + signal.stamp))
        elif isinstance(signal, Goal):
            sources["goal"].publish(convert.from_goal(signal, now))

    def status(self) -> Status:
        values = {"time_s": round(self._robot.time, 3), "lost_s": round(self._lost_seconds, 3)}
        return OK, "simulating", values


def main() -> None:
    run_node(SimNode, niceness=-15)


if __name__ == "__main__":
    main()
