# Isaac Lab's reach task on a UR10. Beside its env.yaml, `joints` and `tool` alone would do.
format: 1
rate: 30
joints:
  [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
default_position: [0, -1.712, 1.712, 0, 0, 0]
gains: {stiffness: 800, damping: 40}
tool: ee
observations:
  - {term: joint_position_relative}
  - {term: joint_velocity}
  - {term: goal_position}
  # It never saw a negative w, and misses a goal that is written with one.
  - {term: goal_rotation, form: wxyz, near: [1, 0, 0, 0]}
  - {term: last_action}
action: {kind: joint_position, scale: 0.5}
commands:
  pose:
    seconds: 4
    x: [0.35, 0.65]
    y: [-0.2, 0.2]
    z: [0.15, 0.5]
    pitch: [1.5707963, 1.5707963]
    yaw: [-3.14, 3.14]
