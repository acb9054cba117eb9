# Unitree's recurrent legged_gym policy for the legs of the G1.
format: 1
rate: 50
joints:
  [left_hip_pitch_joint, left_hip_roll_joint, left_hip_yaw_joint,
   left_knee_joint, left_ankle_pitch_joint, left_ankle_roll_joint,
   right_hip_pitch_joint, right_hip_roll_joint, right_hip_yaw_joint,
   right_knee_joint, right_ankle_pitch_joint, right_ankle_roll_joint]
default_position: [-0.1, 0, 0, 0.3, -0.2, 0, -0.1, 0, 0, 0.3, -0.2, 0]
gains:
  stiffness: [100, 100, 100, 150, 40, 40, 100, 100, 100, 150, 40, 40]
  damping: [2, 2, 2, 4, 2, 2, 2, 2, 2, 4, 2, 2]
observations:
  - {term: gyro, scale: 0.25}
  - {term: projected_gravity}
  - {term: velocity_command, scale: [2, 2, 0.25]}
  - {term: joint_position_relative}
  - {term: joint_velocity, scale: 0.05}
  - {term: last_action}
  - {term: gait_clock, period: 0.8}
state: {h_in: h_out, c_in: c_out}
action: {kind: joint_position, scale: 0.25}
