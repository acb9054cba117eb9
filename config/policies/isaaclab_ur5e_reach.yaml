# A UR5e that reaches over a table, from Isaac Lab's direct workflow, whose env.yaml has no terms.
format: 1
rate: 60
joints:
  [shoulder_pan_joint, shoulder_lift_joint, elbow_joint, wrist_1_joint, wrist_2_joint, wrist_3_joint]
default_position: [0, -1.57, 0, -1.57, 0, 0]
gains: {stiffness: [800, 800, 800, 350, 350, 350], damping: [60, 60, 60, 35, 35, 35]}
tool: {frame: ee, rpy: [0, 0, 3.141592653589793]}
frames:
  table: {frame: base_link, position: [-0.52, 0.32, -0.02], rpy: [0, 0, 3.141592653589793]}
observations:
  # Divided by 0.85 m, and by pi.
  - {term: tool_position_error, frame: table, scale: 1.176470588}
  - {term: tool_rotation_error, frame: table, scale: 0.318309886}
  - term: joint_position_normalised
    lower: [-6.2831853, -6.2831853, -3.1415927, -6.2831853, -6.2831853, -6.2831853]
    upper: [6.2831853, 6.2831853, 3.1415927, 6.2831853, 6.2831853, 6.2831853]
  # Divided by 3.14.
  - {term: joint_velocity, scale: 0.318471338}
  # Training fed the two velocities in this order, whatever its comments say.
  - {term: tool_angular_velocity, frame: base_link, scale: 0.5}
  - {term: tool_linear_velocity, frame: base_link, scale: 0.318309886}
# 2 rad/s for one tick.
action: {kind: joint_position, adds_to: last_target, clip: 1, scale: 0.0333333333, target_clip: limits}
# Its exporter states no ranges. These span its author's test goals, with the tool pointing down.
commands:
  pose:
    frame: table
    seconds: 5
    x: [-0.54, 0.16]
    y: [-0.22, 0.14]
    z: [0.07, 0.36]
    pitch: [3.1415926, 3.1415926]
    yaw: [-0.5, 0.5]
