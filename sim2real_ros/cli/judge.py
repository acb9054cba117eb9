"""`sim2real judge`: let an operator mark each attempt as a success or a failure."""

import json
import math
import os
import select
import sys
import termios
import tty
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sim2real_ros.cli import answers, options, terminal
from sim2real_ros.ros.names import NAMESPACE
from sim2real_ros.ros.running_graph import describe_silence

_VERDICT_KEYS = {b"s": True, b"f": False}
# Time for DDS to deliver the last verdict before the process exits.
_DELIVERY_SECONDS = 0.5


def judge(namespace: options.Namespace = NAMESPACE, timeout: options.Timeout = 10) -> None:
    """Judge each attempt by a key: s for a success, f for a failure, q to quit."""
    namespace = options.checked_namespace(namespace)

    from sim2real_ros.ros import topics
    from sim2real_ros.ros.client import GraphClient

    with GraphClient(namespace) as client, _unbuffered_keys():
        client.subscribe(topics.OUTCOME, _print_outcome)
        verdicts = client.advertise(topics.VERDICT)
        if not client.wait(verdicts.get_subscription_count, timeout):
            message = describe_silence("policy with 'task.success: operator'", namespace)
            answers.exit_with_answer(False, message, as_json=False)
        terminal.print_message("s: it succeeded. f: it failed. q: quit; the robot does not stop.")
        while client.wait(_key_is_ready, math.inf):
            key = os.read(sys.stdin.fileno(), 1).lower()
            if key in _VERDICT_KEYS:
                verdicts.publish(topics.VERDICT.type(data=_VERDICT_KEYS[key]))
            elif key in (b"q", b""):
                client.wait(lambda: False, _DELIVERY_SECONDS)
                return


def _print_outcome(message: Any) -> None:
    outcome = json.loads(message.data)
    word = "success" if outcome["success"] else "failure"
    print(f"attempt {outcome['attempt']:d}: {word} after {outcome['seconds']:.2f} s", flush=True)


def _key_is_ready() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])


@contextmanager
def _unbuffered_keys() -> Iterator[None]:
    """Make a terminal deliver each key at once, with no Enter."""
    if not sys.stdin.isatty():
        yield
        return
    settings = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, settings)
