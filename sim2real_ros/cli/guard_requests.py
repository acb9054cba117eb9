"""Running `stop`, `halt` and `enable` with no Typer, whose import takes longer than a stop may."""

import argparse

from sim2real_ros.cli.answers import run_request
from sim2real_ros.ros.names import NAMESPACE
from sim2real_ros.ros.running_graph import TIMEOUT_SECONDS, RunningGraph

_URGENT = {"stop": RunningGraph.stop, "halt": RunningGraph.halt, "enable": RunningGraph.enable}


def run_if_urgent(words: list[str]) -> None:
    """Run `stop`, `halt` or `enable`, and exit. Return on any other or invalid command line."""
    if not words or words[0] not in _URGENT:
        return
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--namespace", default=NAMESPACE)
    parser.add_argument("--timeout", type=int, default=TIMEOUT_SECONDS)
    parser.add_argument("--json", action="store_true")
    try:
        options, unknown = parser.parse_known_args(words[1:])
    except argparse.ArgumentError:
        return
    if not unknown and options.timeout >= 1:
        run_request(_URGENT[words[0]], options.namespace, options.timeout, options.json)
