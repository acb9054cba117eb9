"""The table of faults: each reason for which the guard stops the robot or refuses to move it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from sim2real_ros.core.state import snapshot_state
from sim2real_ros.robot.signals import Vector


@snapshot_state("fault_reason")
class Reason(Enum):
    """Why the guard stopped or refused. The name is public and stable; the value is advice."""

    estop = "The e-stop topic said true. Release it, so that it says false."
    deadman = "The dead-man signal is false or silent. Hold it down, and check inputs.deadman."
    stale_joint_state = "Joint states are not arriving. Check the driver and robot.joint_states."
    non_finite_joint_state = "A joint value that is used is missing or not finite."
    frozen_joint_state = "Joint states arrive but no longer change. Check the driver's bus."
    jumping_joint_state = "A position jumped further than its speed explains. Check the encoder."
    stale_wrench = "The wrist sensor is silent. Check its driver and robot.wrench."
    non_finite_wrench = "The wrist sensor sent a value that is not finite."
    frozen_wrench = "The wrist sensor repeats one reading. Check its cable and its driver."
    stale_imu = "The IMU is silent. Check its driver and robot.imu."
    invalid_imu = "The IMU sent a rate that is not finite, or an orientation that is no rotation."
    frozen_imu = "The IMU repeats one reading. Check its cable and its driver."
    jumping_imu = "The IMU's tilt jumped further than its gyro explains. Check its filter."
    stale_odometry = "The odometry is silent. Check its source and robot.odometry."
    non_finite_odometry = "The odometry sent a velocity that is not finite."
    frozen_odometry = "The odometry repeats one velocity. Check its source."
    jumping_odometry = "The odometry's velocity jumped. Check its source."
    overspeed = "A joint moved faster than limits.overspeed. Check its gains, and what moved it."
    tracking_error = "A joint does not follow its command. Check its motor, and what it touches."
    tilt = "The base leans past limits.tilt. Set the robot upright, and check robot.imu_mount."
    contact_force = "The contact force passed limits.force. Clear what the tool is touching."
    missing_effort = "The driver reports no efforts, and limits.force needs them or robot.wrench."
    joint_out_of_range = "A joint is outside its limits. Jog it back inside them."
    outside_workspace = "The tool is outside limits.workspace. Jog it back inside."
    stale_setpoint = "The policy is late or silent. Check the policy node and the processor load."
    invalid_setpoint = "A setpoint has the wrong size, is not finite, or is for unknown gains."
    long_delay = "The round trip is over latency.max_delay. Check the network and the driver."
    lasting_clamp = (
        "The policy asked past the workspace, a range or another limit for too long. "
        "'sim2real status' and 'report' count each limit's clamps."
    )
    not_following = "The robot did not follow the start ramp. Check its controller and its path."
    start_blocked = "A limit blocks the way to the default pose. Jog the robot nearer it."
    second_writer = "Another program is writing to the command topic. End it."
    silent_watchdog = "The watchdog is silent. Check the watchdog node."
    silent_guard = "The guard went silent, and the watchdog stopped the robot."
    guard_error = "The guard had an internal error. Its log has the details."
    unclean_exit = "The last run ended while the robot was enabled. Inspect the robot."
    slow_sensor = "This sensor's messages are further apart than the ticks. Publish it faster."
    slow_model = "One run of the model takes longer than a tick. Free the processor."
    unproven_model = "The policy node has not warmed and timed its model. Check that node."
    wrong_bundle = "The policy node and the guard loaded different bundles. Restart the graph."
    unreleased = "The deployment differs from its manifest. Undo that, or run 'sim2real gate'."


@snapshot_state("fault")
@dataclass(frozen=True)
class Fault:
    """A failed check, with the measured value and its limit in SI units where it has them."""

    reason: Reason
    value: float | None = None
    limit: float | None = None
    where: str | None = None  # the joint or the topic

    def __str__(self) -> str:
        facts = [self.where] if self.where else []
        if self.value is not None and self.limit is not None:
            facts.append(f"{self.value:.4g}, limit {self.limit:.4g}")
        detail = f" ({': '.join(facts)})" if facts else ""
        return f"{self.reason.name}{detail}: {self.reason.value}"


def fault_above(
    reason: Reason, value: float, limit: float, where: str | None = None
) -> Fault | None:
    """Return the fault if the value is above its limit or is NaN."""
    return None if value <= limit else Fault(reason, float(value), float(limit), where)


def worst_joint_fault(
    reason: Reason, values: Vector, limits: Vector | float, joints: Sequence[str]
) -> Fault | None:
    """Return the fault of the joint whose value is furthest above its limit, if any is."""
    within = values <= limits
    if np.count_nonzero(within) == within.size:
        return None
    limits = np.broadcast_to(limits, values.shape)
    index = int(np.argmax(np.where(within, 0.0, values) - limits))
    return fault_above(reason, values[index], limits[index], joints[index])
