"""The policy's tick over ROS: sensors in, a setpoint out."""

import argparse
import json
import time
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from geometry_msgs.msg import PoseStamped, WrenchStamped
from sensor_msgs.msg import Image, JointState
from std_msgs.msg import String, UInt8MultiArray, UInt32

from sim2real_ros.control.setup import load_setup
from sim2real_ros.control.tick import PolicyLoop, Tick
from sim2real_ros.errors import InputError
from sim2real_ros.nodes import convert, topics
from sim2real_ros.nodes.policy_parameters import PolicyParameters
from sim2real_ros.nodes.shell import OK, WARN, Shell, Status, run_node
from sim2real_ros.nodes.topics import SENSOR, Topic
from sim2real_ros.policy.session import PROVIDER
from sim2real_ros.residual.experience import encode
from sim2real_ros.residual.weights import Weights, decode_weights
from sim2real_ros.robot.signals import Signal

# A camera or a part that has not come for this long (s) is reported.
_OVERDUE = 3.0


class PolicyNode(Shell):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__("policy")
        self._setup = load_setup(options.config)
        robot = self._setup.deployment.robot
        self._loop = PolicyLoop(self._setup)
        self._settings = PolicyParameters(self, self._setup)
        self._offered: Weights | None = None
        self._refusals: dict[str, str] = {}
        self._ticks = self._ticks_reported = 0
        self._phase = "holding"
        self._problem: str | None = None
        self._heard: dict[str, float] = {}
        self._phase_since = self._reported_at = self._started_at = time.monotonic()
        self._setpoint = self.advertise(topics.SETPOINT)
        self._tick = self.advertise(topics.TICK)
        self._experience = self.advertise(topics.EXPERIENCE)
        self._part_request = self.advertise(topics.PART_REQUEST)
        self._outcome = self.advertise(topics.OUTCOME)
        self.listen(topics.STATE, lambda state: self._loop.set_active(state.data == "active"))
        self.listen(topics.COMMAND_COPY, self._on_command)
        self.listen(*self._sensor(self._setup.deployment.inputs.pose, PoseStamped, convert.to_goal))
        if robot.wrench:
            self.listen(*self._sensor(robot.wrench, WrenchStamped, convert.to_wrench))
        if robot.camera and self._loop.corrector:
            self.listen_matched(*self._sensor(robot.camera, Image, convert.to_frame))
            self.listen(topics.WEIGHTS, self._on_weights)
        self.listen(Topic(robot.joint_states, JointState, SENSOR), self._on_joints)

    def _sensor(
        self, name: str, message_type: Any, to_signal: Callable[[Any], Signal]
    ) -> tuple[Topic, Callable[[Any], None]]:
        def receive(message: Any) -> None:
            self._heard[name] = time.monotonic()
            self._take(name, lambda: self._loop.sense(to_signal(message), self._heard[name]))

        return Topic(name, message_type, SENSOR), receive

    def _take(self, name: str, use: Callable[[], object]) -> None:
        """A bad message is reported and dropped; it must not end the control loop."""
        try:
            use()
            self._refusals.pop(name, None)
        except InputError as error:
            self._refusals[name] = f"a message on {name} was refused, as {error}"
            self.get_logger().warning(self._refusals[name], throttle_duration_sec=5)

    def _on_weights(self, message: UInt8MultiArray) -> None:
        def accept() -> None:
            self._offered = decode_weights(message.data.tobytes(), self._setup.bundle.sha256)

        self._take(topics.WEIGHTS.name, accept)

    def _on_command(self, message: JointState) -> None:
        command = convert.to_targets(message, self._setup.model.joints)
        self._loop.note_command(command.position, time.monotonic())

    def _on_joints(self, message: JointState) -> None:
        sample = convert.to_joints(message, self._setup.model.joints)
        if sample is None:
            return
        mode, corrector = self._settings.mode, self._loop.corrector
        self._loop.search = self._settings.search
        if corrector:
            corrector.enabled = mode != "off"
            if mode == "learn" and self._offered:
                corrector.weights = self._offered
        if tick := self._loop.sense(sample, time.monotonic()):
            joints = self._setup.model.joints
            self._setpoint.publish(
                convert.from_joints(sample.stamp, joints, tick.setpoint.position)
            )
            self._report(tick, learning=mode == "learn")

    def _report(self, tick: Tick, learning: bool) -> None:
        self._ticks += 1
        self._problem = tick.problem
        if tick.phase != self._phase:
            self._phase, self._phase_since = tick.phase, time.monotonic()
        if tick.part is not None:
            self._part_request.publish(UInt32(data=tick.part))
        for experience in tick.experience if learning else []:
            self._experience.publish(convert.from_bytes(encode(experience)))
        if tick.outcome:
            self._outcome.publish(String(data=json.dumps(asdict(tick.outcome))))
        record = {
            "tick": self._ticks,
            "stamp": tick.setpoint.stamp,
            "phase": tick.phase,
            "residual_version": self._version,
            "observation": tick.observation,
            "action": tick.action,
            "correction": tick.correction,
        }
        self._tick.publish(String(data=json.dumps(record, default=list)))

    @property
    def _version(self) -> int:
        corrector = self._loop.corrector
        return corrector.weights.version if corrector and corrector.weights else 0

    def status(self) -> Status:
        now, deployment = time.monotonic(), self._setup.deployment
        rate = (self._ticks - self._ticks_reported) / (now - self._reported_at)
        self._ticks_reported, self._reported_at = self._ticks, now
        values = {
            "rate_hz": round(rate, 1),
            "provider": PROVIDER,
            "delay_s": self._loop.predictor.delay,
            "residual_mode": self._settings.mode,
            "residual_version": self._version,
        }
        problems = list(filter(None, [*self._refusals.values(), self._problem]))
        if self._phase == "waiting" and now - self._phase_since > _OVERDUE:
            problems.append(f"waiting for a part's pose on {deployment.inputs.pose}")
        if self._loop.corrector and (camera := deployment.robot.camera):
            if now - self._heard.get(camera, self._started_at) > _OVERDUE:
                problems.append(f"no images on {camera}, so there is no correction")
            elif self._loop.corrector.blank:
                problems.append(f"the images on {camera} are blank, so there is no correction")
        if not problems:
            return OK, self._phase, values
        self.get_logger().warning("; ".join(problems), throttle_duration_sec=30)
        return WARN, "; ".join(problems), values


def main() -> None:
    run_node(PolicyNode)


if __name__ == "__main__":
    main()
