"""What must hold before the robot may start."""

from dataclasses import dataclass

from sim2real_ros.safety.faults import Fault, Reason, past
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.monitor import Monitor

# A source that the policy acts on may be this many of its periods apart.
SLOWEST_SOURCE = 1.25


@dataclass(frozen=True)
class Rehearsal:
    """The policy node's word: whether it has the guard's bundle, and how long (s) a run takes."""

    same_bundle: bool
    seconds: float


def self_test(
    limits: SafetyLimits, monitor: Monitor, rehearsal: Rehearsal | None, now: float
) -> Fault | None:
    """Why the robot may not start, if there is a reason."""
    findings = [
        past(
            Reason.slow_sensor,
            monitor.arrivals.interval(name),
            SLOWEST_SOURCE * limits.period,
            name,
        )
        for name in ("joint_state", "imu")
    ]
    if rehearsal:
        findings.append(None if rehearsal.same_bundle else Fault(Reason.wrong_bundle))
        findings.append(past(Reason.slow_model, rehearsal.seconds, limits.period))
    findings += [*monitor.faults(now), monitor.astray()]
    findings.append(None if rehearsal else Fault(Reason.unproven_model))
    return next(filter(None, findings), None)
