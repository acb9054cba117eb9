format: 1
observations:
- {term: tool_position_error, scale: 50.0}
- {term: tool_position_error, scale: 400.0, clip: 1.0}
- {term: tool_rotation_error, scale: 15.0}
- {term: tool_linear_velocity, scale: 20.0}
- {term: tool_angular_velocity, scale: 3.0}
- {term: last_action, scale: 1.0}
rate: 20.0
joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
default_position: {shoulder_pan: 0.0, shoulder_lift: -1.3, elbow: 2.0, wrist_1: -0.7,
  wrist_2: 0.0, wrist_3: 0.0}
gains:
  stiffness: {shoulder_pan: 1200.0, shoulder_lift: 1200.0, elbow: 800.0, wrist_1: 300.0,
    wrist_2: 300.0, wrist_3: 100.0}
  damping: {shoulder_pan: 60.0, shoulder_lift: 60.0, elbow: 40.0, wrist_1: 15.0, wrist_2: 15.0,
    wrist_3: 5.0}
  gravity_compensation: true
action:
- kind: tool_increment
  clip: 1.0
  axes: [x, y, z, rz]
  scale: [0.002, 0.002, 0.003, 0.015]
tool: {frame: tool}
sha256: {policy.onnx: bf51a28014ac04554cb20d56f7f7e0978ebd6e1779cd4c3e4497dafa4d3755b8}
robot: ../robot.urdf
