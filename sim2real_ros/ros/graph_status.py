"""Turns the nodes' diagnostics into the status of a whole graph, as `status --json` gives it."""

import json
import os
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sim2real_ros.ros.isolation import configured_domain
from sim2real_ros.ros.names import NAMESPACE

# A node whose last status is older than this is silent.
SILENT_SECONDS = 3.5
_MEASURES = ("success", "cycle_s", "peak_force_n")

# The newest status of each node, by its name: `level`, `message`, `age_s` and `values`.
Statuses = Mapping[str, Mapping[str, Any]]


def summarise_status(state: str | None, nodes: Statuses, namespace: str) -> dict[str, Any]:
    """Return a graph's status, from the guard's `state` and each node's diagnostics."""
    policy, guard, recorder = (current_values(nodes, n) for n in ("policy", "guard", "recorder"))
    return {
        "state": state,
        **{key: policy.get(key) for key in ("policy", "previous", "shadow")},
        "fault": _fault(nodes, namespace) if state == "fault" else None,
        "performance": _performance(recorder),
        "changed_parameters": _parse(guard, "changed_parameters")
        | _parse(policy, "changed_parameters"),
        "undone_limits": _parse(guard, "undone_limits"),
        "nodes": nodes,
    }


def current_values(nodes: Statuses, name: str) -> Mapping[str, Any]:
    """Return a node's diagnostic values, or none if it is silent and they may be out of date."""
    node = nodes.get(name)
    return node["values"] if node and node["age_s"] < SILENT_SECONDS else {}


def _parse(values: Mapping[str, Any], key: str) -> dict[str, Any]:
    return dict(json.loads(values.get(key, "{}")))


def _performance(recorder: Mapping[str, Any]) -> dict[str, Any]:
    fallen = recorder.get("fallen", "").split(",")
    return {
        key: {
            "recent": recorder[f"recent_{key}"],
            "usual": recorder.get(f"usual_{key}"),
            "fallen": key in fallen,
        }
        for key in _MEASURES
        if f"recent_{key}" in recorder
    }


def _fault(nodes: Statuses, namespace: str) -> dict[str, Any]:
    """Describe the fault as the guard does, or else as the watchdog that stopped the robot."""
    reporters = [name for name in ("guard", "watchdog") if "fault" in current_values(nodes, name)]
    reporter = nodes[reporters[0]] if reporters else None
    recording = current_values(nodes, "recorder").get("fault_recording")
    deployment = current_values(nodes, "guard").get("deployment")
    return {
        "reason": reporter and reporter["values"]["fault"],
        "cause": reporter and reporter["message"],
        "recording": recording,
        "next": _next_commands(recording, deployment, namespace),
    }


def _next_commands(recording: str | None, deployment: str | None, namespace: str) -> dict[str, str]:
    """Return the shell commands that lead from a fault to its cause, a fix and a report."""
    commands = {}
    if recording:
        folder = Path(recording)
        run = folder.parents[1] if folder.parent.name == "incidents" else folder
        commands["explain"] = _command("replay", recording)
        if deployment:
            commands["test"] = _command("replay", recording, "--resim", "--deployment", deployment)
        commands["report"] = _command("report", str(run))
    reset = _command("reset", *(["--namespace", namespace] if namespace != NAMESPACE else []))
    domain = configured_domain()
    return commands | {"reset": reset if domain is None else f"ROS_DOMAIN_ID={domain} {reset}"}


def _command(*words: str) -> str:
    # ./run sets this variable, since its sim2real is on no terminal's PATH.
    return shlex.join([os.environ.get("SIM2REAL_COMMAND", "sim2real"), *words])
