"""Sends a gripper's commands as the goals of an action, and watches the action's server.

A goal is never cancelled, since a controller then lets go of what it holds. Its result is not read
either: a grasp that an object stops ends as aborted, and still grips.
"""

import math
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus, GoalStatusArray
from rclpy.node import Node
from typing_extensions import override

from sim2real_ros.robot.servo import JointCommand
from sim2real_ros.ros.drivers.controller_client import Subscribe
from sim2real_ros.ros.drivers.controller_watch import ControllerWatch
from sim2real_ros.ros.drivers.interfaces import GripperInterface
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.topics import LATCHED, Topic

_DEFAULT_INTERVAL_S = 0.1
_DEAD_BAND_SHARE = 0.02  # of the gripper's travel
_MAX_DEAD_BAND_RAD = 0.02
_ANSWER_TIMEOUT_S = 2.0
_REFUSAL_MEMORY_S = 1.0
# The ids of the guard's and the watchdog's goals begin with this, and are random after it.
_OWN_GOAL_MARK = b"s2r_"
_GOAL_ID_BYTES = 16
_FEEDBACK_SUFFIX = "/_action/feedback"
_UNDER_WAY = (GoalStatus.STATUS_ACCEPTED, GoalStatus.STATUS_EXECUTING)


class GoalPacer:
    """Decides which of a stream of targets become goals.

    A target does if it is more than `dead_band` (rad or m) from the last goal, or has come to rest
    anywhere else. Goals are at least `interval` s apart. The very first target is where the gripper
    already is, or what it was last sent, so it does not disturb a grip.
    """

    def __init__(self, dead_band: float, interval: float) -> None:
        self._dead_band, self._interval = dead_band, interval
        self._goal: float | None = None
        self._previous = math.nan
        self._sent_at = -math.inf

    def is_due(self, target: float, now: float) -> bool:
        """Take the target of time `now` (s), and return whether to send it."""
        resting, self._previous = target == self._previous, target
        self._goal = target if self._goal is None else self._goal
        moved = abs(target - self._goal) > (0.0 if resting else self._dead_band)
        if not moved or now - self._sent_at < self._interval:
            return False
        self._goal, self._sent_at = target, now
        return True

    def forget(self) -> None:
        """Note that the gripper may lack the last goal, so that the next target is sent."""
        self._goal = math.inf


class GripperGoals:
    """The client of one gripper action. It never waits for the server.

    It calls the action's `send_goal` service, since rclpy's client would also take all feedback.
    """

    def __init__(
        self,
        node: BaseNode,
        interface: GripperInterface,
        on_foreign_goal: Callable[[str], object] | None,
    ) -> None:
        self._node, self.interface = node, interface
        # ROS does not remap an action's own topics and services, so its name is resolved first.
        self._name = node.resolve_topic_name(interface.topic)
        self._service = interface.action_type.Impl.SendGoalService
        self._client: Any = node.create_client(self._service, f"{self._name}/_action/send_goal")
        dead_band = min(_DEAD_BAND_SHARE * interface.travel, _MAX_DEAD_BAND_RAD)
        self.pacer = GoalPacer(dead_band, interface.channel.settings.seconds or _DEFAULT_INTERVAL_S)
        self._unanswered: dict[Any, float] = {}  # when each future's goal was sent
        self._refusal, self._refused_at = "", -math.inf
        self._seen_goals: set[bytes] | None = None
        self._on_foreign_goal = on_foreign_goal
        if on_foreign_goal:
            status = Topic(f"{self._name}/_action/status", GoalStatusArray, LATCHED)
            node.subscribe(status, self._on_status, urgent=False)

    def send(self, command: JointCommand, stamp: int) -> None:
        """Send a goal for this command, if one is due. `stamp` is in ns."""
        now = time.monotonic()
        self._drop_overdue(now)
        if self.pacer.is_due(float(command.position[0]), now):
            goal = self.interface.encode(command, stamp)[self.interface.topic]
            request = self._service.Request(goal=goal)
            goal_id = _OWN_GOAL_MARK + os.urandom(_GOAL_ID_BYTES - len(_OWN_GOAL_MARK))
            request.goal_id.uuid = np.frombuffer(goal_id, np.uint8)
            future = self._client.call_async(request)
            self._unanswered[future] = now
            future.add_done_callback(self._on_answer)

    def refusal(self) -> str | None:
        """Explain that the server has just rejected or ignored a goal, if it has."""
        now = time.monotonic()
        self._drop_overdue(now)
        return self._refusal if now - self._refused_at < _REFUSAL_MEMORY_S else None

    def problem(self) -> str | None:
        """Explain that a goal would not reach a server, if that is so."""
        if self._client.service_is_ready():
            return None
        return _explain_no_server(self._node, self._name, self.interface)

    def _on_answer(self, future: Any) -> None:
        # A sweep takes one answer, and more may be queued behind it.
        self._node.executor.sweep()
        if self._unanswered.pop(future, None) and not future.result().accepted:
            self._note_refusal("rejected a goal")

    def _drop_overdue(self, now: float) -> None:
        for future in [x for x, at in self._unanswered.items() if now - at > _ANSWER_TIMEOUT_S]:
            del self._unanswered[future]
            self._client.remove_pending_request(future)
            self._note_refusal("did not answer a goal")

    def _note_refusal(self, what: str) -> None:
        self._refusal = f"the action {self._name} {what}. See the log of the gripper's driver."
        self._refused_at = time.monotonic()
        self._node.get_logger().warning(self._refusal, throttle_duration_sec=5)
        self.pacer.forget()

    def _on_status(self, message: GoalStatusArray) -> None:
        """Report another program's new goal. The first message also lists old, finished ones."""
        goals = {bytes(x.goal_info.goal_id.uuid): x.status for x in message.status_list}
        seen = self._seen_goals
        if seen is None:
            seen = {goal for goal, status in goals.items() if status not in _UNDER_WAY}
        self._seen_goals = set(goals)
        foreign = any(not goal.startswith(_OWN_GOAL_MARK) for goal in goals.keys() - seen)
        if foreign and self._on_foreign_goal:
            self._on_foreign_goal(self.interface.topic)


class ActionWatch(ControllerWatch):
    """The server of one gripper action, and its controller if it is one.

    With `goals`, a goal that is rejected or ignored also counts as an inactive controller.
    """

    def __init__(
        self,
        node: Node,
        subscribe: Subscribe,
        interface: GripperInterface,
        on_change: Callable[[bool], object],
        goals: GripperGoals | None = None,
    ) -> None:
        super().__init__(node, subscribe, interface.topic, [interface], on_change)
        self._interface, self._goals = interface, goals

    @override
    def poll(self) -> None:
        if self._goals and self._goals.refusal():
            self._report(False)
        else:
            super().poll()

    @override
    def problem(self) -> str | None:
        return (self._goals and self._goals.refusal()) or super().problem()

    @override
    def _drivers(self) -> list[Any]:
        servers = self._node.get_publishers_info_by_topic(self._topic + _FEEDBACK_SUFFIX)
        return [x for x in servers if _action_type(x.topic_type) == self._interface.type_name]

    @override
    def _explain_absence(self) -> str:
        return _explain_no_server(self._node, self._topic, self._interface)

    @override
    def _report(self, active: bool) -> None:
        # A controller that is activated again holds where it is.
        if self._goals and active and not self._reported_active:
            self._goals.pacer.forget()
        super()._report(active)


def serve_goals(node: Node, interface: GripperInterface, on_goal: Callable[[Any], object]) -> None:
    """Be the action's server, for the simulator. Each goal goes to `on_goal`, and succeeds."""
    # Imported here, since only the simulator needs rclpy's actions.
    from rclpy.action import ActionServer

    def execute(handle: Any) -> Any:
        on_goal(handle.request)
        handle.succeed()
        return interface.action_type.Result()

    ActionServer(node, interface.action_type, node.resolve_topic_name(interface.topic), execute)


def _action_type(feedback_type: str) -> str:
    return feedback_type.removesuffix("_FeedbackMessage")


def _explain_no_server(node: Node, name: str, interface: GripperInterface) -> str:
    actions = {
        topic.removesuffix(_FEEDBACK_SUFFIX): _action_type(types[0])
        for topic, types in node.get_topic_names_and_types()
        if topic.endswith(_FEEDBACK_SUFFIX) and node.count_publishers(topic)
    }
    if (served := actions.get(name, interface.type_name)) != interface.type_name:
        return (
            f"the action {name} is a {served}, not a {interface.type_name}. Change the interface."
        )
    others = sorted(other for other, kind in actions.items() if "Gripper" in kind and other != name)
    hint = f"Did you mean {', '.join(others)}?" if others else "Is the gripper's driver running?"
    return f"nothing serves the action {name}. {hint}"
