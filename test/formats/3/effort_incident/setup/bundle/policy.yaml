format: 1
observations:
- {term: joint_position_relative}
rate: 50.0
joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
default_position: [0.0, -1.3, 2.0, -0.7, 0.0, 0.0]
gains: {stiffness: 400.0, damping: 2.0, gravity_compensation: true}
action:
- {kind: joint_effort, scale: 1.0}
sha256: {policy.onnx: 0fbcce1d654ec5f954d3eaa233b568c954665ecd8c41fdda5742b9800c894156}
robot: ../robot.urdf
