"""Finds what a recording lacks, so that one which has lost data never looks clean."""

import itertools
from collections.abc import Iterator
from pathlib import Path

from sim2real_ros.core.errors import InputError
from sim2real_ros.recording.actions import wall_time
from sim2real_ros.recording.bag_reader import BagFile
from sim2real_ros.recording.bag_writer import is_being_written
from sim2real_ros.recording.losses import read_losses
from sim2real_ros.recording.run_folder import BAG_PATTERN
from sim2real_ros.tools.report.digest_lines import DigestLine

_LOST_PARTS = {
    "bag": "messages were not recorded",
    "incident": "an incident was not written whole",
    "digest": "lines of its digest were lost",
    "setup": "its set-up was not copied",
}


def format_time(unix_time: float) -> str:
    """Return a time (s since 1970) in ISO 8601, in this computer's time zone."""
    return wall_time(round(1e3 * unix_time) * 10**6)


def digest_problems(folder: Path, lines: list[DigestLine]) -> Iterator[str]:
    """Describe the stretches of a run that its digest does not cover."""
    if not lines:
        yield "nothing was recorded, so what the robot did is unknown"
        return
    if lines[0].number:
        yield f"its digest lacks everything before {format_time(lines[0].began)}"
    for line, following in itertools.pairwise(lines):
        if following.number > line.number + 1:
            yield f"its digest lacks the time {_span(line.time, following.began)}"
    if gaps := [gap for line in lines for gap in line.gaps]:
        nodes = " and the ".join(sorted({gap.node for gap in gaps}))
        span = _span(gaps[0].began, gaps[-1].time)
        yield f"the journal of the {nodes} has gaps: {len(gaps)} {span}"
    if not lines[-1].closed:
        being_written = any(map(is_being_written, folder.glob(f"{BAG_PATTERN}/*.mcap")))
        state = "is still being recorded" if being_written else "was cut short"
        yield f"it {state}, and nothing after {format_time(lines[-1].time)} is counted"


def file_problems(folder: Path) -> Iterator[str]:
    """Describe the losses that the recorder noted in a run or incident, and its broken bags."""
    try:
        for loss in read_losses(folder):
            yield f"{_LOST_PARTS[loss.what]} {_span(loss.start, loss.end)}, as {loss.cause}"
    except InputError:
        yield "its list of lost data is damaged"
    for bag in sorted(folder.glob(BAG_PATTERN)):
        if problem := _bag_problem(bag):
            yield f"{bag.name} {problem}"


def _bag_problem(bag: Path) -> str | None:
    try:
        files = [BagFile(path) for path in bag.glob("*.mcap")]
    except InputError:
        return "cannot be read"
    unfinished = [file.path for file in files if not file.finished]
    if any(map(is_being_written, unfinished)):
        return None
    if not any(file.path.stat().st_size for file in files):
        return "is empty"
    # `replay --repair` keeps the original of a bag that it has finished.
    return "was cut short" if unfinished or any(bag.glob("*.cut")) else None


def _span(began: float, ended: float) -> str:
    if began == ended:
        return f"at {format_time(began)}"
    return f"from {format_time(began)} to {format_time(ended)}"
