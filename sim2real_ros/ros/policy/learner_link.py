"""The policy node's dealings with the learners: experience out, candidates in."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from std_msgs.msg import UInt8MultiArray

from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.residual.weights import TASK_LAYER, Weights, decode_weights
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.runtime.residual_layers import ResidualLayers
from sim2real_ros.runtime.tick_result import TickResult


class LearnerLink:
    def __init__(
        self,
        node: BaseNode,
        residuals: ResidualLayers,
        tell: Callable[[str, Any, int], object],
        on_gpu: bool,
    ) -> None:
        """`tell` passes an event to the station."""
        self._residuals, self._tell, self._log = residuals, tell, node.get_logger()
        self._refusal: str | None = None
        self._lesson: str | None = None
        # A GPU takes far longer than a tick to open a graph that it has not met.
        self._opener = ThreadPoolExecutor(1) if on_gpu else None
        self._opening = deque[Future[Weights]]()
        if residuals.layers:
            self._experience = node.advertise(topics.EXPERIENCE)
            node.subscribe(topics.WEIGHTS, self._on_weights)

    def report(self, tick: TickResult) -> None:
        if self._opening and self._opening[0].done():
            self._offer(self._opening.popleft().result)
        for experience in tick.experience:
            self._experience.publish(convert.from_bytes(experience.encode()))
        if tick.residual_message:
            self._lesson = printable(tick.residual_message)
            self._log.info(self._lesson)

    def problems(self) -> list[str | None]:
        residuals = self._residuals
        learning = residuals.layers and residuals.settings.mode == "learn"
        alone = learning and not self._experience.get_subscription_count()
        absent = "no learner is listening, so the residual stays as it is" if alone else None
        return [self._refusal, absent, *residuals.problems()]

    def values(self) -> dict[str, object]:
        values: dict[str, object] = {"residual_mode": self._residuals.settings.mode}
        values["residual_version"] = 0
        for layer in self._residuals.layers:
            name = "residual" if layer.name == TASK_LAYER else "tracking"
            values[f"{name}_version"] = layer.version
            if trying := layer.promotion.status.trial_version:
                values[f"{name}_trying"] = trying
        return values | ({"residual_news": self._lesson} if self._lesson else {})

    def _on_weights(self, message: UInt8MultiArray) -> None:
        content = message.data.tobytes()
        if self._opener:
            self._opening.append(self._opener.submit(decode_weights, content))
        else:
            self._offer(lambda: decode_weights(content))

    def _offer(self, decoded: Callable[[], Weights]) -> None:
        try:
            weights = decoded()
            self._residuals.layer_for(weights)
            self._tell("weights", weights, weights.version)
            self._refusal = None
        except InputError as error:
            self._refusal = printable(f"a message on {topics.WEIGHTS.name} was refused, as {error}")
