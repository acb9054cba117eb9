"""`sim2real doctor`: check this computer and the robot's topics."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from sim2real_ros.cli import options, terminal


def doctor(
    deployment: Annotated[Path | None, Argument(help="Also check its robot.")] = None,
    timeout: Annotated[int, Option(min=1, max=600, help="Seconds to listen.")] = 6,
    as_json: options.Json = False,
) -> None:
    """Check this computer and the robot's topics, and say how to fix what is wrong."""
    from sim2real_ros.config.loaded import load_deployment
    from sim2real_ros.tools.doctor.checks import run_checks

    findings = run_checks(load_deployment(deployment) if deployment else None, timeout)
    healthy = all(finding.level != "error" for finding in findings)
    if as_json:
        terminal.print_json({"ok": healthy, "checks": [asdict(finding) for finding in findings]})
    else:
        for finding in findings:
            terminal.print_line(f"{finding.level:<8} {finding.check}: {finding.found}")
            if finding.fix:
                terminal.print_line(f"{'':<8} {finding.fix}")
    raise Exit(0 if healthy else 1)
