"""The real nodes, each with one more subscription on which it is told to go wrong.

python -m campaign.rigged NODE ARGUMENTS
"""

import argparse
import sys
import time
from typing import Any

from sensor_msgs.msg import JointState
from std_msgs.msg import Float64, String

from campaign.cases import CASES
from campaign.sabotage import Scene, Tamper, heal
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.nodes.guard_node import GuardNode
from sim2real_ros.nodes.policy_node import PolicyNode
from sim2real_ros.nodes.sim_node import SimNode
from sim2real_ros.robot.signals import JointSample, Signal
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.process import run_node
from sim2real_ros.ros.topics import STREAM, Topic
from sim2real_ros.sim.mujoco_physics import MujocoPhysics

# A case's name, or nothing to end it; and the monotonic time at which its fault began.
ORDER = Topic("campaign/order", String, STREAM)
ONSET = Topic("campaign/onset", Float64, STREAM)


class Saboteur:
    def __init__(
        self, node: BaseNode, loaded: LoadedDeployment, plant: MujocoPhysics | None
    ) -> None:
        self._name, self._scene = node.get_name(), Scene(loaded, plant)
        self._tamper: Tamper | None = None
        self._onset = node.advertise(ONSET)
        node.subscribe(ORDER, self._obey)

    def _obey(self, order: String) -> None:
        case, scene = CASES.get(order.data), self._scene
        scene.onset = None
        mine = case and case.node == self._name and case.sabotage
        self._tamper = mine(scene) if mine else None
        if scene.plant and not case:
            heal(scene)

    def spoil(self, message: Any) -> Any:
        if self._tamper is None:
            return message
        known = self._scene.onset
        message = self._tamper(message, time.monotonic())
        if self._scene.onset != known:
            self._onset.publish(Float64(data=self._scene.onset))
        return message


class RiggedSim(SimNode):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        self._saboteur = Saboteur(self, self._loaded, self._robot.physics)

    def _publish(self, signal: Signal) -> None:
        spoiled = self._saboteur.spoil(signal)
        if isinstance(spoiled, JointSample) and len(spoiled.position) != len(spoiled.velocity):
            names, position = self._loaded.joint_mapping.names, spoiled.position.tolist()
            self._joints.publish(JointState(name=names, position=position))
        elif spoiled is not None:
            super()._publish(spoiled)


class RiggedPolicy(PolicyNode):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        self._saboteur = Saboteur(self, self._loaded, None)
        self._publish, self._setpoint.publish = self._setpoint.publish, self._spoil

    def _spoil(self, content: bytes) -> None:
        if setpoint := self._saboteur.spoil(self._codec.read(content)):
            self._publish(self._codec.write(setpoint, setpoint.stamp))


class RiggedGuard(GuardNode):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        self._onset = self.advertise(ONSET)
        self.subscribe(ORDER, self._obey)

    def _obey(self, order: String) -> None:
        if order.data == "guard: exception":
            self._onset.publish(Float64(data=time.monotonic()))
            raise ZeroDivisionError("ordered by the campaign")


RIGGED = {"sim_node": RiggedSim, "policy_node": RiggedPolicy, "guard_node": RiggedGuard}

if __name__ == "__main__":
    run_node(RIGGED[sys.argv.pop(1)], niceness=-15)
