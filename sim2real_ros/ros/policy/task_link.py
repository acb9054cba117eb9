"""Connects the task to the user's ROS graph: part requests, the reset service and verdicts."""

import json
import time
from dataclasses import asdict
from typing import Any

from std_msgs.msg import Bool, String, UInt32
from std_srvs.srv import Trigger

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.core.errors import printable
from sim2real_ros.ros import topics
from sim2real_ros.ros.names import SCENE_RESET_SERVICE
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topic_problems import OVERDUE_SECONDS
from sim2real_ros.ros.topics import SHARED_SENSOR, Topic
from sim2real_ros.runtime.events import Dispatch, ResetAnswered, Verdict
from sim2real_ros.runtime.tick_result import TickResult
from sim2real_ros.tasks.success import OPERATOR

_MAX_MESSAGE_LENGTH = 200
# A button may repeat its verdict for as long as it is pressed.
_VERDICT_LOG_SECONDS = 0.5


class TaskLink:
    """Publishes the task's requests and outcomes, and turns the responses into events."""

    def __init__(
        self, node: BaseNode, deployment: Deployment, dispatch: Dispatch, scene_resets: bool
    ) -> None:
        task = deployment.episodic_task
        self._dispatch = dispatch
        self._log = node.get_logger()
        self._part_request = node.advertise(topics.PART_REQUEST)
        self._outcome = node.advertise(topics.OUTCOME)
        self._service = task.reset.service if task and task.reset else None
        if task and scene_resets:
            self._service = self._service or SCENE_RESET_SERVICE
        self._client: Any = self._service and node.create_client(Trigger, self._service)
        self._pending_call: Any = None
        # The numbers of the attempts for which a reset was last called, and is now needed, or 0.
        self._called_for = self._needed_for = 0
        self._called_at = 0.0
        if topic := deployment.success_topic:
            node.subscribe(Topic(topic, Bool, SHARED_SENSOR), self._on_verdict)
        elif task and task.success == OPERATOR:
            node.subscribe(topics.VERDICT, self._on_operator_verdict)

    def on_tick(self, tick: TickResult) -> None:
        """Publish the tick's part request and outcome, and call or poll the reset service."""
        if tick.part_request is not None:
            self._part_request.publish(UInt32(data=tick.part_request))
        if tick.outcome:
            self._outcome.publish(String(data=json.dumps(asdict(tick.outcome))))
        self._needed_for = tick.reset_request or 0
        # Only once per attempt: a second call could feed a second part.
        if tick.reset_request not in (None, self._called_for) and self._client.service_is_ready():
            if self._pending_call and not self._pending_call.done():
                self._client.remove_pending_request(self._pending_call)
            self._called_for, self._called_at = self._needed_for, time.monotonic()
            self._pending_call = self._client.call_async(Trigger.Request())
        if self._pending_call and self._pending_call.done():
            response, self._pending_call = self._pending_call.result(), None
            message = printable(response.message[:_MAX_MESSAGE_LENGTH])
            self._dispatch(ResetAnswered(self._called_for, response.success, message))

    @property
    def reset_problem(self) -> str | None:
        """Why the reset that the task waits for has not ended, if it waits for one."""
        if not self._needed_for:
            return None
        if self._needed_for == self._called_for:
            overdue = time.monotonic() - self._called_at > OVERDUE_SECONDS
            return f"waiting for {self._service} to answer" if overdue else None
        return f"nothing offers the std_srvs/Trigger service {self._service}. Start its node"

    def _on_verdict(self, message: Bool) -> None:
        self._dispatch(Verdict(bool(message.data)))

    def _on_operator_verdict(self, message: Bool) -> None:
        self._on_verdict(message)
        verdict = "success" if message.data else "failure"
        self._log.info(f"operator: verdict: {verdict}", throttle_duration_sec=_VERDICT_LOG_SECONDS)
