"""Chooses the commands that follow a replay, on the way from a fault to a fix and a report."""

import shlex
from pathlib import Path
from typing import Any

from sim2real_ros.recording import run_folder
from sim2real_ros.recording.recorded_run import RecordedRun

# Stands for the user's deployment, if the run does not name one on this computer.
_SOME_DEPLOYMENT = "DEPLOYMENT.yaml"


def next_commands(
    recording: RecordedRun, result: dict[str, Any], deployment: Path | None, policy: Path | None
) -> list[dict[str, str]]:
    """Return each `command` to run next, with its `purpose`.

    `result` is the JSON object of a replay with this `deployment` and `policy`, if any.
    """
    fault, resim, guard = result["fault"], result.get("resim"), result.get("guard")
    if not fault:
        # A robot that is restarted after a fault has a newer run, which does not hold that fault.
        incident = _last_fault_incident(recording) if recording.chosen_from else None
        purpose = "These bags hold no fault. For the robot's last one"
        return [_step(purpose, "replay", incident)] if incident else []
    run = recording.whole_run
    report = _step("For a report", "report", run)
    replay: list[object] = ["replay", recording.folder]
    if not (deployment or policy):
        purpose = "Correct the deployment or the policy, and test that"
        if fault["parameters"] and fault.get("recurs_without_parameters") is not True:
            purpose = "Test the deployment's own limits"
        return [_step(purpose, *replay, "--resim", "--deployment", _deployment_of(run)), report]
    replay += ["--deployment", deployment] if deployment else []
    replay += ["--policy", policy] if policy else []
    if guard and not guard["recurs"]:
        return [_step("To test it in closed loop", *replay, "--resim"), report]
    if resim and resim.get("recurs_unchanged") is False:
        return [_step("To test it on the recorded inputs", *replay), report]
    return [report]


def _last_fault_incident(recording: RecordedRun) -> Path | None:
    """Return the incident of the newest fault in the same robot's runs, if there is one."""
    robot = _robot_of(recording.folder)
    for run in reversed(run_folder.list_runs(recording.folder.parent)):
        if _robot_of(run) == robot:
            for incident in reversed(run_folder.list_incidents(run)):
                if incident.reason == run_folder.FAULT_INCIDENT:
                    return incident.folder
    return None


def _robot_of(run: Path) -> tuple[object, ...]:
    manifest = run_folder.read_manifest(run)
    return manifest.unit, manifest.namespace, manifest.simulated, _deployment_of(run)


def _step(purpose: str, *arguments: object) -> dict[str, str]:
    return {"purpose": purpose, "command": shlex.join(["sim2real", *map(str, arguments)])}


def _deployment_of(run: Path) -> str:
    origin = run_folder.read_origin(run)
    return origin.deployment if origin and Path(origin.deployment).exists() else _SOME_DEPLOYMENT
