"""Lays out the report's JSON object as one HTML page."""

import math
from collections.abc import Iterator
from typing import Any

from sim2real_ros.tools.report import plots
from sim2real_ros.tools.report.markup import (
    Markup,
    alert,
    bar,
    collapsed,
    document,
    image,
    note,
    table,
    tag,
)
from sim2real_ros.tools.report.measures import MEASURES, available_measures, format_measure
from sim2real_ros.tools.report.parts import ReportPart
from sim2real_ros.tools.report.runs import Run
from sim2real_ros.tools.report.summary import FLEET_GROUPINGS, PERCENTILES, day_of

# The object of `report --json`, or a part of it.
Json = dict[str, Any]

_LATENCY_LABELS = {
    "round_trip": "a command, to its effect in the joint states",
    "reaction": "a joint state, to its setpoint",
    "tick_gap": "between two ticks",
    "joint_state_gap": "between two joint states",
}
# Each kind of correction: its label, the factor from SI units, and the unit shown.
_CORRECTIONS = {
    "correction": ("shift of the goal", 1000, "mm"),
    "goal_turn": ("turn of the goal", math.degrees(1), "degrees"),
    "residual_action": ("added to the action, as a vector's length", 1, "of the bounds"),
    "residual_torque": ("added torque, as a vector's length", 1, "N m"),
    "residual_force": ("added force, as a vector's length", 1, "N"),
}
_SIDE_LABELS = {"real": "the runs", "nominal": "nominal simulator", "site": "simulator at --site"}
_RANGE_LABELS = {"trace": "the training trace", "nominal": "the nominal simulator"}
# A longer table of the fleet, the incidents or the timeline starts collapsed.
_MAX_EXPANDED_ROWS = 16
_MAX_HISTORY_ROWS = 5000


def render_page(parts: list[ReportPart], warnings: list[str]) -> str:
    """Return the page's HTML."""
    sections = list(map(alert, warnings[:_MAX_EXPANDED_ROWS]))
    if others := warnings[_MAX_EXPANDED_ROWS:]:
        sections.append(collapsed(f"{len(others)} more warnings", tag("div", *map(alert, others))))
    if len(parts) > 1:
        sections.append(note("The real runs come first. No figure mixes them with the simulated."))
    for part in parts:
        for title, content in _sections(part):
            if content:
                sections += [tag("h2", f"{title}: {part.label}"), *content]
    return document("sim2real report", sections)


def _sections(part: ReportPart) -> Iterator[tuple[str, list[Markup]]]:
    result, runs = part.figures, part.runs
    yield "Results", list(_results_section(result, runs))
    yield "Incidents", list(_incidents_section(result))
    yield "Timeline", list(_timeline_section(result, runs))
    yield "Latency", list(_latency_section(result))
    yield "The residual", list(_residual_section(result))
    yield "The gap to the simulator", list(_gap_section(result, runs))
    yield "The fleet", list(_fleet_section(result))


def describe_outlier(group: Json) -> str:
    """Name a group that fails more than the rest of the fleet, with its counts."""
    names = (f"{key} {group[key] or '(none)'}" for key in ("unit", "site", "day") if key in group)
    return (
        f"{', '.join(names)}: {group['failures']} of {group['episodes']} failed, "
        f"against {group['others_rate']:.1%} of the others"
    )


def results_by_policy(result: Json) -> dict[str, Json]:
    """Return the summary of all episodes and, if there are several policies, each one's."""
    rows = {"all episodes": result}
    for policy in result["policies"] if len(result["policies"]) > 1 else []:
        # Policies of one name may differ in their control settings.
        same_name = sum(label.startswith(policy["name"] + " (") for label in rows)
        repeated = policy["name"] in rows
        rows[f"{policy['name']} ({same_name + 2})" if repeated else policy["name"]] = policy["real"]
    return rows


def _results_section(result: Json, runs: list[Run]) -> Iterator[Markup]:
    days = sorted({day_of(line.time) for run in runs for line in run.lines}) or ["no day"]
    span = " to ".join(dict.fromkeys([days[0], days[-1]]))
    yield note(f"Runs: {result['runs']}. Days, in UTC: {span}.")
    if result["incomplete"]:
        count = sum(bool(run.problems) for run in runs)
        yield alert(f"Incomplete recordings: {count}. These figures may lack failures.")
    for group in result["fleet"]["outliers"]:
        yield alert(f"Stands out: {describe_outlier(group)}.")
    yield _results_table(results_by_policy(result))
    yield image(plots.cycle_times(runs), "How long the successes took")
    yield tag("h3", "Faults")
    yield table(["cause", "count"], sorted(result["faults"].items(), key=lambda row: -row[1]))
    yield tag("h3", "Clamps")
    yield table(["limit", "commands that it changed"], sorted(result["clamps"].items()))


def _results_table(summaries: dict[str, Json]) -> Markup:
    measures = [name for name in available_measures(summaries.values()) if name != "success"]
    rows = []
    for label, summary in summaries.items():
        cells = [label, f"{summary['successes']} of {summary['episodes']}", _interval(summary)]
        rows.append(cells + [format_measure(summary, name) for name in measures])
    headings = [MEASURES[name].heading for name in measures]
    return table(["", "success", "exact 95% interval", *headings], rows)


def _interval(counts: Json) -> str:
    return "{:.2%} to {:.2%}".format(*counts["ci95"])


def _incidents_section(result: Json) -> Iterator[Markup]:
    rows = [
        [
            _time_cell(incident["time"]),
            incident["unit"],
            incident["cause"],
            incident["text"],
            f"{incident['folder']} ({incident['problem'] or 'complete'})",
        ]
        for incident in result["incidents"]
    ]
    yield from _history_table(["time", "unit", "cause", "what happened", "folder"], rows)


def _timeline_section(result: Json, runs: list[Run]) -> Iterator[Markup]:
    if count := sum(line.format == 1 for run in runs for line in run.lines[:1]):
        yield alert(
            f"Runs whose digest is of format 1: {count}. Only their faults are listed, and the "
            "goal's shift is left out. 'sim2real replay' shows all that their bags hold."
        )
    rows = [[_time_cell(x["time"]), x["unit"], x["kind"], x["text"]] for x in result["timeline"]]
    yield from _history_table(["time", "unit", "kind", "what happened"], rows)


def _time_cell(time: str | None) -> Markup:
    return tag("time", time or "unknown")


def _history_table(headings: list[str], rows: list[list[Any]]) -> Iterator[Markup]:
    if rows:
        yield note("Each time ends with its zone's offset from UTC.")
    if len(rows) > _MAX_HISTORY_ROWS:
        yield note(f"These are the last {_MAX_HISTORY_ROWS}. The JSON has all {len(rows)}.")
    if earlier := rows[-_MAX_HISTORY_ROWS:-_MAX_EXPANDED_ROWS]:
        yield collapsed(f"{len(earlier)} earlier", table(headings, earlier))
    yield table(headings, rows[-_MAX_EXPANDED_ROWS:])


def _latency_section(result: Json) -> Iterator[Markup]:
    rows = [
        [label, *(f"{1000 * seconds:.1f}" for seconds in result["latency_s"][name].values())]
        for name, label in _LATENCY_LABELS.items()
        if name in result["latency_s"]
    ]
    yield table(["ms", *PERCENTILES], rows)


def _residual_section(result: Json) -> Iterator[Markup]:
    sizes = result["residual"]["size"]
    rows = [
        [label, *(f"{factor * value:.3g} {unit}" for value in sizes[name].values())]
        for name, (label, factor, unit) in _CORRECTIONS.items()
        if name in sizes
    ]
    yield table(["size, while it acted", "mean", "max"], rows)
    if curve := result["residual"]["curve"]:
        yield image(plots.learning_curve(curve), "The learning curve")


def _gap_section(result: Json, runs: list[Run]) -> Iterator[Markup]:
    if ends := result["end_point"]:
        yield tag("h3", "End points, by ISO 9283")
        offset = ", ".join(f"{1000 * value:.2f}" for value in ends["bias_xyz_m"])
        bias, spread = (f"{1000 * ends[key]:.2f} mm" for key in ("bias_m", "spread_m"))
        headings = ["points", "bias (accuracy)", "along x, y, z", "spread (repeatability)"]
        yield table(headings, [[ends["points"], bias, f"{offset} mm", spread]])
        yield image(plots.end_points(runs), "Where the tool ended, around its goal")
    if picture := plots.correlations(result):
        yield tag("h3", "Correlation of the simulator with these runs, over the policies")
        rows = [
            [_SIDE_LABELS[side], *("-" if r is None else f"{r:.2f}" for r in by_measure.values())]
            for side, by_measure in result["correlation"].items()
        ]
        yield table(["Pearson's r", *(measure.heading for measure in MEASURES.values())], rows)
        yield image(picture, "The simulator's results against the runs'")
    for index, policy in enumerate(result["policies"]):
        yield tag("h3", f"Policy: {policy['name']}")
        yield _results_table({label: policy[s] for s, label in _SIDE_LABELS.items() if s in policy})
        if policy["residual"] and "nominal" in policy:
            yield note("The simulator runs the policy without its residual.")
        if "observations" in policy:
            yield _observations_table(policy["observations"], expanded=index == 0)


def _observations_table(observations: Json, expanded: bool) -> Markup:
    source = _RANGE_LABELS[observations["range_from"]]
    title = f"Observations outside their range in {source}, over {observations['ticks']} ticks"
    rows = [
        [
            *(term["term"], f"{term['outside']:.1%}", bar(0, term["outside"]), term["index"]),
            *("{:.3g} to {:.3g}".format(*term[key]) for key in ("known", "seen")),
        ]
        for term in observations["terms"]
    ]
    content = table(["term", "outside", "", "worst index", "its range", "in the runs"], rows)
    return tag("div", note(title), content) if expanded else collapsed(title, content)


def _fleet_section(result: Json) -> Iterator[Markup]:
    fleet = result["fleet"]
    groupings = [keys for keys in FLEET_GROUPINGS if len(fleet["_".join(keys)]) > 1]
    if groupings:
        yield note("The bars are exact 95% intervals of the failure rate, from 0 to 100%.")
    for keys in groupings:
        rows = []
        for group in fleet["_".join(keys)]:
            failed = f"{group['failures']} of {group['episodes']}"
            rows.append([*map(group.get, keys), failed, _interval(group), bar(*group["ci95"])])
        title = f"Failures by {' and '.join(keys)}"
        content = table([*keys, "failed", "interval", ""], rows)
        expanded = len(rows) <= _MAX_EXPANDED_ROWS
        yield tag("div", tag("h3", title), content) if expanded else collapsed(title, content)
