format: 1
rate: 20.0
joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3, finger]
default_position: [0.0, -1.5, 2.0, -0.5, 0.0, 0.0, 0.04]
gains:
  stiffness: [1200.0, 1200.0, 800.0, 300.0, 300.0, 100.0, 400.0]
  damping: [60.0, 60.0, 40.0, 15.0, 15.0, 5.0, 40.0]
  gravity_compensation: true
observations:
- {term: tool_position_error, scale: 10.0}
- {term: tool_position_error, scale: 50.0, clip: 1.0}
- {term: tool_rotation_error, scale: 3.0}
- {term: tool_linear_velocity, scale: 5.0}
- term: joint_position_normalised
  clip: 1.0
  joints: [finger]
  lower: 0.02
  upper: 0.04
action:
- kind: tool_increment
  joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
  clip: 1.0
  axes: [x, y, z, rz]
  scale: [0.007, 0.007, 0.007, 0.035]
- kind: joint_switch
  joints: [finger]
  negative: 0.0
  otherwise: 0.04
tool: {frame: tool}
robot: ../../robots/cobot_gripper.xml
sha256: {policy.onnx: 8f6c87541aad29df8cb30c52c9a77e3678a9b76eb1ca8599dc03c89fbb224dc8}
