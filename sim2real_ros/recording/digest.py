"""Summarises a run for `report` and `gate`, in a small file that outlasts the bags.

docs/reports.md describes the lines of the digest.
"""

import json
import math
from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import GOAL, JOINTS
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.bag_writer import Channel
from sim2real_ros.recording.episode_detector import EpisodeDetector, EpisodeRecord
from sim2real_ros.recording.journal import read_page
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.snapshot import MALFORMED
from sim2real_ros.robot.signals import Vector
from sim2real_ros.runtime.events import DelayReported, SensorReading, Setpoint, SettingsChanged
from sim2real_ros.safety.monitor import DELAY_AWAITED
from sim2real_ros.safety.states import GuardState

DIGEST_FORMAT = 1
RESIDUAL_SIGNALS = ("correction", "residual_action", "residual_torque")
_LINE_PERIOD_NS = 10_000_000_000
# A fault that is not in the guard's journal after this long was raised by the watchdog.
_UNEXPLAINED_FAULT_NS = 2_000_000_000
# Only one tick in this many is read, since its record is long.
_TICK_STRIDE = 3
_REMEMBERED_STAMPS = 64


class DigestWriter:
    """Turns a run's messages into the lines of its digest: episodes, clamps, latency and residuals.

    It reads only the `topics` that it lists. Times are the bag's, in ns.
    """

    def __init__(self, loaded: LoadedDeployment, namespace: str) -> None:
        self._loaded = loaded
        self._episodes = EpisodeDetector(loaded)
        self._assembler = loaded.make_assembler()
        readers = {
            bag_topics.JOURNALS["guard"]: self._on_guard_page,
            bag_topics.JOURNALS["policy"]: self._on_policy_page,
            bag_topics.TICK: self._on_tick,
            bag_topics.OUTCOME: self._on_outcome,
            bag_topics.TRIAL: lambda text: self._add_episode("trials", json.loads(text)),
            bag_topics.STATE: self._on_state,
        }
        self._readers = {
            bag_topics.recorded_name(namespace, topic): reader for topic, reader in readers.items()
        }
        self._tick_topic = bag_topics.recorded_name(namespace, bag_topics.TICK)
        self._joint_topic = loaded.deployment.robot.joint_states
        self._goal_topic = loaded.sources.get(GOAL)
        self.topics = {*self._readers, self._joint_topic, self._goal_topic or self._joint_topic}
        self._newest: dict[str | None, tuple[Channel, bytes]] = {}
        # What each episode is labelled with.
        self._tags: dict[str, Any] = {"policy": loaded.bundle.fingerprint, "versions": [0, 0]}
        self._tags["search"] = loaded.task.search_enabled
        # These are on the guard's clock (s): arrivals by stamp, and last events by interval name.
        self._joint_arrivals: dict[int, float] = {}
        self._last_event_at: dict[str, float] = {}
        self._page_at = 0.0
        self._clamp_totals = Counter[str]()
        self._delay: float | None = None
        self._position: Vector | None = None
        self._fault_at = math.inf
        self._ticks = self._time = self._line_at = 0
        self._begin_line()

    def _begin_line(self) -> None:
        self._lists: dict[str, list[EpisodeRecord]] = {"episodes": [], "trials": []}
        self._clamps = Counter[str]()
        self._latency = defaultdict[str, Counter[str]](Counter)
        self._residual_norms = defaultdict[str, list[float]](list)

    def add(self, channel: Channel, content: bytes, time: int) -> None:
        """Read one recorded message. A malformed one is skipped, so that recording never fails."""
        topic = channel.name
        self._time = time
        self._line_at = self._line_at or time
        self._ticks += topic == self._tick_topic
        if topic not in self.topics or (topic == self._tick_topic and self._ticks % _TICK_STRIDE):
            return
        self._newest[topic] = channel, content
        with suppress(InputError, *MALFORMED):
            if reader := self._readers.get(topic):
                reader(decode_message(channel, content).data)
            elif topic == self._joint_topic and self._goal_topic and self._assembler.shared:
                # With several publishers every message counts. With one, the newest is enough.
                self._read_position()
        self._collect_episodes()

    def take_line(self, closing: bool) -> str | None:
        """Return a line of what has happened since the last line, if one is due or `closing`."""
        unexplained = self._time - self._fault_at > (-1 if closing else _UNEXPLAINED_FAULT_NS)
        if unexplained or closing:
            self._episodes.stop("silent_guard" if unexplained else None)
            self._fault_at = math.inf
            self._collect_episodes()
        # A failure is written at once, since someone may cut the power next.
        failed = any(not record["success"] for group in self._lists.values() for record in group)
        if not (closing or failed or self._time - self._line_at >= _LINE_PERIOD_NS):
            return None
        norms = {k: [len(x), float(np.mean(x)), max(x)] for k, x in self._residual_norms.items()}
        parts = {**self._lists, "clamps": self._clamps, "latency": self._latency, "residual": norms}
        self._line_at = self._time
        self._begin_line()
        if not any(parts.values()):
            return None
        head = {"format": DIGEST_FORMAT, "time": round(self._time / 1e9, 3)}
        bundle = self._loaded.bundle
        policy = {"policy": bundle.fingerprint, "name": bundle.folder.name}
        pins = {name: digest[:16] for name, digest in self._loaded.hashes.items()}
        return json.dumps(head | policy | {"pins": pins} | parts) + "\n"

    def _collect_episodes(self) -> None:
        while self._episodes.ended:
            episode = self._episodes.ended.pop(0)
            episode["measures"] |= {} if self._delay is None else {"delay_s": self._delay}
            self._add_episode("episodes", episode)

    def _add_episode(self, group: str, episode: EpisodeRecord) -> None:
        self._lists[group].append({"time": round(self._time / 1e9, 3)} | episode | self._tags)

    def _on_state(self, state: str) -> None:
        if state == "fault" and self._episodes.driven:
            self._fault_at = min(self._fault_at, self._time)

    def _on_outcome(self, text: str) -> None:
        self._update_episodes()
        self._episodes.on_outcome(json.loads(text))

    def _on_policy_page(self, text: str) -> None:
        # Few pages change a setting, and the search is far quicker than parsing.
        if self._loaded.task.has_search and f'["{SettingsChanged.kind}",' in text:
            for kind, _, fields, _ in read_page(text)["events"]:
                if kind == SettingsChanged.kind and "search" in fields["settings"]:
                    self._tags["search"] = bool(fields["settings"]["search"])

    def _on_tick(self, text: str) -> None:
        tick = json.loads(text)
        self._tags["policy"] = tick["fingerprint"]
        self._tags["versions"] = versions = [tick["residual_version"], tick["tracking_version"]]
        for name in RESIDUAL_SIGNALS if any(versions) else ():
            if tick[name] and math.isfinite(norm := math.hypot(*tick[name])):
                self._residual_norms[name].append(norm)

    def _on_guard_page(self, text: str) -> None:
        page = read_page(text)
        if page["page"] == 0:
            self._episodes.stop()
            self._newest.pop(self._goal_topic, None)
            self._clamp_totals.clear()
            self._last_event_at.clear()
            self._delay = None
        totals = Counter[str](page.get("clamps", {}))
        self._clamps += totals - self._clamp_totals
        self._clamp_totals = totals
        for kind, now, fields, output in page["events"]:
            self._on_guard_event(kind, now, fields, output or {})
        self._page_at = page["now"]
        if self._episodes.driven:
            self._update_episodes()
            if self._delay is not None:
                self._count_latency("round_trip", self._delay)

    def _on_guard_event(self, kind: str, now: float, fields: Any, output: dict[str, Any]) -> None:
        if "state" in output:
            state = GuardState(output["state"]).public_name
            self._episodes.on_guard_state(state, output.get("fault"), now)
            self._fault_at = math.inf
        if kind == DelayReported.kind:
            self._delay = None if fields["seconds"] == DELAY_AWAITED else fields["seconds"]
        elif kind == SensorReading.kind and fields["source"] == JOINTS:
            self._joint_arrivals[fields["stamp"]] = now
            if len(self._joint_arrivals) > _REMEMBERED_STAMPS:
                del self._joint_arrivals[next(iter(self._joint_arrivals))]
            self._count_interval("joint_state_gap", now)
        elif kind == Setpoint.kind:
            self._count_interval("tick_gap", now)
            stamp = fields["stamp"]
            if self._episodes.driven and stamp and stamp in self._joint_arrivals:
                self._count_latency("reaction", now - self._joint_arrivals[stamp])

    def _count_interval(self, name: str, now: float) -> None:
        if self._episodes.driven and name in self._last_event_at:
            self._count_latency(name, now - self._last_event_at[name])
        self._last_event_at[name] = now

    def _count_latency(self, name: str, seconds: float) -> None:
        """Add to a histogram whose bins are in ms, rounded to 0.1 ms and to three digits."""
        self._latency[name][f"{round(1000 * seconds, 1):.3g}"] += 1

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
