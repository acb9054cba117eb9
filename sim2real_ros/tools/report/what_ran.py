"""Answers what ran at a given time, from the runs' digests."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sim2real_ros.config.loaded import load_deployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.recording import parameter_values
from sim2real_ros.recording.actions import wall_time
from sim2real_ros.recording.bag_reader import BagFile
from sim2real_ros.recording.run_folder import BAG_PATTERN, DEPLOYMENT_FILE, SETUP_DIR
from sim2real_ros.tools.report.clock_time import ClockTime
from sim2real_ros.tools.report.digest_lines import RecordedEpisode
from sim2real_ros.tools.report.history import action_json, incident_json
from sim2real_ros.tools.report.problems import format_time
from sim2real_ros.tools.report.runs import Run

Json = dict[str, Any]

# The keys of `limits` that are parameters of the guard.
_LIMIT_KEYS = ("velocity", "effort", "tool_speed", "force", "tilt")
# This many actions are shown before the time, and as many after it.
_NEARBY_ACTIONS = 3
_SHOWN_RUNS = 10


def find_what_ran(runs: list[Run], when: ClockTime) -> Json:
    """Return the object of `report --at --json`, with a match for each run that covers the time."""
    recorded = [run for run in runs if run.lines]
    found = [(time, run) for run in recorded for time in when.instants(*_span(run))]
    found.sort(key=lambda pair: pair[0])
    return {
        "ambiguous": len({time for time, _ in found}) > 1,
        "matches": [_describe_moment(run, max(time, _span(run)[0])) for time, run in found],
        "recorded": [_describe_span(run) for run in recorded],
    }


def _span(run: Run) -> tuple[float, float]:
    return run.lines[0].began, run.lines[-1].time


def _describe_span(run: Run) -> Json:
    began, ended = map(format_time, _span(run))
    return {"run": str(run.folder), "simulated": run.simulated, "began": began, "ended": ended}


def _describe_moment(run: Run, time: float) -> Json:
    episode = next((x for x in run.episodes if x.began <= time <= x.time), None)
    dated = [incident for incident in run.incidents if incident.time is not None]
    incident = min(dated, key=lambda x: abs((x.time or 0) - time), default=None)
    earlier = [action for action in run.actions if action.time <= 1e9 * time]
    nearby = earlier[-_NEARBY_ACTIONS:] + run.actions[len(earlier) :][:_NEARBY_ACTIONS]
    changes = _changed_parameters(run, time)
    parameters = _deployed_parameters(run) | {name: x["value"] for name, x in changes.items()}
    has_changes = run.lines[0].format > 1
    return {
        "time": format_time(time),
        "run": str(run.folder),
        "unit": run.unit,
        "simulated": run.simulated,
        **_describe_status(run, time, episode),
        "parameters": parameters if has_changes else None,
        "changed_parameters": changes if has_changes else None,
        "episode": episode and _describe_episode(run, episode),
        "nearest_incident": incident and incident_json(incident),
        "bag": _find_bag(run, time),
        "timeline": list(map(action_json, nearby)),
        "incomplete": run.problems,
    }


def _describe_status(run: Run, time: float, episode: RecordedEpisode | None) -> Json:
    """Return the guard's state, the policy and the residuals. Each is None if it is not known."""
    state = policy = versions = None
    statuses = run.statuses
    if not any(line.began <= time <= line.time for line in run.lines):
        statuses = []  # The line of that time is lost.
    elif episode:
        policy, versions = episode.policy, episode.versions
    for status in statuses:
        if status.time <= time:
            state = status.state
            if status.policy:
                policy, versions = status.policy, status.versions
    if statuses and episode and episode.kind == "attempt" and not episode.fault:
        versions = episode.versions  # A candidate on trial acts in place of the live weights.
    faults = [x for x in run.actions if x.kind == "fault" and x.time <= 1e9 * (time + 0.01)]
    return {
        "state": state,
        "fault": faults[-1].text if faults and state == "fault" else None,
        "policy": policy and {"name": run.policy_name(policy), "fingerprint": policy},
        "residual": versions and {"task": versions[0], "tracking": versions[1]},
    }


def _describe_episode(run: Run, episode: RecordedEpisode) -> Json:
    when = {"began": format_time(episode.began), "ended": format_time(episode.time)}
    result = episode.model_dump(include={"kind", "success", "seconds", "fault", "versions"})
    return {"number": run.episodes.index(episode) + 1} | when | result


def _deployed_parameters(run: Run) -> Json:
    """Return each parameter's value in the run's deployment; none if that does not load here."""
    try:
        loaded = load_deployment(run.folder / SETUP_DIR / DEPLOYMENT_FILE)
    except InputError:
        return {}
    settings = parameter_values.setting_parameters(parameter_values.deployed_settings(loaded))
    keys = [key for key in _LIMIT_KEYS if key != "tilt" or loaded.limits.floating]
    return parameter_values.limit_parameters(loaded.limits, keys) | settings


def _changed_parameters(run: Run, time: float) -> Json:
    """Return the parameters that differed from the deployment at a time, by name."""
    changes: Json = {}
    for action in run.actions:
        if action.time <= 1e9 * time and action.details.keys() >= {"name", "old", "new"}:
            name, old, new = (action.details[key] for key in ("name", "old", "new"))
            change = changes.setdefault(str(name), {"deployed": old})
            change |= {"value": new, "since": wall_time(action.time)}
    return {name: x for name, x in changes.items() if x["value"] != x["deployed"]}


def _find_bag(run: Run, time: float) -> str | None:
    """Return the bag that holds a time. None if the quota has removed it."""
    for path in sorted(run.folder.glob(f"{BAG_PATTERN}/*.mcap"), reverse=True):
        with suppress(InputError):
            first = next(BagFile(path).messages(), None)
            if first and first.time / 1e9 <= time + 0.001:
                return str(path.parent)
    return None


def describe_answer(answer: Json, asked: str) -> Iterator[str]:
    """Put the result of `find_what_ran` into lines of text. `asked` is the time as it was given."""
    matches = answer["matches"]
    if not matches:
        yield f"These runs recorded nothing at {asked}. The last ones cover:"
        for span in answer["recorded"][-_SHOWN_RUNS:]:
            yield f"  {span['began']} to {span['ended']}  {span['run']} ({_robot(span)})"
    if answer["ambiguous"]:
        yield f"{asked} is ambiguous. Give the date and zone of one of these:"
    for match in matches:
        yield f"At {match['time']}:"
        for label, text in _describe_match(match):
            yield f"  {label:<11}{text}"


def _robot(run: Json) -> str:
    return "simulated" if run["simulated"] else "real"


def _describe_match(match: Json) -> Iterator[tuple[str, str]]:
    policy, residual, incident = match["policy"], match["residual"], match["nearest_incident"]
    yield "run", f"{match['run']} ({_robot(match)}, unit {match['unit']})"
    yield "guard", match["fault"] or match["state"] or "not recorded"
    yield "policy", "{name} ({fingerprint})".format(**policy) if policy else "not recorded"
    if residual:
        versions = [f"{layer} version {number}" for layer, number in residual.items() if number]
        yield "residual", ", ".join(versions) or "none"
    yield "limits", _describe_limits(match["parameters"] or {})
    yield from (("parameter", text) for text in _describe_parameters(match))
    yield "episode", _describe_outcome(match["episode"]) if match["episode"] else "none"
    yield "incident", "{cause} at {time}: {folder}".format(**incident) if incident else "none"
    yield "bag", match["bag"] or "none is kept"
    yield from (("timeline", f"{x['time']}  {x['text']}") for x in match["timeline"])
    yield from (("incomplete", problem) for problem in match["incomplete"])


def _describe_limits(parameters: Json) -> str:
    prefix = parameter_values.LIMITS_PREFIX
    limits = [
        f"{name.removeprefix(prefix)} {parameter_values.describe_values(None, value)[1]}"
        for name, value in parameters.items()
        if name.startswith(prefix) and value is not None
    ]
    return ", ".join(limits) or "not recorded"


def _describe_parameters(match: Json) -> Iterator[str]:
    changes = match["changed_parameters"]
    if changes is None:
        yield "changes were not recorded"
    elif not changes:
        yield "all as in the deployment"
    for name, change in (changes or {}).items():
        deployed, value = parameter_values.describe_values(change["deployed"], change["value"])
        yield f"{name} is {value} since {change['since']}; the deployment has {deployed}"


def _describe_outcome(episode: Json) -> str:
    outcome = "succeeded" if episode["success"] else "failed"
    fault = f" with {episode['fault']}" if episode["fault"] else ""
    return f"number {episode['number']}, {episode['began']} to {episode['ended']}, {outcome}{fault}"
