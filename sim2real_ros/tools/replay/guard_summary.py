"""Says whether two guards can be compared, and gives a comparison as the `guard` of `--json`."""

from typing import Any

from sim2real_ros.config.loaded import LoadedDeployment
from sim2real_ros.tools.replay.findings import seconds_since
from sim2real_ros.tools.replay.guard_comparison import EnabledPeriod, GuardComparison, GuardFault


def why_not_comparable(recorded: LoadedDeployment, other: LoadedDeployment) -> str | None:
    """Return a clause on why the recorded guard's inputs do not suit another deployment's guard."""
    if other.model.joints != recorded.model.joints:
        return "its joints are in another order"
    if other.limits.period != recorded.limits.period:
        return "its policy has another rate"
    if other.bundle.servo.modes != recorded.bundle.servo.modes:
        return "its policy commands the joints in another way"
    if other.hashes["calibration"] != recorded.hashes["calibration"]:
        return "its robot is set up differently"
    return None


def summarise_guard(guards: GuardComparison, fault_at: int | None, began: int) -> dict[str, Any]:
    """Describe what the other guard does differently, with times in s since the bag `began` (ns).

    `fault_at` is the time (ns) of the recording's last fault, which the verdict `recurs` is about.
    """
    periods = guards.periods
    last = next(
        (x for x in periods if x.recorded_fault and x.recorded_fault.time == fault_at),
        EnabledPeriod(),
    )
    differ_at = min(filter(None, (x.commands_differ_at for x in periods)), default=None)
    names = sorted(guards.recorded_clamps + guards.other_clamps)
    return {
        "recurs": last.recurs,
        "fault": last.other_fault and _describe_fault(last.other_fault, began),
        "new_faults": [_describe_fault(x, began) for x in map(_new_fault, periods) if x],
        "avoided_faults": [
            _describe_fault(x.recorded_fault, began)
            for x in periods
            if x.recorded_fault and x.recurs is False
        ],
        "refused_enables": [
            {"time_s": seconds_since(began, x.refusal[0]), "cause": x.refusal[1]}
            for x in periods
            if x.refusal
        ],
        "commands_differ_s": differ_at and seconds_since(began, differ_at),
        "stop_differs": any(period.stop_differs for period in periods),
        "clamps": {
            name: {"recorded": guards.recorded_clamps[name], "replayed": guards.other_clamps[name]}
            for name in names
        },
    }


def _new_fault(period: EnabledPeriod) -> GuardFault | None:
    recorded, other = period.recorded_fault, period.other_fault
    return None if recorded and other and other.reason == recorded.reason else other


def _describe_fault(fault: GuardFault, began: int) -> dict[str, Any]:
    return {
        "reason": fault.reason,
        "time_s": seconds_since(began, fault.time),
        "cause": fault.message,
        "certain": fault.certain,
    }
