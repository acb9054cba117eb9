"""The table of faults: each reason for which the guard stops the robot or refuses to move it."""

from dataclasses import dataclass
from enum import Enum


class Reason(Enum):
    """The member's name is the reason's stable identifier; its value says what to do."""

    stale_joint_state = "Joint states are not arriving. Check the driver and robot.joint_states."
    non_finite_joint_state = "A joint value that is used is missing or not finite."
    stale_wrench = "The wrist sensor is silent. Check its driver and robot.wrench."
    non_finite_wrench = "The wrist sensor sent a value that is not finite."
    stale_imu = "The IMU is silent. Check its driver and robot.imu."
    invalid_imu = "The IMU sent a rate that is not finite, or an orientation that is no rotation."
    stale_odometry = "The odometry is silent. Check its source and robot.odometry."
    non_finite_odometry = "The odometry sent a velocity that is not finite."
    tilt = "The base leans past limits.tilt. Set the robot upright, and check robot.imu_mount."
    stale_setpoint = "The policy is late or silent. Check the policy node and the processor load."
    invalid_setpoint = "The policy sent a setpoint of the wrong size, or one that is not finite."
    contact_force = "The contact force passed limits.force. Clear what the tool is touching."
    joint_out_of_range = "A joint is outside its limits. Jog it back inside them."
    outside_workspace = "The tool is outside limits.workspace. Jog it back inside."
    not_following = "The robot did not follow its start. Check its controller, and what it touches."
    start_blocked = "limits.workspace blocks the way to the default pose. Jog the robot nearer it."
    silent_watchdog = "The watchdog is silent. Check the watchdog node."
    silent_guard = "The guard went silent, and the watchdog stopped the robot."
    guard_error = "The guard met an error of its own. Its log has the details."
    unclean_exit = "The last run ended while the robot was enabled. Inspect the robot."


@dataclass(frozen=True)
class Fault:
    """`value` and `limit` are in SI units, where the reason has them."""

    reason: Reason
    value: float | None = None
    limit: float | None = None

    def __str__(self) -> str:
        measured = ""
        if self.value is not None and self.limit is not None:
            measured = f" ({self.value:.4g}, limit {self.limit:.4g})"
        return f"{self.reason.name}{measured}: {self.reason.value}"
