"""Puts the guard of another deployment in the state of the recorded guard."""

import math
from dataclasses import replace

import numpy as np

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.recording.snapshot import INITIAL, Snapshot, SnapshotCodec
from sim2real_ros.runtime.events import Event
from sim2real_ros.runtime.guard_events import LimitsChanged, ReleaseChecked
from sim2real_ros.runtime.guard_runtime import GuardRuntime
from sim2real_ros.safety.faults import Fault

# The stored attributes of the load monitor that exist only under a limit on the force.
_FORCE_ESTIMATE = {"estimator": INITIAL, "tare_position": None, "fault": None}
# A force estimate that begins in motion takes the arm's acceleration for a force at first.
_SETTLING_SECONDS = 0.2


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
        self._tare_at = math.inf
        self._snapshots = SnapshotCodec(GuardRuntime(self._other))

    def takes(self, event: Event) -> bool:
        """Return whether a recorded event of the guard also applies to the other guard."""
        return self._keep_parameters or not isinstance(event, LimitsChanged | ReleaseChecked)

    def start(self, latched: Fault | None) -> GuardRuntime:
        """Return a runtime that has just started, with a fault of an earlier run if `latched`."""
        self._tare_at = math.inf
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
        missed_tare = self._force_watch_differs and runtime.guard_state.enabled
        self._tare_at = now + _SETTLING_SECONDS if missed_tare else math.inf
        return runtime

    def tare_if_due(self, runtime: GuardRuntime, now: float) -> None:
        """Tare a force estimate that began after the enable, once it has settled."""
        if now >= self._tare_at and (joints := runtime.guard.monitor.joints.last):
            runtime.guard.load.tare(joints.position)
            self._tare_at = math.inf


def _allow_recorded_speed(recorded: LoadedDeployment, other: LoadedDeployment) -> LoadedDeployment:
    """Keep a lower speed limit from making a fault of the speed that the robot already has."""
    if other.deployment.limits.overspeed != recorded.deployment.limits.overspeed:
        return other
    overspeed = np.maximum(other.limits.overspeed, recorded.limits.overspeed)
    return replace(other, limits=replace(other.limits, overspeed=overspeed))
