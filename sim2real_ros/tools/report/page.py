"""Lays out the report's JSON object as one HTML page."""

from collections.abc import Iterator
from typing import Any

from sim2real_ros.tools.report import plots
from sim2real_ros.tools.report.markup import Markup, bar, document, image, note, table, tag
from sim2real_ros.tools.report.measures import MEASURES, available_measures, format_measure
from sim2real_ros.tools.report.runs import Run
from sim2real_ros.tools.report.summary import FLEET_GROUPINGS, PERCENTILES, day_of

# The object of `report --json`, or a part of it.
Json = dict[str, Any]

_LATENCY_LABELS = {
    "round_trip": "a command, to its effect in the joint states",
    "reaction": "a joint state, to the guard's command",
    "tick_gap": "between two ticks",
    "joint_state_gap": "between two joint states",
}
# Each kind of correction: its label, the factor from SI units, and the unit shown.
_CORRECTIONS = {
    "correction": ("shift of the goal", 1000, "mm"),
    "residual_action": ("added to the action", 1, ""),
    "residual_torque": ("added torque", 1, "N m"),
}
_SIDE_LABELS = {"real": "the runs", "nominal": "nominal simulator", "site": "simulator at --site"}
_RANGE_LABELS = {"trace": "the training trace", "nominal": "the nominal simulator"}
# A longer table of the fleet starts collapsed.
_MAX_EXPANDED_ROWS = 16


def render_page(result: Json, runs: list[Run]) -> str:
    """Return the page's HTML."""
    sections = [*_results_section(result, runs), *_latency_section(result)]
    sections += [*_residual_section(result), *_gap_section(result, runs), *_fleet_section(result)]
    return document("sim2real report", sections)


def describe_outlier(group: Json) -> str:
    """Name a group that fails more than the rest of the fleet, with its counts."""
    names = (f"{key} {group[key] or '(none)'}" for key in ("unit", "site", "day") if key in group)
    return (
        f"{', '.join(names)}: {group['failures']} of {group['episodes']} failed, "
        f"against {group['others_rate']:.1%} of the others"
    )


def _results_section(result: Json, runs: list[Run]) -> Iterator[Markup]:
    days = sorted({day_of(line.time) for run in runs for line in run.lines}) or ["no day"]
    span = " to ".join(dict.fromkeys([days[0], days[-1]]))
    yield note(f"Runs: {result['runs']}. Days, in UTC: {span}.")
    if count := result["simulated_runs"]:
        yield tag(
            "p", f"Runs of a simulated robot: {count} of {result['runs']}.", css_class="alert"
        )
    for group in result["fleet"]["outliers"]:
        yield tag("p", f"Stands out: {describe_outlier(group)}.", css_class="alert")
    yield from map(note, result["warnings"])
    yield tag("h2", "Results")
    yield _results_table({"all episodes": result})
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


def _latency_section(result: Json) -> Iterator[Markup]:
    yield tag("h2", "Latency")
    rows = [
        [label, *(f"{1000 * seconds:.1f}" for seconds in result["latency_s"][name].values())]
        for name, label in _LATENCY_LABELS.items()
        if name in result["latency_s"]
    ]
    yield table(["ms", *PERCENTILES], rows)


def _residual_section(result: Json) -> Iterator[Markup]:
    yield tag("h2", "The residual")
    sizes = result["residual"]["size"]
    rows = [
        [label, *(f"{factor * value:.3g} {unit}" for value in sizes[name].values())]
        for name, (label, factor, unit) in _CORRECTIONS.items()
        if name in sizes
    ]
    yield table(["size", "mean", "max"], rows)
    if curve := result["residual"]["curve"]:
        yield image(plots.learning_curve(curve), "The learning curve")


def _gap_section(result: Json, runs: list[Run]) -> Iterator[Markup]:
    yield tag("h2", "The gap")
    if ends := result["end_point"]:
        yield tag("h3", "End points, by ISO 9283")
        offset = ", ".join(f"{1000 * value:.2f}" for value in ends["bias_xyz_m"])
        bias, spread = (f"{1000 * ends[key]:.2f} mm" for key in ("bias_m", "spread_m"))
        headings = ["points", "bias (accuracy)", "along x, y, z", "spread (repeatability)"]
        yield table(headings, [[ends["points"], bias, f"{offset} mm", spread]])
        yield image(plots.end_points(runs), "Where the tool ended, around its goal")
    if picture := plots.correlations(result):
        yield tag("h3", "Sim-to-real correlation over the policies")
        rows = [
            [_SIDE_LABELS[side], *("-" if r is None else f"{r:.2f}" for r in by_measure.values())]
            for side, by_measure in result["correlation"].items()
        ]
        yield table(["Pearson's r", *(measure.heading for measure in MEASURES.values())], rows)
        yield image(picture, "Simulated against real results")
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
    return tag("div", note(title), content) if expanded else _collapsed(title, content)


def _fleet_section(result: Json) -> Iterator[Markup]:
    fleet = result["fleet"]
    groupings = [keys for keys in FLEET_GROUPINGS if len(fleet["_".join(keys)]) > 1]
    if groupings:
        yield tag("h2", "The fleet")
        yield note("The bars are exact 95% intervals of the failure rate, from 0 to 100%.")
    for keys in groupings:
        rows = []
        for group in fleet["_".join(keys)]:
            failed = f"{group['failures']} of {group['episodes']}"
            rows.append([*map(group.get, keys), failed, _interval(group), bar(*group["ci95"])])
        title = f"Failures by {' and '.join(keys)}"
        content = table([*keys, "failed", "interval", ""], rows)
        expanded = len(rows) <= _MAX_EXPANDED_ROWS
        yield tag("div", tag("h3", title), content) if expanded else _collapsed(title, content)


def _collapsed(title: str, content: Markup) -> Markup:
    return tag("details", tag("summary", title), content)
