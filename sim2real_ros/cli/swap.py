"""sim2real swap"""

from pathlib import Path
from typing import Annotated

import typer

from sim2real_ros.cli import common
from sim2real_ros.cli.operate import checked_namespace, exit_with_answer, no_answer
from sim2real_ros.core.errors import InputError
from sim2real_ros.ros.names import FORCE_PARAMETER, NAMESPACE, POLICY_PARAMETER, SHADOW_PARAMETER

# The node has limits of its own on each part of a swap, and always answers.
_PATIENCE = 86400.0
_ROLLBACK_PATIENCE = 60.0


def swap(
    bundle: Annotated[
        str | None,
        typer.Argument(help="Its folder: from here if it is here, or else from the deployment."),
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Only let it propose. With no bundle, end the shadow.")
    ] = False,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Go back to the previous policy.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Even if its actions are far from the live policy's.")
    ] = False,
    namespace: common.NamespaceOption = NAMESPACE,
    timeout: Annotated[int, typer.Option(min=1, help="Seconds to look for the graph.")] = 10,
    as_json: common.JsonOption = False,
) -> None:
    """Change the policy of a running graph. It answers once the swap is made or refused."""
    if rollback and (bundle or shadow or force):
        raise InputError("--rollback goes back to the previous policy. Give it nothing else.")
    if not (bundle or shadow or rollback):
        raise InputError("there is nothing to do. Give a bundle's folder, --shadow or --rollback.")
    if shadow and force:
        raise InputError("--force is for a swap, and a shadow needs none. Leave it out.")
    namespace, name = checked_namespace(namespace), _for_the_node(bundle or "")

    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as remote:
        if rollback:
            answer = remote.roll_back(timeout, _ROLLBACK_PATIENCE)
        else:
            values = (
                {SHADOW_PARAMETER: name}
                if shadow
                else {POLICY_PARAMETER: name, FORCE_PARAMETER: force}
            )
            answer = remote.set_parameters("policy", values, timeout, _PATIENCE)
    if answer and answer[0] and not rollback:
        role = "the shadow" if shadow else "live"
        answer = True, f"{name} is {role}." if name else "There is no shadow now."
    doubt = ", so see 'sim2real status' for the live policy"
    exit_with_answer(answer or no_answer("policy node", namespace, doubt), as_json)


def _for_the_node(name: str) -> str:
    """What the shell has completed is meant from here."""
    if not name.isprintable():
        raise InputError(f"{name!r} has characters that no parameter can hold. Rename it.")
    try:
        return str(Path(name).absolute()) if name and Path(name).is_dir() else name
    except OSError:
        return name
