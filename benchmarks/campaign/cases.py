"""The table of the fault campaign: what is done to which robot, and the outcome expected."""

import signal
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from campaign import sabotage as do
from campaign.sabotage import Sabotage, corrupt, freeze, nan, silence
from sim2real_ros.robot.signals import (
    Image,
    Imu,
    JointSample,
    JointTargets,
    Odometry,
    Vector,
    Wrench,
)
from sim2real_ros.safety.limits import ODOMETRY_TIMEOUT, SafetyLimits

RUNS_ON, STOPPED = "runs on", "stopped"
HOUR_NS = 3600 * 10**9


@dataclass(frozen=True)
class Case:
    """`expected` is a fault's reason, or one of the two above.

    `node` is sabotaged or gets the `blow`; with neither, the campaign itself acts on the name.
    The threshold is crossed `wait` after the onset: seconds, or the name of a limit.
    """

    name: str
    robot: str
    expected: str
    node: str | None = None
    sabotage: Sabotage | None = None
    blow: signal.Signals | None = None
    wait: str | float = 0.0

    def seconds(self, limits: SafetyLimits) -> float:
        return getattr(limits, self.wait) if isinstance(self.wait, str) else self.wait


def _sim(name: str, robot: str, expected: str, how: Sabotage, wait: str | float = 0.0) -> Case:
    return Case(name, robot, expected, "sim", how, wait=wait)


def _policy(name: str, robot: str, expected: str, how: Sabotage, wait: str | float = 0.0) -> Case:
    return Case(name, robot, expected, "policy", how, wait=wait)


def _last(size: float) -> Callable[[Vector], Vector]:
    return lambda values: values + size * np.eye(len(values))[-1]


_SPOILED = [
    _sim("joints: NaN", "walker", "non_finite_joint_state", corrupt(JointSample, position=nan)),
    _sim(
        "joints: one short",
        "arm",
        "non_finite_joint_state",
        corrupt(JointSample, position=lambda values: values[1:]),
    ),
    _sim("joints: silent", "walker", "stale_joint_state", silence(JointSample), "silence"),
    _sim("joints: frozen", "walker", "frozen_joint_state", freeze(JointSample), "silence"),
    _sim("joints: jump", "arm", "jumping_joint_state", corrupt(JointSample, position=_last(0.5))),
    _sim("joints: overspeed", "walker", "overspeed", corrupt(JointSample, velocity=_last(80))),
    _sim("joints: forced away", "bare_arm", "tracking_error", do.twist_wrist),
    _sim(
        "joints: clock an hour back",
        "walker",
        RUNS_ON,
        corrupt(JointSample, stamp=lambda t: t - HOUR_NS),
    ),
    _sim("wrench: NaN", "arm", "non_finite_wrench", corrupt(Wrench, torque=nan)),
    _sim("wrench: silent", "arm", "stale_wrench", silence(Wrench), "silence"),
    _sim("wrench: frozen", "arm", "frozen_wrench", freeze(Wrench), "silence"),
    _sim("tool pushed, sensed", "arm", "contact_force", do.push_tool(200)),
    _sim("tool pushed, from efforts", "bare_arm", "contact_force", do.push_tool(600)),
    _sim("IMU: NaN", "walker", "invalid_imu", corrupt(Imu, gyro=nan)),
    _sim("IMU: silent", "walker", "stale_imu", silence(Imu), "silence"),
    _sim("IMU: frozen", "walker", "frozen_imu", freeze(Imu), "silence"),
    _sim("IMU: jump", "walker", "jumping_imu", corrupt(Imu, quaternion_xyzw=do.turned)),
    _sim("tipped over", "walker", "tilt", do.tip_over),
    _sim("odometry: NaN", "walker", "non_finite_odometry", corrupt(Odometry, linear=nan)),
    _sim("odometry: silent", "walker", "stale_odometry", silence(Odometry), "silence"),
    _sim("odometry: frozen", "walker", "frozen_odometry", freeze(Odometry), ODOMETRY_TIMEOUT),
    _sim("odometry: jump", "walker", "jumping_odometry", corrupt(Odometry, linear=_last(9))),
    _sim("camera: silent", "arm", RUNS_ON, silence(Image)),
    _policy("setpoint: NaN", "walker", "invalid_setpoint", corrupt(JointTargets, position=nan)),
    _policy(
        "setpoint: one short",
        "arm",
        "invalid_setpoint",
        corrupt(JointTargets, position=lambda values: values[1:]),
    ),
    _policy("setpoint: silent", "walker", "stale_setpoint", silence(JointTargets), "silence"),
    _policy("setpoint: late", "arm", "stale_setpoint", do.fall_behind(), "silence"),
    _policy(
        "setpoint: far out of range",
        "bare_arm",
        "lasting_clamp",
        corrupt(JointTargets, position=_last(1e6)),
        "clamp_seconds",
    ),
]
_OPERATED = [
    Case("e-stop", "bare_arm", "estop"),
    Case("dead-man: released", "bare_arm", "deadman"),
    Case("dead-man: silent", "bare_arm", "deadman", wait="deadman"),
    Case("second writer", "bare_arm", "second_writer"),
    Case("velocity command: silent", "walker", RUNS_ON),
    Case("guard: exception", "arm", "guard_error", "guard"),
]
_AFTER_A_BLOW = {
    "policy": ("walker", "stale_setpoint"),
    "guard": ("walker", "silent_guard"),
    "watchdog": ("walker", "silent_watchdog"),
    # Every sensor is silent, and any may be the first that is missed.
    "sim": ("arm", "stale_"),
    "recorder": ("walker", RUNS_ON),
    "residual": ("arm", RUNS_ON),
}
_BLOWS = [
    Case(f"{node}: {blow.name}", robot, expected, node, blow=blow, wait="silence")
    for node, (robot, expected) in _AFTER_A_BLOW.items()
    for blow in (signal.SIGKILL, signal.SIGSTOP)
]
_EXITS = [
    Case(f"guard: {blow.name}", "arm", STOPPED, "guard", blow=blow)
    for blow in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
]
CASES = {case.name: case for case in [*_SPOILED, *_OPERATED, *_BLOWS, *_EXITS]}
