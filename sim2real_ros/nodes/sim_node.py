"""The simulator in real time, with a real robot's messages. It publishes no ground truth."""

import argparse
import itertools
import time
from typing import Any

from std_msgs.msg import String
from typing_extensions import override

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.built_in import GOAL, JOINTS
from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.drivers.topic_driver import receive_commands
from sim2real_ros.ros.message_types import message_class
from sim2real_ros.ros.names import simulated_name
from sim2real_ros.ros.node import OK, BaseNode, Status
from sim2real_ros.ros.process import run_node
from sim2real_ros.ros.scene_services import serve_attempts
from sim2real_ros.ros.simulated_names import simulator_sends_goals
from sim2real_ros.ros.topics import NEWEST, SENSOR, Topic
from sim2real_ros.sim.scenes.registry import make_scene
from sim2real_ros.sim.sim_robot import SeedPurpose
from sim2real_ros.sim.site import load_site

_TIMER_PERIOD_S = 0.005
# Time beyond this backlog is dropped. Catching up would look like a delay that no site states.
_MAX_BACKLOG_S = 0.012


class SimNode(BaseNode):
    """Replaces the robot's driver and sensors, and the task's goal, success and reset nodes."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("sim")
        self._loaded = loaded = load_deployment(options.config)
        deployment = loaded.deployment
        site = load_site(options.site, loaded.model.joints)
        seed = SeedPurpose.LIVE.seed(options.seed)
        self._scene = make_scene(loaded, site, seed, with_camera=bool(deployment.robot.camera))
        self._robot = self._scene.robot
        physics = self._robot.physics
        physics.lie_down()
        self._scene.sensors.draw_in_background()
        if renderer := self._scene.sensors.renderer:
            self.get_logger().info(f"Images are drawn by {renderer}.")
        names = self._robot.sensor_names
        if deployment.task and GOAL in loaded.sources and GOAL not in names:
            names.append(GOAL)
        topic_of = {**loaded.available_sources, JOINTS: deployment.robot.joint_states}
        topic_of[GOAL] = simulated_name(deployment.inputs.pose)
        self._types = {name: message_class(loaded.sensors[name].message_types[0]) for name in names}
        self._sensor_publishers = {
            name: self.advertise(Topic(topic_of[name], self._types[name], NEWEST)) for name in names
        }
        receive_commands(self, loaded, physics.held, self._on_command)
        self.subscribe(topics.STATE, self._on_state)
        self._connect_task()
        self.every(_TIMER_PERIOD_S, self._catch_up)
        self._started_at = time.monotonic()
        self._started_ns = self._robot.epoch = time.time_ns()
        self._lost_seconds = 0.0

    def _connect_task(self) -> None:
        """Publish the scene's goals and success, and offer the reset service."""
        scene, deployment = self._scene, self._loaded.deployment
        if simulator_sends_goals(deployment):
            # The other nodes take their goals from the simulator alone, so pass on the operator's.
            pose, kind = deployment.inputs.pose, self._loaded.sensors[GOAL]
            message_type = message_class(kind.message_types[0])
            goals = self.advertise(Topic(simulated_name(pose), message_type, NEWEST))
            self.subscribe(Topic(pose, message_type, SENSOR), goals.publish)
        if period := scene.goal_period:
            numbers = itertools.count(1)
            self.every(period, lambda: self._publish_goal(next(numbers)))
        if task := deployment.episodic_task:
            self.subscribe(topics.PART_REQUEST, lambda request: self._on_request(request.data))
            serve_attempts(self, scene, task)

    def _on_command(self, command: JointCommand) -> None:
        self._catch_up()
        self._robot.command(command)

    def _on_state(self, state: String) -> None:
        if state.data == "active":
            self._robot.physics.supported = False

    def _catch_up(self) -> None:
        """Step the simulation up to the wall clock, and publish the readings that arrive."""
        elapsed = time.monotonic() - self._started_at
        self._lost_seconds = max(self._lost_seconds, elapsed - self._robot.time - _MAX_BACKLOG_S)
        self._robot.epoch = self._started_ns + round(self._lost_seconds * 1e9)
        while self._robot.time < elapsed - self._lost_seconds:
            for name, reading in self._scene.step():
                self._publish(name, reading)

    def _publish_goal(self, attempt: int) -> None:
        self._publish(GOAL, self._scene.goal(attempt))

    def _on_request(self, attempt: int) -> None:
        self._catch_up()
        if goal := self._scene.answer(attempt):
            self._publish(GOAL, goal)

    def _publish(self, name: str, reading: Any) -> None:
        """Publish a reading, stamped with the time of its sample if it has one, else with now."""
        stamp = getattr(reading, "stamp", None) or time.time_ns()
        if name == JOINTS:
            reading = self._loaded.joint_mapping.to_driver_state(reading)
        fields = self._loaded.sensors[name].message_fields(reading, stamp, self._loaded.model)
        self._sensor_publishers[name].publish(convert.to_message(self._types[name], fields))

    @override
    def status(self) -> Status:
        values = {"time_s": round(self._robot.time, 3), "lost_s": round(self._lost_seconds, 3)}
        return OK, "simulating", values


def main() -> None:
    """Run the simulator's node."""
    run_node(SimNode, niceness=-15)


if __name__ == "__main__":
    main()
