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
sha256: {policy.onnx: 6f6b7dab3ffc5ee193a93897f1be1c2ae8008ac27e1444adbb8e3c460002650e}
robot: ../robot.urdf
