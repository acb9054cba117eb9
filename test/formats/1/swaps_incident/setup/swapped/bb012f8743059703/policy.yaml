format: 1
observations:
- {term: joint_position_relative}
- {term: gait_clock, period: 0.7}
- {term: last_action}
history: {length: 2}
rate: 50.0
joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
default_position: [0.0, -1.3, 2.0, -0.7, 0.0, 0.0]
gains: {stiffness: 400.0, damping: 30.0, gravity_compensation: true}
action:
- {kind: joint_position, scale: 1.0}
inputs:
  step:
    observations:
    - {term: step_count}
sha256: {policy.onnx: 9cdc3b692a8fb2a7e43b1c85614bb919db0b92bd931b9ea5a2a10d2a86ccbf8f}
robot: null
