"""Measures swapping for docs/results.md.

All parts but `healthy` and `exchanged` use one live, walking Go1.

.venv/bin/python benchmarks/swap.py FOLDER

FOLDER is as for benchmarks/policies.py.
"""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from rcl_interfaces.srv import GetParameters, SetParameters
from rclpy.parameter import Parameter
from swaps.bad import bad_bundles
from swaps.exchanged import exchanged
from swaps.healthy import healthy
from swaps.variants import padded, slowed, spoiled, variant
from swaps.walk import Walk, walking


def idle(walk: Walk, options: argparse.Namespace) -> dict[str, Any]:
    """Walk with no swap, as a baseline for the gaps between commands on this machine."""
    walk.wait(options.idle)
    return {}


def many(walk: Walk, options: argparse.Namespace) -> dict[str, Any]:
    """Swap back and forth between two similar policies."""
    other = variant(walk.bundle, "other", spoiled(0, 0.95))
    answers = [walk.swap(policy=(other, walk.bundle)[n % 2]) for n in range(options.swaps)]
    return {
        "made": sum(accepted for accepted, _, _ in answers),
        "refusals": [reason for accepted, reason, _ in answers if not accepted],
        "median_answer_s": round(statistics.median(seconds for _, _, seconds in answers), 2),
    }


def terminal(walk: Walk, _: argparse.Namespace) -> dict[str, Any]:
    """Swap twenty times from the command line, where each process must discover the graph."""
    folders = variant(walk.bundle, "typed"), walk.bundle
    swapped = 0
    for number in range(20):
        command = [sys.executable, "-m", "sim2real_ros.cli.main", "swap", folders[number % 2]]
        swapped += walk.run(command) == 0
    return {"made": swapped}


def large(walk: Walk, _: argparse.Namespace) -> dict[str, Any]:
    """Load a 50 MB model five times as the policy, and five times as the shadow."""
    model = variant(walk.bundle, "large", padded(50))
    walk.take_figures()
    kept, answers = [], []
    for _ in range(5):
        answers.append(walk.swap(policy=model))
        walk.wait(3)
        kept.append(_live_policy(walk) == str(model))
        answers += [walk.swap(policy=walk.bundle), walk.swap(shadow=model)]
        walk.wait(2)
        answers.append(walk.swap(shadow=""))
    return {
        "megabytes": round((model / "policy.onnx").stat().st_size / 1e6, 1),
        "refusals": [reason for accepted, reason, _ in answers if not accepted],
        "still_live_after_3_s": sum(kept),
    }


def bad(walk: Walk, _: argparse.Namespace) -> dict[str, Any]:
    """Request every bundle that must be refused, and then two good ones at once."""
    before = _live_policy(walk)
    wrong = {}
    bundles = bad_bundles(walk.bundle, walk.bundle.parents[1])
    for kind, (folder, phrase) in bundles.items():
        accepted, reason, _ = walk.swap(policy=folder)
        if accepted or phrase not in reason or _live_policy(walk) != before:
            wrong[kind] = reason
    client = walk.client.node.create_client(SetParameters, "policy/set_parameters")
    walk.client.wait(client.service_is_ready, 10)
    values = [Parameter("policy", value=str(variant(walk.bundle, name))) for name in "ab"]
    calls = [
        client.call_async(SetParameters.Request(parameters=[x.to_parameter_msg()])) for x in values
    ]
    walk.client.wait(lambda: all(call.done() for call in calls), 60)
    at_once = [call.result().results[0].reason or "made" for call in calls]
    return {"kinds": len(bundles), "answered_wrongly": wrong, "two_at_once": at_once}


def failing(walk: Walk, _: argparse.Namespace) -> dict[str, Any]:
    """Swap in policies that go wrong at their 50th step, after 1 s, five times each."""
    edits = {"nan": spoiled(50, offset=np.nan), "slow": slowed(50, 2000), "wild": spoiled(50, 20)}
    before = _live_policy(walk)
    results = {}
    for name, edit in edits.items():
        folder = variant(walk.bundle, f"{name}_later", edit)
        results[f"{name}_rolled_back"] = 0
        for _ in range(5):
            accepted = walk.swap(policy=folder)[0]
            walk.wait(3)
            results[f"{name}_rolled_back"] += accepted and _live_policy(walk) == before
    return results


def _live_policy(walk: Walk) -> str:
    request = GetParameters.Request(names=["policy"])
    return str(
        walk.client.call(GetParameters, "policy/get_parameters", request, 10).values[0].string_value
    )


def main() -> None:
    """Run the chosen parts, and print a line of JSON for each."""
    parts = {part.__name__: part for part in (idle, many, terminal, large, bad, failing)}
    lockstep_parts = {"healthy": healthy, "exchanged": exchanged}
    names = [*parts, *lockstep_parts]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--swaps", type=int, default=100)
    parser.add_argument("--idle", type=float, default=300, help="seconds of walking with no swap")
    options = parser.parse_args()
    print(json.dumps({"onnxruntime": onnxruntime.__version__}))
    if chosen := [parts[name] for name in options.only if name in parts]:
        go1 = options.folder.resolve() / "playground_go1"
        with tempfile.TemporaryDirectory() as scratch, walking(go1, Path(scratch)) as walk:
            for part in chosen:
                print(
                    json.dumps({part.__name__: part(walk, options) | walk.take_figures()}),
                    flush=True,
                )
            print(json.dumps({"replay": walk.replayed(), "faults": walk.faults()}))
    for name, measure in lockstep_parts.items():
        if name in options.only:
            print(json.dumps({name: measure(options.folder.resolve())}))


if __name__ == "__main__":
    main()
