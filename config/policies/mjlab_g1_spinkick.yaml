# An mjlab policy that makes the G1 copy a 4.64 s clip, which its graph holds and plays back.
# Beside the graph's metadata, `rate` alone would do.
format: 1
rate: 50
joints:
  [left_hip_pitch_joint, left_hip_roll_joint, left_hip_yaw_joint, left_knee_joint,
   left_ankle_pitch_joint, left_ankle_roll_joint, right_hip_pitch_joint, right_hip_roll_joint,
   right_hip_yaw_joint, right_knee_joint, right_ankle_pitch_joint, right_ankle_roll_joint,
   waist_yaw_joint, waist_roll_joint, waist_pitch_joint, left_shoulder_pitch_joint,
   left_shoulder_roll_joint, left_shoulder_yaw_joint, left_elbow_joint, left_wrist_roll_joint,
   left_wrist_pitch_joint, left_wrist_yaw_joint, right_shoulder_pitch_joint,
   right_shoulder_roll_joint, right_shoulder_yaw_joint, right_elbow_joint, right_wrist_roll_joint,
   right_wrist_pitch_joint, right_wrist_yaw_joint]
default_position:
  [-0.312, 0, 0, 0.669, -0.363, 0, -0.312, 0, 0, 0.669, -0.363, 0, 0, 0, 0, 0.2, 0.2, 0, 0.6, 0, 0,
   0, 0.2, -0.2, 0, 0.6, 0, 0, 0]
gains:
  stiffness:
    [40.179, 99.098, 40.179, 99.098, 28.501, 28.501, 40.179, 99.098, 40.179, 99.098, 28.501, 28.501,
     40.179, 28.501, 28.501, 14.251, 14.251, 14.251, 14.251, 14.251, 16.778, 16.778, 14.251, 14.251,
     14.251, 14.251, 14.251, 16.778, 16.778]
  damping:
    [2.558, 6.309, 2.558, 6.309, 1.814, 1.814, 2.558, 6.309, 2.558, 6.309, 1.814, 1.814, 2.558,
     1.814, 1.814, 0.907, 0.907, 0.907, 0.907, 0.907, 1.068, 1.068, 0.907, 0.907, 0.907, 0.907,
     0.907, 1.068, 1.068]
observations:
  - {term: graph_output, output: joint_pos, step: same}
  - {term: graph_output, output: joint_vel, step: same}
  - {term: reference_rotation, output: body_quat_w, row: 7, frame: torso_link, form: 6d_rows}
  - {term: gyro}
  - {term: joint_position_relative}
  - {term: joint_velocity}
  - {term: last_action}
inputs:
  time_step: {observations: [step_count]}
reference: joint_pos
action:
  kind: joint_position
  scale:
    [0.548, 0.351, 0.548, 0.351, 0.439, 0.439, 0.548, 0.351, 0.548, 0.351, 0.439, 0.439, 0.548,
     0.439, 0.439, 0.439, 0.439, 0.439, 0.439, 0.439, 0.075, 0.075, 0.439, 0.439, 0.439, 0.439,
     0.439, 0.075, 0.075]
