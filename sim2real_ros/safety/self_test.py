"""What must hold before the robot may start."""

from dataclasses import dataclass

from sim2real_ros.safety.faults import Fault, Reason, fault_above
from sim2real_ros.safety.limits import SafetyLimits
from sim2real_ros.safety.monitor import InputMonitor

# A source that the policy acts on may be this many of its periods apart.
MAX_SOURCE_PERIODS = 1.25


@dataclass(frozen=True)
class WarmupResult:
    """The policy node's word: whether it has the guard's bundle, and how long (s) a run takes."""

    same_bundle: bool
    seconds: float


def self_test(
    limits: SafetyLimits, monitor: InputMonitor, rehearsal: WarmupResult | None, now: float
) -> Fault | None:
    """Why the robot may not start, if there is a reason."""
    findings = [
        fault_above(
            Reason.slow_sensor,
            monitor.arrivals.median_interval(name),
            MAX_SOURCE_PERIODS * limits.period,
            name,
        )
        for name in ("joint_state", "imu")
    ]
    if rehearsal:
        findings.append(None if rehearsal.same_bundle else Fault(Reason.wrong_bundle))
        findings.append(fault_above(Reason.slow_model, rehearsal.seconds, limits.period))
    findings += [*monitor.faults(now), monitor.pose_fault()]
    findings.append(None if rehearsal else Fault(Reason.unproven_model))
    return next(filter(None, findings), None)
