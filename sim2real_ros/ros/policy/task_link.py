"""The policy node's dealings with a cell: asking for a part or a reset, and hearing verdicts."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from std_msgs.msg import Bool, String, UInt32
from std_srvs.srv import Trigger

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core.errors import printable
from sim2real_ros.ros import topics
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import SHARED_SENSOR, Topic
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.tasks.sections import OPERATOR


class TaskLink:
    def __init__(
        self, node: BaseNode, deployment: Deployment, tell: Callable[[str, Any], object]
    ) -> None:
        """`tell` passes an event to the station."""
        self._tell, task = tell, deployment.episodic_task
        self._part_request = node.advertise(topics.PART_REQUEST)
        self._outcome = node.advertise(topics.OUTCOME)
        self._service = task.reset.service if task and task.reset else None
        self._client: Any = self._service and node.create_client(Trigger, self._service)
        self._asked = self._wanted = 0
        self._call: Any = None
        if topic := deployment.success_topic:
            node.subscribe(Topic(topic, Bool, SHARED_SENSOR), self._on_verdict)
        elif task and task.success == OPERATOR:
            node.subscribe(topics.VERDICT, self._on_verdict)

    def report(self, tick: TickResult) -> None:
        if tick.part_request is not None:
            self._part_request.publish(UInt32(data=tick.part_request))
        if tick.outcome:
            self._outcome.publish(String(data=json.dumps(asdict(tick.outcome))))
        self._wanted = tick.reset_request or 0
        # Once an attempt: a second call could feed a second part.
        if tick.reset_request not in (None, self._asked) and self._client.service_is_ready():
            if self._call and not self._call.done():
                self._client.remove_pending_request(self._call)
            self._asked, self._call = self._wanted, self._client.call_async(Trigger.Request())
        if self._call and self._call.done():
            answer, self._call = self._call.result(), None
            words = printable(answer.message[:200])
            self._tell("reset_answer", [self._asked, answer.success, words])

    @property
    def awaited(self) -> str | None:
        """What keeps a reset from ending."""
        if not self._wanted:
            return None
        if self._wanted == self._asked:
            return f"waiting for {self._service} to answer"
        return f"nothing offers the std_srvs/Trigger service {self._service}. Start its node"

    def _on_verdict(self, message: Bool) -> None:
        self._tell("verdict", bool(message.data))
