"""Connects the policy node to the learners: experience goes out, and new weights come in."""

import argparse
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from std_msgs.msg import UInt8MultiArray

from sim2real_ros.core.errors import InputError, printable
from sim2real_ros.learning.promoted_store import PromotedStore
from sim2real_ros.residual.weights import TASK_LAYER, Weights, decode_weights
from sim2real_ros.ros import convert, topics
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.runtime.events import Dispatch, WeightsOffered
from sim2real_ros.runtime.residual_layers import ResidualLayers
from sim2real_ros.runtime.tick_result import TickResult


class LearnerLink:
    """Publishes the residuals' experience, and turns the learners' weights into events.

    It also stores the promoted weights for the next start, if `options` name a store.
    """

    def __init__(
        self,
        node: BaseNode,
        residuals: ResidualLayers,
        dispatch: Dispatch,
        on_gpu: bool,
        options: argparse.Namespace,
    ) -> None:
        self._residuals = residuals
        self._dispatch = dispatch
        self._log = node.get_logger()
        self._refusal: str | None = None
        self._last_message: str | None = None
        # A GPU takes far longer than a tick to open a new graph, so that happens in a thread.
        self._decoder = ThreadPoolExecutor(1) if on_gpu else None
        self._decoding = deque[Future[Weights]]()
        if residuals.layers:
            self._experience = node.advertise(topics.EXPERIENCE)
            node.subscribe(topics.WEIGHTS, self._on_weights)
        self._store = None
        if residuals.layers and options.promoted:
            resumed = options.weights is not None
            self._store = PromotedStore(options.promoted, node.warn, residuals, resumed)
        self._start_message: str | None = options.residual_message
        if self._start_message:
            self._log.info(self._start_message)

    def on_tick(self, tick: TickResult) -> None:
        """Publish the tick's experience, log its message, and offer weights that are now ready."""
        if self._decoding and self._decoding[0].done():
            self._offer(self._decoding.popleft().result)
        for experience in tick.experience:
            self._experience.publish(convert.from_bytes(experience.encode()))
        if tick.residual_message:
            self._last_message = printable(tick.residual_message)
            self._log.info(self._last_message)
        if self._store:
            self._store.update()

    def close(self) -> None:
        """Store the residuals as they are now, and wait until that is written."""
        if self._store:
            self._store.update()
            self._store.close()

    def problems(self) -> list[str | None]:
        """Describe refused weights, a missing learner and the residuals' own problems."""
        problems = [self._refusal]
        learning = self._residuals.layers and self._residuals.settings.mode == "learn"
        if learning and not self._experience.get_subscription_count():
            problems.append("no learner is listening, so the residual stays as it is")
        return [*problems, *self._residuals.problems()]

    def values(self) -> dict[str, object]:
        """Return the residuals' mode, versions and messages, for /diagnostics."""
        mode = self._residuals.settings.mode
        values: dict[str, object] = {"residual_mode": mode, "residual_version": 0}
        for layer in self._residuals.layers:
            name = "residual" if layer.name == TASK_LAYER else "tracking"
            values[f"{name}_version"] = layer.version
            if trial_version := layer.promotion.status.trial_version:
                values[f"{name}_trying"] = trial_version
        messages = {
            "residual_last_trial": self._last_message,
            "residual_start": self._start_message,
            "residual_set_aside": self._residuals.set_aside_notice,
        }
        return values | {name: printable(text) for name, text in messages.items() if text}

    def _on_weights(self, message: UInt8MultiArray) -> None:
        content = message.data.tobytes()
        if self._decoder:
            self._decoding.append(self._decoder.submit(decode_weights, content))
        else:
            self._offer(lambda: decode_weights(content))

    def _offer(self, decode: Callable[[], Weights]) -> None:
        try:
            weights = decode()
            # Checked first, so that weights for no layer stay out of the journal.
            self._residuals.layer_for(weights)
            self._dispatch(WeightsOffered(weights))
            self._refusal = None
        except InputError as error:
            self._refusal = printable(f"a message on {topics.WEIGHTS.name} was refused, as {error}")
