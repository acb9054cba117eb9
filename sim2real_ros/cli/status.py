"""sim2real status"""

import json
import sys
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.live import Live
from rich.table import Table
from rich.text import Text

from sim2real_ros.cli import common
from sim2real_ros.cli.operate import checked_namespace, exit_with_answer, no_answer
from sim2real_ros.core.errors import printable
from sim2real_ros.ros.names import NAMESPACE

# Each node speaks once a second. In s: how long the others are waited for, and when one is silent.
_GATHERING, _SILENT = 1.5, 3.5
_STATE_STYLES = {"active": "green", "starting": "yellow", "fault": "bold red"}

Nodes = Mapping[str, Mapping[str, Any]]


def status(
    once: Annotated[bool, typer.Option("--once", help="Print it once, as in a pipe.")] = False,
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds to look for the graph.")] = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Watch a running graph: state, rates, latency, clamps, policy, shadow and learning."""
    namespace = checked_namespace(namespace)

    from sim2real_ros.ros.client import GraphClient, StatusMonitor

    with GraphClient(namespace) as remote, suppress(KeyboardInterrupt):
        onlooker = StatusMonitor(remote)
        if not remote.wait(onlooker.nodes, timeout):
            exit_with_answer(no_answer("graph", namespace), as_json)
        remote.wait(lambda: {"guard", "policy"} <= onlooker.nodes().keys(), timeout / 2)
        remote.wait(bool, _GATHERING)
        console = Console(highlight=False)
        if as_json:
            print(json.dumps(_summary(onlooker.state, onlooker.nodes())))
        elif once or not sys.stdout.isatty():
            console.print(_view(onlooker.state, onlooker.nodes()))
        else:
            with Live(console=console, auto_refresh=False) as live:
                while True:
                    live.update(_view(onlooker.state, onlooker.nodes()), refresh=True)
                    remote.wait(bool, 0.5)


def _summary(state: str | None, nodes: Nodes) -> dict[str, Any]:
    policy = _values(nodes, "policy")
    known = {key: policy.get(key) for key in ("policy", "previous", "shadow")}
    return {"state": state, **known, "nodes": nodes, "time": round(time.time(), 3)}


def _values(nodes: Nodes, name: str) -> Mapping[str, Any]:
    """Those of a silent node are not shown as if they still held."""
    node = nodes.get(name)
    return node["values"] if node and node["age_s"] < _SILENT else {}


def _view(state: str | None, nodes: Nodes) -> Table:
    policy, guard = _line(_values(nodes, "policy")), _values(nodes, "guard")
    clamps = [f"{k.removesuffix('_clamps')} {v}" for k, v in guard.items() if k.endswith("_clamps")]
    ages = [
        f"{key.removesuffix('_age_s')} {1000 * age:.0f} ms"
        for key, age in guard.items()
        if key.endswith("_age_s") and isinstance(age, int | float)
    ]
    learner = _line(_values(nodes, "residual"))
    rows = {
        "policy": policy("{policy}", "on probation for {probation_s} s more", "now {swapping}"),
        "previous": policy("{previous}"),
        "last swap": policy("{last_swap}"),
        "before start": policy("{live_before_start}"),
        "shadow": policy(
            "{shadow}",
            "{shadow_difference} rad apart",
            "{shadow_ms} ms",
            "{shadow_skipped} skipped",
        )
        or "none",
        "rate": policy("{rate_hz} Hz", "{bridged_ticks} ticks bridged", "{provider}"),
        "tick": policy("{tick_ms} ms", "slowest {slowest_tick_ms} ms"),
        "delay": policy("{delay_s} s", "{delay_source}", "prediction {prediction}"),
        "ages": ", ".join(ages),
        "clamps": ", ".join(clamps) or ("none" if guard else ""),
        "residual": policy(
            "{residual_mode}", "version {residual_version}", "trying {residual_trying}"
        ),
        "tracking": policy("version {tracking_version}", "trying {tracking_trying}"),
        "last trial": policy("{residual_news}"),
        "learning": learner(
            "{episodes} episodes",
            "{updates} updates",
            "error {held_out_error}",
            "{tracking_episodes} stretches",
            "tracking error {tracking_held_out_error} rad",
        ),
    }
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    table.add_row("state", Text(printable(state or "unknown"), _STATE_STYLES.get(state or "", "")))
    for heading, text in ((heading, text) for heading, text in rows.items() if text):
        table.add_row(heading, Text(printable(text)))
    for name in sorted({*nodes, "guard", "policy", "watchdog"}):
        node = nodes.get(name)
        if node is None or node["age_s"] >= _SILENT:
            table.add_row(Text(printable(name)), Text("this node is silent", "bold red"))
        elif node["level"] != "ok":
            style = "yellow" if node["level"] == "warning" else "red"
            table.add_row(Text(printable(name)), Text(printable(node["message"]), style))
    return table


def _line(values: Mapping[str, Any]) -> Callable[..., str]:
    """Gives a function that fills in each of its phrases whose value is there."""

    def fill(*phrases: str) -> str:
        filled = []
        for phrase in phrases:
            with suppress(KeyError):
                filled.append(phrase.format_map(values))
        return ", ".join(filled)

    return fill
