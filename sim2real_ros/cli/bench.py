"""`sim2real bench`: measure the latency from a joint state to its command."""

import math
import tempfile
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from sim2real_ros.cli import options, terminal
from sim2real_ros.core.errors import InputError

_ROW_LABELS = {
    "one_node": "one plain node",
    "chain": "a chain of three",
    "graph": "the graph",
    "graph_loaded": "the graph, on a busy machine",
}


def bench(
    subject: Annotated[
        Path | None, Argument(help="A deployment or a bundle [the shipped arm].")
    ] = None,
    seconds: Annotated[float, Option(min=1, max=3600, help="For each timing.")] = 20,
    rate: Annotated[
        float | None, Option(min=5, max=1000, help="In Hz, in place of the policy's own.")
    ] = None,
    baselines: Annotated[
        bool, Option(help="Also time the baselines, and the graph under load.")
    ] = True,
    as_json: options.Json = False,
) -> None:
    """Time a joint state's way to its command over DDS, beside two baselines. No robot moves."""
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.config.providers import choose_providers
    from sim2real_ros.core.packages import shipped_config
    from sim2real_ros.tools.bench import rig, session, timing

    if math.isnan(seconds + (rate or 0)):
        raise InputError("--seconds or --rate is not a number. Give one.")
    subject = subject or shipped_config("insertion.yaml")
    with tempfile.TemporaryDirectory() as folder:
        original = rig.load_deployment_or_bundle(subject, Path(folder))
        session.require_no_robot(original)
        # The provider is chosen once, so that the graph and the baselines all use the same one.
        path = rig.write_bench_deployment(choose_providers(original), Path(folder), rate)
        loaded = choose_providers(load_deployment(path))
        result = {"rate_hz": loaded.bundle.layout.rate, "provider": loaded.engine.label}
        result["without_ros_us"] = timing.time_tick(loaded) | timing.time_prediction(loaded)
        result |= session.measure(loaded, seconds, baselines, terminal.print_message)
    (terminal.print_json if as_json else _print_timings)(result)
    raise Exit(1 if result["fault"] else 0)


def _print_timings(result: dict[str, Any]) -> None:
    baseline = result["latency"].get("one_node", {})
    rows = [
        [
            _ROW_LABELS[name],
            *(_with_ratio(row[k], baseline.get(k), "{:.2f} ms") for k in ("median_ms", "p99_ms")),
            f"{row['late']:.2%} of {row['ticks']}",
        ]
        for name, row in result["latency"].items()
    ]
    caption = f"At {result['rate_hz']:g} Hz, on {result['provider']}."
    terminal.print_table(["", "median", "p99", "later than a period"], rows, caption)
    total_ms = sum(result["stages_ms"].values())
    for stage, stage_ms in result["stages_ms"].items():
        print(f"{stage.replace('_', ' ')}: {stage_ms:.2f} ms, {stage_ms / total_ms:.0%}")
    without_ros = result["without_ros_us"]
    for whole, part in (("tick", "model"), ("prediction", "physics")):
        if whole in without_ros:
            duration = _with_ratio(without_ros[whole], without_ros.get(part), "{:.0f} us")
            reference = f" its bare {part}" if part in without_ros else ""
            print(f"one {whole} without ROS: {duration}{reference}")
    for node, share in result["cpu_share"].items():
        print(f"{node}: {share:.0%} of a core")
    print(f"policy, guard and watchdog together: {result['memory_mb']} MB")
    print(f"from launch to the start of the ramp: {result['start_s']:.1f} s")
    if not result["real_time"]:
        print("Real-time priority is not permitted. 'sim2real doctor' says how to get it.")
    if result["fault"]:
        terminal.print_line(f"The guard stopped it: {result['fault']}")


def _with_ratio(value: float | None, baseline: float | None, template: str) -> str:
    if value is None:
        return "no answer"
    return template.format(value) + (f", {value / baseline:.2f} x" if baseline else "")
