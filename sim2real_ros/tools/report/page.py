"""The report as one page."""

from collections.abc import Iterator
from typing import Any

from sim2real_ros.tools.report import plots
from sim2real_ros.tools.report.gap import MEASURES, get_measure
from sim2real_ros.tools.report.markup import Markup, bar, document, image, note, table, tag
from sim2real_ros.tools.report.runs import Run
from sim2real_ros.tools.report.summary import FLEET_GROUPINGS, PERCENTILES, day_of, describe_group

Result = dict[str, Any]
_LATENCIES = {
    "round_trip": "a command, to its effect in the joint states",
    "reaction": "a joint state, to the guard's command",
    "tick_gap": "between two ticks",
    "joint_state_gap": "between two joint states",
}
_SIZES = {
    "correction": ("shift of the goal", 1000, "mm"),
    "residual_action": ("added to the action", 1, ""),
    "residual_torque": ("added torque", 1, "N m"),
}
_FORMS = {
    "success": ("success", 100, "{:.1f}%"),
    "mean_cycle_s": ("mean cycle", 1, "{:.2f} s"),
    "median_error_m": ("median error", 1000, "{:.1f} mm"),
    "velocity_rmse": ("velocity RMSE", 1, "{:.3f} m/s"),
}
_SIDES = {"real": "the runs", "nominal": "nominal simulator", "site": "simulator at --site"}
_UNFOLDED_ROWS = 16


def render_page(result: Result, runs: list[Run]) -> str:
    sections = (_headline, _timing, _residual, _gap, _fleet)
    return document("sim2real report", [x for section in sections for x in section(result, runs)])


def describe_outlier(group: Result) -> str:
    return (
        f"{describe_group(group)}: {group['failures']} of {group['episodes']} failed, "
        f"against {group['others_rate']:.1%} of the others"
    )


def _headline(result: Result, runs: list[Run]) -> Iterator[Markup]:
    days = sorted({day_of(line.time) for run in runs for line in run.lines}) or ["no day"]
    span = " to ".join(dict.fromkeys([days[0], days[-1]]))
    yield note(f"Runs: {result['runs']}. Days, in UTC: {span}.")
    if count := result["simulated_runs"]:
        yield tag("p", f"Runs of a simulated robot: {count} of {result['runs']}.", kind="alert")
    for group in result["fleet"]["outliers"]:
        yield tag("p", f"Stands out: {describe_outlier(group)}.", kind="alert")
    yield from map(note, result["warnings"])
    yield tag("h2", "Results")
    yield _results({"all episodes": result})
    yield image(plots.cycles(runs), "How long the successes took")
    yield tag("h3", "Faults")
    yield table(["cause", "count"], sorted(result["faults"].items(), key=lambda row: -row[1]))
    yield tag("h3", "Clamps")
    yield table(["limit", "commands that it changed"], sorted(result["clamps"].items()))


def _results(summaries: dict[str, Result]) -> Markup:
    known = [x for x in summaries.values() if x["episodes"]]
    shown = [name for name in MEASURES[1:] if any(get_measure(x, name) is not None for x in known)]
    rows = []
    for name, own in summaries.items():
        cells = [name, f"{own['successes']} of {own['episodes']}", _interval(own)]
        rows.append(cells + [_figure(own, each) for each in shown])
    return table(["", "success", "exact 95% interval", *(_FORMS[x][0] for x in shown)], rows)


def _interval(counted: Result) -> str:
    return "{:.2%} to {:.2%}".format(*counted["ci95"])


def _figure(summary: Result, name: str) -> str:
    value, (_, unit, form) = get_measure(summary, name), _FORMS[name]
    return "-" if value is None else form.format(value * unit)


def _timing(result: Result, runs: list[Run]) -> Iterator[Markup]:
    yield tag("h2", "Latency")
    rows = [
        [words, *(f"{1000 * seconds:.1f}" for seconds in result["latency_s"][name].values())]
        for name, words in _LATENCIES.items()
        if name in result["latency_s"]
    ]
    yield table(["ms", *PERCENTILES], rows)


def _residual(result: Result, runs: list[Run]) -> Iterator[Markup]:
    yield tag("h2", "The residual")
    sizes, curve = result["residual"]["size"], result["residual"]["curve"]
    rows = [
        [words, *(f"{scale * value:.3g} {unit}" for value in sizes[name].values())]
        for name, (words, scale, unit) in _SIZES.items()
        if name in sizes
    ]
    yield table(["size", "mean", "max"], rows)
    yield image(plots.learning_curve(curve) if curve else None, "The learning curve")


def _gap(result: Result, runs: list[Run]) -> Iterator[Markup]:
    yield tag("h2", "The gap")
    if ends := result["end_point"]:
        yield tag("h3", "End points, by ISO 9283")
        offset = ", ".join(f"{1000 * each:.2f}" for each in ends["bias_xyz_m"])
        bias, spread = (f"{1000 * ends[key]:.2f} mm" for key in ("bias_m", "spread_m"))
        heads = ["points", "bias (accuracy)", "along x, y, z", "spread (repeatability)"]
        yield table(heads, [[ends["points"], bias, f"{offset} mm", spread]])
        yield image(plots.end_points(runs), "Where the tool ended, around its goal")
    if picture := plots.correlations(result):
        yield tag("h3", "Sim-to-real correlation over the policies")
        rows = [
            [_SIDES[where], *("-" if value is None else f"{value:.2f}" for value in own.values())]
            for where, own in result["correlation"].items()
        ]
        yield table(["Pearson's r", *(_FORMS[name][0] for name in MEASURES)], rows)
        yield image(picture, "Simulated against real results")
    for row in result["policies"]:
        yield tag("h3", f"Policy: {row['name']}")
        yield _results({words: row[side] for side, words in _SIDES.items() if side in row})
        if row["residual"] and "nominal" in row:
            yield note("The simulator runs the policy without its residual.")
        if "observations" in row:
            yield _observations(row["observations"], unfolded=row is result["policies"][0])


def _observations(found: Result, unfolded: bool) -> Markup:
    source = {"trace": "the training trace", "nominal": "the nominal simulator"}[
        found["range_from"]
    ]
    title = f"Observations outside their range in {source}, over {found['ticks']} ticks"
    rows = [
        [
            *(each["term"], f"{each['outside']:.1%}", bar(0, each["outside"]), each["index"]),
            *("{:.3g} to {:.3g}".format(*each[key]) for key in ("known", "seen")),
        ]
        for each in found["terms"]
    ]
    content = table(["term", "outside", "", "worst index", "its range", "in the runs"], rows)
    return tag("div", note(title), content) if unfolded else _folded(title, content)


def _fleet(result: Result, runs: list[Run]) -> Iterator[Markup]:
    kinds = [kind for kind in FLEET_GROUPINGS if len(result["fleet"]["_".join(kind)]) > 1]
    if kinds:
        yield tag("h2", "The fleet")
        yield note("The bars are exact 95% intervals of the failure rate, from 0 to 100%.")
    for kind in kinds:
        groups, title = result["fleet"]["_".join(kind)], f"Failures by {' and '.join(kind)}"
        rows = [
            [
                *map(x.get, kind),
                f"{x['failures']} of {x['episodes']}",
                _interval(x),
                bar(*x["ci95"]),
            ]
            for x in groups
        ]
        content = table([*kind, "failed", "interval", ""], rows)
        long = len(rows) > _UNFOLDED_ROWS
        yield _folded(title, content) if long else tag("div", tag("h3", title), content)


def _folded(title: str, content: Markup) -> Markup:
    return tag("details", tag("summary", title), content)
