"""sim2real doctor"""

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.core.errors import InputError, printable

if TYPE_CHECKING:
    from sim2real_ros.config.loaded import LoadedDeployment
    from sim2real_ros.tools.doctor.machine import Finding


def doctor(
    deployment: Annotated[Path | None, typer.Argument(help="Also check its robot.")] = None,
    timeout: Annotated[int, typer.Option(min=1, max=600, help="Seconds to listen.")] = 6,
    as_json: common.JsonOption = False,
) -> None:
    """Check this computer, and the robot's topics, and say how to mend what is wrong."""
    from sim2real_ros.config.loaded import load_deployment

    findings = list(_findings(load_deployment(deployment) if deployment else None, timeout))
    healthy = all(each.level != "error" for each in findings)
    if as_json:
        print(json.dumps({"ok": healthy, "checks": [asdict(each) for each in findings]}))
    for each in () if as_json else findings:
        print(printable(f"{each.level:<8} {each.check}: {each.found}"))
        if each.fix:
            print(printable(f"{'':<8} {each.fix}"))
    raise typer.Exit(int(not healthy))


def _findings(loaded: "LoadedDeployment | None", timeout: float) -> "Iterator[Finding]":
    from sim2real_ros.ros.priority import can_lock_memory
    from sim2real_ros.tools.doctor import machine

    yield (ros := machine.check_ros())
    yield from _of_runtime(loaded)
    yield from (machine.check_priority(), machine.check_memory(can_lock_memory()))
    yield from (machine.check_buffers(), machine.check_power())
    if loaded and (cores := loaded.deployment.cores):
        yield machine.check_cores(cores)
    if loaded and loaded.release_differences:
        fix = "Put it back, or pass 'sim2real gate' again."
        yield machine.Finding(
            "release", "error", f"its {', '.join(loaded.release_differences)} differs", fix
        )
    if loaded and ros.level == "ok":
        from sim2real_ros.tools.doctor.topics import check_topics

        yield from check_topics(loaded, timeout)


def _of_runtime(loaded: "LoadedDeployment | None") -> "Iterator[Finding]":
    from sim2real_ros.tools.doctor.machine import Finding, check_onnx_runtime

    if problem := check_onnx_runtime():
        yield problem
        return
    from sim2real_ros.config.providers import choose_providers
    from sim2real_ros.tools.doctor.providers import check_providers

    yield from check_providers()
    try:
        if loaded:
            yield Finding(
                "the policy", "ok", f"will run on {choose_providers(loaded).engine.label}"
            )
    except InputError as error:
        yield Finding("the policy", "error", "cannot run as stated", str(error))
