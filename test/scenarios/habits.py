"""What healthy drivers do, each with a driver that does it. `driver.py` acts them out."""

HABITS = {
    "noise": "Readings are noisy at rest, as libfranka's velocities and Unitree's are.",
    "coarse": "Positions come in 4096 steps a turn, and velocities in 0.229 rpm: Dynamixel X.",
    "mirror": "A command becomes the position in one cycle, and efforts are zero. With "
    "calculate_dynamics the velocity is that step over the cycle: ros2_control's GenericSystem.",
    "zero_velocities": "Velocities are always zero: GenericSystem without calculate_dynamics.",
    "no_velocities": "Velocities are NaN: joint_state_broadcaster, with no such state interface.",
    "no_efforts": "The effort field is empty: joint_state_publisher.",
    "amperes": "Efforts are motor currents: the UR driver's actual_current, dynamixel_hardware.",
    "wrapped": "An endless joint reads within +-pi, and goes the short way to a command: "
    "ros2_kortex.",
    "other_turn": "An endless joint counts on from a reading within +-pi at the driver's start: "
    "a Dynamixel in extended position mode, topic_based_ros2_control's sum_wrapped_joint_states.",
    "other_order": "Joints come in another order, among others: joint_state_broadcaster.",
    "two_publishers": "The last joint comes in messages of its own: franka_ros2's gripper node.",
    "republished": "Every other message repeats the one before, with a new stamp: "
    "franka_ros2's joint_state_publisher.",
    "fast": "It runs at 500 Hz: the UR driver, Unitree's rt/lowstate.",
    "slow": "It publishes once in each policy period: franka_ros2's /joint_states at 30 Hz.",
    "zero_stamps": "Stamps are zero: a bridge from Unitree's LowState, which has no header.",
    "other_clock": "Stamps are hours off, and drift: a driver on the robot's own computer, "
    "such as Unitree's Jetson.",
    "clock_step": "Stamps step by seconds once, as any driver's do when NTP sets its clock.",
    "late": "Readings and commands each take 20 ms: Dynamixel behind the FTDI latency timer.",
    "jitter": "A reading is up to 10 ms late: ros2_control with no real-time priority.",
    "bursts": "Readings arrive together every 20 ms: any driver behind USB or Wi-Fi buffering.",
    "lossy": "One reading in 20 is lost: joint_state_broadcaster skips a cycle if its publisher "
    "is busy, and Unitree's topics are best effort.",
    "trajectory": "The target moves to each command over one policy period: "
    "joint_trajectory_controller with interpolate_from_desired_state.",
    "times_out": "After 0.5 s with no command, it holds where it is: diff_drive_controller's "
    "cmd_vel_timeout, the UR driver's keep-alive.",
    "unmanaged": "No controller manager says whether it takes commands: Unitree's rt/lowcmd, "
    "Isaac Sim's joint_command.",
    "latched_estop": "The e-stop's topic is sent only when it changes, and its last value is "
    "kept: the UR driver's safety_mode.",
    "three_axis_force": "The wrench's torques are NaN: ros2_control's ForceTorqueSensor.",
    "wrench_in_base": "The wrench is in the base's axes, and its frame says so: franka_ros2.",
    "flipped_wrench": "The wrench is the robot's force on the world: libfranka.",
    "flipped_imu": "The IMU is mounted upside down, and its frame says so, as REP 145 asks.",
    "no_gyro": "The IMU's gyro is zero, with a covariance of -1, as sensor_msgs/Imu prescribes "
    "for a sensor that has none.",
    "measured_delay": "Not the driver's: the policy node runs its real delay estimator, where "
    "otherwise it reports the true delay.",
}
