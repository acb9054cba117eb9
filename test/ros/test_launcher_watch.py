"""A node notices that its launcher has been suspended or has ended."""

import os
import signal
import subprocess
import time

from sim2real_ros.ros.launcher_watch import LauncherWatch


def poll_until(watch, condition):
    """Return how often the watch reported a suspension meanwhile."""
    reports, deadline = 0, time.monotonic() + 30
    while not condition(reports):
        assert time.monotonic() < deadline
        time.sleep(0.01)
        reports += watch.poll()
    return reports


def test_a_suspension_is_reported_once_and_a_launcher_ends_before_it_is_reaped():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as launcher:
        watch, late = LauncherWatch(launcher.pid), LauncherWatch(launcher.pid)
        assert (watch.poll(), watch.ended) == (False, False)
        os.kill(launcher.pid, signal.SIGSTOP)
        poll_until(watch, bool)
        time.sleep(0.06)
        assert (watch.poll(), watch.ended) == (False, False)
        os.kill(launcher.pid, signal.SIGKILL)
        assert poll_until(watch, lambda _: watch.ended) == 0
    assert (late.poll(), late.ended) == (False, True)
    assert LauncherWatch(launcher.pid).ended


def test_a_node_with_no_launcher_runs_on():
    watch = LauncherWatch(None)
    assert (watch.poll(), watch.ended) == (False, False)
