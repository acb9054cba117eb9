format: 1
observations:
- {term: joint_position_relative}
- {term: sample.travel, power: 2.0}
rate: 50.0
joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
default_position: [0.0, -1.3, 2.0, -0.7, 0.0, 0.0]
gains: {stiffness: 400.0, damping: 30.0, gravity_compensation: true}
action:
- {kind: joint_velocity, scale: 1.0}
sha256: {policy.onnx: 7adab5404610a4425517993d07f03666bb6251f14e551991dac091c35a4da1d2}
robot: ../robot.urdf
