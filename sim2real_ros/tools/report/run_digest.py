"""Gets the digest of a run: from its file, or computed from its bags where that tells more."""

from collections.abc import Callable
from pathlib import Path

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.disk import MIB, read_bytes
from sim2real_ros.core.errors import InputError, NewerFormatError
from sim2real_ros.inputs.built_in import WRENCH
from sim2real_ros.recording.digest import DigestWriter
from sim2real_ros.recording.digest_measures import latency_bin
from sim2real_ros.recording.recorded_run import find_recording
from sim2real_ros.recording.run_folder import (
    BAG_PATTERN,
    DEPLOYMENT_FILE,
    DIGEST_FILE,
    INCIDENTS_DIR,
    SETUP_DIR,
)
from sim2real_ros.safety.faults import Reason
from sim2real_ros.tools.report.digest_lines import DigestLine, parse_lines

_MAX_DIGEST_BYTES = 256 * MIB
# With larger bags a digest of format 1 is not computed again, since that takes minutes.
_MAX_RECOMPUTED_BYTES = 128 * MIB
_FIRST_BAG = "bag-000000"


def read_digest(folder: Path, warn: Callable[[str], None]) -> list[DigestLine]:
    """Return the lines of a run or incident. There are none if nothing was recorded."""
    path = folder / DIGEST_FILE
    lines, damaged = parse_lines(_read_texts(path), path)
    if damaged:
        warn(f"{path}: {damaged} damaged lines are left out.")
    if not lines:
        # An incident has no digest, and nor has a run that was killed in its first seconds.
        lines = _compute_from_bags(folder) if _bag_bytes(folder) else []
        return _with_names(lines, _names_in_run(folder))
    if lines[0].format == 1:
        return _recompute(folder, lines) or _without_wrong_figures(folder, lines)
    return lines


def read_stored_lines(run: Path) -> list[DigestLine]:
    """Return the readable lines of a run's digest file, and compute nothing from its bags."""
    return parse_lines(_read_texts(run / DIGEST_FILE), run / DIGEST_FILE)[0]


def _read_texts(path: Path) -> list[bytes]:
    return read_bytes(path, _MAX_DIGEST_BYTES).splitlines() if path.exists() else []


def _names_in_run(incident: Path) -> dict[str, str]:
    """Return the names of the bundles in the run that holds an incident, if one does."""
    path = incident.parent.parent / DIGEST_FILE
    texts = _read_texts(path) if incident.parent.name == INCIDENTS_DIR else []
    # Each line has all the names so far, and the last may be cut short.
    lines, _ = parse_lines(texts[-2:], path)
    return lines[-1].names if lines else {}


def _with_names(lines: list[DigestLine], names: dict[str, str]) -> list[DigestLine]:
    """Give computed lines the bundles' own names, which the set-up's copies do not keep."""
    return [line.model_copy(update={"names": line.names | names}) for line in lines]


def _bag_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.glob(f"{BAG_PATTERN}/*.mcap"))


def _compute_from_bags(folder: Path) -> list[DigestLine]:
    if (recording := find_recording(folder)) is None:
        return []
    digest = DigestWriter(load_deployment(recording.deployment), recording.manifest.namespace)
    texts = []
    for message in recording.messages(digest.topics):
        digest.add(*message)
        texts.append(digest.take_line(closing=False))
    # Where a recording was cut short, the episode that was under way has no known outcome.
    finished = recording.files[-1].finished
    texts.append(digest.take_line(closing=True) if finished else digest.finish_line(closed=False))
    return parse_lines(filter(None, texts), folder)[0]


def _recompute(folder: Path, stored: list[DigestLine]) -> list[DigestLine] | None:
    """Compute a digest of format 1 again. None unless the bags hold all that it does."""
    if not (folder / _FIRST_BAG).is_dir() or not 0 < _bag_bytes(folder) <= _MAX_RECOMPUTED_BYTES:
        return None
    try:
        lines = _compute_from_bags(folder)
    except NewerFormatError:
        raise
    except InputError:
        return None
    if _count_episodes(lines) < _count_episodes(stored):
        return None
    pinned = [line.model_copy(update={"pins": stored[0].pins}) for line in lines]
    return _with_names(pinned, stored[0].names)


def _count_episodes(lines: list[DigestLine]) -> int:
    return sum(len(line.episodes) + len(line.trials) for line in lines)


def _without_wrong_figures(folder: Path, lines: list[DigestLine]) -> list[DigestLine]:
    """Remove what format 1 got wrong for some deployments, or may have if this one is not known.

    It counted a stated delay as a measured round trip, and added forces (N) to torques (N m). Its
    peak force was 0 with no sensor, and lacked the force that caused a fault.
    """
    try:
        loaded = load_deployment(folder / SETUP_DIR / DEPLOYMENT_FILE)
    except InputError:
        loaded = None
    episodes = [episode for line in lines for episode in line.episodes]
    force_fault = any(episode.fault == Reason.contact_force.name for episode in episodes)
    if not loaded or WRENCH not in loaded.sources or force_fault:
        for episode in episodes:
            episode.measures.pop("peak_force_n", None)
    for line in lines:
        if not loaded or loaded.model.file.sliding_joints & set(loaded.model.joints):
            line.residual.pop("residual_torque", None)
        if not loaded:
            line.latency.pop("round_trip", None)
        elif (stated := loaded.deployment.latency.stated_delay) is not None:
            line.latency.get("round_trip", {}).pop(float(latency_bin(stated)), None)
    return lines
