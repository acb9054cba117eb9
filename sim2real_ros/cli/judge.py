"""sim2real judge"""

import json
import os
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from sim2real_ros.cli import common, operate
from sim2real_ros.ros.names import NAMESPACE

_KEYS = {b"s": True, b"f": False}


def judge(
    namespace: common.NamespaceOption = NAMESPACE, timeout: operate.TimeoutOption = 10
) -> None:
    """Judge each attempt by a key: s for a success, f for a failure. q leaves."""
    namespace = operate.checked_namespace(namespace)

    from sim2real_ros.ros import topics
    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as remote, _single_keys():
        remote.subscribe(topics.OUTCOME, _show)
        verdicts = remote.advertise(topics.VERDICT)
        if not remote.wait(verdicts.get_subscription_count, timeout):
            common.print_message(
                operate.no_answer("policy with 'task.success: operator'", namespace)[1]
            )
            raise typer.Exit(1)
        common.stderr.print("s: it succeeded. f: it failed. q: leave; the robot does not stop.")
        while remote.wait(_key_waits, float("inf")):
            key = os.read(sys.stdin.fileno(), 1).lower()
            if key in _KEYS:
                verdicts.publish(topics.VERDICT.type(data=_KEYS[key]))
            elif key in (b"q", b""):
                # So that the last verdict is delivered.
                remote.wait(bool, 0.5)
                return


def _show(message: Any) -> None:
    outcome = json.loads(message.data)
    word = "success" if outcome["success"] else "failure"
    print(f"attempt {outcome['attempt']:d}: {word} after {outcome['seconds']:.2f} s", flush=True)


def _key_waits() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])


@contextmanager
def _single_keys() -> Iterator[None]:
    if not sys.stdin.isatty():
        yield
        return
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
