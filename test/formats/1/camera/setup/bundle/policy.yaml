format: 1
observations:
- {term: joint_position_relative}
- {term: image, width: 4, height: 2, channels: rgb, axes: hwc}
- {term: gait_clock, period: 0.7}
rate: 50.0
joints: [shoulder_pan, shoulder_lift, elbow, wrist_1, wrist_2, wrist_3]
default_position: [0.0, -1.3, 2.0, -0.7, 0.0, 0.0]
gains: {stiffness: 400.0, damping: 30.0, gravity_compensation: true}
action:
- {kind: joint_position, scale: 1.0}
state: {h: h_out}
output: actions
sha256: {policy.onnx: b7d35c43ed8d3e838bec2558348d45667480837190639d8ab7881dcd3e738c64}
robot: ../robot.urdf
