"""`sim2real status`: show the diagnostics of a running graph."""

import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text
from typer import Option

from sim2real_ros.cli import answers, options, terminal
from sim2real_ros.core.errors import printable
from sim2real_ros.ros.names import NAMESPACE

# Each node publishes its status once a second, so this is long enough to receive all of them.
_COLLECT_SECONDS = 1.5
# A node whose last status is older than this is shown as silent.
_SILENT_SECONDS = 3.5
_REFRESH_SECONDS = 0.5
_STATE_STYLES = {"active": "green", "starting": "yellow", "fault": "bold red"}

# The newest status of each node, by its name: `level`, `message`, `age_s` and `values`.
Statuses = Mapping[str, Mapping[str, Any]]


def status(
    once: Annotated[bool, Option("--once", help="Print it once, as in a pipe.")] = False,
    namespace: options.Namespace = NAMESPACE,
    timeout: options.Timeout = 10,
    as_json: options.Json = False,
) -> None:
    """Watch a running graph: state, rates, latency, clamps, policy, shadow and learning."""
    namespace = options.checked_namespace(namespace)

    from sim2real_ros.ros.client import GraphClient, StatusMonitor

    with GraphClient(namespace) as client, suppress(KeyboardInterrupt):
        monitor = StatusMonitor(client)
        if not client.wait(monitor.nodes, timeout):
            answers.exit_with_answer(False, answers.no_answer("graph", namespace), as_json)
        client.wait(lambda: {"guard", "policy"} <= monitor.nodes().keys(), timeout / 2)
        client.wait(lambda: False, _COLLECT_SECONDS)
        console = Console(highlight=False)
        if as_json:
            terminal.print_json(_summary(monitor.state, monitor.nodes()))
        elif once or not sys.stdout.isatty():
            console.print(_table(monitor.state, monitor.nodes()))
        else:
            with Live(console=console, auto_refresh=False) as live:
                while True:
                    live.update(_table(monitor.state, monitor.nodes()), refresh=True)
                    client.wait(lambda: False, _REFRESH_SECONDS)


def _summary(state: str | None, nodes: Statuses) -> dict[str, Any]:
    values = _current_values(nodes, "policy")
    policies = {key: values.get(key) for key in ("policy", "previous", "shadow")}
    return {"state": state, **policies, "nodes": nodes, "time": round(time.time(), 3)}


def _current_values(nodes: Statuses, name: str) -> Mapping[str, Any]:
    """Return a node's diagnostic values, or none if it is silent and they may be out of date."""
    node = nodes.get(name)
    return node["values"] if node and node["age_s"] < _SILENT_SECONDS else {}


def _table(state: str | None, nodes: Statuses) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    table.add_row("state", Text(printable(state or "unknown"), _STATE_STYLES.get(state or "", "")))
    for heading, text in _rows(nodes).items():
        if text:
            table.add_row(heading, Text(printable(text)))
    for name in sorted({*nodes, "guard", "policy", "watchdog"}):
        node = nodes.get(name)
        if node is None or node["age_s"] >= _SILENT_SECONDS:
            table.add_row(Text(printable(name)), Text("this node is silent", "bold red"))
        elif node["level"] != "ok":
            style = "yellow" if node["level"] == "warning" else "red"
            table.add_row(Text(printable(name)), Text(printable(node["message"]), style))
    return table


def _rows(nodes: Statuses) -> dict[str, str]:
    """Return the text of each row, by its heading. It is empty where nothing is known."""
    policy, guard, learner = (_current_values(nodes, n) for n in ("policy", "guard", "residual"))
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
        "policy": _fill(policy, "{policy}, on probation for {probation_s} s more, now {swapping}"),
        "previous": _fill(policy, "{previous}"),
        "last swap": _fill(policy, "{last_swap}"),
        "before start": _fill(policy, "{live_before_start}"),
        "shadow": _fill(policy, shadow) or "none",
        "rate": _fill(policy, "{rate_hz} Hz, {bridged_ticks} ticks bridged, {provider}"),
        "tick": _fill(policy, "{tick_ms} ms, slowest {slowest_tick_ms} ms"),
        "camera": _fill(policy, "{camera_frames} frames, {camera_frames_lost} lost"),
        "delay": _fill(policy, "{delay_s} s, {delay_source}, prediction {prediction}"),
        "ages": ", ".join(ages),
        "clamps": ", ".join(clamps) or ("none" if guard else ""),
        "residual": _fill(
            policy, "{residual_mode}, version {residual_version}, trying {residual_trying}"
        ),
        "tracking": _fill(policy, "version {tracking_version}, trying {tracking_trying}"),
        "last trial": _fill(policy, "{residual_last_trial}"),
        "learning": _fill(learner, f"{learning}, {tracking}"),
    }


def _fill(values: Mapping[str, Any], template: str) -> str:
    """Format each comma-separated phrase of the template, and drop those that lack a value."""
    phrases = []
    for phrase in template.split(", "):
        with suppress(KeyError):
            phrases.append(phrase.format_map(values))
    return ", ".join(phrases)
