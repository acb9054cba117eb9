"""The main loop of a node's process: its command line, scheduling and orderly exit."""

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
from typing import NoReturn

# NumPy would import these at their first use, as in `median`, and so stall a control loop.
import numpy.fft
import numpy.ma
import numpy.random  # noqa: F401
import rclpy
from rclpy.signals import SignalHandlerOptions
from rclpy.utilities import remove_ros_args

from sim2real_ros.config.deployment import Deployment
from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.core import schema
from sim2real_ros.core.errors import InputError
from sim2real_ros.policy.engine import ENGINES
from sim2real_ros.ros.dds import find_every_local_process, use_shipped_profile
from sim2real_ros.ros.executor import SweepingExecutor
from sim2real_ros.ros.isolation import hears_other_machines
from sim2real_ros.ros.launcher_watch import LauncherWatch
from sim2real_ros.ros.local_only import local_discovery_environment, require_local_middleware
from sim2real_ros.ros.log_pipe import make_log_nonblocking
from sim2real_ros.ros.names import STOP_SIGNALS
from sim2real_ros.ros.node import BaseNode
from sim2real_ros.ros.priority import configure_scheduling, thread_ids
from sim2real_ros.ros.service_replies import defer_early_replies
from sim2real_ros.ros.simulated_names import remap_arguments, simulated_robot_names

# The longest that another thread keeps the GIL while a control loop waits for it.
_GIL_SWITCH_SECONDS = 0.0005


def run_node(
    build: Callable[[argparse.Namespace], BaseNode], niceness: int = 0, needs_config: bool = True
) -> None:
    """Build a node, spin it until a stop signal arrives or its supervisor dies, and close it.

    A negative `niceness` puts the process ahead of other programs, where that is permitted.
    """
    options = _parse_arguments(remove_ros_args(sys.argv)[1:], needs_config)
    signals = _Signals(options)
    launcher = LauncherWatch(options.supervisor)
    # Before DDS starts its threads, which inherit it.
    with suppress(PermissionError):
        os.nice(niceness)
    use_shipped_profile()
    threads_before_node = thread_ids()
    try:
        _start_ros(options)
        with find_every_local_process():
            node = build(options)
    except InputError as error:
        _refuse(str(error))
    defer_early_replies(node)
    executor = SweepingExecutor(node.urgent if node.sweeps else None)
    executor.add_node(node)
    _wake_on_signals(node, executor)
    # rclpy's logger looks up its caller, and the first such lookup takes longer than a tick.
    getframeinfo(sys._getframe())
    # Later garbage collections then skip start-up's objects, and stay far shorter than a tick.
    gc.freeze()
    restore_log = None
    if node.sweeps:
        restore_log = make_log_nonblocking()
        sys.setswitchinterval(_GIL_SWITCH_SECONDS)
    # Python's threads need the priority too: one that waits for a core with the GIL stops the node.
    denied = configure_scheduling(node.get_name(), thread_ids() - threads_before_node, node.cores)
    if denied and node.get_name() == "guard":
        node.get_logger().info(
            f"Not permitted: {', '.join(denied)}. A busy machine can then delay commands; "
            "'sim2real doctor' gives the fix."
        )
    try:
        while not (signals.stop or launcher.ended or node.refusal):
            if launcher.poll() or signals.suspend:
                signals.suspend = False
                node.on_suspend()
            _spin_once(node, executor)
        while not node.may_exit():
            _spin_once(node, executor)
    finally:
        # Ctrl-C under ros2 launch comes twice, and Python drops its handlers as it exits.
        for number in STOP_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        node.close()
        node.destroy_node()
        rclpy.shutdown()
        if restore_log:
            restore_log()
    if node.refusal:
        _refuse(node.refusal)


def _spin_once(node: BaseNode, executor: SweepingExecutor) -> None:
    try:
        # A timeout would cost a new timer each time; the node's own timers end the wait.
        executor.spin_once()
    except Exception:
        node.recover()


class _Signals:
    """Notes whether a signal has asked the node to `stop` or to `suspend`.

    A robot's node is never suspended by its terminal, since the guard and the watchdog would
    freeze together. Under a launcher it runs on; started alone, it takes Ctrl-Z for Ctrl-C.
    """

    def __init__(self, options: argparse.Namespace) -> None:
        self.stop = self.suspend = False
        # With rclpy's own handlers the context dies first, and the guard's last stop is lost.
        for number in STOP_SIGNALS:
            signal.signal(number, self._on_stop)
        if options.config:
            signal.signal(signal.SIGTSTP, self._on_suspend if options.supervisor else self._on_stop)
            # These suspend a whole background job when one of its processes uses the terminal.
            for number in (signal.SIGTTIN, signal.SIGTTOU):
                signal.signal(number, signal.SIG_IGN)

    def _on_stop(self, *_: object) -> None:
        self.stop = True

    def _on_suspend(self, *_: object) -> None:
        self.suspend = True


def _start_ros(options: argparse.Namespace) -> None:
    """Initialise rclpy, kept to this machine and to a simulated robot's topics where that applies.

    A node with no deployment is a learner for a robot elsewhere, and keeps ROS's own settings.
    """
    arguments = sys.argv
    if options.config:
        deployment = schema.load(options.config, Deployment)
        BaseNode.local_only = not hears_other_machines(deployment.allow_remote, options.simulated)
        if BaseNode.local_only:
            require_local_middleware()
            os.environ.update(local_discovery_environment())
        if options.simulated:
            names = simulated_robot_names(deployment)
            if options.site:
                # The simulator itself listens to the operator's goals, and passes them on.
                names = [name for name in names if name != deployment.inputs.pose]
            arguments = [arguments[0], *remap_arguments(names), *arguments[1:]]
    rclpy.init(args=arguments, signal_handler_options=SignalHandlerOptions.NO)


def _refuse(message: str) -> NoReturn:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(2)


def _wake_on_signals(node: BaseNode, executor: SweepingExecutor) -> None:
    """Wake the executor when a signal arrives. Python's handler runs only after the wait."""
    read_end, write_end = os.pipe()
    os.set_blocking(write_end, False)
    signal.set_wakeup_fd(write_end, warn_on_full_buffer=False)
    # `spin_once` returns only when it has run some callback.
    empty_callback = node.create_guard_condition(lambda: None)

    def wake() -> None:
        # The node may have ended by itself meanwhile.
        with suppress(Exception):
            while os.read(read_end, 1):
                empty_callback.trigger()
                executor.sweep()
                executor.wake()

    threading.Thread(target=wake, name="signals", daemon=True).start()


def with_engines(loaded: LoadedDeployment, options: argparse.Namespace) -> LoadedDeployment:
    """Return the deployment with the inference engines that `--engines` names, or the CPU."""
    engine, residual_engine = (ENGINES[name] for name in options.engines or ("cpu", "cpu"))
    return replace(loaded, engine=engine, residual_engine=residual_engine)


def with_resumed_weights(loaded: LoadedDeployment, options: argparse.Namespace) -> LoadedDeployment:
    """Return the deployment with the promoted weights that the launcher took up, if it did."""
    return loaded.with_residual(weights=options.weights) if options.weights else loaded


def _parse_arguments(arguments: list[str], needs_config: bool) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="One node; 'sim2real up' starts them all.")
    add = parser.add_argument
    add("--config", type=Path, required=needs_config, help="the deployment file")
    add("--run", type=Path, required=True, help="the folder that this run writes to")
    add("--site", type=Path, help="sim: the site file")
    add("--site-name", help="recorder: the simulated site's name, for the manifest")
    add("--seed", type=int, default=0, help="sim, residual: the random seed")
    add("--store", type=Path, help="where the node keeps state between runs")
    add("--last-live", type=Path, help="policy: the file that names the last live bundle")
    add("--last-fault", type=Path, help="recorder: the file that names the last fault's recording")
    add("--promoted", type=Path, help="policy: where it keeps the weights that it promotes")
    add("--weights", type=Path, help="the promoted weights of an earlier run, to start with")
    add("--residual-message", help="policy: which weights it starts with, and why")
    add("--engines", nargs=2, choices=ENGINES, help="the policy's engine, then the residual's")
    add("--autostart", action="store_true", help="guard: enable when ready")
    add("--simulated", action="store_true", help="the robot is the sim node, on private topics")
    add("--supervisor", type=int, help="exit when this process is gone")
    options = parser.parse_args(arguments)
    options.simulated |= options.site is not None
    return options
