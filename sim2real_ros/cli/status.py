"""`sim2real status`: show the diagnostics of a running graph."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from typing import Annotated, Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text
from typer import Option

from sim2real_ros.cli import answers, options, terminal
from sim2real_ros.core.errors import printable
from sim2real_ros.ros.graph_status import SILENT_SECONDS, Statuses, current_values
from sim2real_ros.ros.names import NAMESPACE
from sim2real_ros.ros.running_graph import TIMEOUT_SECONDS, GraphError, RunningGraph

# In a pipe no line is folded, so that a path stays whole.
_PIPED_COLUMNS = 10_000
_STATE_STYLES = {"active": "green", "starting": "yellow", "fault": "bold red"}
# The heading and the format of each measure of the robot's performance.
_MEASURE_ROWS = {
    "success": ("success", "{:.0%}"),
    "cycle_s": ("cycle", "{:.2f} s"),
    "peak_force_n": ("peak force", "{:.1f} N"),
}
_SENSOR_KEYS = ("topic", "rate_hz", "age_s", "frames", "frames_lost")
_NEXT_STEPS = {
    "explain": "To see what led to the fault:",
    "test": "To test a fix, once it is in the deployment:",
    "report": "To write a report:",
    "reset": "To clear the fault, once its cause is gone:",
}

# A graph's status, as `--json` prints it.
Status = Mapping[str, Any]
# A row's heading, its text and its style.
Row = tuple[str, str, str]


def status(
    once: Annotated[bool, Option("--once", help="Print it once, as in a pipe.")] = False,
    new_history: Annotated[
        bool, Option("--new-history", help="Let the next episodes define the usual performance.")
    ] = False,
    namespace: options.Namespace = NAMESPACE,
    timeout: options.Timeout = TIMEOUT_SECONDS,
    as_json: options.Json = False,
) -> None:
    """Watch a running graph: state, fault, performance, parameters, policies and timing."""
    if new_history:
        answers.run_request(RunningGraph.new_history, namespace, timeout, as_json)
    with RunningGraph(namespace, timeout) as graph, suppress(KeyboardInterrupt):
        try:
            if as_json:
                terminal.print_json(graph.status())
            elif once or not sys.stdout.isatty():
                print_status(graph.status())
            else:
                with closing(graph.watch()) as statuses:
                    _show_live(statuses)
        except GraphError as error:
            answers.exit_with_answer(False, str(error), as_json)


def print_status(current: Status) -> None:
    """Print a graph's status once."""
    console = Console(highlight=False, width=None if sys.stdout.isatty() else _PIPED_COLUMNS)
    with console.capture() as table:
        console.print(_table(current))
    # Every row is padded to the length of the longest.
    for line in table.get().splitlines():
        print(line.rstrip())
    _print_next_steps(console, current)


def _show_live(statuses: Iterator[Status]) -> None:
    with Live(console=Console(highlight=False), auto_refresh=False) as live:
        printed: Mapping[str, str] = {}
        for current in statuses:
            if _next_commands(current) != printed:
                printed = _next_commands(current)
                _print_next_steps(live.console, current)
            live.update(_table(current), refresh=True)


def _next_commands(current: Status) -> Mapping[str, str]:
    return current["fault"]["next"] if current["fault"] else {}


def _print_next_steps(console: Console, current: Status) -> None:
    """Print them outside the table, where no command is folded and each can be copied."""
    for step, command in _next_commands(current).items():
        console.print(Text(f"{_NEXT_STEPS[step]}\n  {printable(command)}"), soft_wrap=True)


def _table(current: Status) -> Table:
    state, nodes = current["state"] or "unknown", current["nodes"]
    rows = [
        ("state", state, _STATE_STYLES.get(state, "")),
        *_fault_rows(current["fault"]),
        *_parameter_rows(current),
        *_performance_rows(current["performance"]),
        *((heading, text, "") for heading, text in _node_values(nodes).items() if text),
        *_problem_rows(nodes, current["fault"] and current["fault"]["cause"]),
    ]
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for heading, text, style in rows:
        table.add_row(Text(printable(heading)), Text(printable(text), style))
    return table


def _fault_rows(fault: Mapping[str, Any] | None) -> Iterator[Row]:
    if fault:
        yield "cause", fault["cause"] or "unknown, as the guard is silent", "red"
        yield "incident", fault["recording"] or "none is known", ""


def _parameter_rows(current: Status) -> Iterator[Row]:
    for change in current["changed_parameters"].values():
        yield "parameter", change["text"], "yellow"
    for undone in current["undone_limits"].values():
        yield "restart", undone["text"], "yellow"


def _performance_rows(performance: Mapping[str, Any]) -> Iterator[Row]:
    for key, measure in performance.items():
        heading, template = _MEASURE_ROWS[key]
        text = f"{template.format(measure['recent'])} recently"
        if measure["usual"] is not None:
            text += f", usually {template.format(measure['usual'])}"
        yield heading, text, "yellow" if measure["fallen"] else ""


def _problem_rows(nodes: Statuses, shown: str | None) -> Iterator[Row]:
    """Yield a row for each node that is silent, or has another problem than the one `shown`."""
    for name in sorted({*nodes, "guard", "policy", "watchdog"}):
        node = nodes.get(name)
        if node is None or node["age_s"] >= SILENT_SECONDS:
            yield name, "this node is silent", "bold red"
        elif node["level"] != "ok" and node["message"] != shown:
            yield name, node["message"], "yellow" if node["level"] == "warning" else "red"


def _node_values(nodes: Statuses) -> dict[str, str]:
    """Return the text of each row, by its heading. It is empty where nothing is known."""
    policy, guard, learner = (current_values(nodes, n) for n in ("policy", "guard", "residual"))
    clamps = [f"{k.removesuffix('_clamps')} {v}" for k, v in guard.items() if k.endswith("_clamps")]
    ages = [
        f"{key.removesuffix('_age_s')} {1000 * age:.0f} ms"
        for key, age in guard.items()
        if key.endswith("_age_s") and isinstance(age, int | float)
    ]
    shadow = "{shadow}, {shadow_difference} rad apart, {shadow_ms} ms, {shadow_skipped} skipped"
    learning = "{episodes} episodes, {updates} updates, error {held_out_error}"
    tracking = "{tracking_episodes} stretches, tracking error {tracking_held_out_error} rad"
    return {
        "policy": _fill(policy, "{policy}, now {swapping}"),
        "probation": _fill(policy, "{probation_s} s of motion left, falls back to {fallback}"),
        "previous": _fill(policy, "{previous}"),
        "last swap": _fill(policy, "{last_swap}"),
        "before start": _fill(policy, "{live_before_start}"),
        "shadow": _fill(policy, shadow) or "none",
        "rate": _fill(policy, "{rate_hz} Hz, {bridged_ticks} ticks bridged, {provider}"),
        "tick": _fill(policy, "{tick_ms} ms, slowest {slowest_tick_ms} ms"),
        "camera": _fill(policy, "{camera_frames} frames, {camera_frames_lost} lost"),
        **_sensor_texts(policy),
        "delay": _fill(policy, "{delay_s} s, {delay_source}, prediction {prediction}"),
        "ages": ", ".join(ages),
        "clamps": ", ".join(clamps) or ("none" if guard else ""),
        "residual": _fill(
            policy, "{residual_mode}, version {residual_version}, trying {residual_trying}"
        ),
        "residual at start": _fill(policy, "{residual_start}"),
        "set aside": _fill(policy, "{residual_set_aside}"),
        "tracking": _fill(policy, "version {tracking_version}, trying {tracking_trying}"),
        "last trial": _fill(policy, "{residual_last_trial}"),
        "learning": _fill(learner, f"{learning}, {tracking}"),
    }


def _sensor_texts(policy: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of a row for each named sensor."""
    texts = {}
    for name in (key.removesuffix("_topic") for key in policy if key.endswith("_topic")):
        keys = [key for key in _SENSOR_KEYS if f"{name}_{key}" in policy]
        values = {key: policy[f"{name}_{key}"] for key in keys}
        template = "{topic}, {rate_hz} Hz, {age_s} s old, {frames} frames, {frames_lost} lost"
        texts[f"sensor {name}"] = _fill(values, template)
    return texts


def _fill(values: Mapping[str, Any], template: str) -> str:
    """Format each comma-separated phrase of the template, and drop those that lack a value."""
    phrases = []
    for phrase in template.split(", "):
        with suppress(KeyError):
            phrases.append(phrase.format_map(values))
    return ", ".join(phrases)
