"""Summarises a run for `report` and `gate`, in a small file that outlasts the bags.

docs/reports.md describes the lines of the digest.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL, JOINTS
from sim2real_ros.recording import bag_topics, parameter_values
from sim2real_ros.recording.actions import Action, ActionLog
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.digest_measures import LatencyHistograms, ResidualSizes
from sim2real_ros.recording.episode_detector import EpisodeDetector, EpisodeRecord
from sim2real_ros.recording.journal import read_page
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.snapshot import MALFORMED, SnapshotError
from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime import events
from sim2real_ros.safety.faults import Reason
from sim2real_ros.safety.monitor import DELAY_AWAITED
from sim2real_ros.safety.states import GuardState

DIGEST_FORMAT = 2
_LINE_PERIOD_NS = 10_000_000_000
# A fault that is not in the guard's journal after this long was raised by the watchdog.
_UNEXPLAINED_FAULT_NS = 2_000_000_000
_LISTS = ("episodes", "trials", "actions", "statuses", "gaps")
# After a failure or one of these actions a line is written at once, as the power may be cut next.
_URGENT_ACTIONS = ("parameter", "policy", "fault")
_SWAP_REQUESTS = (events.SwapRequested.kind, events.ForcedSwapRequested.kind)
_PAGE_NUMBER = re.compile(r'"page": (\d+)')
_UNREADABLE = (InputError, SnapshotError, *MALFORMED)


class DigestWriter:
    """Turns a run's messages into the lines of its digest: episodes, actions, timing and residuals.

    It reads only the `topics` that it lists. Times are the bag's, in ns. `on_episode` is called
    with each episode that the runtime judged, as it ends.
    """

    def __init__(
        self,
        loaded: LoadedDeployment,
        namespace: str,
        on_episode: Callable[[EpisodeRecord], object] | None = None,
    ) -> None:
        self._loaded, self._on_episode = loaded, on_episode
        self._episodes = EpisodeDetector(loaded)
        self._actions = ActionLog(loaded)
        self._latency = LatencyHistograms()
        self._residual = ResidualSizes(loaded.model)
        self._assembler = loaded.make_assembler()
        readers = {
            bag_topics.JOURNALS["guard"]: self._on_guard_page,
            bag_topics.JOURNALS["policy"]: self._on_policy_page,
            bag_topics.TICK: self._on_tick,
            bag_topics.OUTCOME: self._on_outcome,
            bag_topics.TRIAL: self._on_trial,
            bag_topics.STATE: self._on_state,
        }
        self._readers = {
            bag_topics.recorded_name(namespace, topic): reader for topic, reader in readers.items()
        }
        self._joint_topic = loaded.deployment.robot.joint_states
        self._goal_topic = loaded.sources.get(GOAL)
        self.topics = {*self._readers, self._joint_topic, self._goal_topic or self._joint_topic}
        self._newest: dict[str | None, tuple[Channel, bytes]] = {}
        self._names = {loaded.bundle.fingerprint: loaded.bundle.folder.name}
        self._status: dict[str, Any] = {"state": None, "policy": None, "versions": [0, 0]}
        settings = parameter_values.deployed_settings(loaded)
        self._deployed = self._parameters = parameter_values.setting_parameters(settings)
        self._delay: float | None = None
        # The number and the time of each node's last journal page.
        self._last_pages: dict[str, tuple[int, int]] = {}
        self._page_at = 0.0  # s, on the guard's clock
        self._clamp_totals: Counter[str] | None = None
        self._position: Vector | None = None
        self._fault_at: int | None = None  # of a fault that the guard's journal has yet to show
        self._attempt_at: int | None = None  # of the open attempt's first tick
        self._attempting = False
        self._time = self._line_at = self._trial_at = self._line_count = 0
        self._begin_line()

    def _begin_line(self) -> None:
        self._lists = defaultdict[str, list[dict[str, Any]]](list)
        self._clamps = Counter[str]()
        self._urgent = False

    def add(self, channel: Channel, content: bytes, time: int) -> None:
        """Read one recorded message. A malformed one is skipped, so that recording never fails."""
        topic = channel.name
        if topic not in self.topics:
            return
        if not self._time:
            self._line_at = self._trial_at = time
        self._time = time
        self._newest[topic] = channel, content
        with suppress(*_UNREADABLE):
            if reader := self._readers.get(topic):
                reader(decode_message(channel, content).data)
            elif topic == self._joint_topic and self._goal_topic and self._assembler.shared:
                # With several publishers every message counts. With one, the newest is enough.
                self._read_position()
        self._collect_episodes()

    def take_line(self, closing: bool) -> str | None:
        """Return a line of what has happened since the last line, if one is due or `closing`."""
        if closing or (self._fault_at and self._time - self._fault_at > _UNEXPLAINED_FAULT_NS):
            self._on_guard_gone()
            self._collect_episodes()
        due = closing or self._urgent or self._time - self._line_at >= _LINE_PERIOD_NS
        return self.finish_line(closing) if due else None

    def finish_line(self, closed: bool) -> str | None:
        """Return the line so far, and begin the next. None before the first message."""
        line = {
            "format": DIGEST_FORMAT,
            "number": self._line_count,
            "began": _seconds(self._line_at),
            "time": _seconds(self._time),
            "closed": closed,
            "policy": self._loaded.bundle.fingerprint,
            "names": self._names,
            "pins": {name: digest[:16] for name, digest in self._loaded.hashes.items()},
            **{name: self._lists[name] for name in _LISTS},
            "clamps": self._clamps,
            "latency": self._latency.take(),
            "residual": self._residual.take(),
        }
        self._line_at = self._time
        self._line_count += 1
        self._begin_line()
        return json.dumps(line) + "\n" if self._time else None

    def _collect_episodes(self, **tags: Any) -> None:
        while self._episodes.ended:
            episode = self._episodes.ended.pop(0)
            episode["measures"] |= {} if self._delay is None else {"delay_s": self._delay}
            self._add_episode("episodes", episode | tags)
            if self._on_episode:
                self._on_episode(self._lists["episodes"][-1])

    def _add_episode(self, group: str, episode: EpisodeRecord) -> None:
        policy = self._status["policy"] or self._loaded.bundle.fingerprint
        search = self._loaded.task.has_search and bool(self._parameters["task.search"])
        tags = {"policy": policy, "versions": self._status["versions"], "search": search}
        self._lists[group].append(tags | episode)
        self._urgent |= not episode["success"]

    def _add_actions(self, actions: list[Action]) -> None:
        self._lists["actions"] += map(asdict, actions)
        self._urgent |= any(action.kind in _URGENT_ACTIONS for action in actions)

    def _set_status(self, **values: Any) -> None:
        if (status := self._status | values) != self._status:
            self._status = status
            self._lists["statuses"].append({"time": _seconds(self._time)} | status)

    def _on_state(self, state: str) -> None:
        self._set_status(state=state)
        if state != "active":
            self._attempt_at = None
        if state == "fault" and self._episodes.driven:
            self._fault_at = self._fault_at or self._time

    def _on_tick(self, text: str) -> None:
        tick = json.loads(text)
        versions = [tick["residual_version"], tick["tracking_version"]]
        is_off = self._parameters["residual.mode"] == "off"
        self._set_status(policy=tick["fingerprint"], versions=[0, 0] if is_off else versions)
        self._residual.on_tick(tick)
        # Only the ticks on which an attempt's policy runs have a correction, be it zero.
        attempting = bool(tick["correction"])
        if attempting != self._attempting:
            self._update_episodes()
            self._episodes.holds_end_point = not attempting
        if attempting and not (self._attempting and self._attempt_at):
            self._attempt_at = self._time
        self._attempting = attempting

    def _on_outcome(self, text: str) -> None:
        outcome = json.loads(text)
        # During a residual's trial, the weights that acted need not be the live ones.
        versions = [outcome["residual_version"], self._status["versions"][1]]
        self._update_episodes()
        self._episodes.on_outcome(outcome, self._time / 1e9 - self._episodes.clock_offset)
        # A busy recorder may get an attempt's first ticks late, or not at all.
        began = min(self._attempt_at or self._time, self._time - round(1e9 * outcome["seconds"]))
        self._attempt_at = None
        self._collect_episodes(versions=versions, search=outcome["search"], began=_seconds(began))

    def _on_trial(self, text: str) -> None:
        when = {"kind": "trial", "began": _seconds(self._trial_at), "time": _seconds(self._time)}
        self._trial_at = self._time
        self._add_episode("trials", when | json.loads(text))

    def _on_policy_page(self, text: str) -> None:
        if not self._actions.may_hold_actions(text):
            # The search is far quicker than parsing.
            if number := _PAGE_NUMBER.search(text):
                self._follow_page("policy", int(number[1]))
            return
        page = read_page(text)
        self._follow_page("policy", page["page"])
        for kind, _, fields, _ in page["events"]:
            if kind in _SWAP_REQUESTS:
                self._names.setdefault(fields["origin"], Path(fields["name"]).name)
        self._add_actions(self._actions.read_page("policy", page, self._time))
        changes = {name: value for name, (_, value) in self._actions.changed.items()}
        self._parameters = self._deployed | changes

    def _follow_page(self, node: str, number: int) -> bool:
        """Note any gap before a page of a node's journal. Return whether it follows the last."""
        last_number, last_time = self._last_pages.get(node, (math.inf, 0))
        self._last_pages[node] = number, self._time
        if number > last_number + 1:
            gap = {"node": node, "began": _seconds(last_time), "time": _seconds(self._time)}
            self._lists["gaps"].append(gap)
        return number == last_number + 1

    def _on_guard_page(self, text: str) -> None:
        page = read_page(text)
        if not self._follow_page("guard", page["page"]):
            self._latency.forget_events()
        if page["page"] == 0:
            self._on_guard_start()
        self._episodes.clock_offset = self._time / 1e9 - page["now"]
        totals = Counter[str](page.get("clamps", {}))
        # The totals on an incident's first page include clamps from before the incident.
        if self._clamp_totals is not None:
            self._clamps += totals - self._clamp_totals
        self._clamp_totals = totals
        for kind, now, fields, output in page["events"]:
            self._on_guard_event(kind, now, fields, output or {})
        self._page_at = page["now"]
        if self._episodes.driven:
            self._update_episodes()
            # The guard is told the stated delay unless the measured one is longer.
            if self._delay is not None and self._delay != self._parameters["latency.delay"]:
                self._latency.count("round_trip", self._delay)
        self._add_actions(self._actions.read_page("guard", page, self._time))

    def _on_guard_start(self) -> None:
        self._on_guard_gone()
        self._newest.pop(self._goal_topic, None)
        self._clamp_totals = Counter()
        self._delay = None
        self._set_status(state=self._status["state"] or "stopped")

    def _on_guard_gone(self) -> None:
        """End the open episode. It fails if the watchdog had to stop the robot."""
        fault_at, self._fault_at = self._fault_at, None
        self._episodes.stop(Reason.silent_guard.name if fault_at else None)
        if fault_at:
            text = "fault: the guard went silent, and the watchdog stopped the robot"
            details = {"reason": Reason.silent_guard.name, "parameters": []}
            self._add_actions([Action(fault_at, "fault", text, details)])

    def _on_guard_event(self, kind: str, now: float, fields: Any, output: dict[str, Any]) -> None:
        if "state" in output:
            state = GuardState(output["state"]).public_name
            fault, message = output.get("fault"), output.get("message", "")
            self._episodes.on_guard_state(state, fault, now, message)
            self._fault_at = None
        if kind == events.DelayReported.kind:
            self._delay = None if fields["seconds"] == DELAY_AWAITED else fields["seconds"]
        self._latency.on_event(kind, fields, now, self._episodes.driven)

    def _update_episodes(self) -> None:
        goal = position = None
        if self._goal_topic in self._newest:
            with suppress(InputError):
                goal = self._loaded.model.to_root_frame(self._decode(GOAL, self._goal_topic))
                position = self._read_position()
        self._episodes.update(self._page_at, goal, position)

    def _read_position(self) -> Vector | None:
        sample = self._assembler.add(self._decode(JOINTS, self._joint_topic), self._time / 1e9)
        if sample and sample.finite:
            self._position = sample.position
        return self._position

    def _decode(self, sensor: str, topic: str | None) -> Any:
        return self._loaded.sensors[sensor].decode(decode_message(*self._newest[topic]))


def _seconds(time: int) -> float:
    """Convert a time from ns to s, to the nearest ms."""
    return round(time / 1e9, 3)
