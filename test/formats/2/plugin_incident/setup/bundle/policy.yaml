format: 1
observations:
- {term: joint_position_relative}
- {term: sample.pressure, source: pad}
rate: 50.0
joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
default_position: [0.0, -1.3, 2.0, -0.7, 0.0, 0.0]
gains: {stiffness: 400.0, damping: 30.0, gravity_compensation: true}
action:
- {kind: joint_position, scale: 1.0}
sha256: {policy.onnx: e4a7d086cc12ac8de08a979c9a76f040c20411bf086436ae8de96bf72364e562}
robot: ../robot.urdf
