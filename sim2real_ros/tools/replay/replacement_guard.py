"""Puts the guard of another deployment in the state of the recorded guard."""

from dataclasses import replace

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.recording.snapshot import INITIAL, Snapshot, SnapshotCodec
from sim2real_ros.runtime.events import Event
from sim2real_ros.runtime.guard_events import LimitsChanged, ReleaseChecked
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.safety.faults import Fault
from sim2real_ros.safety.guard import Guard

# The stored attributes of the load monitor that exist only under a limit on the force.
_FORCE_ESTIMATE = {"estimator": INITIAL, "tare_position": None, "fault": None}


class ReplacementGuard:
    """Builds guard runtimes with the `other` deployment's limits and stops.

    With `keep_parameters`, the changes of limits in the recording apply to them too.
    """

    def __init__(
        self, recorded: LoadedDeployment, other: LoadedDeployment, keep_parameters: bool
    ) -> None:
        self._keep_parameters = keep_parameters
        self._other = _allow_recorded_speed(recorded, other)
        self._force_watch_differs = bool(recorded.limits.force) != bool(other.limits.force)
        self._snapshots = SnapshotCodec(GuardRuntime(self._other))

    def takes(self, event: Event) -> bool:
        """Return whether a recorded event of the guard also applies to the other guard."""
        return self._keep_parameters or not isinstance(event, LimitsChanged | ReleaseChecked)

    def start(self, latched: Fault | None) -> GuardRuntime:
        """Return a runtime that has just started, with a fault of an earlier run if `latched`."""
        return GuardRuntime(self._other, latched)

    def take_over(self, snapshot: Snapshot, now: float) -> GuardRuntime:
        """Return a runtime that continues from a snapshot of the recorded guard, at `now` (s)."""
        if self._force_watch_differs:
            snapshot = [
                [name, stored | _FORCE_ESTIMATE if name == "load_monitor" else stored]
                for name, stored in snapshot
            ]
        runtime: GuardRuntime = self._snapshots.restore(snapshot)
        if not self._keep_parameters:
            runtime.profiles = runtime.profiles.with_limit_changes({})
            runtime.handle(ReleaseChecked([]), now)
        # A snapshot holds the limits themselves where a parameter or a swap has changed them.
        runtime.limits = runtime.profiles.limits_or_default(snapshot[0][1]["profile"])
        runtime.guard.set_limits(runtime.limits)
        if self._force_watch_differs and runtime.guard_state.enabled:
            _tare_force_estimate(runtime.guard, now)
        return runtime


def _allow_recorded_speed(recorded: LoadedDeployment, other: LoadedDeployment) -> LoadedDeployment:
    """Keep a lower speed limit from making a fault of the speed that the robot already has."""
    if other.deployment.limits.overspeed != recorded.deployment.limits.overspeed:
        return other
    overspeed = np.maximum(other.limits.overspeed, recorded.limits.overspeed)
    return replace(other, limits=replace(other.limits, overspeed=overspeed))


def _tare_force_estimate(guard: Guard, now: float) -> None:
    """Make the tare that the guard would have made at its enable."""
    if joints := guard.monitor.joints.last:
        guard.load.update(joints, now)
        guard.load.tare(joints.position)
