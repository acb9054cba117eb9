"""sim2real bench"""

import json
import math
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import InputError, printable

_CONTENDERS = {
    "one_node": "one plain node",
    "chain": "a chain of three",
    "graph": "the graph",
    "graph_loaded": "the graph, on a busy machine",
}


def bench(
    subject: Annotated[
        Path | None, typer.Argument(help="A deployment or a bundle [the shipped arm].")
    ] = None,
    seconds: Annotated[float, typer.Option(min=1, max=3600, help="For each timing.")] = 20,
    rate: Annotated[
        float | None, typer.Option(min=5, max=1000, help="In place of the policy's own.")
    ] = None,
    baselines: Annotated[bool, typer.Option(help="Also the baselines, and under load.")] = True,
    as_json: common.JsonOption = False,
) -> None:
    """Time a joint state's way to its command over DDS, beside two baselines. No robot moves."""
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.config.providers import choose_providers
    from sim2real_ros.core.packages import shipped_config
    from sim2real_ros.tools.bench import rig, session, timing

    if math.isnan(seconds + (rate or 0)):
        raise InputError("--seconds or --rate is not a number. Give one.")
    with tempfile.TemporaryDirectory() as folder:
        own = rig.load_deployment_or_bundle(
            subject or shipped_config("insertion.yaml"), Path(folder)
        )
        session.require_no_robot(own)
        # Chosen once, so that every contender runs on the same.
        path = rig.write_bench_deployment(choose_providers(own), Path(folder), rate)
        loaded = choose_providers(load_deployment(path))
        found = {"rate_hz": loaded.bundle.layout.rate, "provider": loaded.engine.label}
        found["without_ros_us"] = timing.time_tick(loaded) | timing.time_prediction(loaded)
        found |= session.measure(loaded, seconds, baselines, common.print_message)
    if as_json:
        print(json.dumps(found))
    else:
        _print(found)
    raise typer.Exit(int(bool(found["fault"])))


def _print(found: dict[str, Any]) -> None:
    plain, rows = found["latency"].get("one_node", {}), []
    for name, own in found["latency"].items():
        times = [_beside(own[key], plain.get(key), "{:.2f} ms") for key in ("median_ms", "p99_ms")]
        rows.append([_CONTENDERS[name], *times, f"{own['late']:.2%} of {own['ticks']}"])
    caption = f"At {found['rate_hz']:g} Hz, on {found['provider']}."
    common.print_table(["", "median", "p99", "later than a period"], rows, caption)
    stages, alone = found["stages_ms"], found["without_ros_us"]
    for name, taken in stages.items():
        print(f"{name.replace('_', ' ')}: {taken:.2f} ms, {taken / sum(stages.values()):.0%}")
    for whole, part in (("tick", "model"), ("prediction", "physics")):
        if whole in alone:
            bare = f" its bare {part}" * (part in alone)
            taken = _beside(alone[whole], alone.get(part), "{:.0f} us")
            print(f"one {whole} without ROS: {taken}{bare}")
    for name, share in found["cpu_share"].items():
        print(f"{name}: {share:.0%} of a core")
    print(f"policy, guard and watchdog together: {found['memory_mb']} MB")
    print(f"from launch to the start of the ramp: {found['start_s']:.1f} s")
    if not found["real_time"]:
        print("Real-time priority is not permitted. 'sim2real doctor' says how to get it.")
    if found["fault"]:
        print(printable(f"The guard stopped it: {found['fault']}"))


def _beside(value: float | None, other: float | None, form: str) -> str:
    if value is None:
        return "no answer"
    return form.format(value) + (f", {value / other:.2f} x" if other else "")
