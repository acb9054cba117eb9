"""The demo's stages, run on a live graph through its public services, parameters and topics."""

import json
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image
from std_msgs.msg import Float64, String

from sim2real_ros.inputs.images import to_pixels
from sim2real_ros.ros import topics
from sim2real_ros.ros.client import GraphClient
from sim2real_ros.ros.launch.graph import Graph
from sim2real_ros.ros.launch.supervisor import Supervisor
from sim2real_ros.ros.names import MODE_PARAMETER, SEARCH_PARAMETER, simulated_name
from sim2real_ros.ros.topics import SENSOR, Topic
from sim2real_ros.sim.statistics import Trial
from sim2real_ros.tasks.task import Outcome
from sim2real_ros.tools.demo_timeline import DemoTimeline

_SCALE_PARAMETER = "residual.scale"
# Timeouts.
_START_SECONDS = 90.0
_ANSWER_SECONDS = 20.0
_ENABLE_SECONDS = 3.0
_ATTEMPT_SECONDS = 60.0


class DemoError(Exception):
    """A node of the demo exited, refused a request, or did not answer in time."""


class InterruptError(Exception):
    """The user ended the demo, with a stop signal or with `sim2real stop`."""


@dataclass(frozen=True)
class Stage:
    """One part of the demo: a series of attempts with one residual `mode`, and `search` on or off.

    It ends after `trials` attempts, with the attempt that is under way after `seconds`, or, if
    `until_promoted`, once weights are live. At a `scale` of 0 the learner only watches.
    """

    name: str
    mode: str
    search: bool
    trials: float = math.inf
    seconds: float = math.inf
    scale: float = 1.0
    until_promoted: bool = False


class Demo:
    """Runs stages on the simulated insertion graph, and collects their results in `timeline`.

    `residual_version` is the version of the residual's live weights, or 0.
    """

    def __init__(self, graph: Graph, supervisor: Supervisor, client: GraphClient) -> None:
        self._supervisor = supervisor
        self._client = client
        self.timeline = DemoTimeline()
        self._began = time.monotonic()
        self._state = ""
        self._fault = "unknown"
        self._reporting: set[str] = set()
        self._nodes = {process.name for process in graph.processes}
        self._outcomes: deque[Outcome] = deque()
        self._inserting = self._in_attempt = self._learning = self._enabled_once = False
        self.residual_version = 0
        self._delay = 0.0
        self._frames: list[Image] = []
        client.subscribe(topics.STATE, self._on_state)
        client.subscribe(topics.OUTCOME, self._on_outcome)
        client.subscribe(topics.DELAY, self._on_delay)
        client.subscribe(topics.TICK, self._on_tick)
        client.subscribe(topics.DIAGNOSTICS, self._on_diagnostics)
        if camera := graph.loaded.deployment.robot.camera:
            client.subscribe(Topic(simulated_name(camera), Image, SENSOR), self._on_image)

    def wait_for_nodes(self) -> None:
        """Wait until every node has reported its status."""
        self._wait(lambda: self._nodes <= self._reporting, _START_SECONDS, "the nodes to start")
        self._began = time.monotonic()

    def run_stage(
        self, stage: Stage, deadline: float, report: Callable[[list[Trial], float], None]
    ) -> list[Trial]:
        """Apply a stage's settings, between attempts, and return its trials.

        No attempt starts after `deadline` (s, monotonic). After each attempt, `report` gets the
        trials so far and the stage's elapsed seconds.
        """
        settings = {MODE_PARAMETER: stage.mode, SEARCH_PARAMETER: stage.search}
        settings[_SCALE_PARAMETER] = stage.scale
        if refusal := self._client.set_policy_parameters(settings, _ANSWER_SECONDS):
            raise DemoError(refusal)
        self._learning = stage.mode == "learn"
        # On a stalled machine the next attempt may have begun under the old settings.
        discard_next = self._in_attempt
        began = time.monotonic()
        trials: list[Trial] = []
        end = min(began + stage.seconds, deadline)
        while len(trials) < stage.trials and time.monotonic() < end:
            if stage.until_promoted and self.residual_version:
                break
            trial = self._next_trial()
            if discard_next:
                discard_next = False
                continue
            trials.append(trial)
            self.timeline.attempts.append((time.monotonic() - self._began, stage.name, trial))
            if self._frames:
                self.timeline.images[stage.name] = [to_pixels(frame) for frame in self._frames]
            report(trials, time.monotonic() - began)
        return trials

    def _next_trial(self) -> Trial:
        if self._state == "stopped" and self._enabled_once:
            raise InterruptError
        if self._state != "active":
            self._enable()
        self._wait(
            lambda: self._outcomes or self._state != "active", _ATTEMPT_SECONDS, "an attempt to end"
        )
        if self._outcomes:
            outcome = self._outcomes.popleft()
            measures = {"peak_force_n": outcome.peak_force_n, "delay_s": self._delay}
            return Trial(outcome.success, outcome.seconds, measures)
        if self._state == "stopped":
            raise InterruptError
        self._client.wait(lambda: False, 1.0)
        return Trial(False, 0.0, fault=self._fault)

    def _enable(self) -> None:
        """Reset any fault, which is safe on a simulated robot, and enable the guard."""
        deadline = time.monotonic() + _ANSWER_SECONDS
        answer = None
        while time.monotonic() < deadline:
            self._client.call_guard("reset", 1.0)
            answer = self._client.call_guard("enable", 1.0)
            if answer and answer[0]:
                self._enabled_once = True
                self._client.wait(lambda: self._state == "active", _ENABLE_SECONDS)
                return
            self._client.wait(lambda: False, 1.0)
            self._raise_if_ended()
        raise DemoError(f"the guard did not start: {answer[1] if answer else 'no answer'}")

    def _wait(self, condition: Callable[[], object], seconds: float, what: str) -> None:
        def checked() -> object:
            self._raise_if_ended()
            return condition()

        if not self._client.wait(checked, seconds):
            raise DemoError(f"waited {seconds:g} s for {what}")

    def _raise_if_ended(self) -> None:
        if self._supervisor.interrupted:
            raise InterruptError
        for name, status in self._supervisor.exited().items():
            raise DemoError(f"the {name} node ended with status {status}")

    def _on_state(self, message: String) -> None:
        self._state = message.data

    def _on_outcome(self, message: String) -> None:
        self._outcomes.append(Outcome(**json.loads(message.data)))
        self._inserting = self._in_attempt = False

    def _on_delay(self, delay: Float64) -> None:
        self._delay = 0.0 if math.isnan(delay.data) else delay.data

    def _on_tick(self, message: String) -> None:
        tick = json.loads(message.data)
        phase, self.residual_version = tick["phase"], tick["residual_version"]
        if phase == "travelling":
            self._frames = []
        self._inserting = phase == "inserting"
        self._in_attempt = phase in ("inserting", "checking")

    def _on_image(self, message: Image) -> None:
        if self._inserting:
            self._frames.append(message)

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        for status in message.status:
            self._reporting.add(status.name.rpartition("/")[2])
            values = {pair.key: pair.value for pair in status.values}
            self._fault = values.get("fault", self._fault)
            if "held_out_error" in values and self._learning:
                errors = float(values["held_out_error"]), float(values["uncorrected_error"])
                self.timeline.errors.append((time.monotonic() - self._began, *errors))
