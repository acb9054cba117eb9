"""Reads one node's journal page by page, and finds the messages and bundles that it refers to."""

import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.inputs.built_in import JOINTS
from sim2real_ros.inputs.sensor_kind import stamp_of
from sim2real_ros.policy.bundle import Bundle, load_bundle
from sim2real_ros.policy.network import Network
from sim2real_ros.recording import bag_topics
from sim2real_ros.recording.bag_reader import BagMessage
from sim2real_ros.recording.event_codec import weights_checksum
from sim2real_ros.recording.journal import read_page
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.recording.snapshot import MALFORMED
from sim2real_ros.residual.weights import decode_weights
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.runtime.policy_loading import load_candidate

_CACHED_BUNDLES = 4
# A message is searched for this long before and after the event that refers to it.
_SEARCH_NS = 3_000_000_000
# A recorder that is short of CPU writes one topic later than another, by up to this much.
_MAX_LAG_NS = 12_000_000_000
# A changed message with no stamp is recognised by being this close to its event.
_UNSTAMPED_MATCH_NS = 50_000_000

# A message's source, its stamp (ns) or the version of its weights, and its checksum.
MessageKey = tuple[str, int, int]


class MissingBundleError(Exception):
    """A swapped-in bundle is not in the run folder, as when the disk was full during the swap."""


class SwappedBundles:
    """Loads the policies that were swapped in during a run, from their copies in its folder."""

    def __init__(self, recording: RecordedRun, loaded: LoadedDeployment) -> None:
        self._folder, self._loaded = recording.swapped_dir, loaded
        self._load_cached = lru_cache(_CACHED_BUNDLES)(self._load)

    def load_policy(self, origin: str, name: str = "") -> DeployedPolicy:
        """Build a fresh policy from the bundle whose fingerprint is `origin`."""
        policy = load_candidate(self._loaded, *self._load_cached(origin))
        policy.origin, policy.name = origin, name
        return policy

    def _load(self, origin: str) -> tuple[Bundle, Any]:
        if not (re.fullmatch("[0-9a-f]+", origin) and (self._folder / origin).is_dir()):
            raise MissingBundleError(f"the bundle {origin} is missing from {self._folder}")
        bundle = load_bundle(self._folder / origin)
        return bundle.without_model(), Network(bundle).session


@dataclass(frozen=True)
class JournalPage:
    """One page of a journal, recorded at `time` (ns) when the node's clock read `now` (s).

    `content` is the whole parsed page.
    """

    number: int
    now: float
    time: int
    events: list[Any]
    snapshot: Any
    content: dict[str, Any]

    def bag_time(self, now: float) -> int:
        """Convert a time on the node's clock (s) to the bag's clock (ns)."""
        return self.time + round((now - self.now) * 1e9)


@dataclass
class DecodedMessage:
    """A sensor reading or a residual's weights, recorded at `time` (ns)."""

    key: MessageKey
    time: int
    value: Any
    used: bool = False


class JournalReader:
    """Streams the journal of the "policy" or "guard" node, with a few seconds of its inputs.

    Attributes:
        topics: The topic of each source that the node's events refer to.
        began: The time of the recording's first message (ns).
        ended: The time of the last message read so far (ns).
        exhausted: Whether that is the recording's last message.
        faulted_at: Since when `guard/state` has been `fault` (ns), if it is.
    """

    def __init__(self, recording: RecordedRun, loaded: LoadedDeployment, node: str) -> None:
        self._recording, self._sensors = recording, loaded.sensors
        self.bundles = SwappedBundles(recording, loaded)
        sources = loaded.available_sources if recording.swapped_dir.exists() else loaded.sources
        used = sources if node == "policy" else loaded.limits.sensors
        self.topics = {source: sources[source] for source in used}
        self.topics[JOINTS] = loaded.deployment.robot.joint_states
        if node == "policy":
            self.topics[bag_topics.WEIGHTS] = recording.topic_name(bag_topics.WEIGHTS)
        self._journal_topic = recording.topic_name(bag_topics.JOURNALS[node])
        self._state_topic = recording.topic_name(bag_topics.STATE)
        journals = map(recording.topic_name, bag_topics.JOURNALS.values())
        self._messages = recording.messages({*self.topics.values(), *journals, self._state_topic})
        self._pages: deque[JournalPage] = deque()
        self._by_source = {source: deque[DecodedMessage]() for source in self.topics}
        self._by_key: dict[MessageKey, DecodedMessage] = {}
        self._last_used_at = 0
        self.began = self.ended = 0
        self.faulted_at: int | None = None
        self.exhausted = False

    def pages(self) -> Iterator[JournalPage]:
        """Yield the journal's pages in recorded order, in the current format."""
        while self._pages or self._read_next():
            if self._pages:
                page = self._pages.popleft()
                self._forget(min(page.time, self._last_used_at) - _SEARCH_NS)
                yield page

    def find_message(self, key: MessageKey, time: int) -> DecodedMessage | None:
        """Find the message that an event at `time` (ns) used. Its key differs if it was changed."""
        while key not in self._by_key and self._may_follow(key, time) and self._read_next():
            pass
        message = self._by_key.get(key) or self._find_changed(key, time)
        if message:
            message.used = True
            self._last_used_at = message.time
        return message

    def _may_follow(self, key: MessageKey, time: int) -> bool:
        """Return whether the message of an event at `time` (ns) may be further on in the bag."""
        source, stamp, _ = key
        messages = self._by_source[source]
        lagging = bool(messages) and messages[-1].key[1] < stamp
        return self.ended < time + (_MAX_LAG_NS if lagging else _SEARCH_NS)

    def _find_changed(self, key: MessageKey, time: int) -> DecodedMessage | None:
        source, stamp, _ = key
        max_offset = math.inf if stamp else _UNSTAMPED_MATCH_NS
        candidates = [
            message
            for message in self._by_source[source]
            if message.key[1] == stamp and not message.used
            if abs(message.time - time) < max_offset
        ]
        return min(candidates, key=lambda message: abs(message.time - time), default=None)

    def _read_next(self) -> bool:
        if (message := next(self._messages, None)) is None:
            self.exhausted = True
            return False
        topic = message.channel.name
        self.began = self.began or message.time
        self.ended = message.time
        if topic == self._journal_topic:
            self._pages.append(self._parse_page(message))
        elif topic == self._state_topic:
            with suppress(InputError, AttributeError):
                faulted = decode_message(message.channel, message.content).data == "fault"
                self.faulted_at = (self.faulted_at or message.time) if faulted else None
        for source in (source for source, name in self.topics.items() if name == topic):
            # An unreadable message shows later as a missing one, if an event used it.
            with suppress(InputError, AttributeError):
                self._index(source, message)
        return True

    def _index(self, source: str, message: BagMessage) -> None:
        content = decode_message(message.channel, message.content)
        if source == bag_topics.WEIGHTS:
            value = decode_weights(content.data.tobytes())
            key = (source, value.version, weights_checksum(value))
        else:
            value = self._sensors[source].decode(content)
            key = (source, stamp_of(content), self._sensors[source].checksum(value))
        self._by_key[key] = DecodedMessage(key, message.time, value)
        self._by_source[source].append(self._by_key[key])
        # This bounds the memory while no pages arrive, as after the node has died.
        if message.time - self._by_source[source][0].time > _MAX_LAG_NS + 2 * _SEARCH_NS:
            self._forget(message.time - _MAX_LAG_NS)

    def _forget(self, before: int) -> None:
        """Drop old messages but each source's newest, since a latched one is used much later."""
        for messages in self._by_source.values():
            while len(messages) > 1 and messages[0].time < before:
                old = messages.popleft()
                if self._by_key.get(old.key) is old:
                    del self._by_key[old.key]

    def _parse_page(self, message: BagMessage) -> JournalPage:
        try:
            page = read_page(decode_message(message.channel, message.content).data)
            number, now = int(page["page"]), float(page["now"])
            return JournalPage(number, now, message.time, page["events"], page["snapshot"], page)
        except InputError as error:
            cause = str(error)
        except MALFORMED:
            cause = "it is damaged. Copy the run again."
        topic = self._journal_topic
        raise InputError(f"{self._recording.folder}: {topic} cannot be read, as {cause}")
