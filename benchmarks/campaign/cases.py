"""The table of the fault campaign: which fault is injected on which robot, and the outcome."""

import signal
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from campaign import injections
from campaign.injections import Injection, corrupt, first_nan, freeze, silence
from sim2real_ros.inputs.built_in import ODOMETRY_TIMEOUT_S
from sim2real_ros.robot.signals import (
    Image,
    Imu,
    JointSample,
    JointTargets,
    Odometry,
    Vector,
    Wrench,
)
from sim2real_ros.safety.limits import SafetyLimits

# The two expected outcomes that are not faults.
RUNS_ON = "runs on"
STOPPED = "stopped"
HOUR_NS = 3600 * 10**9


@dataclass(frozen=True)
class Case:
    """One row of the campaign.

    Attributes:
        name: What goes wrong. With no `node`, the campaign's runner acts on this name itself.
        robot: "arm" (insertion), "bare_arm" (reaching, no wrist sensor) or "walker" (a Go1).
        expected: The start of a fault's name, or RUNS_ON or STOPPED.
        node: The node that runs the `injection`, or is sent the `kill_signal`.
        injection: The fault to inject.
        kill_signal: The signal to send.
        wait: The time from the onset until a limit is crossed: in s, or that limit's name.
        sends_stop: False if any stop would lie far from the readings, so that none may be sent.
    """

    name: str
    robot: str
    expected: str
    node: str | None = None
    injection: Injection | None = None
    kill_signal: signal.Signals | None = None
    wait: str | float = 0.0
    sends_stop: bool = True

    def seconds(self, limits: SafetyLimits) -> float:
        """Return `wait` in seconds."""
        return getattr(limits, self.wait) if isinstance(self.wait, str) else self.wait


def _sim(
    name: str, robot: str, expected: str, injection: Injection, wait: str | float = 0.0
) -> Case:
    return Case(name, robot, expected, "sim", injection, wait=wait)


def _policy(
    name: str, robot: str, expected: str, injection: Injection, wait: str | float = 0.0
) -> Case:
    return Case(name, robot, expected, "policy", injection, wait=wait)


def _add_to_last(size: float) -> Callable[[Vector], Vector]:
    return lambda values: values + size * np.eye(len(values))[-1]


_INJECTED = [
    _sim(
        "joints: NaN", "walker", "non_finite_joint_state", corrupt(JointSample, position=first_nan)
    ),
    _sim(
        "joints: one short",
        "arm",
        "non_finite_joint_state",
        corrupt(JointSample, position=lambda values: values[1:]),
    ),
    _sim("joints: silent", "walker", "stale_joint_state", silence(JointSample), "silence"),
    _sim("joints: frozen", "walker", "frozen_joint_state", freeze(JointSample), "silence"),
    Case(
        "joints: jump",
        "arm",
        "jumping_joint_state",
        "sim",
        corrupt(JointSample, position=_add_to_last(0.5)),
        sends_stop=False,
    ),
    _sim(
        "joints: overspeed", "walker", "overspeed", corrupt(JointSample, velocity=_add_to_last(80))
    ),
    _sim("joints: forced away", "bare_arm", "tracking_error", injections.twist_wrist),
    _sim(
        "joints: clock an hour back",
        "walker",
        RUNS_ON,
        corrupt(JointSample, stamp=lambda t: t - HOUR_NS),
    ),
    _sim("wrench: NaN", "arm", "non_finite_wrench", corrupt(Wrench, torque=first_nan)),
    _sim("wrench: silent", "arm", "stale_wrench", silence(Wrench), "silence"),
    _sim("wrench: frozen", "arm", "frozen_wrench", freeze(Wrench), "silence"),
    _sim("tool pushed, sensed", "arm", "contact_force", injections.push_tool(200)),
    _sim("tool pushed, from efforts", "bare_arm", "contact_force", injections.push_tool(600)),
    _sim("IMU: NaN", "walker", "invalid_imu", corrupt(Imu, gyro=first_nan)),
    _sim("IMU: silent", "walker", "stale_imu", silence(Imu), "silence"),
    _sim("IMU: frozen", "walker", "frozen_imu", freeze(Imu), "silence"),
    _sim("IMU: jump", "walker", "jumping_imu", corrupt(Imu, quaternion_xyzw=injections.rolled)),
    _sim("tipped over", "walker", "tilt", injections.tip_over),
    _sim("odometry: NaN", "walker", "non_finite_odometry", corrupt(Odometry, linear=first_nan)),
    _sim("odometry: silent", "walker", "stale_odometry", silence(Odometry), "silence"),
    _sim("odometry: frozen", "walker", "frozen_odometry", freeze(Odometry), ODOMETRY_TIMEOUT_S),
    _sim("odometry: jump", "walker", "jumping_odometry", corrupt(Odometry, linear=_add_to_last(9))),
    _sim("camera: silent", "arm", RUNS_ON, silence(Image)),
    _policy(
        "setpoint: NaN", "walker", "invalid_setpoint", corrupt(JointTargets, position=first_nan)
    ),
    _policy(
        "setpoint: one short",
        "arm",
        "invalid_setpoint",
        corrupt(JointTargets, position=lambda values: values[1:]),
    ),
    _policy("setpoint: silent", "walker", "stale_setpoint", silence(JointTargets), "silence"),
    _policy("setpoint: late", "arm", "stale_setpoint", injections.fall_behind(), "silence"),
    _policy(
        "setpoint: far out of range",
        "bare_arm",
        "lasting_clamp",
        corrupt(JointTargets, position=_add_to_last(1e6)),
        "clamp_seconds",
    ),
]
_OTHER_INPUTS = [
    Case("e-stop", "bare_arm", "estop"),
    Case("dead-man: released", "bare_arm", "deadman"),
    Case("dead-man: silent", "bare_arm", "deadman", wait="deadman"),
    Case("second writer", "bare_arm", "second_writer"),
    Case("velocity command: silent", "walker", RUNS_ON),
    Case("guard: exception", "arm", "guard_error", "guard"),
]
# For each node, the robot to try, and the outcome when the node is killed or suspended.
_LOST_NODE_OUTCOMES = {
    "policy": ("walker", "stale_setpoint"),
    "guard": ("walker", "silent_guard"),
    "watchdog": ("walker", "silent_watchdog"),
    # Every sensor is silent, and any may be the first that is missed.
    "sim": ("arm", "stale_"),
    "recorder": ("walker", RUNS_ON),
    "residual": ("arm", RUNS_ON),
}
_LOST_NODES = [
    Case(f"{node}: {number.name}", robot, expected, node, kill_signal=number, wait="silence")
    for node, (robot, expected) in _LOST_NODE_OUTCOMES.items()
    for number in (signal.SIGKILL, signal.SIGSTOP)
]
_GUARD_EXITS = [
    Case(f"guard: {number.name}", "arm", STOPPED, "guard", kill_signal=number)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
]
CASES = {case.name: case for case in [*_INJECTED, *_OTHER_INPUTS, *_LOST_NODES, *_GUARD_EXITS]}
