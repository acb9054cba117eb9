"""Reads the lines of a run's digest, in this format or an earlier one."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator

from sim2real_ros.core.errors import NewerFormatError
from sim2real_ros.recording.actions import Action
from sim2real_ros.recording.digest import DIGEST_FORMAT
from sim2real_ros.recording.snapshot import MALFORMED
from sim2real_ros.sim.statistics import Trial

_LAST_UNIX_TIME = 1e11  # s; within the range of a date
Finite = Annotated[float, Field(ge=-1e12, le=1e12)]
Count = Annotated[int, Field(ge=1)]
UnixTime = Annotated[float, Field(ge=0, le=_LAST_UNIX_TIME)]
Fingerprint = Annotated[str, Field(pattern="^[0-9a-f]+$")]


class RecordedEpisode(BaseModel):
    """One episode in a run's digest: its outcome, and the policy and residual that ran it.

    Attributes:
        kind: What counted as the episode; None if the digest does not say.
        began: Its start, in s since 1970.
        time: Its end, in s since 1970.
        seconds: Its cycle time.
        end: The tool's end point less its goal: x, y and z in m, in the root frame.
        policy: The fingerprint of the bundle that it is credited to.
        mixed: Whether the live policy changed during it.
        versions: The versions of the task residual and the tracking residual; 0 is none.
    """

    kind: Literal["attempt", "goal", "drive", "trial"] | None
    began: UnixTime
    time: UnixTime
    success: bool
    seconds: Finite
    fault: str | None
    measures: dict[str, float | None]
    end: tuple[Finite, Finite, Finite] | None
    policy: Fingerprint
    mixed: bool = False
    search: bool
    versions: tuple[int, int]

    @property
    def trial(self) -> Trial:
        """The outcome alone, in the form that `summarise` takes."""
        return Trial(self.success, self.seconds, self.measures, self.fault, self.end)


class RunStatus(BaseModel):
    """The guard's state, the live policy and the live residual `versions`, from a `time` on.

    The state and the policy are None until the recording has shown them.
    """

    time: UnixTime
    state: str | None
    policy: Fingerprint | None
    versions: tuple[int, int]


class JournalGap(BaseModel):
    """A stretch of time of which a node's journal was not recorded."""

    node: str
    began: UnixTime
    time: UnixTime


class DigestLine(BaseModel):
    """One line of a run's `digest.jsonl`: what happened from `began` to `time`.

    Attributes:
        format: The format in which it was stored. Format 1 had no statuses, gaps or actions.
        number: Counts the lines from 0, so that a lost one shows.
        closed: Whether the recording ended in order with this line.
        policy: The fingerprint of the deployment's own bundle.
        names: The name of each bundle that has been loaded, by fingerprint.
        pins: The first characters of each release hash.
        episodes: The episodes as the runtime judged them.
        trials: The episodes as the simulator judged them, in a run of `eval`.
        clamps: How many commands each limit changed.
        latency: Histograms, as counts by milliseconds.
        residual: For each kind of correction: its ticks, its mean size and its largest.
    """

    format: int
    number: int
    began: UnixTime
    time: UnixTime
    closed: bool
    policy: str
    names: dict[str, str]
    pins: dict[str, str]
    episodes: list[RecordedEpisode]
    trials: list[RecordedEpisode]
    actions: list[Action]
    statuses: list[RunStatus]
    gaps: list[JournalGap]
    clamps: dict[str, int]
    latency: dict[str, dict[Finite, Count]]
    residual: dict[str, tuple[Count, Finite, Finite]]

    @field_validator("actions")
    @classmethod
    def _require_dates(cls, actions: list[Action]) -> list[Action]:
        if not all(0 <= action.time <= 1e9 * _LAST_UNIX_TIME for action in actions):
            raise ValueError("an action's time is not a date")
        return actions


def parse_lines(texts: Iterable[bytes | str], path: Path) -> tuple[list[DigestLine], int]:
    """Return the readable lines of the digest at `path`, and how many others are damaged."""
    texts = [text for text in texts if text.strip()]
    lines = []
    for number, text in enumerate(texts):
        try:
            data = json.loads(text)
            if data["format"] > DIGEST_FORMAT:
                raise NewerFormatError(f"{path}: is of a later release. Upgrade sim2real_ros.")
            if data["format"] == 1:
                data = _migrate_format_1(data, number, last=number == len(texts) - 1)
            lines.append(DigestLine.model_validate(data))
        except MALFORMED:
            continue
    return lines, len(texts) - len(lines)


def _migrate_format_1(line: dict[str, Any], number: int, last: bool) -> dict[str, Any]:
    """Return a line of format 1 with the keys of format 2.

    Its `correction` added the goal's turn (rad) to its shift (m), and so is left out.
    """
    groups = {
        group: [
            episode | {"kind": None, "began": max(episode["time"] - episode["seconds"], 0)}
            for episode in line[group]
        ]
        for group in ("episodes", "trials")
    }
    faults = [
        Action(round(1e9 * episode["time"]), "fault", f"fault: {reason}", {"reason": reason})
        for episode in line["episodes"]
        if (reason := episode["fault"])
    ]
    starts = [episode["began"] for episodes in groups.values() for episode in episodes]
    added = {
        "number": number,
        "began": min([line["time"], *starts]),
        "closed": last,
        "names": {line["policy"]: line["name"]},
        "actions": faults,
        "statuses": [],
        "gaps": [],
        "residual": {name: size for name, size in line["residual"].items() if name != "correction"},
    }
    return line | groups | added
