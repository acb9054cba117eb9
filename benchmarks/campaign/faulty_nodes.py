"""The real simulator, policy and guard nodes, each with a topic that makes it inject a fault.

python -m campaign.faulty_nodes NODE ARGUMENTS
"""

import argparse
import sys
import time
from typing import Any

from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, String
from typing_extensions import override

from campaign.cases import CASES
from campaign.injections import Filter, InjectionTarget, restore_robot
from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.nodes.guard_node import GuardNode
from sim2real_ros.nodes.policy_node import PolicyNode
from sim2real_ros.nodes.sim_node import SimNode
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.process import run_node
from sim2real_ros.ros.topics import STREAM, Topic
from sim2real_ros.runtime.events import Event, Setpoint

# The name of the case to start, or an empty string to end it.
INJECT = Topic("campaign/inject", String, STREAM)
# The time (s, monotonic) at which the case's fault began.
ONSET = Topic("campaign/onset", Float64, STREAM)


class FaultInjector:
    """Filters one node's outgoing messages, while the current case's fault is in that node."""

    def __init__(self, node: BaseNode, target: InjectionTarget) -> None:
        self._node_name = node.get_name()
        self._target = target
        self._filter: Filter | None = None
        self._onset = node.advertise(ONSET)
        node.subscribe(INJECT, self._on_case)

    def _on_case(self, name: String) -> None:
        case, target = CASES.get(name.data), self._target
        target.onset = None
        injection = case and case.node == self._node_name and case.injection
        self._filter = injection(target) if injection else None
        if target.physics and not case:
            restore_robot(target)

    def apply(self, message: Any) -> Any:
        """Return what to send in place of a reading or a setpoint; None for nothing."""
        if self._filter is None:
            return message
        onset = self._target.onset
        message = self._filter(message, time.monotonic())
        if self._target.onset != onset:
            self._onset.publish(Float64(data=self._target.onset))
        return message


class FaultySim(SimNode):
    """A simulator that can corrupt its sensors and disturb its robot."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        self._injector = FaultInjector(self, InjectionTarget(self._loaded, self._robot.physics))

    @override
    def _publish(self, name: str, reading: Any) -> None:
        reading = self._injector.apply(reading)
        if reading is None:
            return
        if name == JOINTS and len(reading.position) != len(reading.velocity):
            names, position = self._loaded.joint_mapping.names, reading.position.tolist()
            self._sensor_publishers[JOINTS].publish(JointState(name=names, position=position))
        else:
            super()._publish(name, reading)


class FaultyPolicy(PolicyNode):
    """A policy node that can corrupt, delay or drop its setpoints."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        self._injector = FaultInjector(self, InjectionTarget(load_deployment(options.config), None))
        self._publish_event = self._routes.publish
        self._routes.publish = self._publish_filtered

    def _publish_filtered(self, event: Event, stamp: int = 0) -> None:
        if not isinstance(event, Setpoint):
            self._publish_event(event, stamp)
        elif targets := self._injector.apply(event.targets):
            self._publish_event(Setpoint(targets), targets.stamp or 0)


class FaultyGuard(GuardNode):
    """A guard node that can raise an exception in a callback."""

    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        self._onset = self.advertise(ONSET)
        self.subscribe(INJECT, self._on_case)

    def _on_case(self, name: String) -> None:
        if name.data == "guard: exception":
            self._onset.publish(Float64(data=time.monotonic()))
            raise ZeroDivisionError("injected by the campaign")


NODES = {"sim_node": FaultySim, "policy_node": FaultyPolicy, "guard_node": FaultyGuard}

if __name__ == "__main__":
    run_node(NODES[sys.argv.pop(1)], niceness=-15)
