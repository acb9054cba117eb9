# Unitree's Isaac Lab walking policy for the whole G1. Its folder also imports with no spec.
format: 1
rate: 50
# Isaac's order, level by level from the pelvis, which is not the model's.
joints:
  [left_hip_pitch_joint, right_hip_pitch_joint, waist_yaw_joint, left_hip_roll_joint,
   right_hip_roll_joint, waist_roll_joint, left_hip_yaw_joint, right_hip_yaw_joint,
   waist_pitch_joint, left_knee_joint, right_knee_joint, left_shoulder_pitch_joint,
   right_shoulder_pitch_joint, left_ankle_pitch_joint, right_ankle_pitch_joint,
   left_shoulder_roll_joint, right_shoulder_roll_joint, left_ankle_roll_joint,
   right_ankle_roll_joint, left_shoulder_yaw_joint, right_shoulder_yaw_joint, left_elbow_joint,
   right_elbow_joint, left_wrist_roll_joint, right_wrist_roll_joint, left_wrist_pitch_joint,
   right_wrist_pitch_joint, left_wrist_yaw_joint, right_wrist_yaw_joint]
default_position:
  [-0.1, -0.1, 0, 0, 0, 0, 0, 0, 0, 0.3, 0.3, 0.3, 0.3, -0.2, -0.2, 0.25, -0.25, 0, 0, 0, 0, 0.97,
   0.97, 0.15, -0.15, 0, 0, 0, 0]
gains:
  stiffness:
    [100, 100, 200, 100, 100, 200, 100, 100, 200, 150, 150, 40, 40, 40, 40, 40, 40, 40, 40, 40, 40,
     40, 40, 40, 40, 40, 40, 40, 40]
  damping:
    [2, 2, 5, 2, 2, 5, 2, 2, 5, 4, 4, 10, 10, 2, 2, 10, 10, 2, 2, 10, 10, 10, 10, 10, 10, 10, 10,
     10, 10]
observations:
  - {term: gyro, scale: 0.2}
  - {term: projected_gravity}
  - {term: velocity_command}
  - {term: joint_position_relative}
  - {term: joint_velocity, scale: 0.05}
  - {term: last_action}
history: {length: 5, by: term, order: oldest_first, fill: first}
action: {kind: joint_position, scale: 0.25}
commands:
  velocity: {x: [-0.5, 1.0], y: [-0.3, 0.3], yaw: [-0.2, 0.2]}
