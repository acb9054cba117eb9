"""Credits each episode of a run in which policies were swapped to the policy that ran it."""

import bisect
import itertools
from typing import NamedTuple

from sim2real_ros.recording.actions import Action
from sim2real_ros.tools.report.digest_lines import RecordedEpisode, RunStatus

# The words of the policy's log for a rollback that nobody asked for.
_AUTOMATIC_ROLLBACK = "was rolled back"
# The time of that message differs by less than this from that of the change of policy.
_MESSAGE_SECONDS = 0.5
# A fault this soon after a rollback is the doing of the policy that was rolled back.
_AFTERMATH_SECONDS = 2.0


class _PolicyChange(NamedTuple):
    """The last status of one policy, the first of the next, and whether the former had failed."""

    before: RunStatus
    after: RunStatus
    rolled_back: bool


def credit_episodes(
    episodes: list[RecordedEpisode], statuses: list[RunStatus], actions: list[Action]
) -> list[RecordedEpisode]:
    """Return the episodes, with those in which the live policy changed divided or marked."""
    changes = _policy_changes(statuses, actions)
    times = [change.after.time for change in changes]
    credited = []
    for episode in episodes:
        ended = bisect.bisect_left(times, episode.time)
        during = changes[bisect.bisect_right(times, episode.began) : ended]
        if not during:
            # The digest names the policy that was live a moment after the end.
            live = changes[ended].before.policy if ended < len(changes) else episode.policy
            credited.append(episode.model_copy(update={"policy": live}))
        elif episode.kind == "drive":
            credited += _divide_drive(episode, during)
        else:
            credited.append(_credit_whole(episode, during))
    return credited


def _policy_changes(statuses: list[RunStatus], actions: list[Action]) -> list[_PolicyChange]:
    rollbacks = [
        action.time / 1e9
        for action in actions
        if action.kind == "policy" and _AUTOMATIC_ROLLBACK in action.text
    ]
    changes = []
    for before, after in itertools.pairwise(status for status in statuses if status.policy):
        if before.policy != after.policy:
            changes.append(_PolicyChange(before, after, rolled_back=False))
    for time in rollbacks if changes else []:
        nearest = min(changes, key=lambda change: abs(change.after.time - time))
        if abs(nearest.after.time - time) < _MESSAGE_SECONDS:
            changes[changes.index(nearest)] = nearest._replace(rolled_back=True)
    return changes


def _credit_whole(episode: RecordedEpisode, changes: list[_PolicyChange]) -> RecordedEpisode:
    """Give an attempt or goal to the policy that ended it, but a failure to one rolled back."""
    failed = [change.before.policy for change in changes if change.rolled_back]
    policy = failed[-1] if failed and not episode.success else changes[-1].after.policy
    return episode.model_copy(update={"policy": policy, "mixed": True})


def _divide_drive(drive: RecordedEpisode, changes: list[_PolicyChange]) -> list[RecordedEpisode]:
    """Make an episode of each policy's part of a drive. A part that was rolled back has failed."""
    parts = []
    began = drive.began
    for before, after, rolled_back in changes:
        outcome = {"success": not rolled_back, "fault": None}
        parts.append(_part(drive, began, after.time, before).model_copy(update=outcome))
        began = after.time
    last = changes[-1]
    if drive.fault and last.rolled_back and drive.time - began < _AFTERMATH_SECONDS:
        return [*parts[:-1], _part(drive, parts[-1].began, drive.time, last.before)]
    return [*parts, _part(drive, began, drive.time, last.after)]


def _part(drive: RecordedEpisode, began: float, ended: float, live: RunStatus) -> RecordedEpisode:
    span = {"began": began, "time": ended, "seconds": round(ended - began, 3)}
    return drive.model_copy(update=span | {"policy": live.policy, "versions": live.versions})
