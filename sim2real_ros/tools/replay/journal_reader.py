"""The policies that were swapped in during a run, from the copies in its folder."""

import json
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
from sim2real_ros.inputs.built_in import READERS, stamp_of
from sim2real_ros.policy.bundle import Bundle, load_bundle
from sim2real_ros.policy.network import Network
from sim2real_ros.recording import bag_topics, journal
from sim2real_ros.recording.bag_reader import BagMessage
from sim2real_ros.recording.event_codec import checksum
from sim2real_ros.recording.message_codec import decode_message
from sim2real_ros.recording.recorded_run import RecordedRun
from sim2real_ros.residual.weights import decode_weights
from sim2real_ros.runtime.deployed_policy import DeployedPolicy
from sim2real_ros.runtime.policy_loading import load_candidate

_OPEN = 4


class MissingBundleError(Exception):
    """As when the disk was full at the swap."""


class SwappedBundles:
    def __init__(self, recording: RecordedRun, loaded: LoadedDeployment) -> None:
        self._folder, self._loaded = recording.swapped_dir, loaded
        self._open = lru_cache(_OPEN)(self._load)

    def load_policy(self, origin: str, name: str = "") -> DeployedPolicy:
        """A fresh one."""
        seat = load_candidate(self._loaded, *self._open(origin))
        seat.origin, seat.name = origin, name
        return seat

    def _load(self, origin: str) -> tuple[Bundle, Any]:
        if not (re.fullmatch("[0-9a-f]+", origin) and (self._folder / origin).is_dir()):
            raise MissingBundleError(f"the bundle {origin} is missing from {self._folder}")
        bundle = load_bundle(self._folder / origin)
        return bundle.without_model(), Network(bundle).session


# One node's journal, page by page, and the recorded messages that its events refer to.


# A message is looked for this far (ns) after and before the page that names it.
_AHEAD, _BEHIND = 3_000_000_000, 3_000_000_000
# With no stamp to go by, a changed message is one this near (ns) to its event.
_NEAR = 50_000_000


@dataclass(frozen=True)
class JournalPage:
    """`time` is when it was recorded, in ns, and `now` the node's own clock at that time."""

    number: int
    now: float
    time: int
    events: list[Any]
    snapshot: Any

    def bag_time(self, now: float) -> int:
        return self.time + round((now - self.now) * 1e9)


@dataclass
class _Entry:
    key: tuple[str, int, int]
    time: int
    value: Any
    used: bool = False


class JournalReader:
    """It holds a few seconds of messages, however long the recording is."""

    def __init__(self, recording: RecordedRun, loaded: LoadedDeployment, node: str) -> None:
        self._recording, self.bundles = recording, SwappedBundles(recording, loaded)
        heard = loaded.available_sources if recording.swapped_dir.exists() else loaded.sources
        used = heard if node == "policy" else loaded.limits.sensors
        self.topics = {source: heard[source] for source in used}
        self.topics["joints"] = loaded.deployment.robot.joint_states
        if node == "policy":
            self.topics["weights"] = recording.topic_name(bag_topics.WEIGHTS)
        self._sources = {topic: source for source, topic in self.topics.items()}
        self._journal, self._state = map(
            recording.topic_name, (bag_topics.JOURNALS[node], bag_topics.STATE)
        )
        both = map(recording.topic_name, bag_topics.JOURNALS.values())
        self._messages = recording.messages({*self._sources, *both, self._state})
        self._pages: deque[JournalPage] = deque()
        self._entries = {source: deque[_Entry]() for source in self.topics}
        self._known: dict[tuple[str, int, int], _Entry] = {}
        self._read_until = 0
        self.began: int | None = None
        self.faulted_at: int | None = None
        self.exhausted = False

    @property
    def ended(self) -> int:
        return self._read_until

    def pages(self) -> Iterator[JournalPage]:
        while self._pages or self._read():
            if self._pages:
                page = self._pages.popleft()
                self._forget(page.time - _BEHIND)
                yield page

    def find_message(
        self, source: str, stamp: int, mark: int, time: int
    ) -> tuple[Any, bool] | None:
        """The value of the message that was used at that time, and whether it is still the same."""
        key = (source, stamp, mark)
        while key not in self._known and self._read_until < time + _AHEAD and self._read():
            pass
        entry = self._known.get(key) or self._stand_in(source, stamp, time)
        if entry is None:
            return None
        entry.used = True
        return entry.value, entry.key == key

    def _stand_in(self, source: str, stamp: int, time: int) -> _Entry | None:
        near = math.inf if stamp else _NEAR
        alike = [
            entry
            for entry in self._entries[source]
            if entry.key[1] == stamp and not entry.used and abs(entry.time - time) < near
        ]
        return min(alike, key=lambda entry: abs(entry.time - time), default=None)

    def _read(self) -> bool:
        if (message := next(self._messages, None)) is None:
            self.exhausted = True
            return False
        name, self._read_until = message.channel.name, message.time
        self.began = self.began or message.time
        # What cannot be read is missed later, if it was used.
        if name in self._sources:
            with suppress(InputError, AttributeError):
                self._index(self._sources[name], message)
        elif name == self._journal:
            self._pages.append(self._page(message))
        elif name == self._state:
            with suppress(InputError, AttributeError):
                faulted = decode_message(message.channel, message.content).data == "fault"
                self.faulted_at = (self.faulted_at or message.time) if faulted else None
        return True

    def _index(self, source: str, message: BagMessage) -> None:
        content = decode_message(message.channel, message.content)
        if source == "weights":
            value = decode_weights(content.data.tobytes())
            stamp = value.version
        else:
            value, stamp = READERS[source](content), stamp_of(content)
        entry = _Entry((source, stamp, checksum(value)), message.time, value)
        self._known[entry.key] = entry
        self._entries[source].append(entry)
        # Without pages to go by, as after the node's death, nothing else would make room.
        if message.time - self._entries[source][0].time > 3 * (_AHEAD + _BEHIND):
            self._forget(message.time - 2 * (_AHEAD + _BEHIND))

    def _forget(self, before: int) -> None:
        """The newest of each source stays: a latched one may be used much later."""
        for entries in self._entries.values():
            while len(entries) > 1 and entries[0].time < before:
                old = entries.popleft()
                if self._known.get(old.key) is old:
                    del self._known[old.key]

    def _page(self, message: BagMessage) -> JournalPage:
        try:
            data = json.loads(decode_message(message.channel, message.content).data)
            if data["format"] != journal.JOURNAL_FORMAT:
                raise InputError(f"it is in format {data['format']!r}. Upgrade sim2real_ros.")
            number, now = int(data["page"]), float(data["now"])
            return JournalPage(number, now, message.time, data["events"], data["snapshot"])
        except InputError as error:
            cause = str(error)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            cause = "it is damaged. Copy the run again."
        raise InputError(f"{self._recording.folder}: {self._journal} cannot be read, as {cause}")
