"""The policy's and the guard's findings as one result."""

import bisect
from typing import Any

from sim2real_ros.errors import InputError
from sim2real_ros.replay.findings import Entry, Findings
from sim2real_ros.replay.recording import Recording


def verdict(recording: Recording, policy: Findings, guard: Findings) -> dict[str, Any]:
    """The JSON object of `replay`. Its times are in seconds from the recording's beginning."""
    if not policy.replayed:
        raise InputError(
            f"{recording.files[0].path}: holds no tick that can be replayed. It is empty or cut "
            "short: copy it again, or give the whole run folder."
        )

    def seconds(time: int) -> float:
        return round((time - policy.began) / 1e9, 3)

    nodes = {"policy": policy, "guard": guard}
    first: dict[str, Any] | None = None
    diverged = [(*each.divergence, name) for name, each in nodes.items() if each.divergence]
    for time, signal, name in diverged:
        # The policy's is at its tick; the guard's comes after one.
        place = max(bisect.bisect(policy.tick_times, time) - 1, 0)
        tick = policy.tick_numbers[place]
        # The guard hears a changed message too, but the tick says more of what came of it.
        if first is None or tick < first["tick"] - 1:
            first = {"tick": tick, "signal": signal, "node": name, "time_s": seconds(time)}
    gaps = [(name, gap) for name, each in nodes.items() for gap in each.gaps]
    entries = [*policy.entries, *guard.entries, *guard.faults]
    entries += [Entry(gap.start, f"gap in the {name}'s record: {gap.cause}") for name, gap in gaps]
    entries += [Entry(gap.end, f"the {name} is replayed again") for name, gap in gaps if gap.end]
    if policy.resumed_at:
        entries.append(Entry(policy.resumed_at, "the replay begins, at a snapshot"))
    fault = guard.faults[-1] if guard.faults else None
    return {
        "ticks": policy.replayed,
        "identical": first is None,
        "first_divergence": first,
        "commands": guard.replayed,
        "skipped_ticks": policy.skipped,
        "max_error": max(policy.max_error, guard.max_error),
        "seconds": seconds(policy.ended),
        "gaps": [
            {"node": name, "from_s": seconds(gap.start), "to_s": gap.end and seconds(gap.end)}
            for name, gap in gaps
        ],
        "fault": fault
        and {"reason": fault.fault, "time_s": seconds(fault.time), "cause": fault.text},
        "timeline": [{"time_s": seconds(e.time), "event": e.text} for e in sorted(entries)],
    }
