"""What the `sim` node offers a task in place of a workcell: its reset service and its verdicts."""

import json
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger

from sim2real_ros.core.errors import InputError
from sim2real_ros.ros import topics
from sim2real_ros.ros.names import SCENE_RESET_SERVICE
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import NEWEST, Topic
from sim2real_ros.sim.scenes.base import Scene
from sim2real_ros.sim.scenes.operator import SimulatedOperator
from sim2real_ros.tasks.episodic import EpisodicSection

_SUCCESS_PERIOD_S = 0.05
_RESET_POLL_S = 0.02


def serve_attempts(node: BaseNode, scene: Scene, task: EpisodicSection) -> None:
    """Offer the task's reset service, and publish its success topic or its operator's verdicts."""
    deployment = scene.loaded.deployment
    service = task.reset and task.reset.service
    if service or deployment.scene:
        _ResetService(node, scene, service or SCENE_RESET_SERVICE)
    if deployment.success_topic:
        success = node.advertise(Topic(deployment.success_topic, Bool, NEWEST))
        node.every(_SUCCESS_PERIOD_S, lambda: success.publish(Bool(data=bool(scene.succeeded))))
    if (operator := SimulatedOperator(scene)).watches:
        verdicts = node.advertise(topics.VERDICT)

        def on_tick(record: String) -> None:
            if (verdict := operator.verdict(json.loads(record.data)["phase"])) is not None:
                verdicts.publish(Bool(data=verdict))

        node.subscribe(Topic(topics.TICK.name, String, topics.SENSOR), on_tick)


class _ResetService:
    """Resets the scene at each call, and answers once its objects are at rest."""

    def __init__(self, node: BaseNode, scene: Scene, name: str) -> None:
        self._node = node
        self._scene = scene
        self._number = 0
        # The simulation's timer must go on running while a call waits.
        node.create_service(Trigger, name, self._on_call, callback_group=ReentrantCallbackGroup())

    async def _on_call(self, request: Any, response: Any) -> Any:
        self._number += 1
        try:
            while not self._scene.prepare_attempt(self._number):
                await self._pause()
        except InputError as error:
            return Trigger.Response(success=False, message=str(error))
        return Trigger.Response(success=True)

    def _pause(self) -> Future:
        elapsed = Future(executor=self._node.executor)
        self._node.after(_RESET_POLL_S, lambda: elapsed.set_result(None))
        return elapsed
