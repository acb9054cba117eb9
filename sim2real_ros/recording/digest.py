"""A run in brief, for `report` and `gate`. It is small, and outlasts the bags.

docs/reports.md describes its lines.
"""

import json
import math
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import to_driver_state, to_goal
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.episode_detector import EpisodeDetector, EpisodeRecord
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.robot.signals import Vector
from sim2real_ros.safety.states import GuardState

DIGEST_FORMAT = 1
RESIDUAL_SIGNALS = ("correction", "residual_action", "residual_torque")
_LINE_NS = 10_000_000_000
# A fault that the guard's journal has not explained after this long (ns) was the watchdog's.
_EXPLAINED_NS = 2_000_000_000
# One tick in this many is read: its record is long.
_TICKS_APART = 3
_REMEMBERED_STAMPS = 64
_GARBLED = (InputError, ValueError, KeyError, TypeError, IndexError, AttributeError, OverflowError)


class DigestWriter:
    """Give it each recorded message. Times are the bag's, in ns."""

    def __init__(self, loaded: LoadedDeployment, namespace: str) -> None:
        self._loaded, self._episodes, self._assembler = (
            loaded,
            EpisodeDetector(loaded),
            loaded.make_assembler(),
        )
        readers = {
            bag_topics.JOURNALS["guard"]: self._on_page,
            bag_topics.JOURNALS["policy"]: self._on_policy_page,
            bag_topics.TICK: self._on_tick,
            bag_topics.OUTCOME: self._on_outcome,
            bag_topics.TRIAL: self._on_trial,
            bag_topics.STATE: self._on_state,
        }
        self._readers = {bag_topics.recorded_name(namespace, k): x for k, x in readers.items()}
        self._tick = bag_topics.recorded_name(namespace, bag_topics.TICK)
        self._joints, self._goal = loaded.deployment.robot.joint_states, loaded.sources.get("goal")
        self.topics = {*self._readers, self._joints, self._goal or self._joints}
        self._newest: dict[str | None, tuple[Channel, bytes]] = {}
        self._tags: dict[str, Any] = {"policy": loaded.bundle.fingerprint, "versions": [0, 0]}
        self._tags["search"] = bool((task := loaded.deployment.insertion) and task.search)
        self._arrivals: dict[int, float] = {}
        self._last: dict[str, float] = {}
        self._counted = Counter[str]()
        self._delay: float | None = None
        self._sample: Vector | None = None
        self._fault_at = math.inf
        self._ticks = self._time = self._line_at = 0
        self._begin_line()

    def _begin_line(self) -> None:
        self._lists: dict[str, list[EpisodeRecord]] = {"episodes": [], "trials": []}
        self._clamps = Counter[str]()
        self._latency = defaultdict[str, Counter[str]](Counter)
        self._sizes = defaultdict[str, list[float]](list)

    def add(self, channel: Channel, content: bytes, time: int) -> None:
        """A message that cannot be understood is left out: recording goes before all else."""
        name, self._time, self._line_at = channel.name, time, self._line_at or time
        self._ticks += name == self._tick
        if name not in self.topics or (name == self._tick and self._ticks % _TICKS_APART):
            return
        self._newest[name] = channel, content
        with suppress(*_GARBLED):
            if reader := self._readers.get(name):
                reader(decode_message(channel, content).data)
            elif name == self._joints and self._goal and self._assembler.shared:
                self._position()
        self._collect()

    def take_line(self, closing: bool) -> str | None:
        """What has happened since the last one, if one is due."""
        unexplained = self._time - self._fault_at > (-1 if closing else _EXPLAINED_NS)
        if unexplained or closing:
            self._episodes.stop("silent_guard" if unexplained else None)
            self._fault_at = math.inf
            self._collect()
        # A failure may be followed by a cut of the power.
        failed = any(not x["success"] for each in self._lists.values() for x in each)
        if not (closing or failed or self._time - self._line_at >= _LINE_NS):
            return None
        sizes = {k: [len(x), float(np.mean(x)), max(x)] for k, x in self._sizes.items()}
        parts = {**self._lists, "clamps": self._clamps, "latency": self._latency, "residual": sizes}
        self._line_at, bundle = self._time, self._loaded.bundle
        self._begin_line()
        if not any(parts.values()):
            return None
        head = {"format": DIGEST_FORMAT, "time": round(self._time / 1e9, 3)}
        own = {"policy": bundle.fingerprint, "name": bundle.folder.name}
        pins = {name: pin[:16] for name, pin in self._loaded.hashes.items()}
        return json.dumps(head | own | {"pins": pins} | parts) + "\n"

    def _collect(self) -> None:
        while self._episodes.ended:
            episode = self._episodes.ended.pop(0)
            episode["measures"] |= {} if self._delay is None else {"delay_s": self._delay}
            self._note("episodes", episode)

    def _note(self, kind: str, episode: EpisodeRecord) -> None:
        self._lists[kind].append({"time": round(self._time / 1e9, 3)} | episode | self._tags)

    def _on_state(self, state: str) -> None:
        if state == "fault" and self._episodes.driven:
            self._fault_at = min(self._fault_at, self._time)

    def _on_outcome(self, text: str) -> None:
        self._look(self._last.get("page", 0.0))
        self._episodes.on_outcome(json.loads(text))

    def _on_policy_page(self, text: str) -> None:
        for kind, _, value, _ in json.loads(text)["events"] if '["settings",' in text else ():
            if kind == "settings" and self._loaded.deployment.insertion:
                self._tags["search"] = bool(value.get("search", self._tags["search"]))

    def _on_trial(self, text: str) -> None:
        self._note("trials", json.loads(text))

    def _on_tick(self, text: str) -> None:
        tick = json.loads(text)
        self._tags["policy"] = tick["fingerprint"]
        self._tags["versions"] = versions = [tick["residual_version"], tick["tracking_version"]]
        for name in RESIDUAL_SIGNALS if any(versions) else ():
            if tick[name] and math.isfinite(size := math.hypot(*tick[name])):
                self._sizes[name].append(size)

    def _on_page(self, text: str) -> None:
        page = json.loads(text)
        if page["page"] == 0:
            self._episodes.stop()
            self._newest.pop(self._goal, None)
            self._counted, self._last, self._delay = Counter(), {}, None
        counts = Counter[str](page.get("clamps", {}))
        self._clamps, self._counted = self._clamps + (counts - self._counted), counts
        for kind, now, value, answer in page["events"]:
            self._on_event(kind, now, value, answer or {})
        self._last["page"] = page["now"]
        if self._episodes.driven:
            self._look(page["now"])
            if self._delay is not None:
                self._count("round_trip", self._delay)

    def _on_event(self, kind: str, now: float, value: Any, answer: dict[str, Any]) -> None:
        if kind == "delay":
            self._delay = value
        if "state" in answer:
            self._episodes.on_guard_state(
                GuardState(answer["state"]).public_name, answer.get("fault"), now
            )
            self._fault_at = math.inf
        if kind == "joints":
            self._arrivals[value[0]] = now
            if len(self._arrivals) > _REMEMBERED_STAMPS:
                del self._arrivals[next(iter(self._arrivals))]
        if kind not in ("joints", "setpoint"):
            return
        if self._episodes.driven and kind in self._last:
            self._count(
                "joint_state_gap" if kind == "joints" else "tick_gap", now - self._last[kind]
            )
        if self._episodes.driven and kind == "setpoint" and value[0] and value[0] in self._arrivals:
            self._count("reaction", now - self._arrivals[value[0]])
        self._last[kind] = now

    def _count(self, name: str, seconds: float) -> None:
        """In ms, to a tenth of one or to three digits."""
        self._latency[name][f"{round(1000 * seconds, 1):.3g}"] += 1

    def _look(self, now: float) -> None:
        goal = position = None
        if newest := self._newest.get(self._goal):
            with suppress(InputError):
                goal = self._loaded.model.to_root_frame(to_goal(decode_message(*newest)))
                position = self._position()
        self._episodes.update(now, goal, position)

    def _position(self) -> Vector | None:
        """Of several publishers, each message must be heard; of one, only the newest."""
        state = to_driver_state(decode_message(*self._newest[self._joints]))
        if (sample := self._assembler.add(state, self._time / 1e9)) and sample.finite:
            self._sample = sample.position
        return self._sample
