"""A node's process: its command line, its place on the machine, and its way to end."""

import argparse
import gc
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from inspect import getframeinfo
from pathlib import Path

import rclpy
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.engine import ENGINES
from sim2real_ros.ros.dds import use_shipped_profile
from sim2real_ros.ros.executor import SweepingExecutor
from sim2real_ros.ros.log_pipe import make_log_nonblocking
from sim2real_ros.ros.names import STOP_SIGNALS
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.priority import configure_scheduling, thread_ids


def run_node(
    build: Callable[[argparse.Namespace], BaseNode], niceness: int = 0, needs_config: bool = True
) -> None:
    """Spin until a signal arrives or the supervisor is gone, then let the node finish.

    A `niceness` below zero puts it ahead of other programs, where the user is permitted that.
    """
    signals: list[int] = []
    # With rclpy's own handlers the context dies first, and the guard's last stop is lost.
    for number in STOP_SIGNALS:
        signal.signal(number, lambda received, _: signals.append(received))
    options = _parse(remove_ros_args(sys.argv)[1:], needs_config)
    # Before DDS starts its threads, which inherit it.
    with suppress(PermissionError):
        os.nice(niceness)
    use_shipped_profile()
    before_dds = thread_ids()
    rclpy.init(args=sys.argv, signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = build(options)
    except InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    executor = SweepingExecutor(node.urgent if node.sweeps else None)
    executor.add_node(node)
    _wake_on_signals(node, executor)
    # rclpy's logger looks up its caller, and the first such look takes longer than a tick.
    getframeinfo(sys._getframe())
    # Later collections then skip all that start-up made, and stay far shorter than a tick.
    gc.freeze()
    helpers = thread_ids() - before_dds
    end_log = make_log_nonblocking() if node.sweeps else None
    lacking = configure_scheduling(node.get_name(), helpers, node.cores)
    if lacking and node.get_name() == "guard":
        node.get_logger().info(
            f"Not permitted: {', '.join(lacking)}. A busy machine can then delay commands; "
            "'sim2real doctor' gives the fix."
        )
    try:
        while not signals and options.supervisor in (None, os.getppid()):
            try:
                # With no timeout, which would cost a new timer each time: the node's own end it.
                executor.spin_once()
            except Exception:
                node.recover()
        while not node.may_exit():
            executor.spin_once()
    finally:
        # Ctrl-C under ros2 launch comes twice, and Python drops its handlers as it exits.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        node.close()
        node.destroy_node()
        rclpy.shutdown()
        if end_log:
            end_log()


def _wake_on_signals(node: BaseNode, executor: SweepingExecutor) -> None:
    """Python's handler runs only once the wait ends, which could take a whole period."""
    source, sink = os.pipe()
    os.set_blocking(sink, False)
    signal.set_wakeup_fd(sink, warn_on_full_buffer=False)
    # A wait goes on until there is some callback to run.
    pretext = node.create_guard_condition(lambda: None)

    def wake() -> None:
        os.read(source, 1)
        # The node may have ended by itself meanwhile.
        with suppress(Exception):
            pretext.trigger()
            executor.sweep()
            executor.wake()

    threading.Thread(target=wake, name="signals", daemon=True).start()


def with_engines(loaded: LoadedDeployment, options: argparse.Namespace) -> LoadedDeployment:
    """Those that the graph was started with."""
    engine, of_residual = (ENGINES[each] for each in options.engines or ("cpu", "cpu"))
    return replace(loaded, engine=engine, residual_engine=of_residual)


def _parse(arguments: list[str], needs_config: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="One node; 'sim2real up' starts them all.")
    parser.add_argument("--config", type=Path, required=needs_config, help="the deployment")
    parser.add_argument(
        "--run", type=Path, required=True, help="the folder that this run writes to"
    )
    parser.add_argument("--site", type=Path, help="sim: its site")
    parser.add_argument("--site-name", help="recorder: what to call a simulated site")
    parser.add_argument("--seed", type=int, default=0, help="of what sim or residual draws")
    parser.add_argument("--memory", type=Path, help="what outlives this run")
    parser.add_argument("--last-live", type=Path, help="policy: where it notes its bundle")
    parser.add_argument("--engines", nargs=2, choices=ENGINES, help="of policy and residual")
    parser.add_argument("--autostart", action="store_true", help="guard: enable when ready")
    parser.add_argument("--supervisor", type=int, help="exit when this parent process is gone")
    return parser.parse_args(arguments)
