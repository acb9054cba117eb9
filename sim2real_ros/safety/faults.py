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
    silent_estop = (
        "This e-stop has not said false since the guard started or its publisher was lost. "
        "Start the publisher, and press and release the button. A publisher that repeats its "
        "state, or latches it (transient local), needs no press."
    )
    deadman = "The dead-man signal is false or silent. Hold it down, and check inputs.deadman."
    stale_joint_state = "Joint states are not arriving. Check the driver and robot.joint_states."
    non_finite_joint_state = "A joint value that is used is missing or not finite."
    frozen_joint_state = (
        "Joint states arrive but no longer change. Check the driver's bus, or this joint's encoder."
    )
    jumping_joint_state = "A position jumped further than its speed explains. Check the encoder."
    late_joint_state = (
        "Joint states arrive ever later than their stamps. Check the driver and the network for "
        "a queue, and restart the driver. For a simulator that is slower than real time, set "
        "use_sim_time."
    )
    wrong_turn = (
        "An endless joint ran from its command, which its controller took for another turn. "
        "Make the controller take the short way round, as angle_wraparound does."
    )
    unreported_joint = (
        "This joint moves the tool, but is not in the joint states. Publish it, or if it is "
        "locked, state its position as fixed_at under robot.joints."
    )
    displaced_joint = (
        "This joint moves the tool, but is not the policy's, and is away from where the model has "
        "it. Keep it still, at zero or at the fixed_at that you state under robot.joints."
    )
    stale_wrench = "The wrist sensor is silent. Check its driver and robot.wrench."
    non_finite_wrench = "The wrist sensor sent a value that is not finite."
    frozen_wrench = "The wrist sensor repeats one reading. Check its cable and its driver."
    unknown_wrench_frame = "The model lacks the wrench's frame. State robot.wrench_frame."
    flipped_wrench = (
        "The force grew along the tool's motion, and not against it. If the tool pressed on "
        "something, set robot.wrench_sign to -1. If something pulled the tool, set it to 1."
    )
    stale_imu = "The IMU is silent. Check its driver and robot.imu."
    invalid_imu = "The IMU sent a rate that is not finite, or an orientation that is no rotation."
    frozen_imu = "The IMU repeats one reading. Check its cable and its driver."
    jumping_imu = "The IMU's tilt jumped further than its gyro explains. Check its filter."
    unknown_imu_frame = "The model lacks the IMU's frame. Say where it is with robot.imu_mount."
    missing_gyro = "The IMU reports no angular velocity. Turn its gyro on in its driver."
    missing_orientation = "The IMU turns, but its orientation does not. Put a filter in front."
    stale_odometry = "The odometry is silent. Check its source and robot.odometry."
    non_finite_odometry = "The odometry sent a velocity that is not finite."
    frozen_odometry = "The odometry repeats one velocity. Check its source."
    jumping_odometry = "The odometry's velocity jumped. Check its source."
    overspeed = (
        "A joint moved faster than limits.overspeed. Check its gains, what moved it, and that the "
        "driver reports rad/s."
    )
    tracking_error = "A joint does not follow its command. Check its motor, and what it touches."
    tilt = "The base leans past limits.tilt. Set the robot upright, and check robot.imu_mount."
    contact_force = (
        "The contact force passed limits.force. Clear what the tool is touching. "
        "If its payload has changed, restart the graph."
    )
    missing_effort = "The driver reports no efforts, and limits.force needs them or robot.wrench."
    implausible_effort = (
        "The reported efforts do not fit the arm's weight, so limits.force cannot be watched. "
        "Free the tool. If they are not in N m, state each effort_scale in robot.joints. "
        "If they are, state robot.efforts."
    )
    joint_out_of_range = (
        "A joint is outside its limits. Jog it back inside them, or make the driver report rad."
    )
    outside_workspace = "The tool is outside limits.workspace. Jog it back inside."
    stale_setpoint = (
        "No setpoint came in time. If an input is named, the policy lacks it: check its driver. "
        "Otherwise check the policy node and the processor load."
    )
    invalid_setpoint = "A setpoint has the wrong size, is not finite, or is for unknown gains."
    long_delay = "The round trip is over latency.max_delay. Check the network and the driver."
    unknown_delay = (
        "The probe found no round trip, and a walker falls if its delay is not compensated. "
        "Check the network and the driver, then raise latency.probe or state latency.delay."
    )
    lasting_clamp = (
        "The policy asked past the workspace, a range or another limit for too long. "
        "'sim2real status' and 'report' count each limit's clamps."
    )
    not_following = "The robot did not follow the start ramp. Check its controller and its path."
    start_blocked = "A limit blocks the way to the default pose. Jog the robot nearer it."
    inactive_controller = (
        "The controller of this command topic is inactive or gone. Activate it, as with "
        "'ros2 control switch_controllers --activate'."
    )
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
